//! Finds rows with equal keys by hashing them.

use arrow::datatypes::DataType;

use super::{Selection, take};
use crate::columns::{Column, Layout, Table, VIEW_BYTES};
use crate::device::kernels::{Entries, Grouping, KeyColumn, KeyColumns, KeyLayout, Moves, Words};
use crate::device::tuning::{DIGIT_BITS, DIGITS, THREADS};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A hash table of up to this many rows stays in the device's cache, with their keys.
pub const CACHED_ROWS: usize = 1 << 21;

/// A hash has so many digits, each of which chooses one of so many buckets.
pub const BUCKET_DIGITS: usize = (u32::BITS / DIGIT_BITS) as usize;
pub const BUCKETS: usize = DIGITS;

/// The key that is made of all columns of `table`.
pub fn key_of(table: &Table) -> KeyColumns {
    let columns = table.columns.iter().map(|column| {
        let (layout, width) = match column.layout() {
            Layout::Bits => (KeyLayout::Bits, 0),
            Layout::Fixed { width } if column.data_type.is_floating() => (KeyLayout::Float, width),
            Layout::Fixed { width } => (KeyLayout::Fixed, width),
            Layout::Strings { .. } => (KeyLayout::Strings, VIEW_BYTES),
        };
        let Column { values, validity, heap, .. } = column.clone();
        KeyColumn { layout, width, values, validity, heap }
    });
    KeyColumns { columns: columns.collect(), rows: table.rows }
}

/// Groups the rows of `table` by its first `keys` columns. It also returns the rows in the order
/// that the grouping refers to: over `most_unpartitioned` of them are partitioned by hash first, so
/// that this and all later work on the groups stays in the cache.
pub fn group_rows(
    stream: &Stream,
    table: &Table,
    keys: usize,
    most_unpartitioned: usize,
) -> Result<(Table, Grouping)> {
    let key = key_of(&table.project(0..keys));
    if table.rows <= most_unpartitioned {
        return Ok((table.clone(), stream.find_groups(&key, None)?));
    }
    let (moves, hashes) = stream.partition_by_hash(&key)?;
    let columns = table.columns.iter().map(|column| moved(stream, column, &moves));
    let table = Table { rows: table.rows, columns: columns.collect::<Result<_>>()? };
    drop(moves);
    let grouping = stream.find_groups(&key_of(&table.project(0..keys)), Some(&hashes))?;
    Ok((table, grouping))
}

/// The gather map that orders at least one row of `keys` stably by this `digit` of their hashes, and where
/// each bucket begins in it, and last its length. Unless `nulls_match`, rows with a null key are spread over
/// the buckets. Waits for the device.
pub fn order_by_bucket(
    stream: &Stream,
    keys: &Table,
    nulls_match: bool,
    digit: usize,
) -> Result<(Buffer<u32>, Vec<u32>)> {
    let unread_sizes = stream.zeros(THREADS)?;
    let hashes = stream.hash_rows(&key_of(keys), &unread_sizes)?;
    // The hashes are hashed again, or a bucket's rows would crowd a part of its hash table.
    let mut columns = vec![Column::plain(DataType::UInt32, hashes.cast())];
    if !nulls_match {
        columns.push(numbers_of_null_keys(stream, keys)?);
    }
    let hashes = stream.hash_rows(&key_of(&Table { rows: keys.rows, columns }), &unread_sizes)?;
    let words = Words::narrow(hashes, u32::BITS);
    let (counts, ordered) =
        (stream.count_digits(&words, digit + 1)?, Entries::alloc_like(stream, &words)?);
    stream.radix_pass(&words, None, &counts, digit, &ordered)?;
    let mut starts = vec![0];
    for size in stream.read(&counts.slice(digit * BUCKETS..counts.len()))? {
        starts.push(starts[starts.len() - 1] + size);
    }
    Ok((ordered.rows, starts))
}

/// A column that has the number of each row with a null in `keys`, and is null for the others.
fn numbers_of_null_keys(stream: &Stream, keys: &Table) -> Result<Column> {
    let mut is_valid = stream.intersect_bits([None; 3], keys.rows)?;
    for validity in keys.columns.iter().filter_map(|column| column.validity.as_ref()) {
        is_valid = stream.intersect_bits([Some(&is_valid), Some(validity), None], keys.rows)?;
    }
    let numbers = Selection { table: keys.clone(), rows: None }.rows(stream)?;
    let validity = Some(stream.invert_bits(&is_valid, keys.rows)?);
    Ok(Column { validity, ..Column::plain(DataType::UInt32, numbers.cast()) })
}

/// One row of `table` for each of its distinct `keys`. Waits for the device.
pub fn one_row_of_each(stream: &Stream, table: &Table, keys: &[usize]) -> Result<Table> {
    let grouping = stream.find_groups(&key_of(&table.project(keys.iter().copied())), None)?;
    take(stream, table, &grouping.leaders.positions)
}

/// `column` after these `moves`. Strings keep their heap.
fn moved(stream: &Stream, column: &Column, moves: &Moves) -> Result<Column> {
    let values = match column.layout() {
        Layout::Bits => stream.move_bits(&column.values.cast(), moves)?.cast(),
        Layout::Fixed { width } => stream.move_values(&column.values, width, moves)?,
        Layout::Strings { .. } => stream.move_values(&column.values, VIEW_BYTES, moves)?,
    };
    let validity = column.validity.as_ref().map(|bits| stream.move_bits(bits, moves));
    Ok(Column { values, validity: validity.transpose()?, ..column.clone() })
}
