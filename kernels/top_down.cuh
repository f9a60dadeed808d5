// A top-down step: each vertex of the frontier offers its label to its successors.
#pragma once

#include "frontier.cuh"

namespace bfs {

// With CLAIMS, the first offer that a vertex gets also queues it. Without, no thread waits to hear
// what became of its offers, and a scan of the labels must follow.
template <bool CLAIMS>
class TopDown {
 public:
  DEVICE TopDown(const Search& search, u32 depth)
      : search(search), depth(depth), next(search, depth + 1) {}

  // Returns this thread's share of the edges of the vertices that were claimed.
  DEVICE u32 run() {
    const Level level = search.level(depth);
    by_blocks(level.pieces);
    by_warps(u32(level.queued >> 32));
    by_threads(u32(level.queued));
    return next.finish();
  }

 private:
  const Search& search;
  const u32 depth;
  Enqueuer next;

  DEVICE u32 begin_of(u32 vertex) const { return search.out.offsets[vertex]; }
  DEVICE u32 end_of(u32 vertex) const { return search.out.offsets[vertex + 1]; }

  DEVICE void by_blocks(u32 count) {
    for (u32 i = blockIdx.x; i < count; i += gridDim.x) {
      const auto [vertex, begin] = search.pieces_of(depth)[i];
      offer(vertex, begin + threadIdx.x, lesser(begin + BFS_PIECE, end_of(vertex)), BFS_THREADS);
    }
  }

  DEVICE void by_warps(u32 count) {
    for (u32 i = warp_in_grid(); i < count; i += warps_in_grid()) {
      const u32 vertex = search.queue(depth)[search.vertices - 1 - i];
      offer(vertex, begin_of(vertex) + lane_id(), end_of(vertex), WARP);
    }
  }

  DEVICE void by_threads(u32 count) {
    for (u32 first = warp_in_grid() * WARP; first < count; first += warps_in_grid() * WARP) {
      const u32 i = first + lane_id(), vertex = search.queue(depth)[lesser(i, count - 1)];
      offer(vertex, begin_of(vertex), i < count ? end_of(vertex) : 0, 1);
    }
  }

  // Along every `stride`-th edge from `edge` on, a few at a time.
  DEVICE void offer(u32 parent, u32 edge, u32 end, u32 stride) {
    const Label label = label_of(depth + 1, parent);
    for (; __any_sync(ALL_LANES, edge < end); edge += BFS_ITEMS * stride) {
      u32 targets[BFS_ITEMS];
      Label held[BFS_ITEMS];
#pragma unroll
      for (u32 i = 0; i < BFS_ITEMS; i++) {
        targets[i] = edge + i * stride < end ? search.out.neighbours[edge + i * stride] : NO_VERTEX;
      }
      // Labels only fall, so a stale one costs no more than an offer in vain.
#pragma unroll
      for (u32 i = 0; i < BFS_ITEMS; i++) {
        held[i] = targets[i] == NO_VERTEX ? 0 : search.labels[targets[i]];
      }
#pragma unroll
      for (u32 i = 0; i < BFS_ITEMS; i++) {
        if (label < held[i]) held[i] = atomicMin(&search.labels[targets[i]], label);
      }
      if constexpr (CLAIMS) {
#pragma unroll
        for (u32 i = 0; i < BFS_ITEMS; i++) next.push_if(held[i] == UNREACHED, targets[i]);
      }
    }
  }
};

}  // namespace bfs
