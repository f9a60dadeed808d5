//! Moves a table's rows into a given order: into another table, or into finished Arrow batches.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::{Narrowed, concat};
use crate::columns::{
    Column, Cursor, Layout, PackedColumn, PackedLayout, Regions, Table, VIEW_BYTES, upload_column,
};
use crate::device::kernels::{Batches, Strings, Words};
use crate::device::{Buffer, MAX_ROWS, Stream};
use crate::error::Result;

/// A result whose rows have not been moved yet.
pub struct Selection {
    pub table: Table,
    /// The gather map, or `None` for all rows in their present order.
    pub rows: Option<Buffer<u32>>,
}

impl Selection {
    pub fn len(&self) -> usize {
        self.rows.as_ref().map_or(self.table.rows, Buffer::len)
    }

    pub fn rows(&self, stream: &Stream) -> Result<Buffer<u32>> {
        if let Some(rows) = &self.rows {
            return Ok(rows.clone());
        }
        let all = stream.alloc(self.table.rows)?;
        stream.number_rows(None, &all).map(|()| all)
    }

    pub fn into_table(self, stream: &Stream) -> Result<Table> {
        match &self.rows {
            Some(rows) => take(stream, &self.table, rows),
            None => Ok(self.table),
        }
    }
}

/// The listed `rows` of a column of `length`, with the one flat value `otherwise` for `NO_ROW`.
pub fn pick(
    stream: &Stream,
    column: &Column,
    length: usize,
    rows: &Buffer<u32>,
    otherwise: &ArrayRef,
) -> Result<Column> {
    let table = Table { rows: length, columns: vec![column.clone()] };
    let extended = concat(stream, [table, upload_column(stream, otherwise)?].iter())?;
    stream.replace_no_row(rows, length)?;
    Ok(take(stream, &extended, rows)?.columns.remove(0))
}

/// The listed rows of `table`, as a table of their own. `rows` is not empty.
pub fn take(stream: &Stream, table: &Table, rows: &Buffer<u32>) -> Result<Table> {
    take_into(stream, table, rows, Stream::alloc)
}

/// Like [`take`], into memory from `allocate`.
pub fn take_into(
    stream: &Stream,
    table: &Table,
    rows: &Buffer<u32>,
    allocate: fn(&Stream, usize) -> Result<Buffer<u8>>,
) -> Result<Table> {
    let gather = Gather::into_tables(stream, table, rows, rows.len())?;
    let pack = gather.pack(0..1);
    let block = allocate(stream, pack.bytes)?;
    Ok(Table { rows: rows.len(), columns: gather.fill(stream, 0..1, &pack, &block)? })
}

/// Like [`take`], but the strings stay in their heaps, which the result shares.
pub fn take_views(stream: &Stream, table: &Table, rows: &Buffer<u32>) -> Result<Table> {
    // A gather moves the views of a column with an empty heap as they are.
    let mut views = table.clone();
    views.columns.iter_mut().flat_map(|it| &mut it.heap).for_each(|heap| *heap = heap.slice(0..0));
    let mut taken = take(stream, &views, rows)?;
    taken.columns.iter_mut().zip(&table.columns).for_each(|(to, from)| to.heap = from.heap.clone());
    Ok(taken)
}

/// Some consecutive `rows` of `table`, of which there is at least one. They are copied unless they are all.
pub fn take_range(stream: &Stream, table: Table, rows: Range<usize>) -> Result<Table> {
    if rows.len() == table.rows {
        return Ok(table);
    }
    let skipped = rows.start % Table::CUT_ROWS;
    let around = Selection { table: table.slice(rows.start - skipped..rows.end), rows: None };
    take(stream, &around.table, &around.rows(stream)?.slice(skipped..skipped + rows.len()))
}

/// Like [`take`], with nulls for the rows that are `NO_ROW`.
pub fn take_or_null(stream: &Stream, table: &Table, rows: &Buffer<u32>) -> Result<Table> {
    let mut taken = take(stream, table, rows)?;
    let present = stream.mark_between(&Words::narrow(rows.clone(), 32), 0..=MAX_ROWS as u64)?;
    for column in taken.columns.iter_mut().filter(|column| column.data_type != DataType::Null) {
        column.validity.get_or_insert_with(|| present.clone());
    }
    Ok(taken)
}

