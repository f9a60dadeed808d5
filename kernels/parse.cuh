// Finds the elements of a sequence in parallel.
//
// A block takes a tile of the input, a warp a span of that, and a thread a slice. Each thread works
// out where the sequence would leave its slice from every byte at which it might enter. The true
// entry then crosses the tile in a few hops, and is handed on to the next tile. Nothing is guessed,
// so no input is much slower than another.
#pragma once

#include "block_sum.cuh"
#include "look_back.cuh"
#include "sequence.cuh"

// A block's work on an input tile. Places count from the tile's start.
template <class Format>
class SequenceTile {
  static constexpr u32 WARPS = THREADS / WARP;
  static constexpr u32 SPAN = WARP * SLICE_BYTES;
  static constexpr u32 WORDS = SLICE_BYTES / 4 + 1;

  // One word longer than its exits, so that the threads' rows start in different banks.
  union Row {
    u16 exits[SLICE_BYTES + 2];
    u32 words[WORDS];
  };

  struct Shared {
    Row rows[THREADS];
    u32 shortcuts[WARPS][WARP];
    u32 span_entries[WARPS];
    u64 warp_totals[WARPS];
    u32 before;
  };

  const Sequence<Format>& sequence;
  const u32 tile;
  const u32 origin = tile * INPUT_TILE - sequence.skew();  // The input's position at place 0.
  const u32 limit = sequence.reach() - tile * INPUT_TILE;  // The place of the input's end.
  const u32 first = threadIdx.x * SLICE_BYTES;
  u32 entry = limit;
  Waypoint waypoints[SLICE_WAYPOINTS];

  static DEVICE Shared& shared() {
    __shared__ Shared memory;
    return memory;
  }

  DEVICE u32 end_of(u32 start, u32 size) const { return lesser(start + size, limit); }

  // To be indexed by the places in that slice.
  static DEVICE u16* exits_of(u32 slice) {
    return reinterpret_cast<u16*>(shared().rows) + slice * (sizeof(Row) / 2 - SLICE_BYTES);
  }

  // An element that ends within the slice has the exit of the one after it.
  DEVICE void list_exits(const u32 (&words)[WORDS]) const {
    u16* exits = exits_of(threadIdx.x);
#pragma unroll
    for (i32 i = SLICE_BYTES - 1; i >= 0; i--) {
      const u32 window = shift_down(words[i / 4], words[i / 4 + 1], i % 4 * 8);
      const u32 next = first + i + sequence.format.quick_size(origin + first + i, window);
      exits[first + i] = next < first + SLICE_BYTES ? exits[next] : next;
    }
  }

  // Hops from slice to slice up to `end`, and calls `visit(place)` at each. Stops early at a slice
  // whose exit is not known.
  template <class Visit>
  static DEVICE u32 hop(u32 place, u32 end, Visit visit) {
    u32 exit = place;
    while (exit < end) {
      visit(place = exit);
      exit = exits_of(place / SLICE_BYTES)[place];
    }
    return exit < UNKNOWN_SIZE ? exit : place;
  }

  // Like `hop`, but reads the elements of such a slice and goes on.
  template <class Visit>
  DEVICE u32 follow(u32 place, u32 end, Visit visit) const {
    while ((place = hop(place, end, visit)) < end) {
      for (const u32 stop = end_of(place - place % SLICE_BYTES, SLICE_BYTES); place < stop;) {
        const u32 at = origin + place;
        place = sequence.format.element_at(at, sequence.format.input.word_at(at)).end - origin;
      }
    }
    return place;
  }

  // Each lane hops through the span from one of its first bytes, where most sequences enter.
  DEVICE void list_shortcuts() const {
    const u32 span = warp_id() * SPAN;
    shared().shortcuts[warp_id()][lane_id()] =
        hop(span + lane_id(), end_of(span, SPAN), [](u32) {});
  }

  // The one step that must wait for the tile before.
  DEVICE void cross_tile() const {
    u32 place = (tile == 0 ? 0 : await(&sequence.inputs[tile - 1].exit) - 1) - origin;
    for (u32 warp = 0; warp < WARPS; warp++) {
      shared().span_entries[warp] = place;
      if (place - warp * SPAN < WARP) place = shared().shortcuts[warp][place % WARP];
      place = follow(place, end_of(warp * SPAN, SPAN), [](u32) {});
    }
    publish(&sequence.inputs[tile].exit, origin + place + 1);
  }

