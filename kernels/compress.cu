// Compresses pages with Snappy or Zstandard. docs/parquet-encoding.md has the method.
//
// Each kernel has a block of one warp for each piece. A `match` kernel leaves the piece's sequences
// in the scratch memory, and the `encode` kernel of the same codec turns them into bytes. A page's
// first piece begins with the header of the stream or frame.
#include "match_finder.cuh"
#include "snappy_encoder.cuh"
#include "zstd_encoder.cuh"

namespace compression {

// What this block reads and writes.
struct Job {
  PagePiece piece;
  Extent input;
  Sequence* sequences;
  ByteWriter out;

  DEVICE explicit Job(const PieceBatch& batch)
      : piece(batch.pieces[blockIdx.x]),
        input{batch.input + piece.start, piece.size},
        sequences(reinterpret_cast<Sequence*>(batch.scratch + 2 * piece.slot)),
        out{batch.output + piece.slot, piece.size + piece.size / 32 + 16} {}
};

template <class Costs>
DEVICE void find_matches(const PieceBatch& batch, HashTable& table) {
  const Job job(batch);
  const u32 lead_in = lesser(job.piece.bytes_before, LEAD_IN_BYTES);
  const u32 count = MatchFinder<Costs>(job.input, lead_in, table).parse(job.sequences);
  if (lane_id() == 0) batch.sequence_counts[blockIdx.x] = count;
}

}  // namespace compression

KERNEL(WARP) match_snappy(PieceBatch batch) {
  __shared__ compression::HashTable table;
  compression::find_matches<compression::SnappyCosts>(batch, table);
}

KERNEL(WARP) match_zstd(PieceBatch batch) {
  __shared__ compression::HashTable table;
  compression::find_matches<compression::ZstdCosts>(batch, table);
}

KERNEL(WARP) encode_snappy(PieceBatch batch) {
  using namespace compression;
  Job job(batch);
  if (job.piece.is_first()) write_snappy_preamble(job.piece.page_size, job.out);
  write_snappy_elements({job.input, job.sequences, batch.sequence_counts[blockIdx.x]}, job.out);
  if (lane_id() == 0) batch.compressed_sizes[blockIdx.x] = job.out.size;
}

KERNEL(WARP) encode_zstd(PieceBatch batch) {
  using namespace compression;
  __shared__ BlockEncoder encoder;
  Job job(batch);
  if (job.piece.is_first()) write_frame_header(job.piece.page_size, job.out);
  encoder.write_block({job.input, job.sequences, batch.sequence_counts[blockIdx.x]},
                      job.piece.is_last(), job.out);
  if (lane_id() == 0) batch.compressed_sizes[blockIdx.x] = job.out.size;
}
