//! Decodes only those rows of a batch that pass a filter.
//!
//! 1. Decode the columns that the filter reads. One that is dictionary-encoded, and tested on its
//!    own, is decoded as its dictionaries' entries and a code for each row.
//! 2. Test each conjunct, on the entries or on the rows, and select the rows that pass them all.
//! 3. Decode the selected rows of the other columns, from just the pages that have any.
//! 4. Gather the selected rows of those of the filter's columns that are wanted.

use std::sync::Arc;

use super::decode::{BadChunk, Decoder, count_rows};
use super::page_list::{Chunk, PageList};
use crate::algorithms::{Selection, take, take_views};
use crate::columns::{Column, Table, VIEW_BYTES};
use crate::device::kernels::{SelectedRows, Verdicts};
use crate::device::{Buffer, Stream};
use crate::error::{Error, Result};

/// Strings are copied out of their pages only if at most this share of the rows is selected.
const MOST_SHARE_COMPACTED: f64 = 0.75;

/// Gives a bitmap of the rows of a table that pass, or `None` if only the host can tell. A row's
/// bit must depend on that row's values alone, unless the table has no column.
pub type RowTest = dyn Fn(&Stream, Table) -> Result<Option<Buffer<u32>>> + Send + Sync;

/// A test that each row must pass.
#[derive(Clone)]
pub struct Conjunct {
    /// The scan's columns that make up the test's table.
    pub columns: Vec<usize>,
    pub test: Arc<RowTest>,
}

/// One of the scan's columns, as far as it has been decoded.
pub enum ScanColumn {
    /// The column's chunks have this place in their row groups.
    Encoded(usize),
    Coded(Coded),
    Decoded(Column),
}

/// A column as the entries of its dictionaries, of which one is null if any row may be.
pub struct Coded {
    entries: Table,
    codes: Buffer<u32>,
    has_nulls: bool,
}

/// The outcome of a filtered decode.
#[derive(Default)]
pub struct Filtered {
    /// The rows that pass, or `None` if there are none.
    pub table: Option<Table>,
    pub entries_evaluated: usize,
    pub pages_skipped: usize,
}

/// A batch of row groups, as [`decode`](super::decode) takes them, with at least one row.
pub struct FilteredBatch<'a> {
    pub stream: &'a Stream,
    pub row_groups: &'a [Vec<Chunk<'a>>],
    pub columns: Vec<ScanColumn>,
}

/// Like [`FilteredBatch::decode`], for a `table` of at least one row that has been decoded already.
pub fn filter_table(
    stream: &Stream,
    table: Table,
    conjuncts: &[Conjunct],
    outputs: &[usize],
) -> Result<Filtered> {
    let columns = table.columns.into_iter().map(ScanColumn::Decoded).collect();
    let batch = FilteredBatch { stream, row_groups: &[], columns };
    Ok(batch.select(table.rows, conjuncts, outputs)?.expect("only a chunk can be damaged"))
}

