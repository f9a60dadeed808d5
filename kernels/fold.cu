// Folds over ranges, at a cost that grows at most with the logarithm of their length, and without
// ever subtracting. A range that reaches an end of its segment is one entry of a scan. Any other is
// a few nodes of a binary tree.
#include "folds.cuh"
#include "marks.cuh"
#include "scan.cuh"

// Folds pairs of `children`, a thread for each. An odd last child has no parent.
template <class Fold>
DEVICE void build_level(void* children, u32 child_count, Fold fold) {
  typename Fold::State* nodes = static_cast<typename Fold::State*>(children);
  const u64 i = thread_in_grid();
  if (i < child_count / 2) nodes[child_count + i] = fold(nodes[2 * i], nodes[2 * i + 1]);
}

enum class Index : u32 { ForwardScan, BackwardScan, Tree };

struct RangeQueries {
  const void* states;  // An inclusive scan, or the levels of the tree from its leaves up.
  const Range* ranges;
  void* out;
  u32 length;
  u32 range_count;
  Index index;
  u32 unused;
};

template <class Fold, class State>
DEVICE State fold_range(const RangeQueries& queries, Range range, Fold fold) {
  const State* level = static_cast<const State*>(queries.states);
  if (range.begin == range.end) return Fold::identity();
  if (queries.index == Index::ForwardScan) return level[range.end - 1];
  if (queries.index == Index::BackwardScan) return level[range.begin];

  State left = Fold::identity(), right = Fold::identity();
  for (u32 nodes = queries.length; range.begin < range.end; level += nodes, nodes /= 2) {
    if (range.begin % 2 == 1) left = fold(left, level[range.begin++]);
    if (range.end % 2 == 1) right = fold(level[--range.end], right);
    range = {range.begin / 2, range.end / 2};
  }
  return fold(left, right);
}

// A thread for each range.
template <class Fold>
DEVICE void fold_ranges(const RangeQueries& queries, Fold fold) {
  using State = typename Fold::State;
  const u64 i = thread_in_grid();
  if (i >= queries.range_count) return;
  static_cast<State*>(queries.out)[i] = fold_range<Fold, State>(queries, queries.ranges[i], fold);
}

// The three kernels for one fold. All take a ByKey, so that one launcher serves them.
#define FOLD_KERNELS(suffix, fold)                                                \
  KERNEL(THREADS, SCAN_BLOCKS_PER_SM) scan_##suffix(const Scan scan, ByKey key) { \
    ScanTile(scan, fold).run();                                                   \
  }                                                                               \
  KERNEL(THREADS) build_level_##suffix(void* children, u32 count, ByKey key) {    \
    build_level(children, count, fold);                                           \
  }                                                                               \
  KERNEL(THREADS) fold_ranges_##suffix(RangeQueries queries, ByKey key) {         \
    fold_ranges(queries, fold);                                                   \
  }

FOLD_KERNELS(sum_64, Sum<u64>{})
FOLD_KERNELS(sum_128, Sum<Wide<2>>{})
FOLD_KERNELS(sum_256, Sum<Wide<4>>{})
FOLD_KERNELS(sum_384, Sum<Wide<6>>{})
FOLD_KERNELS(sum_float, Sum<double>{})
FOLD_KERNELS(moments, Sum<Moments>{})
FOLD_KERNELS(comoments, Sum<Comoments>{})
FOLD_KERNELS(bit_and, BitAnd{})
FOLD_KERNELS(bit_or, BitOr{})
FOLD_KERNELS(bit_xor, BitXor{})
FOLD_KERNELS(first_by_key, FirstByKey{key})
