// Breadth-first search after XBFS (Gaihre, Wu, Yao and Liu), as one launch however deep the graph
// is. Before each level, every thread reads the same counters and so picks the same strategy:
//
//   scan-free    top-down; the first offer to reach a vertex queues it
//   single scan  top-down; one pass over the labels then builds the queue
//   double scan  bottom-up, over a list of the unreached vertices that two passes make
//   reuse        top-down after bottom-up, with the frontier picked from that list
#include "bottom_up.cuh"
#include "top_down.cuh"

namespace bfs {

class Traversal {
 public:
  DEVICE explicit Traversal(const Search& search) : search(search), barrier(search.arrivals) {}

  DEVICE void run() {
    add_up(&search.level(0).edges, enqueue_starts(search));
    u32 edges_beyond = search.edges;
    for (; depth < search.max_depth; depth++) {
      barrier.wait();  // The frontier is complete.
      const u32 edges = search.level(depth).edges;
      if (edges == 0) return;
      edges_beyond -= edges;
      strategy = choose(edges, edges_beyond);
      if (thread_in_grid() == 0) {
        search.level(depth + 2) = {};
        atomicAdd(&search.report->levels[strategy], 1u);
      }
      add_up(&search.level(depth + 1).edges, step());
    }
  }

 private:
  const Search& search;
  GridBarrier barrier;
  Strategy strategy = SCAN_FREE;
  u32 depth = 0;
  u32 unreached = 0;  // The length of the last bottom-up step's list.

  // From the edges that leave the frontier, and those that leave the vertices beyond it.
  DEVICE Strategy choose(u32 edges, u32 edges_beyond) const {
    const bool has_list = strategy == DOUBLE_SCAN;
    if (search.strategy == REUSE) return has_list ? REUSE : DOUBLE_SCAN;
    if (search.strategy != ADAPTIVE) return search.strategy;

    const u32 scan = search.vertices / BFS_SCANNED_PER_EDGE;
    if (edges > scan + edges_beyond / BFS_SKIPPED_PER_EDGE) return DOUBLE_SCAN;
    return has_list ? REUSE : edges > scan ? SINGLE_SCAN : SCAN_FREE;
  }

  // Labels the next level, and returns this thread's share of its edges.
  DEVICE u32 step() {
    if (strategy == DOUBLE_SCAN) {
      unreached = list_unreached(search, depth, barrier);
      barrier.wait();  // Any warp may draw any part of the list.
      return BottomUp(search, depth).run(unreached);
    }
    if (strategy == SINGLE_SCAN) {
      TopDown<false>(search, depth).run();
      barrier.wait();  // All offers have been made.
      return enqueue_labelled(search, depth + 1, nullptr, search.vertices);
    }
    u32 labelled_early = 0;
    if (strategy == REUSE) {
      enqueue_labelled(search, depth, search.unreached, unreached);
      labelled_early = enqueue_labelled(search, depth + 1, search.unreached, unreached);
      barrier.wait();  // The frontier is queued, and no claim was taken for an early label.
    }
    return labelled_early + TopDown<true>(search, depth).run();
  }
};

}  // namespace bfs

// Labels each vertex within `max_depth` of a start. The launch is cooperative, of any size.
KERNEL(BFS_THREADS, 1) search_graph(const __grid_constant__ bfs::Search search) {
  bfs::Traversal(search).run();
}

// Takes the labels apart. A vertex with no parent stands in for its own.
KERNEL(THREADS)
split_labels(const bfs::Label* labels, u32 vertices, u32* depths, u32* parents, u32* reached,
             u32* has_parent) {
  const u32 vertex = u32(thread_in_grid());
  const bfs::Label label = vertex < vertices ? labels[vertex] : bfs::UNREACHED;
  const u32 reached_bits = __ballot_sync(ALL_LANES, label != bfs::UNREACHED);
  const u32 parent_bits = __ballot_sync(ALL_LANES, u32(label) != bfs::NO_VERTEX);
  if (vertex >= vertices) return;
  depths[vertex] = bfs::depth_of(label);
  parents[vertex] = u32(label) == bfs::NO_VERTEX ? vertex : u32(label);
  if (lane_id() == 0) {
    reached[vertex / 32] = reached_bits;
    has_parent[vertex / 32] = parent_bits;
  }
}
