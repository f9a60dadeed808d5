//! Finds the order of a table's rows.
//!
//! 1. The key's first word is packed for every row and radix-sorted. Most keys end here.
//! 2. Rows whose words tie form segments. Each round packs the next word for just those rows, and
//!    the segmented sort splits the segments further.
//! 3. When few ties are left, or after many rounds, one last segmented sort compares all the rest
//!    of the key, read from the columns.

use arrow::compute::SortOptions;

use super::key::Key;
use super::limbs::limbs;
use super::radix_sort::radix_sort;
use super::segmented_sort::segmented_sort;
use super::threshold::candidates;
use crate::columns::Table;
use crate::device::kernels::{Entries, Order, Words};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Comparing whole keys costs about as much as this many rounds (docs/performance.md).
const MOST_ROUNDS: usize = 32;

/// A column to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    /// The column's position in the batch.
    pub column: usize,
    /// Its direction, and where its nulls go.
    pub options: SortOptions,
}

/// The numbers of the first `limit` rows in the stable order of `keys`. Neither count is zero.
pub fn sorted_rows(
    stream: &Stream,
    table: &Table,
    keys: &[SortKey],
    limit: usize,
) -> Result<Buffer<u32>> {
    let limbs =
        keys.iter().map(|key| limbs(stream, &table.columns[key.column], table.rows, key.options));
    let mut key = Key::new(stream, limbs.collect::<Result<Vec<_>>>()?.concat(), table.rows);

    let fields = key.next_word()?;
    let words = Words::alloc(stream, table.rows, fields.iter().map(|field| field.bits).sum())?;
    stream.pack_words(&fields, &words)?;
    let sorted = if limit < table.rows / 2 {
        let Entries { words, rows } = candidates(stream, words, limit)?;
        radix_sort(stream, words, Some(rows))?
    } else {
        radix_sort(stream, words, None)?
    };
    let rows = if key.is_spent() { sorted.rows } else { refine(stream, sorted, key, table.rows)? };
    Ok(rows.slice(0..limit.min(rows.len())))
}

/// Orders the entries that tie in their words by the rest of `key`.
fn refine(
    stream: &Stream,
    mut entries: Entries,
    mut key: Key,
    table_rows: usize,
) -> Result<Buffer<u32>> {
    let heads = stream.zeros(entries.len() / 32 + 1)?;
    let mut rounds = 0;
    while !key.is_spent() {
        stream.mark_heads(&entries.words, &heads)?;
        let offsets = stream.list_bits(&heads)?;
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
        stream.pack_tied_words(&fields, table_rows, &entries.rows, &heads, &entries.words)?;
        segmented_sort(stream, &entries, &offsets, &order)?;
    }
    Ok(entries.rows)
}
