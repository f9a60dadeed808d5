// Snappy and LZ4. One launch indexes the input (parse.cuh), and the next expands it
// (byte_tile.cuh).
#include "codecs.cuh"
#include "parse.cuh"

template <class Codec>
struct CodecPacket {
  const Sequence<Codec> sequence;

  DEVICE CodecPacket(const PageBatch& batch, const Packet& packet)
      : sequence(batch.sequence(Codec{{packet.input, packet.input_size}}, packet.output_size,
                                packet.index)) {}

  DEVICE const u8* literals() const { return sequence.format.input.bytes; }

  DEVICE u32 place(const ByteTile& tile) const {
    if (sequence.yield() != sequence.length) return ByteTile::TOO_FAR;
    u32 reach = 0;
    tile.for_elements(sequence, [&](const auto& element, u32 at) {
      for (const Phrase& phrase : element.phrases) {
        tile.place_phrase(at, phrase, reach);
        at += phrase.length;
      }
    });
    return reach;
  }
};

template <class Codec>
DEVICE void index_packet(const PageBatch& batch) {
  const Task task = batch.draw_task();
  const CodecPacket<Codec> packet(batch, batch.packets[task.item]);
  index_sequence<BYTE_TILE>(packet.sequence, task.tile);
}

KERNEL(THREADS, PARSE_BLOCKS_PER_SM) index_snappy(PageBatch batch) { index_packet<Snappy>(batch); }
KERNEL(THREADS, PARSE_BLOCKS_PER_SM) index_lz4(PageBatch batch) { index_packet<Lz4>(batch); }
KERNEL(THREADS, EXPAND_BLOCKS_PER_SM) expand_snappy(PageBatch batch) {
  expand_tile<CodecPacket<Snappy>>(batch);
}
KERNEL(THREADS, EXPAND_BLOCKS_PER_SM) expand_lz4(PageBatch batch) {
  expand_tile<CodecPacket<Lz4>>(batch);
}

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
