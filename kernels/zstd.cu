// Zstandard (RFC 8878). The host has walked the headers of frames and blocks.
//
//   read_zstd    decodes the literals and the sequences of every block, all side by side
//   link_zstd    tells each block where it starts, and each tile of the output its first step
//   expand_zstd  takes the steps, in parallel within a page (byte_tile.cuh)
//   check_zstd   verifies the checksums of the frames that have one
#include "byte_tile.cuh"
#include "huffman.cuh"
#include "xxhash.cuh"
#include "zstd_sequences.cuh"

// A relay takes RELAY_JOBS tasks, of one part. Any but the first may be idle, and name its block.
struct ZstdJob {
  enum Part : u32 { LITERALS, SEQUENCES, CHECKSUM, IDLE };

  u32 block;
  Part part;

  static DEVICE ZstdJob of(const PageBatch& batch, u32 index) {
    const Task task = batch.tasks[blockIdx.x * RELAY_JOBS + index];
    return {task.item, Part(task.tile)};
  }

  DEVICE bool is_idle() const { return part == IDLE; }
};

class ZstdPacket {
 public:
  DEVICE ZstdPacket(const PageBatch& batch, const Packet& packet) : batch(batch), packet(packet) {}
  DEVICE ZstdPacket(const PageBatch& batch, ZstdJob job)
      : ZstdPacket(batch, batch.packets[batch.zstd.blocks[job.block].packet]) {}

  DEVICE u8* literals() const {
    return room.steps == 0 ? packet.output : batch.zstd.literals + room.first_literal;
  }

  DEVICE void read_literals(ZstdJob job, HuffmanStreams::Shared& shared) const {
    const ZstdBlock& block = blocks[job.block];
    Extent input = block.literals.of(packet.input);
    u8* out = literals() + block.first_literal;
    const bool is_coded = block.kind >= Literals::OneStream;
    if (!job.is_idle() && !is_coded && !is_walker()) {
      copy(input, block.kind == Literals::Raw, out, block.literal_count);
    }
    const bool is_wanted = !job.is_idle() && is_coded;
    const bool has_tree = prepare_relay(
        1, [&](u32) { return is_wanted && shared.tree.read(block.tree.of(packet.input)); });
    if (has_tree && !is_walker()) shared.tree.fill(shared.table);
    if (has_tree && block.tree.start == block.literals.start) {
      input = input.from(HuffmanTree::size_of(input[0]));
    }
    const bool has_four = block.kind == Literals::FourStreams;
    HuffmanStreams streams(input, has_four, out, has_tree ? block.literal_count : 0, shared);
    if (!streams.decode() || has_tree != is_wanted) fail();
  }

  DEVICE void read_sequences(ZstdJob job, SequenceStream::Shared& shared) const {
    const ZstdBlock& block = blocks[job.block];
    const bool has_tables = prepare_relay(ZSTD_FIELDS + 1, [&](u32 lane) {
      return !job.is_idle() && shared.tables.read(lane, block.sequences[lane].of(packet.input));
    });
    const u32 count = has_tables ? block.sequence_count : 0;
    Progress progress = SequenceStream(job.block, count, steps + block.first_step, shared).decode();
    if (!has_tables) progress.bytes = Progress::DAMAGED;
    if (!job.is_idle() && !is_walker() && lane_id() == 0) states[job.block].progress = progress;
  }

  DEVICE void link() const {
    __shared__ bool fits;
    if (threadIdx.x == 0 && !(fits = link_blocks())) fail();
    __syncthreads();  // Everyone searches the blocks.
    if (room.steps == 0) return;
    for (u32 tile = threadIdx.x; tile * BYTE_TILE < packet.output_size; tile += THREADS) {
      links()[tile].waypoint = fits ? step_at(tile * BYTE_TILE) : ABSENT;
    }
  }

  DEVICE u32 place(const ByteTile& tile) const {
    const u32 first = links()[tile.tile].waypoint;
    if (first == ABSENT) return ByteTile::TOO_FAR;
    const bool is_last = tile.start + tile.length == packet.output_size;
    const u32 last = is_last ? room.steps - 1 : links()[tile.tile + 1].waypoint;
    u32 reach = 0;
#pragma unroll 2
    for (u32 i = first + threadIdx.x; i <= last; i += THREADS) {
      const ZstdStep step = steps[i];
      ZstdStep before = steps[greater(i, 1u) - 1];
      if (i == 0 || before.block != step.block) before = {};
      const ZstdBlockState& state = states[step.block];
      const u32 at = state.start + before.bytes, literals = step.literals - before.literals;
      const u32 distance = state.before.resolve(step.distance);
      const bool is_in_frame = distance <= at + literals - state.frame_start;
      tile.place_phrase(at, {literals, blocks[step.block].first_literal + before.literals, true},
                        reach);
      tile.place_phrase(at + literals,
                        {step.bytes - before.bytes - literals, is_in_frame ? distance : 0, false},
                        reach);
    }
    return reach;
  }

