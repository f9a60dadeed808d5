//! Finds the rows whose keys lie between bounds. The bounds are sorted among the rows, so the order is the
//! sort's own for every type.

use std::iter::once;

use arrow::array::ArrayRef;

use super::concat::concat;
use super::sort::{SortKey, sorted_rows};
use crate::columns::{Table, upload_column};
use crate::device::kernels::Words;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// The numbers of the rows that sort after `lower` and not after `upper`, as [`rows_by_range`] gives them.
pub fn rows_between(
    stream: &Stream,
    table: &Table,
    keys: &[SortKey],
    [lower, upper]: [Option<&[ArrayRef]>; 2],
) -> Result<Buffer<u32>> {
    let bounds = Vec::from_iter(lower.into_iter().chain(upper));
    Ok(rows_by_range(stream, table, keys, &bounds)?.swap_remove(usize::from(lower.is_some())))
}

/// The numbers of the rows up to each of the ascending `bounds` in turn, and then of the rest, in the stable
/// order of `keys`. A bound has one flat value for each key. Waits for the device.
pub fn rows_by_range(
    stream: &Stream,
    table: &Table,
    keys: &[SortKey],
    bounds: &[&[ArrayRef]],
) -> Result<Vec<Buffer<u32>>> {
    // The bounds come last, so the rows that tie with one stay before it.
    let mut parts = vec![table.project(keys.iter().map(|key| key.column))];
    if !bounds.is_empty() {
        let columns = (0..keys.len()).map(|key| {
            let values = Vec::from_iter(bounds.iter().map(|bound| bound[key].as_ref()));
            Ok(upload_column(stream, &arrow::compute::concat(&values)?)?.columns.remove(0))
        });
        parts.push(Table { rows: bounds.len(), columns: columns.collect::<Result<_>>()? });
    }
    let order =
        sorted_rows(stream, &concat(stream, parts.iter())?, &SortKey::in_turn(keys), usize::MAX)?;
    let are_bounds =
        stream.mark_between(&Words::narrow(order.clone(), 32), table.rows as u64..=u64::MAX)?;
    let places = stream.read(&stream.index_bits(&are_bounds)?.positions)?;
    let places = places.iter().map(|place| *place as usize);
    let starts = once(0).chain(places.clone().map(|place| place + 1));
    let ends = places.chain([order.len()]);
    Ok(starts.zip(ends).map(|(start, end)| order.slice(start..end)).collect())
}
