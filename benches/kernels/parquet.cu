// Times the decoding of lineitem's columns, kernel by kernel, and checks the decompressed bytes.
// The launches are those of src/device/kernels/page_batch.rs.
//
//   parquet FILE MEGABYTES COLUMN...
#include <deque>
#include <string>

#include "../../kernels/decompress.cu"
#include "../../kernels/plain.cu"
#include "../../kernels/runs.cu"
#include "harness.cuh"
#include "lineitem.cuh"
#include "zstd_frame.cuh"

constexpr u32 ROW_GROUPS = 12, STREAMS = 8;

enum Step {
  COPY,
  INDEX_SNAPPY,
  EXPAND_SNAPPY,
  READ_ZSTD,
  LINK_ZSTD,
  EXPAND_ZSTD,
  READ_STRINGS,
  INDEX_RUNS,
  READ_RUNS,
  STEPS
};

struct Kernel {
  std::string name;
  void (*run)(PageBatch);
  bool tiles_wait;
  u32 threads = THREADS;

  bool is_for(bool zstd) const { return !name.ends_with(zstd ? "snappy" : "zstd"); }
};

const Kernel KERNELS[STEPS] = {
    {"copy_packets", copy_packets, false},  {"index_snappy", index_snappy, true},
    {"expand_snappy", expand_snappy, true}, {"read_zstd", read_zstd, false, RELAY_THREADS},
    {"link_zstd", link_zstd, false},        {"expand_zstd", expand_zstd, true},
    {"read_strings", read_strings, true},   {"index_runs", index_runs, true},
    {"read_runs", read_runs, false},
};

u32 tiles_of(u32 length, u32 tile) { return (length + tile - 1) / tile; }

// A column's chunks, repeated up to a compressed size, and ready to be decoded on a stream.
class Batch {
  const Array<u8> memory{size_t(2) << 30};
  size_t taken = 0;
  std::vector<Packet> packets;
  std::vector<const FilePage*> packet_pages;
  std::vector<Page> pages;
  std::vector<Task> tasks[STEPS];
  IndexRoom room{};
  std::vector<ZstdBlock> blocks;
  ZstdRoom zstd_room{};
  PageBatch launches[STEPS];
  u8* zeros;

  template <class T = u8>
  T* take(size_t count) {
    T* start = reinterpret_cast<T*>(memory.data + taken);
    taken += (count * sizeof(T) + 63) / 64 * 64;
    if (taken > memory.length) CHECK(cudaErrorMemoryAllocation);
    return start;
  }

