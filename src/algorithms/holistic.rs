//! Holistic aggregates over a window's frames, in time that does not depend on the frames' lengths.
//! Each begins by sorting the values of every partition.
//!
//! | Aggregate | Frame | Method |
//! |---|---|---|
//! | Any with DISTINCT | Reaches an end of the partition | Only the copy of each value that is nearest to that end counts |
//! | Count with DISTINCT | Any other | Counts the rows whose previous copy lies before the frame, in a wavelet matrix |
//! | Quantile, mode | The whole partition | The sorted partition is taken as a group |
//! | Quantile | Any other | Selects among the rows' places in the order, in a wavelet matrix |

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;

use super::aggregate::{Aggregate, Function};
use super::fold::Spans;
use super::frame::{Edge, Frame};
use super::limbs::value_limbs;
use super::sort::{SortKey, equality, sorted_columns, sorted_rows};
use crate::columns::{Column, Table};
use crate::device::kernels::{Index, Marks, Partitions, RankedRanges, Words};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Whether [`over_frames`] has a method for `aggregate` over a frame with these edges.
pub fn takes_frame(aggregate: &Aggregate, start: Edge, end: Edge) -> bool {
    let frame = Frame { start, end };
    match aggregate.function {
        Function::Mode { .. } => frame.is_whole(),
        Function::Count => true,
        _ => !aggregate.is_distinct || frame.index() != Index::Tree,
    }
}

/// The result of any aggregate for each range of `spans`, which are those of `frame`.
pub fn over_frames(
    stream: &Stream,
    aggregate: &Aggregate,
    table: &Table,
    frame: Frame,
    spans: &Spans,
) -> Result<Column> {
    let Spans { ranges, heads, index } = *spans;
    match aggregate.function {
        _ if !aggregate.is_holistic() => aggregate.over(stream, table, spans),
        _ if aggregate.is_distinct && index != Index::Tree => {
            let copies =
                lone_copies(stream, aggregate, table, heads, index == Index::BackwardScan)?;
            let plain = counting_only(aggregate, table);
            over_frames(stream, &plain, &with_mask(table, &copies), frame, spans)
        }
        _ if frame.is_whole() => {
            let (keyed, keys) = keyed_by_value(stream, aggregate, table, None, heads)?;
            let sorted = sorted_columns(stream, &keyed, &keys, aggregate.columns())?;
            aggregate.side_by_side(0).over(stream, &sorted, spans)
        }
        Function::Count => {
            let links = link_copies(stream, aggregate, table, heads, false)?;
            let bits = length_bits(stream, table.rows, heads)?;
            Ok(aggregate.column(stream.count_distinct(ranges, heads, links, bits)?.cast()))
        }
        Function::Quantile(quantile) if !aggregate.is_distinct => {
            let rows = aggregate.counted_rows(stream, table)?;
            let sorted = sort_segments(stream, aggregate, table, rows.as_ref(), heads)?;
            let ranks =
                stream.index_ranks(sorted, heads, length_bits(stream, table.rows, heads)?)?;
            let ranked = RankedRanges { ranges, rows: rows.as_ref(), ranks: Some(&ranks) };
            aggregate.quantiles(stream, table, &ranked, quantile)
        }
        _ => unreachable!("the planner has asked whether the aggregate takes this frame"),
    }
}

/// A bitmap of the first row that counts of each value in each segment, or else of the `last`.
pub fn lone_copies(
    stream: &Stream,
    aggregate: &Aggregate,
    table: &Table,
    heads: &Marks,
    last: bool,
) -> Result<Buffer<u32>> {
    let links = link_copies(stream, aggregate, table, heads, last)?;
    stream.mark_between(&Words::narrow(links, u32::BITS), 0..=0)
}

/// `aggregate` without DISTINCT, over just the rows that [`with_mask`] marks in a table like `input`.
pub fn counting_only(aggregate: &Aggregate, input: &Table) -> Aggregate {
    Aggregate { is_distinct: false, mask: Some(input.columns.len()), ..aggregate.clone() }
}

/// `table` with `bits` as one more column.
pub fn with_mask(table: &Table, bits: &Buffer<u32>) -> Table {
    let mut table = table.clone();
    let bits = bits.slice(0..table.rows.div_ceil(32));
    table.columns.push(Column::plain(DataType::Boolean, bits.cast()));
    table
}

fn link_copies(
    stream: &Stream,
    aggregate: &Aggregate,
    table: &Table,
    heads: &Marks,
    to_next: bool,
) -> Result<Buffer<u32>> {
    let rows = aggregate.counted_rows(stream, table)?;
    let sorted = sort_segments(stream, aggregate, table, rows.as_ref(), heads)?;
    let key = equality(stream, table, &[aggregate.by_value()])?;
    stream.link_copies(&sorted, &key, rows.as_ref(), heads, to_next)
}

/// The rows of each segment in the stable order of their values, with those in `rows` first.
fn sort_segments(
    stream: &Stream,
    aggregate: &Aggregate,
    table: &Table,
    rows: Option<&Marks>,
    heads: &Marks,
) -> Result<Buffer<u32>> {
    let (keyed, keys) = keyed_by_value(stream, aggregate, table, rows, heads)?;
    sorted_rows(stream, &keyed, &keys, table.rows)
}

/// `table` with more columns, and the keys among them that give the order of [`sort_segments`]. A
/// segment's number takes fewer bits of a sort key than the partition's own keys do.
fn keyed_by_value(
    stream: &Stream,
    aggregate: &Aggregate,
    table: &Table,
    rows: Option<&Marks>,
    heads: &Marks,
) -> Result<(Table, Vec<SortKey>)> {
    let (mut keyed, mut keys) = (table.clone(), vec![SortKey::ascending(table.columns.len())]);
    let segments = stream.number_segments(table.rows, heads)?;
    keyed.columns.push(Column::plain(DataType::UInt32, segments.cast()));
    if let Some(rows) = rows {
        keys.push(SortKey { column: keyed.columns.len(), options: SortOptions::default().desc() });
        keyed = with_mask(&keyed, &rows.bits);
    }
    keys.push(aggregate.by_value());
    Ok((keyed, keys))
}

/// The bits in the length of the longest segment, which is how many levels a wavelet matrix needs.
fn length_bits(stream: &Stream, rows: usize, heads: &Marks) -> Result<u32> {
    let segments = stream.list_ranges(&Partitions { rows, heads: heads.clone(), peers: None })?;
    let lengths = Column::plain(DataType::UInt64, stream.count_in_ranges(&segments, None)?.cast());
    let range = stream.measure_limb(&value_limbs(&lengths, false)[0], segments.len())?;
    Ok(range.map_or(0, |range| u64::BITS - range.highest.leading_zeros()))
}
