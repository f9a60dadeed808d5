// Probes a hash table of build rows, and lists the pairs of rows that match.
#include "entry.cuh"
#include "hash_table.cuh"
#include "marks.cuh"

// Writes the leader of the build rows that each probe row matches, or NO_ROW, and a bitmap of the
// rows that have one, with a bit for the end. Unless `nulls_match`, a key with a null has none.
KERNEL(THREADS)
find_matches(const __grid_constant__ KeyColumns build, const __grid_constant__ KeyColumns probe,
             u32 rows, HashTable table, u32 nulls_match, u32* leaders, u32* has_match) {
  const u32 row = u32(thread_in_grid());
  const bool can_match = row < rows && (nulls_match || !probe.has_null(row));
  const u32 leader = can_match ? table.find(build, probe, row) : NO_ROW;
  const u32 bits = __ballot_sync(ALL_LANES, leader != NO_ROW);
  if (row < rows) leaders[row] = leader;
  if (lane_id() == 0 && row <= rows) has_match[row / 32] = bits;
}

// The build rows of each key, where keys repeat.
struct KeyRanges {
  Marks leaders;
  const u32* starts;  // Where each key's rows begin in `rows`, and last their number.
  const u32* rows;

  DEVICE Range of(u32 leader) const {
    const u32 key = leaders.before(leader);
    return {starts[key], starts[key + 1]};
  }
};

// Counts each probe row's matches, with a zero for the end.
KERNEL(THREADS) count_pairs(u32 rows, const u32* leaders, KeyRanges ranges, u64* counts) {
  const u64 row = thread_in_grid();
  if (row > rows) return;
  const Range range = row < rows && leaders[row] != NO_ROW ? ranges.of(leaders[row]) : Range{};
  counts[row] = range.end - range.begin;
}

// Lists the pairs by probe row and then by build row. `offsets` is the exclusive sum of what
// count_pairs wrote. A thread takes a pair, not a row, so a frequent key holds up nothing.
KERNEL(THREADS)
list_pairs(u32 pairs, u32 rows, const u64* offsets, const u32* leaders, KeyRanges ranges,
           u32* build_rows, u32* probe_rows) {
  const u64 pair = thread_in_grid();
  if (pair >= pairs) return;
  const u32 row = first_failing({0, rows}, [&](u32 row) { return offsets[row + 1] <= pair; });
  build_rows[pair] = ranges.rows[ranges.of(leaders[row]).begin + (pair - offsets[row])];
  probe_rows[pair] = row;
}

// Sets the bit of each of `rows` that is not NO_ROW. Many may be the same.
KERNEL(THREADS) mark_rows(u32 count, const u32* rows, u32* bits) {
  const u64 i = thread_in_grid();
  const u32 row = i < count ? rows[i] : NO_ROW;
  if (row != NO_ROW && !bit_at(bits, row)) atomicOr(&bits[row / 32], 1u << row % 32);
}

// The first `length` bits that are clear in `bits`, and a clear one for the end.
KERNEL(THREADS) invert_bits(const u32* bits, u32 length, u32* out) {
  const u64 i = thread_in_grid();
  if (i > length / 32) return;
  const u32 below = i < length / 32 ? ~0u : (1u << length % 32) - 1;
  out[i] = below == 0 ? 0 : below & ~bits[i];
}
