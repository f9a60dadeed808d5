// Turns literals and copies into bytes, in parallel within a page.
//
// A block takes a tile of the output and finds each byte's source: a byte of the input, or of the
// output before the tile. Copies of copies are followed within the tile, in shared memory, while
// earlier tiles are still at work. Only the last step waits, and only for the tiles that this one
// copies from.
#pragma once

#include "heads.cuh"
#include "page.cuh"

// A stretch of the output: bytes of the input from a position, or earlier output from a distance.
struct Phrase {
  u32 length;
  u32 from;
  bool is_literal;
};

// A source is a position in the output, or with the sign bit one in the input. A head is what takes
// a byte's own position to its source, and the sources replace the heads.
struct ByteTile : HeadTile<u32, BYTE_TILE> {
  static constexpr u32 IN_INPUT = 1u << 31;
  static constexpr u32 TOO_FAR = ~0u;

  using HeadTile::HeadTile;

  // Puts a phrase at `at` in the output, and notes how far before the tile it reaches.
  DEVICE void place_phrase(u32 at, Phrase phrase, u32& reach) const {
    const auto [count, from, is_literal] = phrase;
    place(at, count, is_literal ? IN_INPUT + from - at : -from);
    if (!is_literal && count > 0 && at + count > start) {
      const u32 within = greater(at, start) - start;
      reach = from - 1 >= at ? TOO_FAR : greater(reach, greater(from, within) - within);
    }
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

// Draws a task and writes its tile, or returns false if none is left.
// `Source` is made of the batch and the packet, and has
//   const u8* literals()
//   u32 place(const ByteTile&)  which all threads call, and which returns this one's reach.
template <class Source>
DEVICE bool expand_tile(const PageBatch& batch) {
  __shared__ u32 reach;
  if (threadIdx.x == 0) reach = 0;
  ByteTile::clear();
  const u32 drawn = draw_tile(batch.started);  // Its barrier also ends the clearing.
  if (drawn >= batch.task_count) return false;
  const Task task = batch.tasks[drawn];
  const Packet& packet = batch.packets[task.item];
  const Source source(batch, packet);
  const ByteTile tile(task.tile, packet.output_size);
  OutputLink* links = batch.outputs + packet.index.outputs;

  const u32 my_reach = source.place(tile);
  if (my_reach > 0) atomicMax(&reach, my_reach);
  __syncthreads();  // The heads and the reach are complete.
  if (reach != ByteTile::TOO_FAR) {
    tile.follow_within_span();
    tile.follow_across_spans();
    tile.await_earlier(links, reach);
    __syncthreads();  // The sources are final, and their bytes are written.
    tile.gather<16>(source.literals(), packet.output, threadIdx.x);
    __syncthreads();  // The whole tile is written before it is released.
  } else if (threadIdx.x == 0) {
    batch.outcomes[packet.page].report(Fault::Compression);
  }
  if (threadIdx.x == 0) release(&links[task.tile].status, 1);
  return true;
}
