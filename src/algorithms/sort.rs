//! Finds the order of a table's rows.
//!
//! 1. The key's first word is packed for every row and radix-sorted. Most keys end here.
//! 2. Rows whose words tie form segments. Each round packs the next word for just those rows, and
//!    the segmented sort splits the segments further.
//! 3. When few ties are left, or after many rounds, one last segmented sort compares all the rest
//!    of the key, read from the columns.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;

use super::gather::{Selection, take};
use super::key::Key;
use super::limbs::{is_all_of, limbs, value_limbs, with_one_zero};
use super::radix_sort::radix_sort;
use super::segmented_sort::segmented_sort;
use super::threshold::candidates;
use crate::columns::{Column, Table};
use crate::device::kernels::{
    Entries, Field, Limb, LimbKind, Marks, Order, PackedField, Partitions, Words,
};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Comparing whole keys costs about as much as this many rounds (docs/measurements.md).
const MOST_ROUNDS: usize = 32;
/// If more than this part of the rows tie, packing the words of all takes less than it saves.
const PACKED_IN_ORDER_PART: usize = 4;

/// A column to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SortKey {
    /// The column's position in the batch.
    pub column: usize,
    /// Its direction, and where its nulls go.
    pub options: SortOptions,
}

impl SortKey {
    /// Sorts by `column` in ascending order, with its nulls first.
    pub(crate) fn ascending(column: usize) -> SortKey {
        SortKey { column, options: SortOptions::default() }
    }

    /// The same `keys` over a table that has only their columns, in their order.
    pub(crate) fn in_turn(keys: &[SortKey]) -> Vec<SortKey> {
        keys.iter().zip(0..).map(|(key, column)| SortKey { column, ..*key }).collect()
    }
}

/// The numbers of the first `limit` rows in the stable order of `keys`. Neither count is zero.
pub fn sorted_rows(
    stream: &Stream,
    table: &Table,
    keys: &[SortKey],
    limit: usize,
) -> Result<Buffer<u32>> {
    let (words, _, key) = first_words(stream, table, keys)?;
    let sorted = if limit < table.rows / 2 {
        let Entries { words, rows } = candidates(stream, words, limit)?;
        radix_sort(stream, words, Some(rows))?
    } else {
        radix_sort(stream, words, None)?
    };
    let rows = refine(stream, sorted, None, key, table.rows)?;
    Ok(rows.slice(0..limit.min(rows.len())))
}

/// The numbers of all rows, with those of each segment in the stable order of `keys`. `offsets`
/// ascends from 0 to the number of rows.
pub fn sorted_segments(
    stream: &Stream,
    table: &Table,
    keys: &[SortKey],
    offsets: &[u32],
) -> Result<Buffer<u32>> {
    let (words, _, key) = first_words(stream, table, keys)?;
    let entries = Entries { words, rows: stream.alloc(table.rows)? };
    stream.number_rows(None, &entries.rows)?;
    let offsets = stream.write(offsets.to_vec())?;
    segmented_sort(stream, &entries, &offsets, &Order::new(stream, Vec::new(), 0)?)?;
    refine(stream, entries, Some(&offsets), key, table.rows)
}

/// The first `limit` rows of `table` in the stable order of `keys`, of which there may be none.
pub fn in_order(
    stream: &Stream,
    table: Table,
    keys: &[SortKey],
    limit: usize,
) -> Result<Selection> {
    let is_done = keys.is_empty() && limit >= table.rows;
    let rows = (!is_done).then(|| sorted_rows(stream, &table, keys, limit)).transpose()?;
    Ok(Selection { table, rows })
}

/// `table` in the stable order of `keys`.
pub fn sorted_table(stream: &Stream, table: &Table, keys: &[SortKey]) -> Result<Table> {
    sorted_columns(stream, table, keys, 0..table.columns.len())
}

/// These `columns` of `table` in the stable order of `keys`. A column that the first word holds
/// whole is unpacked from the sorted words, which takes a fifth of the time of a gather.
pub fn sorted_columns(
    stream: &Stream,
    table: &Table,
    keys: &[SortKey],
    columns: impl IntoIterator<Item = usize>,
) -> Result<Table> {
    if keys.is_empty() {
        return Ok(table.project(columns));
    }
    let (words, fields, key) = first_words(stream, table, keys)?;
    let table = table.project(columns);
    let sorted = radix_sort(stream, words, None)?;
    let whole_fields = &fields[..fields.len() - usize::from(key.is_mid_limb())];
    let unpack = |column: &Column| {
        let number = whole_fields.iter().position(|field| is_all_of(&field.limb, column))?;
        let values = stream.unpack_field(&PackedField::of(&fields, number), &sorted.words);
        Some(values.map(|values| Column { values, ..column.clone() }))
    };
    // Refining moves only rows whose words tie, and those are equal in these columns.
    let unpacked = table.columns.iter().map(|column| unpack(column).transpose());
    let unpacked = unpacked.collect::<Result<Vec<_>>>()?;
    let rows = refine(stream, sorted, None, key, table.rows)?;

    let others = table.project((0..unpacked.len()).filter(|column| unpacked[*column].is_none()));
    let mut others = take(stream, &others, &rows)?.columns.into_iter();
    let columns = unpacked.into_iter().filter_map(|column| column.or_else(|| others.next()));
    Ok(Table { rows: table.rows, columns: columns.collect() })
}

