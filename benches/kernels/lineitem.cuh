// The pages of lineitem as tpchgen-cli writes it: Snappy or Zstandard, version 1, no nulls, and a
// dictionary page at the head of every chunk. That is enough to tell the columns apart without the
// footer.
#pragma once

#include <algorithm>
#include <cstdio>
#include <vector>

#include "../../kernels/platform.cuh"

// The reference, from libzstd.
extern "C" size_t ZSTD_decompress(void* to, size_t room, const void* from, size_t size);

struct LineitemColumn {
  const char* name;
  u32 stored_width, width;  // Strings are stored with no width.
};

constexpr LineitemColumn LINEITEM[] = {
    {"l_orderkey", 8, 8},    {"l_partkey", 8, 8},       {"l_suppkey", 8, 8},
    {"l_linenumber", 4, 4},  {"l_quantity", 8, 16},     {"l_extendedprice", 8, 16},
    {"l_discount", 8, 16},   {"l_tax", 8, 16},          {"l_returnflag", 0, 16},
    {"l_linestatus", 0, 16}, {"l_shipdate", 4, 4},      {"l_commitdate", 4, 4},
    {"l_receiptdate", 4, 4}, {"l_shipinstruct", 0, 16}, {"l_shipmode", 0, 16},
    {"l_comment", 0, 16},
};

struct FilePage {
  bool is_dictionary, is_plain;
  u32 count, size;
  std::vector<u8> compressed;  // Without Snappy's length in front.
  std::vector<u8> decompressed;
  bool is_zstd, is_one_literal;

  // One element at a time, as the reference.
  void decompress() {
    std::vector<u8>& out = decompressed;
    if (is_zstd) {
      out.resize(size);
      ZSTD_decompress(out.data(), size, compressed.data(), compressed.size());
      is_one_literal =
          compressed.size() > size && std::equal(out.begin(), out.end(), compressed.end() - size);
      return;
    }
    for (const u8* at = compressed.data(); out.size() < size;) {
      auto number = [&](u32 bytes) {
        u32 value = 0;
        for (u32 i = 0; i < bytes; i++) value |= u32(*at++) << 8 * i;
        return value;
      };
      const u32 tag = number(1), kind = tag % 4, high = tag / 4;
      if (kind == 0) {
        const u32 length = (high < 60 ? high : number(high - 59)) + 1;
        out.insert(out.end(), at, at + length);
        at += length;
        is_one_literal = length == size;
        continue;
      }
      const u32 distance = kind == 1 ? high / 8 << 8 | number(1) : number(2 * kind - 2);
      for (u32 i = kind == 1 ? high % 8 + 4 : high + 1; i > 0; i--)
        out.push_back(out[out.size() - distance]);
    }
  }
};

using FileChunk = std::vector<FilePage>;

inline u32 read_varint(std::FILE* file) {
  const u32 byte = std::fgetc(file);
  return byte < 0x80 ? byte : byte - 0x80 + (read_varint(file) << 7);
}

// The integers of a Thrift struct and of those within it, in order.
inline void read_integers(std::FILE* file, std::vector<u32>& integers) {
  for (u32 field; (field = std::fgetc(file)) != 0;) {
    if (field % 16 == 5) integers.push_back(read_varint(file) / 2);
    if (field % 16 == 12) read_integers(file, integers);
  }
}

// Each column's chunks in the first `row_groups`, which must be fewer than the file has.
inline std::vector<std::vector<FileChunk>> read_lineitem(std::FILE* file, u32 row_groups) {
  std::vector<std::vector<FileChunk>> columns(std::size(LINEITEM));
  std::fseek(file, 4, SEEK_SET);
  for (u32 chunks = 0;;) {
    std::vector<u32> header;  // Type, both sizes, count, encoding.
    read_integers(file, header);
    FilePage page{header[0] == 2, header[4] == 0, header[3], header[1]};
    if (page.is_dictionary && chunks == row_groups * columns.size()) return columns;
    if (page.is_dictionary) columns[chunks++ % columns.size()].emplace_back();

    const long end = std::ftell(file) + header[2];
    page.is_zstd = read_varint(file) != page.size;
    if (page.is_zstd) std::fseek(file, end - header[2], SEEK_SET);
    page.compressed.resize(end - std::ftell(file));
    if (std::fread(page.compressed.data(), page.compressed.size(), 1, file) != 1) std::abort();
    page.decompress();
    columns[(chunks - 1) % columns.size()].back().push_back(page);
  }
}
