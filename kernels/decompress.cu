// Snappy and LZ4, in parallel within a page.
//
// One launch indexes the input (parse.cuh). In the next, a block takes a tile of the output and
// finds each byte's source: a byte of the input, or of the output before the tile. Copies of copies
// are followed within the tile, in shared memory, while earlier tiles are still at work. Only the
// last step waits, and only for the tiles that this one copies from.
#include "codecs.cuh"
#include "heads.cuh"
#include "page.cuh"
#include "parse.cuh"

template <class Codec>
DEVICE Sequence<Codec> sequence_of(const PageBatch& batch, const Packet& packet) {
  return batch.sequence(Codec{{packet.input, packet.input_size}}, packet.output_size, packet.index);
}

template <class Codec>
DEVICE void index_packet(const PageBatch& batch) {
  const Task task = batch.draw_task();
  index_sequence<BYTE_TILE>(sequence_of<Codec>(batch, batch.packets[task.item]), task.tile);
}

// A source is a position in the output, or with the sign bit one in the input. A head is what takes
// a byte's own position to its source, and the sources replace the heads.
struct ByteTile : HeadTile<u32, BYTE_TILE> {
  static constexpr u32 IN_INPUT = 1u << 31;
  static constexpr u32 TOO_FAR = ~0u;

  using HeadTile::HeadTile;

  // Returns how far before the tile this thread's phrases reach.
  template <class Codec>
  DEVICE u32 place_phrases(const Sequence<Codec>& sequence) const {
    u32 reach = 0;
    for_elements(sequence, [&](const auto& element, u32 at) {
      for (const auto [count, from, is_literal] : element.phrases) {
        place(at, count, is_literal ? IN_INPUT + from - at : -from);
        if (!is_literal && count > 0 && at + count > start) {
          const u32 within = greater(at, start) - start;
          reach = from - 1 >= at ? TOO_FAR : greater(reach, greater(from, within) - within);
        }
        at += count;
      }
    });
    return reach;
  }

  DEVICE bool is_from(u32 source, u32 place) const { return i32(source) >= i32(start + place); }

  // Leaves no source within its own span. Earlier rows are done, so one look suffices for them.
  DEVICE void follow_within_span() const {
    if (span_start() >= length) return;
    u32 head = 0;
#pragma unroll 8
    for (u32 i = 0; i < SPAN; i += WARP) {
      const u32 row = span_start() + i;
      head = head_in(row, head);
      u32 source = start + row + lane_id() + head;
      if (is_from(source, span_start()) && !is_from(source, row)) source = heads()[source - start];
      while (__any_sync(ALL_LANES, is_from(source, row))) {
        const u32 further = __shfl_sync(ALL_LANES, source, source);
        if (is_from(source, row)) source = further;
      }
      heads()[row + lane_id()] = source;
      __syncwarp();  // The next row reads this one.
    }
  }

  // Leaves no source within the tile.
  DEVICE void follow_across_spans() const {
    for (u32 span = SPAN; span < length; span += SPAN) {
      __syncthreads();  // The spans before this one are done.
      u32 sources[SPAN / THREADS];
#pragma unroll
      for (u32 i = 0; i < SPAN / THREADS; i++) {
        sources[i] = heads()[span + i * THREADS + threadIdx.x];
        if (is_from(sources[i], 0)) sources[i] = heads()[sources[i] - start];
      }
#pragma unroll
      for (u32 i = 0; i < SPAN / THREADS; i++) {
        heads()[span + i * THREADS + threadIdx.x] = sources[i];
      }
    }
  }

  DEVICE void await_earlier(const OutputLink* links, u32 reach) const {
    for (u32 back = threadIdx.x + 1; back <= divide_up(reach, BYTE_TILE); back += THREADS) {
      await(&links[tile - back].status);
      acquire(&links[tile - back].status);
    }
  }

  // Copies this thread's bytes from `place` on, COUNT at a time while there are as many.
  template <u32 COUNT>
  DEVICE void gather(const u8* input, u8* output, u32 place) const {
    for (; place + (COUNT - 1) * THREADS < length; place += COUNT * THREADS) {
      u8 bytes[COUNT];
#pragma unroll
      for (u32 i = 0; i < COUNT; i++) {
        const u32 source = heads()[place + i * THREADS];
        bytes[i] = *in_global((source & IN_INPUT ? input - IN_INPUT : output) + source);
      }
#pragma unroll
      for (u32 i = 0; i < COUNT; i++) (in_global(output) + start + place)[i * THREADS] = bytes[i];
    }
    if constexpr (COUNT > 1) gather<COUNT / 4>(input, output, place);
  }
};

template <class Codec>
DEVICE void expand_packet(const PageBatch& batch) {
  __shared__ u32 reach;
  if (threadIdx.x == 0) reach = 0;
  ByteTile::clear();
  const Task task = batch.draw_task();  // Its barrier also ends the clearing.
  const Packet& packet = batch.packets[task.item];
  const Sequence<Codec> sequence = sequence_of<Codec>(batch, packet);
  const ByteTile tile(task.tile, sequence.length);

  const bool fits = sequence.yield() == sequence.length;
  const u32 my_reach = fits ? tile.place_phrases(sequence) : ByteTile::TOO_FAR;
  if (my_reach > 0) atomicMax(&reach, my_reach);
  __syncthreads();  // The heads and the reach are complete.
  if (reach != ByteTile::TOO_FAR) {
    tile.follow_within_span();
    tile.follow_across_spans();
    tile.await_earlier(sequence.outputs, reach);
    __syncthreads();  // The sources are final, and their bytes are written.
    tile.gather<16>(packet.input, packet.output, threadIdx.x);
    __syncthreads();  // The whole tile is written before it is released.
  } else if (threadIdx.x == 0) {
    batch.outcomes[packet.page].report(Fault::Compression);
  }
  if (threadIdx.x == 0) release(&sequence.outputs[task.tile].status, 1);
}

KERNEL(THREADS, PARSE_BLOCKS_PER_SM) index_snappy(PageBatch batch) { index_packet<Snappy>(batch); }
KERNEL(THREADS, PARSE_BLOCKS_PER_SM) index_lz4(PageBatch batch) { index_packet<Lz4>(batch); }
KERNEL(THREADS, EXPAND_BLOCKS_PER_SM) expand_snappy(PageBatch batch) {
  expand_packet<Snappy>(batch);
}
KERNEL(THREADS, EXPAND_BLOCKS_PER_SM) expand_lz4(PageBatch batch) { expand_packet<Lz4>(batch); }

// The output is aligned to 8 bytes and padded to them.
KERNEL(THREADS) copy_packets(PageBatch batch) {
  const Task task = batch.task();
  const Packet packet = batch.packets[task.item];
  const u32 end = lesser((task.tile + 1) * COPY_TILE, packet.output_size);
#pragma unroll 4
  for (u32 at = task.tile * COPY_TILE + threadIdx.x * 8; at < end; at += THREADS * 8) {
    *reinterpret_cast<u64*>(packet.output + at) = load_bytes<u64>(packet.input + at, end - at);
  }
}
