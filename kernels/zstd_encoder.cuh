// Writes a page as a Zstandard frame, and each of its pieces as a block (RFC 8878, 3.1.1). A block
// uses no table or repeat offset of an earlier one, so the blocks can be written side by side.
#pragma once

#include "huffman_encoder.cuh"
#include "sequence_encoder.cuh"

namespace compression {

// These estimates stand in for the codes, which are only built after the matches are chosen.
struct ZstdCosts {
  static constexpr u32 HASHED_BYTES = 5, LAZY_POSITIONS = 2, LITERAL_BITS = 6;

  static DEVICE u32 match_bits(u32, u32 distance, bool is_repeat) {
    return is_repeat ? 5 : 12 + highest_bit(distance + 3);
  }
};

// The header tells the page's size. A frame has no checksum, as in other Parquet writers.
DEVICE void write_frame_header(u32 page_size, ByteWriter& out) {
  constexpr u32 MAGIC_NUMBER = 0xfd2fb528, SINGLE_SEGMENT = 1 << 5, SIZE_IN_4_BYTES = 2 << 6;
  constexpr u32 WINDOW_LOG = 16;
  static_assert(LEAD_IN_BYTES + PIECE_BYTES <= 1 << WINDOW_LOG);

  out.append_number(MAGIC_NUMBER, 4);
  if (page_size < 256) {
    out.append_number(SINGLE_SEGMENT, 1);
    out.append_number(page_size, 1);
  } else {
    out.append_number(SIZE_IN_4_BYTES, 1);
    out.append_number((WINDOW_LOG - 10) << 3, 1);
    out.append_number(page_size, 4);
  }
}

// An encoder lies in shared memory.
class BlockEncoder {
  // Blocks and literals sections number their types alike.
  enum Type : u32 { RAW, RLE, COMPRESSED };
  static constexpr u32 BLOCK_HEADER = 3, STREAMS = 4, JUMP_TABLE = 6;
  // Fewer literals do not repay the description of a code.
  static constexpr u32 LEAST_CODED_LITERALS = 32;

 public:
  // A piece that does not shrink is stored raw.
  DEVICE void write_block(ParsedPiece piece, bool is_last, ByteWriter& out) {
    ByteWriter header = out.reserve(BLOCK_HEADER);
    ByteWriter body{out.bytes + out.size, piece.input.size};
    write_literals(gather_literals(piece), body);
    __syncwarp();  // The two encoders take turns in the same shared memory.
    sequences.write_section(piece, body, staging);

    const Type type = body.size < piece.input.size ? COMPRESSED : RAW;
    if (type == RAW) {
      __syncwarp();  // The raw bytes replace those that other lanes wrote.
      body.size = 0;
      body.append(piece.input.bytes, piece.input.size);
    }
    header.append_number(u32(is_last) | type << 1 | body.size << 3, BLOCK_HEADER);
    out.size += body.size;
  }

 private:
  union {
    HuffmanEncoder huffman;
    SequenceEncoder sequences;
  };
  WarpBitWriter::Shared staging;

  // Collects the literals in the scratch memory behind the sequences, unless there are no matches.
  static DEVICE Extent gather_literals(ParsedPiece piece) {
    if (piece.count == 0) return piece.input;
    u8* literals = reinterpret_cast<u8*>(piece.sequences + piece.count);
    u32 consumed = 0, gathered = 0;
    for (u32 first = 0; first < piece.count; first += WARP) {
      const Sequence sequence = piece.sequence_at(first + lane_id());
      const u32 from = claim(consumed, sequence.literals + sequence.length);
      const u32 to = claim(gathered, sequence.literals);
      copy_runs(literals, to, piece.input.bytes, from, sequence.literals);
    }
    const Extent last_literals = piece.input.from(consumed);
    copy_together(literals + gathered, last_literals.bytes, last_literals.size);
    __syncwarp();  // Each lane reads literals that other lanes put in global memory.
    return {literals, gathered + last_literals.size};
  }

  // Huffman coding has to save a 64th, since raw literals are much faster to read.
  DEVICE void write_literals(Extent literals, ByteWriter& out) {
    const u32 symbols = literals.size >= LEAST_CODED_LITERALS ? huffman.count(literals) : 0;
    if (symbols > 1 && huffman.build(symbols) &&
        huffman.coded_size() + JUMP_TABLE + STREAMS < literals.size - literals.size / 64) {
      write_coded_literals(literals, out);
    } else {
      write_plain_header(symbols == 1 ? RLE : RAW, literals.size, out);
      out.append(literals.bytes, symbols == 1 ? 1 : literals.size);
    }
  }

  // The count takes 5, 12 or 20 bits.
  static DEVICE void write_plain_header(Type type, u32 count, ByteWriter& out) {
    if (count < 1 << 5) return out.append_number(type | count << 3, 1);
    if (count < 1 << 12) return out.append_number(type | 1 << 2 | count << 4, 2);
    out.append_number(type | 3 << 2 | count << 4, 3);
  }

  // The header's count and size take 10, 14 or 18 bits each. The size is the smaller number.
  DEVICE void write_coded_literals(Extent literals, ByteWriter& out) {
    const u32 format = literals.size < 1 << 10 ? 1 : literals.size < 1 << 14 ? 2 : 3;
    const u32 header_size = 2 + format, field_bits = 6 + 4 * format;
    ByteWriter header = out.reserve(header_size);
    const u32 start = out.size;
    huffman.write_description(out);

    ByteWriter jump_table = out.reserve(JUMP_TABLE);
    const u32 share = divide_up(literals.size, STREAMS);
    for (u32 stream = 0; stream < STREAMS; stream++) {
      const Extent rest = literals.from(stream * share);
      const u32 stream_start = out.size;
      huffman.write_stream(rest.first(lesser(share, rest.size)), WarpBitWriter(out, staging));
      if (stream + 1 < STREAMS) jump_table.append_number(out.size - stream_start, 2);
    }
    const u64 sizes = literals.size | u64(out.size - start) << field_bits;
    header.append_number(COMPRESSED | format << 2 | sizes << 4, header_size);
  }
};

}  // namespace compression