  DEVICE void find_entry() {
    follow(shared().span_entries[warp_id()], end_of(warp_id() * SPAN, SPAN), [&](u32 place) {
      if (place / SLICE_BYTES == threadIdx.x) entry = place;
    });
  }

  // Calls `visit(at, element)` for those that begin before `end`, and returns the place after them.
  template <class Visit>
  DEVICE u32 walk(u32 place, u32 end, Visit visit) const {
    const u32* words = shared().rows[threadIdx.x].words;
    while (place < end) {
      const u32 i = place % SLICE_BYTES;
      const u32 window = shift_down(words[i / 4], words[i / 4 + 1], i % 4 * 8);
      const auto element = sequence.format.element_at(origin + place, window);
      visit(origin + place, element);
      place = element.end - origin;
    }
    return place;
  }

  static DEVICE u32 capped(u64 yield) { return u32(lesser<u64>(yield, MOST_YIELD + 1)); }

  DEVICE void count_yield() {
    u64 mine = 0;
    u32 place = entry;
#pragma unroll
    for (u32 i = 0; i < SLICE_WAYPOINTS; i++) {
      waypoints[i] = {origin + place, capped(mine)};
      place = walk(place, end_of(first, (i + 1) * WAYPOINT_BYTES),
                   [&](u32, const auto& element) { mine += element.yield(); });
    }
    const BlockSum<u64> sum = block_sum(mine, shared().warp_totals);
    if (threadIdx.x == 0) {
      shared().before = tile == 0 ? 0 : await(&sequence.inputs[tile - 1].yield) - 1;
      publish(&sequence.inputs[tile].yield, capped(shared().before + sum.total) + 1);
    }
    __syncthreads();  // Everyone reads what the earlier tiles yield.
    const u64 earlier = shared().before + sum.before;
    for (Waypoint& waypoint : waypoints) waypoint.before = capped(earlier + waypoint.before);
    before = waypoints[0].before;
    after = capped(earlier + mine);
  }

 public:
  u32 before, after;  // What the sequence yields up to this thread's slice, and through it.

  // Parses the tile. Earlier tiles must have started.
  DEVICE SequenceTile(const Sequence<Format>& sequence, u32 tile) : sequence(sequence), tile(tile) {
    u32 words[WORDS];
    sequence.load(tile * INPUT_TILE + first, words);
    if (first < limit) list_exits(words);
    __syncwarp();  // Lanes hop through each other's exits.
    list_shortcuts();
    __syncthreads();  // One thread hops through all of them.
    if (threadIdx.x == 0) cross_tile();
    __syncthreads();  // Each warp reads its entry.
    find_entry();
    __syncwarp();  // The input takes the place of the exits.
#pragma unroll
    for (u32 i = 0; i < WORDS; i++) shared().rows[threadIdx.x].words[i] = words[i];
    count_yield();
  }

  // Calls `visit(at, element)` for those that begin in this thread's slice.
  template <class Visit>
  DEVICE void for_my_elements(Visit visit) const {
    walk(entry, end_of(first, SLICE_BYTES), visit);
  }

  // Writes the waypoints, and the links of the output tiles that begin after them.
  template <u32 OUTPUT_TILE>
  DEVICE void record() const {
    if (first >= limit) return;
    const u32 index = (tile * THREADS + threadIdx.x) * SLICE_WAYPOINTS;
#pragma unroll
    for (u32 i = 0; i < SLICE_WAYPOINTS; i++) {
      in_global(sequence.waypoints)[index + i] = waypoints[i];
    }
    const u32 end = lesser(after, sequence.length);
    for (u32 output = divide_up(before, OUTPUT_TILE); output * OUTPUT_TILE < end; output++) {
      u32 passed = 0;
      for (const Waypoint& waypoint : waypoints) passed += waypoint.before <= output * OUTPUT_TILE;
      in_global(sequence.outputs)[output].waypoint = index + passed - 1;
    }
  }
};

// Prepares a sequence for blocks that each write OUTPUT_TILE units (heads.cuh).
template <u32 OUTPUT_TILE, class Format>
DEVICE void index_sequence(const Sequence<Format>& sequence, u32 tile) {
  if (tile < sequence.tiles()) SequenceTile(sequence, tile).template record<OUTPUT_TILE>();
}