  // For the block that ends a frame.
  DEVICE void check(ZstdJob job) const {
    const ZstdBlockState& state = states[job.block];
    const u32 size = job.is_idle() ? 0 : state.end - state.frame_start;
    const u32 hash = u32(Xxh64({packet.output + state.frame_start, size}).hash());
    const u32 stated = load_bytes<u32>(packet.input + blocks[job.block].checksum_at);
    if (!job.is_idle() && hash != stated) fail();
  }

 private:
  const PageBatch& batch;
  const Packet& packet;
  const ZstdRoom room = packet.zstd;
  const ZstdBlock* const blocks = in_global(batch.zstd.blocks);
  ZstdBlockState* const states = in_global(batch.zstd.states);
  ZstdStep* const steps = in_global(batch.zstd.steps) + room.first_step;

  DEVICE OutputLink* links() const { return in_global(batch.outputs) + packet.index.outputs; }
  DEVICE void fail() const { batch.outcomes[packet.page].report(Fault::Compression); }

  // For a warp.
  static DEVICE void copy(Extent from, u32 stride, u8* to, u32 count) {
    constexpr u32 IN_FLIGHT = 16;
    for (u32 at = lane_id(); at < count; at += IN_FLIGHT * WARP) {
      u8 bytes[IN_FLIGHT];
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; i++)
        bytes[i] = from[lesser(at + i * WARP, count - 1) * stride];
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; i++) {
        if (at + i * WARP < count) (in_global(to) + at)[i * WARP] = bytes[i];
      }
    }
  }

  // For one thread. Returns whether the blocks fill the output. They are kept within it anyway.
  DEVICE bool link_blocks() const {
    bool fits = true;
    u32 frame_start = 0, start = 0;
    History history = History::at_first();
    for (u32 index = room.first_block; index < room.first_block + room.blocks; index++) {
      const ZstdBlock& block = blocks[index];
      const Progress progress =
          block.sequence_count > 0 ? states[index].progress : Progress{0, 0, History::unchanged()};
      const u32 size = progress.bytes + block.literal_count - progress.literals;
      fits &= progress.bytes < Progress::DAMAGED && progress.literals <= block.literal_count &&
              size <= lesser(MOST_BLOCK_BYTES, packet.output_size - start);
      const u32 end = fits ? start + size : start;
      states[index] = {progress, frame_start, start, end, history};
      if (room.steps > 0)
        steps[block.first_step + block.sequence_count] = {block.literal_count, size, 0, index};

      history = block.ends_frame ? History::at_first() : history.then(progress.history);
      fits &= block.frame_size == ABSENT || block.frame_size == end - frame_start;
      if (block.ends_frame) frame_start = end;
      start = end;
    }
    return fits && start == packet.output_size;
  }

  // The step that yields a byte of the output.
  DEVICE u32 step_at(u32 position) const {
    u32 before = 0;
    for (u32 stride = 1u << highest_bit(room.steps); stride > 0; stride /= 2) {
      const ZstdStep step = steps[lesser(before + stride, room.steps) - 1];
      if (states[step.block].start + step.bytes <= position) before += stride;
    }
    return before;
  }
};

KERNEL(RELAY_THREADS, RELAYS_PER_SM) read_zstd(PageBatch batch) {
  __shared__ union {
    HuffmanStreams::Shared literals;
    SequenceStream::Shared sequences;
  } shared[RELAY_JOBS];
  const ZstdJob job = ZstdJob::of(batch, my_job());
  const ZstdPacket packet(batch, job);
  if (ZstdJob::of(batch, 0).part == ZstdJob::LITERALS)
    return packet.read_literals(job, shared[my_job()].literals);
  packet.read_sequences(job, shared[my_job()].sequences);
}

KERNEL(THREADS) link_zstd(PageBatch batch) {
  ZstdPacket(batch, batch.packets[batch.task().item]).link();
}

// Nearly every tile copies from the one before. So a few blocks for each page keep up with that
// chain, and more would only wait, in the way of other streams.
KERNEL(THREADS, EXPAND_BLOCKS_PER_SM) expand_zstd(PageBatch batch) {
  while (expand_tile<ZstdPacket>(batch)) __syncthreads();  // The next tile clears the heads.
}

KERNEL(RELAY_THREADS) check_zstd(PageBatch batch) {
  const ZstdJob job = ZstdJob::of(batch, my_job());
  ZstdPacket(batch, job).check(job);
}
