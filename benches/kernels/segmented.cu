// Warpsort and the segmented sort beside CUB's. The launches are those of
// src/algorithms/segmented_sort.rs, with its wait for the census.
#include <random>
#include <string>

#include "../../kernels/segmented_sort.cu"
#include "cub.cuh"
#include "harness.cuh"

template <class Word>
struct Kernels {
  void (*sort_short)(Entries<Word>, const u32*, u32, Bins, ByKey);
  void (*sort_tiles)(Sides<Word>, const Tile*, ByKey);
  void (*find_splitters)(MergeRound<Word>, ByKey);
  void (*merge_tiles)(MergeRound<Word>, ByKey);
};

template <class Word>
class Race {
 public:
  explicit Race(Kernels<Word> kernels) : kernels(kernels) { input.randomize(); }

  template <class Peer>
  void run(const std::string& name, const std::vector<u32>& host_offsets, Peer peer) const {
    const Array<u32> offsets(host_offsets);
    const u32 segments = u32(offsets.length - 1);
    const Cub<Word> cub{input.words.data, input.rows.data, theirs.words.data, theirs.rows.data};
    const float our_time =
        median_time([&] { ours.randomize(); }, [&] { sort(offsets.data, segments); });
    const float cub_time = median_time([&] { peer(cub, offsets.data, segments); });
    ours.expect(theirs);
    report(name.c_str(), our_time, cub_time);
  }

 private:
  static constexpr u32 ENTRY_BYTES = sizeof(Word) + sizeof(u32);
  static constexpr u32 BIN_ROOM = LENGTH / SHARE;

  Kernels<Word> kernels;
  Pairs<Word> input, ours, spare, theirs;
  Array<Tile> tiles{(LONG_BIN + 1) * BIN_ROOM};
  Array<Census> census{1};
  Array<u32> splitters{2 * LENGTH / TILE};

  static u32 blocks(u32 threads) { return (threads + THREADS - 1) / THREADS; }

  void sort(const u32* offsets, u32 segments) const {
    const Sides<Word> sides{{ours.words.data, ours.rows.data}, {spare.words.data, spare.rows.data}};
    Bins bins{{}, census.data};
    for (u32 bin = 0; bin <= LONG_BIN; bin++) bins.tiles[bin] = tiles.data + bin * BIN_ROOM;
    census.clear();
    kernels.sort_short<<<blocks(segments), THREADS>>>(sides.entries, offsets, segments, bins, {});
    const Census found = census.first();

    for (u32 bin = 0; bin <= LONG_BIN; bin++) {
      const u32 most = std::min(TILE, 2 * SHARE << bin);
      if (found.tiles[bin] == 0) continue;
      kernels.sort_tiles<<<found.tiles[bin], most / SHARE * WARP, most * ENTRY_BYTES>>>(
          sides, bins.tiles[bin], {});
    }
    const u32 count = found.tiles[LONG_BIN];
    for (u32 width = TILE; width < found.longest; width *= 2) {
      const MergeRound<Word> round{sides, bins.tiles[LONG_BIN], splitters.data, count, width};
      kernels.find_splitters<<<blocks(count), THREADS>>>(round, {});
      kernels.merge_tiles<<<count, TILE_THREADS, TILE * ENTRY_BYTES>>>(round, {});
    }
  }
};

// Lengths are uniform from 1 to twice `mean`. With no mean they follow a power law: one in n is
// longer than n, up to ten million.
std::vector<u32> draw_offsets(u32 mean) {
  std::mt19937_64 random(1);
  std::vector<u32> offsets{0};
  while (offsets.back() < LENGTH) {
    const double uniform = double(random() >> 11) / double(1ull << 53);
    const u32 length =
        mean ? 1 + u32(uniform * (2 * mean - 1)) : u32(std::min(1 / (1 - uniform), 1e7));
    offsets.push_back(std::min(LENGTH, offsets.back() + length));
  }
  return offsets;
}

int main() {
  Race<u64>({sort_short_segments_64, sort_tiles_64, find_splitters_64, merge_tiles_64})
      .run("warpsort against merge sort, u64 + u32", {0, LENGTH},
           [](const Cub<u64>& cub, const u32*, u32) { cub.merge_sort(); });

  const Race<u32> race({sort_short_segments_32, sort_tiles_32, find_splitters_32, merge_tiles_32});
  for (const u32 mean : {4, 32, 256, 2048, 65536, 1 << 22, 0}) {
    const std::string lengths = mean ? "mean length " + std::to_string(mean) : "power law";
    race.run("segmented sort, u32 + u32, " + lengths, draw_offsets(mean),
             [](const Cub<u32>& cub, const u32* offsets, u32 segments) {
               cub.segmented_sort(offsets, segments);
             });
  }
}
