//! Finds rows with equal keys by hashing them.

use crate::columns::{Column, Layout, Table, VIEW_BYTES};
use crate::device::Stream;
use crate::device::kernels::{Grouping, KeyColumn, KeyColumns, KeyLayout, Moves};
use crate::error::Result;

/// A hash table of up to this many rows stays in the device's cache, with their keys.
pub const CACHED_ROWS: usize = 1 << 21;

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
