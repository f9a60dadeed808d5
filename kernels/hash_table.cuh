// A set of rows with distinct keys, by open addressing. The keys stay in their columns, so one
// table serves every type, and no key value has to stand for "empty".
#pragma once

#include "entry.cuh"
#include "key_columns.cuh"

// A slot is zero, or holds a row's number plus one in its low bits and some of the row's hash in
// the others. The hash's high bits choose the slot, so rows that are partitioned by those bits fill
// the table from front to back.
//
// A dense table has a slot for each integer from its lowest key on, and a last one for null. A
// key's slot stands for its hash, so no two keys meet, and none is compared.
struct HashTable {
  u32* slots;
  u64 lowest;    // The lowest key of a dense table.
  u32 capacity;  // More than the rows, unless the table is dense.
  u16 row_bits;
  u16 is_dense;

  // The hash of a key that lies outside a dense table is its capacity.
  DEVICE u32 hash_of(const KeyColumns& keys, u32 row) const {
    if (!is_dense) return keys.hash(row);
    if (keys.columns[0].is_null(row)) return capacity - 1;
    const u64 offset = keys.columns[0].distance_from(lowest, row);
    return offset < capacity - 1 ? u32(offset) : capacity;
  }

  DEVICE u32 home(u32 hash) const { return is_dense ? hash : u32(u64(hash) * capacity >> 32); }

  // Adds `row`, unless a row with its key is there. Returns whichever of them is in the table.
  DEVICE u32 insert(const KeyColumns& keys, u32 row, u32 hash) const {
    for (u32 at = home(hash);; at = after(at)) {
      // A slot never changes once it is filled, so only a zero in the cache can be stale.
      u32 slot = slots[at];
      if (slot == 0) slot = atomicCAS(&slots[at], 0u, hash << row_bits | (row + 1));
      if (slot == 0) return row;
      if (is_dense) return row_in(slot);
      if (may_match(slot, hash) && keys.equals(row, keys, row_in(slot))) return row_in(slot);
    }
  }

  // The row in the table whose key is that of `row` among `others`, or NO_ROW.
  DEVICE u32 find(const KeyColumns& keys, const KeyColumns& others, u32 row) const {
    const u32 hash = hash_of(others, row);
    if (is_dense) return hash < capacity && slots[hash] != 0 ? row_in(slots[hash]) : NO_ROW;
    for (u32 at = home(hash), slot; (slot = slots[at]) != 0; at = after(at)) {
      if (may_match(slot, hash) && others.equals(row, keys, row_in(slot))) return row_in(slot);
    }
    return NO_ROW;
  }

 private:
  DEVICE u32 after(u32 at) const { return at + 1 < capacity ? at + 1 : 0; }
  DEVICE u32 row_in(u32 slot) const { return (slot & ((1u << row_bits) - 1)) - 1; }
  DEVICE bool may_match(u32 slot, u32 hash) const {
    return (slot ^ hash << row_bits) >> row_bits == 0;
  }
};
