//! Finds the rows whose keys lie between two bounds. The bounds are sorted among the rows, so the order
//! is the sort's own for every type.

use arrow::array::ArrayRef;

use super::concat::concat;
use super::sort::{SortKey, sorted_rows};
use crate::columns::{Table, upload_column};
use crate::device::kernels::Words;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// The numbers of the rows that sort after `lower` and not after `upper`, in the stable order of `keys`.
/// A bound has one flat value for each key, and `lower` precedes `upper`. Waits for the device.
pub fn rows_between(
    stream: &Stream,
    table: &Table,
    keys: &[SortKey],
    [lower, upper]: [Option<&[ArrayRef]>; 2],
) -> Result<Buffer<u32>> {
    // The bounds come last, so the rows that tie with one stay before it.
    let mut parts = vec![table.project(keys.iter().map(|key| key.column))];
    for bound in lower.into_iter().chain(upper) {
        let columns = bound.iter().map(|value| Ok(upload_column(stream, value)?.columns.remove(0)));
        parts.push(Table { rows: 1, columns: columns.collect::<Result<_>>()? });
    }
    let order =
        sorted_rows(stream, &concat(stream, parts.iter())?, &SortKey::in_turn(keys), usize::MAX)?;
    let bounds =
        stream.mark_between(&Words::narrow(order.clone(), 32), table.rows as u64..=u64::MAX)?;
    let places = stream.read(&stream.index_bits(&bounds)?.positions)?;
    let start = lower.map_or(0, |_| places[0] as usize + 1);
    let end = upper.map_or(order.len(), |_| places[places.len() - 1] as usize);
    Ok(order.slice(start..end))
}
