// Times the compression of lineitem's pages, kernel by kernel, and has references decode the
// result. The launches are those of src/device/kernels/compress.rs.
//
//   compress FILE MEGABYTES COLUMN...
#include "../../kernels/compress.cu"

#include <deque>
#include <string>

#include "harness.cuh"
#include "lineitem.cuh"

constexpr u32 ROW_GROUPS = 12, STREAMS = 4;

struct Codec {
  const char* name;
  bool is_zstd;
  void (*match)(PieceBatch);
  void (*encode)(PieceBatch);
};

const Codec CODECS[] = {{"Snappy", false, match_snappy, encode_snappy},
                        {"Zstandard", true, match_zstd, encode_zstd}};

// A column's pages, repeated up to a size, and cut as src/algorithms/compress/mod.rs cuts them.
struct Layout {
  std::vector<u8> input;
  std::vector<PagePiece> pieces;
  u64 room = 0;

  Layout(const std::vector<FileChunk>& chunks, size_t bytes) {
    for (u32 i = 0; input.size() < bytes; i++) {
      for (const FilePage& page : chunks[i % chunks.size()]) add(page.decompressed);
    }
  }

  void add(const std::vector<u8>& page) {
    const u64 count = std::max<u64>((page.size() + PIECE_BYTES - 1) / PIECE_BYTES, 1);
    for (u64 i = 0; i < count; i++) {
      const u32 start = page.size() * i / count, size = page.size() * (i + 1) / count - start;
      pieces.push_back({input.size() + start, room, size, start, u32(page.size()), 0});
      room += (size + size / 32 + 16 + 7) / 8 * 8;
    }
    input.insert(input.end(), page.begin(), page.end());
  }
};

template <class T>
std::vector<T> download(const Array<T>& array) {
  std::vector<T> values(array.length);
  CHECK(cudaMemcpy(values.data(), array.data, values.size() * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

// A layout on the device, with a stream of its own.
class Batch {
  const Layout& layout;
  const Array<u8> input{layout.input}, scratch{2 * layout.room}, output{layout.room};
  const Array<PagePiece> pieces{layout.pieces};
  const Array<u32> counts{pieces.length}, sizes{pieces.length};
  cudaStream_t stream;

 public:
  explicit Batch(const Layout& layout) : layout(layout) { CHECK(cudaStreamCreate(&stream)); }
  ~Batch() { cudaStreamDestroy(stream); }

  void run(void (*kernel)(PieceBatch)) const {
    kernel<<<pieces.length, WARP, 0, stream>>>(
        {input.data, pieces.data, scratch.data, counts.data, output.data, sizes.data});
  }

  void run(const Codec& codec) const {
    run(codec.match);
    run(codec.encode);
  }

  // Decodes every page, and returns their compressed size.
  size_t check(const Codec& codec) const {
    const std::vector<u8> bytes = download(output);
    const std::vector<u32> piece_sizes = download(sizes);
    size_t total = 0;
    std::vector<u8> joined;
    for (size_t i = 0; i < pieces.length; i++) {
      const PagePiece& piece = layout.pieces[i];
      joined.insert(joined.end(), &bytes[piece.slot], &bytes[piece.slot] + piece_sizes[i]);
      total += piece_sizes[i];
      if (piece.bytes_before + piece.size < piece.page_size) continue;

      auto body = joined.begin();
      while (!codec.is_zstd && *body++ >= 0x80);
      FilePage page{
          .size = piece.page_size, .compressed{body, joined.end()}, .is_zstd = codec.is_zstd};
      page.decompress();
      const auto start = layout.input.begin() + piece.start - piece.bytes_before;
      if (!std::equal(start, start + page.size, page.decompressed.begin(),
                      page.decompressed.end())) {
        CHECK(cudaErrorAssert);
      }
      joined.clear();
    }
    return total;
  }
};

int main(int count, char** arguments) {
  std::FILE* file = count > 3 ? std::fopen(arguments[1], "rb") : nullptr;
  if (!file) return std::fputs("usage: compress FILE MEGABYTES COLUMN...\n", stderr), 1;
  const auto columns = read_lineitem(file, ROW_GROUPS);
  std::printf("| column | codec | ratio | match, ms | encode, ms | GB/s | GB/s, %u streams |\n",
              STREAMS);
  for (const std::string name : std::vector(arguments + 3, arguments + count)) {
    const u32 column = std::ranges::find(LINEITEM, name, &LineitemColumn::name) - LINEITEM;
    const Layout layout(columns.at(column), std::atof(arguments[2]) * 1e6);
    const double bytes = layout.input.size();
    std::deque<Batch> batches;
    for (u32 i = 0; i < STREAMS; i++) batches.emplace_back(layout);

    for (const Codec& codec : CODECS) {
      const Batch& first = batches[0];
      const auto find_matches = [&] { first.run(codec.match); };
      const float match = median_time(find_matches);
      const float encode = median_time(find_matches, [&] { first.run(codec.encode); });
      const float together = median_time([&] {
        for (u32 i = 0; i < 4 * STREAMS; i++) batches[i % STREAMS].run(codec);
      });
      std::printf("| %s | %s | %.2f | %.2f | %.2f | %.0f | %.0f |\n", name.c_str(), codec.name,
                  bytes / first.check(codec), match, encode, bytes / (match + encode) / 1e6,
                  4 * STREAMS * bytes / together / 1e6);
    }
  }
}