impl FilteredBatch<'_> {
    /// Decodes the `outputs` among the columns, for the rows that pass all `conjuncts`. It fails
    /// with [`Error::Unsupported`] if only the host can tell which those are.
    pub fn decode(
        self,
        conjuncts: &[Conjunct],
        outputs: &[usize],
    ) -> Result<Result<Filtered, BadChunk>> {
        let rows = count_rows(self.row_groups)?;
        self.select(rows, conjuncts, outputs)
    }

    fn select(
        mut self,
        rows: usize,
        conjuncts: &[Conjunct],
        outputs: &[usize],
    ) -> Result<Result<Filtered, BadChunk>> {
        let mut filtered = Filtered::default();
        if let Err(bad) = self.decode_tested(conjuncts)? {
            return Ok(Err(bad));
        }
        let verdicts = conjuncts.iter().map(|it| self.test(it, rows, &mut filtered));
        let selected = self.stream.select_rows(&verdicts.collect::<Result<Vec<_>>>()?, rows)?;

        let mut lists = Vec::new();
        for output in outputs {
            if let ScanColumn::Encoded(place) = self.columns[*output] {
                let mut list = PageList::of(self.row_groups, place);
                filtered.pages_skipped += list.skip_unselected(&selected);
                lists.push(list);
            }
        }
        if selected.count() == 0 {
            return Ok(Ok(filtered));
        }
        let some = Some(&selected).filter(|selected| selected.count() < rows);
        let mut late = match (Decoder { stream: self.stream, selected: some }).decode(lists)? {
            Ok(columns) => columns.into_iter(),
            Err(bad) => return Ok(Err(bad)),
        };
        let columns = outputs.iter().map(|output| match (&self.columns[*output], some) {
            (ScanColumn::Encoded(_), _) => self.compact(late.next().expect("it has a list"), some),
            (ScanColumn::Coded(coded), _) => self.look_up(coded, some),
            (ScanColumn::Decoded(column), Some(selected)) => {
                self.gather(column.clone(), rows, selected.positions(), some)
            }
            (ScanColumn::Decoded(column), None) => Ok(column.clone()),
        });
        let table = Table { rows: selected.count(), columns: columns.collect::<Result<_>>()? };
        Ok(Ok(Filtered { table: Some(table), ..filtered }))
    }

    /// Decodes the columns that `conjuncts` read.
    fn decode_tested(&mut self, conjuncts: &[Conjunct]) -> Result<Result<(), BadChunk>> {
        let (mut lists, mut tested) = (Vec::new(), Vec::new());
        for (index, column) in self.columns.iter().enumerate() {
            let readers = conjuncts.iter().filter(|it| it.columns.contains(&index));
            let widest = readers.map(|conjunct| conjunct.columns.len()).max();
            let (ScanColumn::Encoded(place), Some(widest)) = (column, widest) else { continue };
            let list = PageList::of(self.row_groups, *place);
            let coded = (widest == 1).then(|| list.as_codes()).flatten();
            tested.push((
                index,
                coded.as_ref().map(|[entries, _]| entries.rows),
                list.is_nullable(),
            ));
            lists.extend(coded.map_or_else(|| vec![list], Vec::from));
        }
        let mut decoded = match (Decoder { stream: self.stream, selected: None }).decode(lists)? {
            Ok(columns) => columns.into_iter(),
            Err(bad) => return Ok(Err(bad)),
        };
        let mut next = || decoded.next().expect("each list has a column");
        for (index, entry_count, is_nullable) in tested {
            let mut column = next();
            self.columns[index] = match entry_count {
                None => ScanColumn::Decoded(column),
                Some(rows) => {
                    if is_nullable {
                        make_first_null(self.stream, &mut column, rows)?;
                    }
                    let (entries, codes) = (Table { rows, columns: vec![column] }, next());
                    let has_nulls = codes.validity.is_some();
                    ScanColumn::Coded(Coded { entries, codes: codes.values.cast(), has_nulls })
                }
            };
        }
        Ok(Ok(()))
    }

    fn test(&self, conjunct: &Conjunct, rows: usize, counts: &mut Filtered) -> Result<Verdicts> {
        let Conjunct { columns, test } = conjunct;
        if let [only] = columns[..]
            && let ScanColumn::Coded(Coded { entries, codes, .. }) = &self.columns[only]
            && let Some(bits) = test(self.stream, entries.clone())?
        {
            counts.entries_evaluated += entries.rows;
            return Ok(Verdicts { bits, codes: Some(codes.clone()) });
        }
        let columns = columns.iter().map(|column| match &self.columns[*column] {
            ScanColumn::Decoded(column) => Ok(column.clone()),
            // Some entry is in doubt, which matters only if a row has it.
            ScanColumn::Coded(coded) => self.look_up(coded, None),
            ScanColumn::Encoded(_) => unreachable!("the tested columns have been decoded"),
        });
        match test(self.stream, Table { rows, columns: columns.collect::<Result<_>>()? })? {
            Some(bits) => Ok(Verdicts { bits, codes: None }),
            None => Err(Error::Unsupported("only the CPU can tell which rows pass".to_string())),
        }
    }

    /// The values of the `selected` rows of `coded`, or of all.
    fn look_up(&self, coded: &Coded, selected: Option<&SelectedRows>) -> Result<Column> {
        let codes = match selected {
            Some(selected) => self.stream.gather_numbers(&coded.codes, selected.positions())?,
            None => coded.codes.clone(),
        };
        let mut entries = coded.entries.columns[0].clone();
        entries.validity.take_if(|_| !coded.has_nulls);
        self.gather(entries, coded.entries.rows, &codes, selected)
    }

    /// The listed `rows` of a `column` of `length`. Strings stay in their heap, unless that is mostly
    /// waste.
    fn gather(
        &self,
        column: Column,
        length: usize,
        rows: &Buffer<u32>,
        selected: Option<&SelectedRows>,
    ) -> Result<Column> {
        let gather = if wastes_heap(&column, selected) { take } else { take_views };
        let source = Table { rows: length, columns: vec![column] };
        Ok(gather(self.stream, &source, rows)?.columns.remove(0))
    }

    /// Copies the strings of `column`, which has only the `selected` rows, if that frees much.
    fn compact(&self, column: Column, selected: Option<&SelectedRows>) -> Result<Column> {
        let Some(selected) = selected.filter(|_| wastes_heap(&column, selected)) else {
            return Ok(column);
        };
        let table = Table { rows: selected.count(), columns: vec![column] };
        let all = Selection { table, rows: None };
        Ok(take(self.stream, &all.table, &all.rows(self.stream)?)?.columns.remove(0))
    }
}

/// Whether the heap of `column` is large, and much of it belongs to rows that are not `selected`.
fn wastes_heap(column: &Column, selected: Option<&SelectedRows>) -> bool {
    column.heap.as_ref().zip(selected).is_some_and(|(heap, selected)| {
        heap.len() > VIEW_BYTES * selected.count()
            && selected.count() as f64 <= MOST_SHARE_COMPACTED * selected.among() as f64
    })
}

/// Makes a null of the first of the `rows` of `column`, which has none.
fn make_first_null(stream: &Stream, column: &mut Column, rows: usize) -> Result<()> {
    let validity = column.validity.insert(stream.alloc(rows.div_ceil(32))?);
    stream.fill(validity, 0xff)?;
    stream.fill(&validity.cast::<u8>().slice(0..1), 0xfe)?;
    stream.clear(&column.values.slice(0..column.layout().decoded_width()))
}
