//! Decodes a batch of row groups into one table.

use arrow::datatypes::DataType;

use super::Damage;
use super::placement::{Chunk, Entry, place};
use crate::columns::{Column, Table};
use crate::device::kernels::{Encoding, Outcome, Page};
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
    let rows = row_groups.iter().map(|chunks| chunks[0].pages.rows).sum();
    if rows > MAX_ROWS {
        return Err(Error::Unsupported(format!("{rows} rows are too many to decode at once")));
    }
    let batch = Batch { stream, like: &row_groups[0], rows };
    let mut columns: Vec<_> =
        (0..batch.like.len()).map(|column| list_pages(row_groups, column)).collect();
    if let Err(bad) = batch.measure_rebuilt(&mut columns)? {
        return Ok(Err(bad));
    }
    Ok(match batch.run(&columns)? {
        Ok(decoded) => {
            let columns = decoded.into_iter().map(|column| column.finish(stream));
            Ok(Table { rows, columns: columns.collect::<Result<_>>()? })
        }
        Err(bad) => Err(bad),
    })
}

fn list_pages<'a>(row_groups: &'a [Vec<Chunk>], column: usize) -> Vec<Entry<'a>> {
    let (mut entries, mut first_row) = (Vec::new(), 0);
    for (row_group, chunks) in row_groups.iter().enumerate() {
        let chunk = &chunks[column];
        assert_eq!(chunk.pages.rows, chunks[0].pages.rows, "a row group's chunks are as long");
        assert_eq!(
            chunk.leaf.data_type, row_groups[0][column].leaf.data_type,
            "a column has one type"
        );
        for page in &chunk.pages.list {
            entries.push(Entry { row_group, chunk, page, first_row, rebuilt_size: 0 });
            first_row += if page.is_dictionary { 0 } else { page.count };
        }
    }
    entries
}

struct Batch<'a> {
    stream: &'a Stream,
    /// A chunk of each column.
    like: &'a [Chunk<'a>],
    rows: usize,
}

struct Decoded {
    column: Column,
    pages: Vec<Page>,
    outcomes: Vec<Outcome>,
}

impl Batch<'_> {
    /// Only the device can tell how long the strings of DELTA_BYTE_ARRAY are. So those pages are
    /// first decoded with no room for them, which measures them.
    fn measure_rebuilt(&self, columns: &mut [Vec<Entry>]) -> Result<Result<(), BadChunk>> {
        let is_rebuilt = |entry: &Entry| entry.page.encoding == Encoding::DeltaStrings;
        if !columns.iter().flatten().any(is_rebuilt) {
            return Ok(Ok(()));
        }
        let rebuilt =
            columns.iter().map(|entries| entries.iter().copied().filter(is_rebuilt).collect());
        Ok(self.run(&rebuilt.collect::<Vec<_>>())?.map(|decoded| {
            let entries = columns.iter_mut().flatten().filter(|entry| is_rebuilt(entry));
            for (entry, outcome) in entries.zip(decoded.iter().flat_map(|column| &column.outcomes))
            {
                entry.rebuilt_size = outcome.rebuilt_size.min(BEYOND_MEMORY) as usize;
            }
        }))
    }

    fn run(&self, columns: &[Vec<Entry>]) -> Result<Result<Vec<Decoded>, BadChunk>> {
        let (mut placed, mut pages) = (Vec::new(), Vec::new());
        for (like, entries) in self.like.iter().zip(columns) {
            let rows = if entries.is_empty() { 0 } else { self.rows };
            let (column, its_pages) = place(self.stream, like, rows, entries)?;
            placed.push(column);
            pages.extend(its_pages);
        }
        let mut outcomes = self.stream.decode_pages(&pages)?.into_iter();
        let mut pages = pages.into_iter();
        let decoded =
            placed.into_iter().zip(columns).enumerate().map(|(index, (column, entries))| {
                let outcomes: Vec<_> = outcomes.by_ref().take(entries.len()).collect();
                let mut faults = outcomes.iter().map(Outcome::fault).zip(entries);
                match faults.find_map(|(fault, entry)| fault.zip(Some(entry.row_group))) {
                    Some((fault, row_group)) => {
                        Err(BadChunk { row_group, column: index, damage: Damage::new(fault) })
                    }
                    None => Ok(Decoded {
                        column,
                        pages: pages.by_ref().take(entries.len()).collect(),
                        outcomes,
                    }),
                }
            });
        Ok(decoded.collect())
    }
}

impl Decoded {
    /// Drops the validity and the heap if nothing needs them, which spares later steps their work.
    fn finish(self, stream: &Stream) -> Result<Column> {
        let Decoded { mut column, pages, outcomes } = self;
        if !outcomes.iter().zip(&pages).any(|(outcome, page)| outcome.has_nulls(page)) {
            column.validity = None;
        }
        if column.heap.is_some() && !outcomes.iter().any(Outcome::uses_heap) {
            column.heap = Some(stream.alloc(0)?);
        }
        if column.data_type == DataType::Boolean {
            column.values = stream.pack_booleans(&column.values)?.cast();
        }
        Ok(column)
    }
}
