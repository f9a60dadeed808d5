// The blocks of a sound Zstandard frame, and their jobs, as the Rust side lists them.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "../../kernels/zstd.cu"

struct ZstdFrame {
  std::vector<ZstdBlock> blocks;
  u32 literals = 0, steps = 0;

  explicit ZstdFrame(const std::vector<u8>& bytes) : bytes(bytes) {
    const u32 flags = bytes[4], is_single = flags >> 5 & 1;
    ZstdBlock block{.frame_size = ABSENT, .checksum_at = ABSENT};
    for (u32 at = 6 - is_single + (flags < 64 ? is_single : 1 << flags / 64); !block.ends_frame;) {
      const u32 header = bits(at, 0, 24), kind = header / 2 % 4, size = header / 8;
      const Section body{at + 3, kind == 1 ? 1 : size};
      block.first_literal = literals, block.first_step = steps, block.ends_frame = header % 2;
      block.kind = Literals(kind), block.literals = body;
      block.literal_count = size, block.sequence_count = 0;
      if (kind == 2) read_literals(block, body.start), read_sequences(block, body.start + size);
      at = body.start + body.size;
      if (block.ends_frame && flags & 4) block.checksum_at = at;
      literals += block.literal_count, steps += block.sequence_count + 1;
      blocks.push_back(block);
    }
    if (steps == blocks.size()) steps = 0;
  }

 private:
  const std::vector<u8>& bytes;

  u32 bits(u32 at, u32 first, u32 count) const {
    u64 word = 0;
    std::memcpy(&word, &bytes[at], (first + count + 7) / 8);
    return word >> first & ((1 << count) - 1);
  }

  void read_literals(ZstdBlock& block, u32 at) const {
    const u32 kind = bits(at, 0, 2), form = bits(at, 2, 2);
    if (kind < 2) {
      block.kind = Literals(kind);
      block.literal_count = form % 2 == 0 ? bits(at, 3, 5) : bits(at, 4, 8 + 4 * form);
      block.literals = {at + (form % 2 == 0 ? 1 : 2 + form / 2), kind ? 1 : block.literal_count};
      return;
    }
    const u32 width = form == 0 ? 10 : 6 + 4 * form;
    block.kind = form == 0 ? Literals::OneStream : Literals::FourStreams;
    block.literal_count = bits(at, 4, width);
    block.literals = {at + (4 + 2 * width) / 8, bits(at, 4 + width, width)};
    if (kind == 2) block.tree = block.literals;
  }

  void read_sequences(ZstdBlock& block, u32 end) const {
    u32 at = block.literals.start + block.literals.size, count = bytes[at++];
    if (count == 255)
      count = bits(at, 0, 16) + 0x7f00, at += 2;
    else if (count >= 128)
      count = (count - 128) << 8 | bytes[at++];
    block.sequence_count = count;
    for (u32 field = 0; field < 4 && count > 0; field++) {
      if (bits(at, 6 - 2 * field, 2) != 3) block.sequences[field] = {at, end - at};
    }
  }
};

// Deals out the jobs of one part, the longest first, and fills the last relay.
inline void add_jobs(std::vector<Task>& tasks, const std::vector<ZstdBlock>& blocks, u32 part,
                     u32 (*length)(const ZstdBlock&)) {
  std::vector<Task> jobs;
  for (u32 i = 0; i < blocks.size(); i++) {
    if (length(blocks[i]) > 0) jobs.push_back({i, part});
  }
  std::ranges::stable_sort(jobs, std::greater(),
                           [&](Task job) { return length(blocks[job.item]); });
  while (jobs.size() % RELAY_JOBS != 0) jobs.push_back({jobs.back().item, ZstdJob::IDLE});
  tasks.insert(tasks.end(), jobs.begin(), jobs.end());
}

inline std::vector<Task> jobs_to_read(const std::vector<ZstdBlock>& blocks) {
  std::vector<Task> tasks;
  add_jobs(tasks, blocks, ZstdJob::SEQUENCES,
           [](const ZstdBlock& block) { return block.sequence_count; });
  add_jobs(tasks, blocks, ZstdJob::LITERALS, [](const ZstdBlock& block) {
    return block.literal_count + (block.kind >= Literals::OneStream ? MOST_BLOCK_BYTES : 0);
  });
  return tasks;
}
