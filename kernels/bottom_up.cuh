// A bottom-up step: each vertex beyond the frontier looks through its predecessors until it meets
// one that has been reached. That one is in the frontier, and is the smallest, since lists ascend.
#pragma once

#include "block_sum.cuh"
#include "marks.cuh"
#include "search.cuh"

namespace bfs {

// Sets the bits of the vertices up to this depth, lists the others in order, and returns how many
// those are. Each warp takes a stretch of the bitmap, and scans it twice.
DEVICE u32 list_unreached(const Search& search, u32 depth, GridBarrier& barrier) {
  __shared__ u32 warp_totals[WARPS];
  const u32 words = divide_up(search.vertices, 32), stretch = divide_up(words, warps_in_grid());
  const u32 first = (blockIdx.x * WARPS + warp_id()) * stretch,
            end = lesser(first + stretch, words);

  u32 count = 0;
  for (u32 word = first; word < end; word += BFS_ITEMS) {
    u32 depths[BFS_ITEMS];
#pragma unroll
    for (u32 i = 0; i < BFS_ITEMS; i++) {
      const u32 vertex = (word + i) * 32 + lane_id();
      depths[i] = word + i < end && vertex < search.vertices ? depth_of(search.labels[vertex]) : 0;
    }
#pragma unroll
    for (u32 i = 0; i < BFS_ITEMS; i++) {
      const u32 bits = __ballot_sync(ALL_LANES, depths[i] <= depth);
      if (lane_id() == 0 && word + i < end) search.reached[word + i] = bits;
      count += __popc(~bits);
    }
  }
  const BlockSum<u32> in_block = block_sum(lane_id() == WARP - 1 ? count : 0, warp_totals);
  if (threadIdx.x == 0) search.block_counts[blockIdx.x] = in_block.total;
  barrier.wait();  // Each block adds up the counts of those before it.

  u32 before = 0, total = 0;
  for (u32 block = lane_id(); block < gridDim.x; block += WARP) {
    total += search.block_counts[block];
    if (block < blockIdx.x) before = total;
  }
  u32 place = in_block.before + __reduce_add_sync(ALL_LANES, before);
  for (u32 word = first; word < end; word++) {
    const u32 bits = ~search.reached[word];
    if (bits >> lane_id() & 1) {
      search.unreached[place + __popc(bits & lanes_below())] = word * 32 + lane_id();
    }
    place += __popc(bits);
  }
  return __reduce_add_sync(ALL_LANES, total);
}

class BottomUp {
  static constexpr u32 GROUP = sizeof(Bytes16) / sizeof(u32);

 public:
  DEVICE BottomUp(const Search& search, u32 depth) : search(search), depth(depth) {}

  // Returns this thread's share of the next frontier's edges. A degree says little of how soon a
  // search ends, so warps draw their vertices as they go.
  DEVICE u32 run(u32 unreached) {
    for (u32 first = warp_in_grid() * BFS_DRAW; first < unreached; first = draw()) {
      const u32 end = lesser(first + BFS_DRAW, unreached);
      for (u32 row = first; row < end; row += WARP) {
        visit(search.unreached[lesser(row + lane_id(), end - 1)], row + lane_id() < end);
      }
    }
    add_up(&search.report->early_labels, early_labels);
    return edges;
  }

 private:
  const Search& search;
  const u32 depth;
  u32 edges = 0, early_labels = 0;

  DEVICE u32 draw() const {
    u32 drawn = 0;
    if (lane_id() == 0) drawn = atomicAdd(&search.level(depth).drawn, BFS_DRAW);
    return warps_in_grid() * BFS_DRAW + __shfl_sync(ALL_LANES, drawn, 0);
  }

  DEVICE void visit(u32 vertex, bool is_mine) {
    const Range list{search.in.offsets[vertex], search.in.offsets[vertex + 1]};
    const bool is_open = is_mine && search.labels[vertex] == UNREACHED;
    const u32 parent = find_parent(is_open ? list : Range{});
    if (parent != NO_VERTEX) publish(&search.labels[vertex], label_of(depth + 1, parent));
    if (is_open && parent == NO_VERTEX) {
      if (list.begin < list.end) label_early(vertex, search.in.neighbours[list.begin]);
    } else if (is_mine) {
      edges += search.out.degree(vertex);
    }
  }

  // The asynchronous step, for a vertex with no predecessor in the frontier: if one has just joined
  // the next frontier, the vertex lies one level beyond that. Only its smallest predecessor will
  // do, since a smaller one might still join; and warps have seldom got to one above the vertex.
  DEVICE void label_early(u32 vertex, u32 smallest) {
    if (smallest > vertex || depth + 2 > search.max_depth) return;
    if (depth_of(poll(&search.labels[smallest])) != depth + 1) return;
    publish(&search.labels[vertex], label_of(depth + 2, smallest));
    early_labels++;
  }

  // Each lane begins alone. Then those that are done help the others, in teams that may double in
  // each round.
  DEVICE u32 find_parent(Range rest) const {
    __shared__ Range rests[WARPS][WARP];
    u32 parent = probe(rest, 0);
    for (u32 shift = 0;;) {
      rest.begin = (rest.begin / GROUP + (1 << shift)) * GROUP;
      const bool is_busy = parent == NO_VERTEX && rest.begin < rest.end;
      const u32 busy = __ballot_sync(ALL_LANES, is_busy);
      if (busy == 0) return parent;
      const u32 teams = __popc(busy), my_team = __popc(busy & lanes_below());
      shift = lesser<u32>(shift + 1, __clz(teams - 1) - __clz(WARP - 1));

      if (is_busy) rests[warp_id()][my_team] = rest;
      __syncwarp();  // Helpers read the lists of other lanes.
      const u32 team = lane_id() >> shift, size = 1 << shift;
      const u32 found = probe(team < teams ? rests[warp_id()][team] : Range{}, lane_id() % size);
      __syncwarp();  // The next round overwrites them.

      const u32 my_helpers = ALL_LANES >> (WARP - size) << (my_team * size % WARP);
      const u32 finders = __ballot_sync(ALL_LANES, found != NO_VERTEX) & my_helpers;
      const u32 first_found = __shfl_sync(ALL_LANES, found, __ffs(finders) - 1);
      if (is_busy && finders != 0) parent = first_found;
    }
  }

  // The first vertex that has been reached in the `nth` aligned group that `list` touches.
  DEVICE u32 probe(Range list, u32 nth) const {
    const u32 first = (list.begin / GROUP + nth) * GROUP;
    if (greater(first, list.begin) >= list.end) return NO_VERTEX;
    const auto [low, high] = *reinterpret_cast<const Bytes16*>(search.in.neighbours + first);
    const u32 group[] = {u32(low), u32(low >> 32), u32(high), u32(high >> 32)};
    u32 words[GROUP], found = NO_VERTEX;
#pragma unroll
    for (u32 i = 0; i < GROUP; i++) {
      const bool is_listed = first + i >= list.begin && first + i < list.end;
      words[i] = is_listed ? search.reached[group[i] / 32] : 0;
    }
#pragma unroll
    for (u32 i = GROUP; i-- > 0;) {
      if (words[i] >> group[i] % 32 & 1) found = group[i];
    }
    return found;
  }
};

}  // namespace bfs
