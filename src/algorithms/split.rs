//! Splits the strings of one column into parts, and makes a row of each part.

use super::gather::take_views;
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::error::Result;

/// `table` with a row for each part of each string in its `column`, unless there is none. The `delimiter`
/// is not empty. A null or an empty string has no parts. Waits for the device.
pub fn split(
    stream: &Stream,
    table: &Table,
    column: usize,
    delimiter: &str,
) -> Result<Option<Table>> {
    let whole = &table.columns[column];
    let strings = (&whole.values, whole.heap.as_ref().expect("strings have a heap"));
    let parts =
        stream.split_strings(strings, whole.validity.as_ref(), table.rows, delimiter.as_bytes())?;
    if parts.rows.is_empty() {
        return Ok(None);
    }
    let others = table.project((0..table.columns.len()).filter(|other| *other != column));
    let mut split = take_views(stream, &others, &parts.rows)?;
    split.columns.insert(column, Column { values: parts.views, validity: None, ..whole.clone() });
    Ok(Some(split))
}