/// The partitions of a sorted table, and their runs of peers if there is an order to find them by.
pub fn partitions_of(
    stream: &Stream,
    table: &Table,
    partition_by: &[SortKey],
    order_by: Option<&[SortKey]>,
) -> Result<Partitions> {
    let heads = heads_of(stream, table, partition_by, None)?;
    let peers = order_by.map(|keys| heads_of(stream, table, keys, Some(&heads))).transpose()?;
    Ok(Partitions { rows: table.rows, heads, peers })
}

/// The heads of the runs of a sorted table that are equal in `keys`, within those of `coarser`.
pub fn heads_of(
    stream: &Stream,
    table: &Table,
    keys: &[SortKey],
    coarser: Option<&Marks>,
) -> Result<Marks> {
    stream.index_bits(&stream.mark_changes(&equality(stream, table, keys)?, table.rows, coarser)?)
}

/// The order in which rows tie just if they are equal in `keys`.
pub fn equality(stream: &Stream, table: &Table, keys: &[SortKey]) -> Result<Order> {
    Order::new(stream, with_one_zero(key_limbs(stream, table, keys)?), table.rows)
}

fn key_limbs(stream: &Stream, table: &Table, keys: &[SortKey]) -> Result<Vec<Limb>> {
    let limbs =
        keys.iter().map(|key| limbs(stream, &table.columns[key.column], table.rows, key.options));
    Ok(limbs.collect::<Result<Vec<_>>>()?.concat())
}

/// Each row's first word, its fields, and the rest of the key.
fn first_words<'a>(
    stream: &'a Stream,
    table: &Table,
    keys: &[SortKey],
) -> Result<(Words, Vec<Field>, Key<'a>)> {
    let mut key = Key::new(stream, key_limbs(stream, table, keys)?, table.rows);
    let fields = key.next_word()?;
    let words = Words::alloc(stream, table.rows, fields.iter().map(|field| field.bits).sum())?;
    stream.pack_words(&fields, &words)?;
    Ok((words, fields, key))
}

/// Orders the entries that tie in their words, within any `segments`, by the rest of `key`.
fn refine(
    stream: &Stream,
    mut entries: Entries,
    segments: Option<&Buffer<u32>>,
    mut key: Key,
    table_rows: usize,
) -> Result<Buffer<u32>> {
    if key.is_spent() {
        return Ok(entries.rows);
    }
    let heads = match segments {
        Some(offsets) => stream.mark_positions(offsets, entries.len())?,
        None => stream.zeros(entries.len() / 32 + 1)?,
    };
    let mut rounds = 0;
    while !key.is_spent() {
        stream.mark_heads(&entries.words, &heads)?;
        let offsets = stream.index_bits(&heads)?.positions;
        let ties = entries.len() - (offsets.len() - 1);
        if ties == 0 {
            break;
        }
        rounds += 1;
        let fields = key.next_word()?;
        let last = fields.is_empty() || rounds == MOST_ROUNDS || ties < entries.len() / MOST_ROUNDS;
        let order =
            Order::new(stream, if last { key.take_rest() } else { Vec::new() }, table_rows)?;
        if entries.words.width() < 8 {
            entries.words = Words::alloc(stream, entries.len(), 64)?;
        }
        let are_many = ties > table_rows / PACKED_IN_ORDER_PART;
        let fields = if are_many { packed_in_order(stream, fields, table_rows)? } else { fields };
        stream.pack_tied_words(&fields, table_rows, &entries.rows, &heads, &entries.words)?;
        drop(fields);
        segmented_sort(stream, &entries, &offsets, &order)?;
    }
    Ok(entries.rows)
}

/// The same words as one field of a new column, so that fetching a row's takes one read that misses
/// the cache. A string takes two, and so does a word that lies in two columns.
fn packed_in_order(stream: &Stream, fields: Vec<Field>, rows: usize) -> Result<Vec<Field>> {
    let reads = |field: &Field| if field.limb.kind == LimbKind::Text { 2 } else { 1 };
    if fields.iter().map(reads).sum::<usize>() < 2 {
        return Ok(fields);
    }
    let words = Words::alloc(stream, rows, 64)?;
    stream.pack_words(&fields, &words)?;
    let limb = value_limbs(&Column::plain(DataType::UInt64, words.bytes), false).remove(0);
    Ok(vec![Field { limb, lowest: 0, shift: 0, bits: 64 }])
}
