//! Decodes a batch of row groups into one table.

use arrow::datatypes::DataType;

use super::Damage;
use super::page_list::{Chunk, Entry, PageList};
use super::placement::place;
use crate::algorithms::take;
use crate::columns::{Column, Table};
use crate::device::kernels::{Encoding, Outcome, SelectedRows};
use crate::device::{MAX_ROWS, Stream};
use crate::error::{Error, Result};

/// More bytes than any device holds, but few enough to add up without overflow.
const BEYOND_MEMORY: u64 = 1 << 40;

/// The first damaged chunk of a batch, by its place in that.
#[derive(Debug)]
pub struct BadChunk {
    pub row_group: usize,
    pub column: usize,
    pub damage: Damage,
}

/// Decodes one or more row groups, each with a chunk for each of one or more columns. A column's
/// chunks may come from different files, but have one Arrow type.
///
/// Waits for the stream once, or twice if there are pages of DELTA_BYTE_ARRAY. The table shares no
/// memory with the chunks.
pub fn decode(stream: &Stream, row_groups: &[Vec<Chunk>]) -> Result<Result<Table, BadChunk>> {
    let rows = count_rows(row_groups)?;
    let lists = (0..row_groups[0].len()).map(|column| PageList::of(row_groups, column));
    let columns = Decoder { stream, selected: None }.decode(lists.collect())?;
    Ok(columns.map(|columns| Table { rows, columns }))
}

/// Like [`decode`] for one row group, but its `chunks` may differ in length. Each gives a column.
pub fn decode_apart(stream: &Stream, chunks: &[Chunk]) -> Result<Result<Vec<Column>, BadChunk>> {
    let lists =
        chunks.iter().enumerate().map(|(place, chunk)| PageList::of_chunks(&[chunk], place));
    Decoder { stream, selected: None }.decode(lists.collect())
}

pub fn count_rows(row_groups: &[Vec<Chunk>]) -> Result<usize> {
    check_rows(row_groups.iter().map(|chunks| chunks[0].pages.rows).sum())
}

/// Passes on the number of `rows` of a batch, unless they are too many.
pub fn check_rows(rows: usize) -> Result<usize> {
    match rows {
        rows @ ..=MAX_ROWS => Ok(rows),
        rows => Err(Error::Unsupported(format!("{rows} rows are too many to decode at once"))),
    }
}

pub struct Decoder<'a> {
    pub stream: &'a Stream,
    /// The only rows to write, if not all. There is at least one.
    pub selected: Option<&'a SelectedRows>,
}

struct Decoded {
    column: Column,
    has_nulls: bool,
    outcomes: Vec<Outcome>,
}

impl Decoder<'_> {
    /// Returns a column for each of `lists`.
    pub fn decode(&self, mut lists: Vec<PageList>) -> Result<Result<Vec<Column>, BadChunk>> {
        if lists.is_empty() {
            return Ok(Ok(Vec::new()));
        }
        if let Err(bad) = self.measure_rebuilt(&mut lists)? {
            return Ok(Err(bad));
        }
        Ok(match self.run(&lists)? {
            Ok(decoded) => {
                Ok(decoded.into_iter().map(|it| self.finish(it)).collect::<Result<_>>()?)
            }
            Err(bad) => Err(bad),
        })
    }

    /// Only the device can tell how long the strings of DELTA_BYTE_ARRAY are. So those pages are
    /// first decoded with no room for them, which measures them.
    fn measure_rebuilt(&self, lists: &mut [PageList]) -> Result<Result<(), BadChunk>> {
        let is_rebuilt = |entry: &Entry| entry.page.encoding == Encoding::DeltaStrings;
        let rebuilt = lists.iter().filter(|list| list.entries.iter().any(is_rebuilt));
        let rebuilt = rebuilt.map(|list| PageList {
            entries: list.entries.iter().copied().filter(is_rebuilt).collect(),
            ..*list
        });
        let rebuilt: Vec<_> = rebuilt.collect();
        if rebuilt.is_empty() {
            return Ok(Ok(()));
        }
        Ok(self.run(&rebuilt)?.map(|decoded| {
            let entries = lists.iter_mut().flat_map(|list| &mut list.entries);
            let outcomes = decoded.iter().flat_map(|column| &column.outcomes);
            for (entry, outcome) in entries.filter(|entry| is_rebuilt(entry)).zip(outcomes) {
                entry.rebuilt_size = outcome.rebuilt_size.min(BEYOND_MEMORY) as usize;
            }
        }))
    }

    fn run(&self, lists: &[PageList]) -> Result<Result<Vec<Decoded>, BadChunk>> {
        // The descriptions of a batch's pages take about a megabyte, so the list is allocated once.
        let mut pages = Vec::with_capacity(lists.iter().map(|list| list.entries.len()).sum());
        let selected = self.selected.map(SelectedRows::count);
        let placed = lists.iter().map(|list| place(self.stream, list, selected, &mut pages));
        let placed = placed.collect::<Result<Vec<_>>>()?;
        let mut outcomes = self.stream.decode_pages(&pages, self.selected)?.into_iter();
        let mut pages = pages.iter();
        let decoded = placed.into_iter().zip(lists).map(|(column, list)| {
            let outcomes: Vec<_> = outcomes.by_ref().take(list.entries.len()).collect();
            let mut faults = outcomes.iter().map(Outcome::fault).zip(&list.entries);
            match faults.find_map(|(fault, entry)| fault.zip(Some(entry.row_group))) {
                Some((fault, row_group)) => {
                    Err(BadChunk { row_group, column: list.column, damage: Damage::new(fault) })
                }
                None => {
                    let with_nulls =
                        outcomes.iter().zip(&mut pages).filter(|(it, page)| it.has_nulls(page));
                    Ok(Decoded { column, has_nulls: with_nulls.count() > 0, outcomes })
                }
            }
        });
        Ok(decoded.collect())
    }

    /// Drops the validity and the heap if nothing needs them, which spares later steps their work.
    fn finish(&self, Decoded { mut column, has_nulls, outcomes }: Decoded) -> Result<Column> {
        if !has_nulls {
            column.validity = None;
        }
        if let (Some(validity), Some(selected)) = (&mut column.validity, self.selected) {
            let columns = vec![Column::plain(DataType::Boolean, validity.cast())];
            let all = Table { rows: selected.among(), columns };
            *validity = take(self.stream, &all, selected.positions())?.columns[0].values.cast();
        }
        if column.heap.is_some() && !outcomes.iter().any(Outcome::uses_heap) {
            column.heap = Some(self.stream.alloc(0)?);
        }
        if column.data_type == DataType::Boolean {
            column.values = self.stream.pack_booleans(&column.values)?.cast();
        }
        Ok(column)
    }
}