/// A gather whose sizes are known, to be carried out a few batches at a time without allocating.
pub struct Gather {
    batches: Batches,
    sources: Vec<Source>,
}

struct Source {
    column: Column,
    /// The layout of the output, which for strings may differ from the column's.
    layout: Layout,
    heap: Option<HeapPlan>,
    narrowed: Option<Narrowed>,
}

/// Where the gathered strings will lie. Each list ends with the total.
struct HeapPlan {
    tile_starts: Buffer<u64>,
    batch_starts: Vec<usize>,
}

impl Gather {
    /// Plans batches of `batch_rows` rows, or fewer if their strings would exceed 32-bit offsets.
    pub fn into_batches(
        stream: &Stream,
        table: &Table,
        rows: &Buffer<u32>,
        batch_rows: usize,
    ) -> Result<Gather> {
        let mut batch_rows = batch_rows.clamp(1, rows.len());
        loop {
            let batches = Batches { rows: rows.clone(), batch_rows };
            let gather = Self::measure(stream, table, batches, |index_width| index_width)?;
            let heaps = gather.sources.iter().filter_map(|source| source.heap.as_ref());
            let mut batches = heaps.flat_map(|heap| heap.batch_starts.windows(2));
            if batch_rows == 1 || batches.all(|ends| ends[1] - ends[0] <= i32::MAX as usize) {
                return Ok(gather);
            }
            batch_rows /= 2;
        }
    }

    /// Plans batches of `batch_rows` rows in the device's own layout. Each must be filled by itself.
    pub fn into_tables(
        stream: &Stream,
        table: &Table,
        rows: &Buffer<u32>,
        batch_rows: usize,
    ) -> Result<Gather> {
        Self::measure(stream, table, Batches { rows: rows.clone(), batch_rows }, |_| VIEW_BYTES)
    }

    fn measure(
        stream: &Stream,
        table: &Table,
        batches: Batches,
        output_index_width: impl Fn(usize) -> usize,
    ) -> Result<Gather> {
        let sources = table.columns.iter().map(|column| {
            let mut source = Source {
                column: column.clone(),
                layout: column.layout(),
                heap: None,
                narrowed: None,
            };
            if let Layout::Strings { index_width } = &mut source.layout {
                *index_width = output_index_width(*index_width);
            }
            if let Some(strings) = source.strings() {
                let (tile_starts, bytes) = stream.measure_strings(&strings, &batches)?;
                let mut batch_starts = vec![0, bytes];
                if batches.count() != 1 {
                    let starts = stream.read(&tile_starts)?.into_iter().map(|start| start as usize);
                    batch_starts = starts.step_by(batches.tiles_per_batch()).collect();
                }
                source.heap = Some(HeapPlan { tile_starts, batch_starts });
            }
            Ok(source)
        });
        Ok(Gather { sources: sources.collect::<Result<_>>()?, batches })
    }

    /// Makes the gather narrow the columns that [`super::narrow`] has found.
    pub fn with_narrowed(mut self, narrowed: Vec<Narrowed>) -> Gather {
        for how @ Narrowed { column, .. } in narrowed {
            self.sources[column].narrowed = Some(how);
        }
        self
    }

    pub fn batch_count(&self) -> usize {
        self.batches.count()
    }

    /// The size of these batches as Arrow arrays.
    pub fn bytes(&self, batches: Range<usize>) -> usize {
        let sizes = self.sources.iter().map(|source| self.sizes(source, batches.clone()));
        sizes.flatten().flatten().sum()
    }

