// Finds the groups of rows with equal keys. One row of each group, its leader, stands for it.
#include "hash_table.cuh"
#include "marks.cuh"

// Writes each row's leader, and a bitmap of the leaders with a bit for the end. `table` is empty at
// launch. `hashes` holds the hash of each row, or is null.
KERNEL(THREADS)
find_leaders(const __grid_constant__ KeyColumns keys, const u32* hashes, u32 rows, HashTable table,
             u32* leaders, u32* is_leader) {
  const u32 row = u32(thread_in_grid());
  const bool has_row = row < rows;
  const u32 hash = !has_row ? 0 : hashes ? hashes[row] : table.hash_of(keys, row);

  // Atomic updates of one slot take turns, so only the first lane with each new key tries one.
  bool is_first = true;
  if (__any_sync(ALL_LANES, has_row && table.slots[table.home(hash)] == 0)) {
    is_first = (__match_any_sync(ALL_LANES, hash) & lanes_below()) == 0;
  }
  u32 leader = 0;
#pragma unroll 1
  for (u32 turn = 0; turn < 2; turn++) {
    if (has_row && is_first == (turn == 0)) leader = table.insert(keys, row, hash);
    __syncwarp();  // The other lanes find the slots that the first ones have filled.
  }
  const u32 bits = __ballot_sync(ALL_LANES, has_row && leader == row);
  if (has_row) leaders[row] = leader;
  if (lane_id() == 0 && row <= rows) is_leader[row / 32] = bits;
}

// Replaces each of `leaders` by its rank among the `marked` ones, which numbers the groups densely.
KERNEL(THREADS) number_groups(u32 rows, Marks marked, u32* leaders) {
  const u64 row = thread_in_grid();
  if (row < rows) leaders[row] = marked.before(leaders[row]);
}

// Lowers each leader's entry of `firsts` to the first row of its group. They are NO_ROW at launch.
KERNEL(THREADS) find_first_rows(u32 rows, const u32* leaders, u32* firsts) {
  const u32 row = u32(thread_in_grid()), leader = row < rows ? leaders[row] : NO_ROW;
  // Atomic updates of one entry take turns, so a lane tries none that is known to be in vain.
  const bool is_first = (__match_any_sync(ALL_LANES, leader) & lanes_below()) == 0;
  if (row < rows && is_first && row < firsts[leader]) atomicMin(&firsts[leader], row);
}

// Makes the `firsts` of their groups the rows' leaders, and writes their bitmap as find_leaders
// does.
KERNEL(THREADS) follow_first_rows(u32 rows, const u32* firsts, u32* leaders, u32* is_leader) {
  const u32 row = u32(thread_in_grid());
  const u32 leader = row < rows ? firsts[leaders[row]] : NO_ROW;
  const u32 bits = __ballot_sync(ALL_LANES, leader == row);
  if (row < rows) leaders[row] = leader;
  if (lane_id() == 0 && row <= rows) is_leader[row / 32] = bits;
}
