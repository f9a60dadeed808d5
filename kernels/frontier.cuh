// How vertices enter a frontier's queues, by their degree: for a thread, for a warp, or in pieces
// for blocks.
#pragma once

#include "block_sum.cuh"
#include "search.cuh"

namespace bfs {

// One warp's way into the frontier at some depth. Vertices wait in shared memory, since all warps
// share the queues' counters. All lanes make each call, and a warp uses one of these at a time.
class Enqueuer {
  static constexpr u32 ROOM = WARP * BFS_ITEMS;

 public:
  DEVICE Enqueuer(const Search& search, u32 depth) : search(search), depth(depth) {}

  DEVICE void push_if(bool is_wanted, u32 vertex) {
    const u32 lanes = __ballot_sync(ALL_LANES, is_wanted);
    if (count + __popc(lanes) > ROOM) flush();
    if (is_wanted) waiting()[count + __popc(lanes & lanes_below())] = vertex;
    count += __popc(lanes);
  }

  // Returns this lane's share of the edges of all that were pushed.
  DEVICE u32 finish() {
    if (count > 0) flush();
    return edges;
  }

 private:
  const Search& search;
  const u32 depth;
  u32 count = 0, edges = 0;

  static DEVICE u32* waiting() {
    __shared__ u32 vertices[WARPS][ROOM];
    return vertices[warp_id()];
  }

  // A vertex as it counts in `Level::queued`.
  static DEVICE u64 weight(u32 degree) {
    if (degree == 0 || degree > BFS_WARP_DEGREE) return 0;
    return degree > BFS_THREAD_DEGREE ? 1ull << 32 : 1;
  }

  DEVICE void flush() {
    __syncwarp();  // Each lane takes vertices that other lanes pushed.
    u32 degrees[BFS_ITEMS];
    u64 mine = 0;
#pragma unroll
    for (u32 i = 0; i < BFS_ITEMS; i++) {
      const u32 slot = i * WARP + lane_id();
      degrees[i] = slot < count ? search.out.degree(waiting()[slot]) : 0;
      edges += degrees[i];
      mine += weight(degrees[i]);
    }
    u64 place = reserve(mine);
#pragma unroll
    for (u32 i = 0; i < BFS_ITEMS; i++) {
      if (degrees[i] > 0) store(waiting()[i * WARP + lane_id()], degrees[i], place);
      place += weight(degrees[i]);
    }
    count = 0;
    __syncwarp();  // The next push overwrites them.
  }

  DEVICE u64 reserve(u64 mine) const {
    const u64 through_me = warp_inclusive_sum(mine);
    u64 first = 0;
    if (lane_id() == WARP - 1) first = atomicAdd(&search.level(depth).queued, through_me);
    return __shfl_sync(ALL_LANES, first, WARP - 1) + through_me - mine;
  }

  DEVICE void store(u32 vertex, u32 degree, u64 place) const {
    if (degree <= BFS_WARP_DEGREE) {
      const u32 from_back = search.vertices - 1 - u32(place >> 32);
      search.queue(depth)[degree > BFS_THREAD_DEGREE ? from_back : u32(place)] = vertex;
      return;
    }
    const u32 begin = search.out.offsets[vertex], pieces = divide_up(degree, BFS_PIECE);
    Piece* to = search.pieces_of(depth) + atomicAdd(&search.level(depth).pieces, pieces);
#pragma unroll 1
    for (u32 i = 0; i < pieces; i++) to[i] = {vertex, begin + i * BFS_PIECE};
  }
};

// Queues those of `count` candidates whose labels have this depth; no list of them stands for
// 0, 1, 2, ... Returns this thread's share of their edges.
DEVICE u32 enqueue_labelled(const Search& search, u32 depth, const u32* candidates, u32 count) {
  constexpr u32 SHARE = WARP * BFS_ITEMS;
  Enqueuer frontier(search, depth);
  for (u32 first = warp_in_grid() * SHARE; first < count; first += warps_in_grid() * SHARE) {
    const auto candidate = [&](u32 item) {
      const u32 at = first + item * WARP + lane_id();
      return at >= count ? NO_VERTEX : candidates ? candidates[at] : at;
    };
    u32 wanted = 0;
#pragma unroll
    for (u32 i = 0; i < BFS_ITEMS; i++) {
      const u32 vertex = candidate(i);
      wanted |= u32(vertex != NO_VERTEX && depth_of(search.labels[vertex]) == depth) << i;
    }
#pragma unroll 1
    for (u32 i = 0; i < BFS_ITEMS; i++) frontier.push_if(wanted >> i & 1, candidate(i));
  }
  return frontier.finish();
}

// Labels and queues the starts, which may repeat. Returns this thread's share of their edges.
DEVICE u32 enqueue_starts(const Search& search) {
  Enqueuer frontier(search, 0);
  const u32 count = search.start_count;
  for (u32 first = warp_in_grid() * WARP; first < count; first += warps_in_grid() * WARP) {
    const u32 start = search.starts[lesser(first + lane_id(), count - 1)];
    frontier.push_if(atomicMin(&search.labels[start], label_of(0, NO_VERTEX)) == UNREACHED, start);
  }
  return frontier.finish();
}

}  // namespace bfs