    /// How these batches will lie in one block of memory.
    pub fn pack(&self, batches: Range<usize>) -> PackedLayout {
        let (mut cursor, mut widened) = <(Cursor, Cursor)>::default();
        let rows = self.rows_of(batches.clone()).len();
        let narrowings =
            self.sources.iter().map(|source| Some(source.narrowed.as_ref()?.narrowing));
        let narrowed = narrowings.map(|narrowing| {
            narrowing.map(|it| (cursor.take(rows * it.narrow), (it, widened.take(rows * it.wide))))
        });
        let narrowed: Vec<_> = narrowed.collect();
        let narrowed_bytes = cursor.end;
        let columns = self.sources.iter().zip(narrowed).map(|(source, narrowed)| {
            let [values, validity, heap] = self.sizes(source, batches.clone());
            let (packed, narrowed) = narrowed.unzip();
            let values = packed.unwrap_or_else(|| cursor.take(values.unwrap_or(0)));
            let [validity, heap] = [validity, heap].map(|size| size.map(|size| cursor.take(size)));
            let heap_bytes = source.heap.iter().flat_map(|heap| {
                batches.clone().map(|batch| heap.batch_starts[batch + 1] - heap.batch_starts[batch])
            });
            PackedColumn {
                data_type: source.column.data_type.clone(),
                regions: Regions { values, validity, heap },
                heap_bytes: heap_bytes.collect(),
                narrowed,
            }
        });
        let columns = columns.collect();
        // A narrowed column may have more padding than its widened one, by less than this.
        let slack = widened.end.min(Cursor::ALIGNMENT);
        PackedLayout {
            columns,
            bytes: cursor.end,
            narrowed_bytes,
            headroom: widened.end - narrowed_bytes + slack,
            rows,
            batch_rows: self.batches.batch_rows,
            bitmap_stride: self.batches.bitmap_stride(),
        }
    }

    /// Queues the kernels that write `pack(batches)` to `block`, and returns where they write.
    pub fn fill(
        &self,
        stream: &Stream,
        batches: Range<usize>,
        pack: &PackedLayout,
        block: &Buffer<u8>,
    ) -> Result<Vec<Column>> {
        let tiles = self.batches.tiles_per_batch();
        let tiles = batches.start * tiles..batches.end * tiles;
        let rows = self.batches.rows.slice(self.rows_of(batches));
        let batches = Batches { rows, ..self.batches };
        let columns = self.sources.iter().zip(&pack.columns).map(|(source, planned)| {
            let out = planned.regions.locate(&planned.data_type, block);
            source.gather(stream, &batches, tiles.clone(), &out).map(|()| out)
        });
        columns.collect()
    }

    fn rows_of(&self, batches: Range<usize>) -> Range<usize> {
        let Batches { rows, batch_rows } = &self.batches;
        batches.start * batch_rows..rows.len().min(batches.end * batch_rows)
    }

    /// The bytes of a column's values, validity and heap.
    fn sizes(&self, source: &Source, batches: Range<usize>) -> [Option<usize>; 3] {
        let rows = self.rows_of(batches.clone()).len();
        let bitmaps = batches.len() * self.batches.bitmap_stride();
        let values = match source.layout {
            Layout::Bits => bitmaps,
            Layout::Fixed { width } => rows * width,
            Layout::Strings { index_width: VIEW_BYTES } => rows * VIEW_BYTES,
            Layout::Strings { index_width } => (rows + batches.len()) * index_width,
        };
        let heap = source.column.heap.as_ref().map(|_| match &source.heap {
            Some(heap) => heap.batch_starts[batches.end] - heap.batch_starts[batches.start],
            None => 0,
        });
        [Some(values), source.column.validity.as_ref().map(|_| bitmaps), heap]
    }
}

impl Source {
    /// The column as strings. Returns `None` for other types, and for inline views that stay views.
    fn strings(&self) -> Option<Strings<'_>> {
        let Layout::Strings { index_width } = self.layout else { return None };
        let heap = self.column.heap.as_ref()?;
        (index_width != VIEW_BYTES || !heap.is_empty()).then_some(Strings {
            views: &self.column.values,
            heap,
            index_width,
        })
    }

    fn gather(
        &self,
        stream: &Stream,
        batches: &Batches,
        tiles: Range<usize>,
        out: &Column,
    ) -> Result<()> {
        if let (Some(from), Some(to)) = (&self.column.validity, &out.validity) {
            stream.gather_bits(from, batches, to)?;
        }
        if let (Some(strings), Some(plan), Some(heap)) = (self.strings(), &self.heap, &out.heap) {
            let starts = plan.tile_starts.slice(tiles);
            return stream.gather_strings(&strings, batches, &starts, &out.values, heap);
        }
        if let Some(Narrowed { field, narrowing, .. }) = &self.narrowed {
            return stream.gather_field(field, narrowing.narrow, &batches.rows, &out.values);
        }
        let values = &self.column.values;
        match self.layout {
            Layout::Bits => stream.gather_bits(&values.cast(), batches, &out.values.cast()),
            Layout::Fixed { width } | Layout::Strings { index_width: width } => {
                stream.gather_values(values, width, &batches.rows, &out.values)
            }
        }
    }
}
