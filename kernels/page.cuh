// What the Parquet kernels are told about a batch of pages, and what they report.
//
// Nothing in a page is trusted. A kernel that finds a fault reports it and writes no more than it
// would have; later kernels still run, so each is safe on any bytes.
#pragma once

#include "look_back.cuh"
#include "marks.cuh"
#include "sequence.cuh"
#include "zstd.cuh"

// A page keeps its highest fault, so causes come after their consequences.
enum class Fault : u32 { None, Utf8, ValueLength, Index, Deltas, Values, Levels, Compression };

// Zero at first.
struct Outcome {
  u32 fault;
  u32 values;  // In a page with levels, the rows that are not null.
  u32 uses_heap;
  u32 remainder;     // It is zero if the page has no checksum, or matches it.
  u64 rebuilt_size;  // What a page of DELTA_BYTE_ARRAY needs.

  DEVICE void report(Fault found) { atomicMax(&fault, u32(found)); }
};

// Where a sequence's arrays begin in those of the batch.
struct IndexRoom {
  u32 waypoints, inputs, outputs;
};

// Bytes to decompress, or only to copy.
struct Packet {
  const u8* input;
  u8* output;
  u32 input_size, output_size;
  u32 page;
  IndexRoom index;
  ZstdRoom zstd;
};

enum class Levels : u32 {
  None,
  Prefixed,  // Runs behind their length, in front of the values.
  Runs,
  Bits,
};

enum class Encoding : u32 {
  Plain,
  PlainBits,
  PlainStrings,
  Split,
  Dictionary,
  Codes,  // Dictionary indices that are not looked up, but written with `first_code` added.
  BitRuns,
  Deltas,
  DeltaLengths,
  DeltaStrings,
};

// How a stored value becomes one of the column.
enum class Conversion : u32 {
  Integer,  // Sign-extended or cut, and multiplied by `scale`.
  BigEndian,
  Int96,  // In units of `scale` nanoseconds.
  FirstBytes,
  LastBytes,
  Binary,
  Utf8,
};

struct Page {
  const u8* bytes;  // Decompressed.
  const u8* level_bytes;
  const u8* dictionary;
  u8* out;           // From the page's first row on, or the selection's. A boolean takes a byte.
  u32* validity;     // Of the column; zero at first.
  const u8* heap;    // Of the column. It holds the bytes that views point to.
  u8* rebuilt;       // Where DELTA_BYTE_ARRAY puts its strings.
  const u8* stored;  // What the checksum covers: the page as it lies in the file.
  u64 rebuilt_size;
  u64 row_list, lengths;  // Where these begin in the batch's `lists`.
  u32 size, level_size, dictionary_length;
  u32 first_row, rows;
  Levels levels;
  Encoding encoding;
  Conversion conversion;
  u32 stored_width;  // Zero if each value has its own.
  u32 width, scale;
  u32 stored_size, checksum;
  u32 first_code;
  IndexRoom level_index, value_index;
  // Among the column's rows. If it has bits, only its rows are written, each at its rank in `out`.
  // Only the kernels named `_selected` heed it.
  Marks selection;

  DEVICE Extent level_extent() const {
    if (levels == Levels::Prefixed) return Extent{bytes, size}.prefixed();
    return {level_bytes, level_size};
  }

  DEVICE Extent value_extent() const {
    if (levels != Levels::Prefixed) return {bytes, size};
    const Extent front = level_extent();
    return Extent{bytes, size}.from(u32(front.bytes - bytes) + front.size);
  }
};
static_assert(sizeof(Page) == 11 * 8 + 14 * 4 + 2 * 12 + 3 * 8, "as `RawPage` in page.rs");

// A block's task: a tile of a page or packet. The tiles of each are listed in order.
struct alignas(8) Task {
  u32 item, tile;
};

struct PageBatch {
  const Task* tasks;
  u32* started;  // Zero at launch.
  const Packet* packets;
  const Page* pages;
  Outcome* outcomes;
  Waypoint* waypoints;
  InputLink* inputs;
  OutputLink* outputs;
  u32* lists;
  ZstdArrays zstd;
  u64 task_count;

  DEVICE Task task() const { return tasks[blockIdx.x]; }
  // For kernels in which a tile waits for those before it.
  DEVICE Task draw_task() const { return tasks[draw_tile(started)]; }

  template <class Format>
  DEVICE Sequence<Format> sequence(Format format, u32 length, IndexRoom room) const {
    return {format, length, waypoints + room.waypoints, inputs + room.inputs,
            outputs + room.outputs};
  }
};
static_assert(sizeof(PageBatch) == 14 * 8, "as `RawBatch` in page_batch.rs");