  template <class T>
  T* upload(const std::vector<T>& values) {
    T* to = take<T>(values.size());
    CHECK(cudaMemcpy(to, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return to;
  }

  void add_work(Step step, u32 item, u32 tiles) {
    for (u32 tile = 0; tile < tiles; tile++) tasks[step].push_back({item, tile});
  }

  IndexRoom add_index(Step step, u32 item, u32 size, u32 output_tiles) {
    const IndexRoom mine = room;
    const u32 slices = tiles_of(size + 15, SLICE_BYTES), tiles = tiles_of(slices, THREADS);
    add_work(step, item, tiles);
    room = {room.waypoints + slices * SLICE_WAYPOINTS, room.inputs + tiles,
            room.outputs + output_tiles};
    return mine;
  }

  void add_zstd(Packet& packet, const ZstdFrame& frame) {
    packet.zstd = {zstd_room.first_literal, zstd_room.first_step, u32(blocks.size()),
                   u32(frame.blocks.size()), frame.steps};
    zstd_room.first_literal += frame.literals, zstd_room.first_step += frame.steps;
    for (ZstdBlock block : frame.blocks) {
      block.packet = packets.size();
      blocks.push_back(block);
    }
    const u32 tiles = frame.steps > 0 ? tiles_of(packet.output_size, BYTE_TILE) : 0;
    add_work(LINK_ZSTD, packets.size(), 1);
    add_work(EXPAND_ZSTD, packets.size(), tiles);
    packet.index = room;
    room.outputs += tiles;
  }

  u32 blocks_for(u32 step) const {
    const u32 count = tasks[step].size();
    if (step == READ_ZSTD) return count / RELAY_JOBS;
    if (step != EXPAND_ZSTD) return count;
    return std::min(count, tiles_of(count * ZSTD_TILES_AT_ONCE, tasks[step].back().tile + 1));
  }

  const u8* unpack(const FilePage& page, bool into_heap) {
    const u32 size = page.compressed.size(), item = packets.size();
    Packet packet{upload(page.compressed), take(page.size), size, page.size, u32(pages.size())};
    if (page.is_one_literal) {
      packet.input += size - page.size;
      if (!into_heap) return packet.input;
      add_work(COPY, item, tiles_of(page.size, COPY_TILE));
    } else if (page.is_zstd) {
      add_zstd(packet, ZstdFrame(page.compressed));
    } else {
      packet.index = add_index(INDEX_SNAPPY, item, size, tiles_of(page.size, BYTE_TILE));
      add_work(EXPAND_SNAPPY, item, tiles_of(page.size, BYTE_TILE));
    }
    packets.push_back(packet);
    packet_pages.push_back(&page);
    return packet.output;
  }

  void add_chunk(const LineitemColumn& column, const FileChunk& chunk) {
    const bool is_string = column.stored_width == 0;
    const u8* dictionary = nullptr;
    for (const FilePage& from : chunk) {
      const u32 item = pages.size(), tiles = tiles_of(from.count, VALUE_TILE);
      Page page{.bytes = unpack(from, is_string && from.is_plain),
                .heap = memory.data,
                .size = from.size,
                .rows = from.count,
                .width = column.width,
                .scale = 1};
      if (is_string || !from.is_dictionary) page.out = take(size_t(from.count) * column.width);
      if (from.is_dictionary) dictionary = is_string ? page.out : page.bytes;
      if (!from.is_plain) {
        page.encoding = Encoding::Dictionary;
        page.dictionary = dictionary;
        page.dictionary_length = chunk[0].count;
        page.conversion = is_string ? Conversion::FirstBytes : Conversion::Integer;
        page.stored_width = is_string ? column.width : column.stored_width;
        page.value_index = add_index(INDEX_RUNS, item, from.size, tiles);
        add_work(READ_RUNS, item, tiles);
      } else if (is_string) {
        page.conversion = Conversion::Utf8;
        page.value_index = add_index(READ_STRINGS, item, from.size, 0);
      } else if (!from.is_dictionary) {
        CHECK(cudaErrorNotSupported);  // No column of numbers outgrows its dictionary.
      }
      pages.push_back(page);
      bytes += from.compressed.size();
    }
  }

 public:
  size_t bytes = 0;
  cudaStream_t stream;

  Batch(const LineitemColumn& column, const std::vector<FileChunk>& chunks, size_t wanted) {
    CHECK(cudaStreamCreate(&stream));
    for (u32 i = 0; bytes < wanted; i++) add_chunk(column, chunks[i % chunks.size()]);
    tasks[READ_ZSTD] = jobs_to_read(blocks);
    PageBatch batch{.packets = upload(packets),
                    .pages = upload(pages),
                    .waypoints = take<Waypoint>(room.waypoints),
                    .zstd = {upload(blocks), take<ZstdBlockState>(blocks.size()),
                             take<ZstdStep>(zstd_room.first_step), take(zstd_room.first_literal)}};
    for (u32 step = 0; step < STEPS; step++) {
      if (KERNELS[step].tiles_wait) std::ranges::stable_sort(tasks[step], {}, &Task::tile);
      launches[step].tasks = upload(tasks[step]);
      launches[step].task_count = tasks[step].size();
    }
    zeros = take(0);
    batch.outcomes = take<Outcome>(pages.size());
    batch.inputs = take<InputLink>(room.inputs);
    batch.outputs = take<OutputLink>(room.outputs);
    for (PageBatch& launch : launches) {
      batch.tasks = launch.tasks;
      batch.task_count = launch.task_count;
      batch.started = take<u32>(1);
      launch = batch;
    }
  }

  void run(u32 first, u32 end) const {
    if (first == 0) CHECK(cudaMemsetAsync(zeros, 0, memory.data + taken - zeros, stream));
    for (u32 step = first; step < end; step++) {
      if (tasks[step].empty()) continue;
      KERNELS[step].run<<<blocks_for(step), KERNELS[step].threads, 0, stream>>>(launches[step]);
    }
  }

  void check() const {
    std::vector<Outcome> outcomes(pages.size());
    CHECK(cudaMemcpy(outcomes.data(), zeros, pages.size() * sizeof(Outcome), cudaMemcpyDefault));
    bool is_right = std::ranges::none_of(outcomes, &Outcome::fault);
    for (u32 i = 0; i < packets.size(); i += 5) {
      std::vector<u8> ours(packets[i].output_size);
      CHECK(cudaMemcpy(ours.data(), packets[i].output, ours.size(), cudaMemcpyDefault));
      is_right &= ours == packet_pages[i]->decompressed;
    }
    if (!is_right) CHECK(cudaErrorAssert);
  }
};

int main(int count, char** arguments) {
  std::FILE* file = count > 3 ? std::fopen(arguments[1], "rb") : nullptr;
  if (!file) return std::fputs("usage: parquet FILE MEGABYTES COLUMN...\n", stderr), 1;
  const auto columns = read_lineitem(file, ROW_GROUPS);
  const bool is_zstd = columns[0][0][0].is_zstd;
  std::printf("| column |");
  for (u32 step = INDEX_SNAPPY; step < STEPS; step++) {
    if (KERNELS[step].is_for(is_zstd)) std::printf(" %s |", KERNELS[step].name.c_str());
  }
  std::printf(" batch, ms | GB/s | GB/s, %u streams |\n", STREAMS);
  for (const std::string name : std::vector(arguments + 3, arguments + count)) {
    const u32 column = std::ranges::find(LINEITEM, name, &LineitemColumn::name) - LINEITEM;
    std::deque<Batch> batches;
    for (u32 i = 0; i < STREAMS; i++) {
      batches.emplace_back(LINEITEM[column], columns.at(column), std::atof(arguments[2]) * 1e6);
    }
    const Batch& first = batches[0];
    std::printf("| %s |", name.c_str());
    for (u32 step = INDEX_SNAPPY; step < STEPS; step++) {
      if (!KERNELS[step].is_for(is_zstd)) continue;
      std::printf(" %.3f |",
                  median_time([&] { first.run(0, step); }, [&] { first.run(step, step + 1); }));
    }
    const float alone = median_time([&] { first.run(0, STEPS); });
    const float together = median_time([&] {
      for (u32 i = 0; i < 4 * STREAMS; i++) batches[i % STREAMS].run(0, STEPS);
    });
    for (const Batch& batch : batches) batch.check();
    std::printf(" %.2f | %.0f | %.0f |\n", alone, first.bytes / alone / 1e6,
                4 * STREAMS * first.bytes / together / 1e6);
  }
}
