//! Concatenates tables into one, with a few launches per column however many tables there are.

use crate::columns::{Column, Layout, Table};
use crate::device::kernels::Piece;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Concatenates `tables`, of which there is at least one. All have the same column types.
pub fn concat<'a>(stream: &Stream, tables: impl Iterator<Item = &'a Table>) -> Result<Table> {
    let tables: Vec<_> = tables.collect();
    if let [only] = tables[..] {
        return Ok(only.clone());
    }
    let columns = (0..tables[0].columns.len()).map(|index| {
        let parts: Vec<_> =
            tables.iter().map(|table| (&table.columns[index], table.rows)).collect();
        concat_column(stream, &parts)
    });
    let columns = columns.collect::<Result<_>>()?;
    Ok(Table { rows: tables.iter().map(|table| table.rows).sum(), columns })
}

/// Concatenates `parts`, each given with its rows, into new memory even if there is only one.
pub fn concat_column(stream: &Stream, parts: &[(&Column, usize)]) -> Result<Column> {
    let (mut values, mut heaps, mut heap_start) = (Vec::new(), Vec::new(), 0);
    for &(column, rows) in parts {
        values.push(Piece { source: Some(&column.values), rows, heap_start });
        if let Some(heap) = column.heap.as_ref().filter(|heap| !heap.is_empty()) {
            heaps.push(Piece { source: Some(heap), rows: heap.len() / 16, heap_start: 0 });
            heap_start += heap.len();
        }
    }
    let first = parts[0].0;
    let values = match first.layout() {
        Layout::Bits => stream.concat_bits(&values)?.cast(),
        Layout::Fixed { width } => stream.concat_values(&values, width)?,
        Layout::Strings { .. } => stream.concat_views(&values)?,
    };
    Ok(Column {
        data_type: first.data_type.clone(),
        values,
        validity: concat_validity(stream, parts)?,
        heap: first.heap.as_ref().map(|_| stream.concat_values(&heaps, 16)).transpose()?,
    })
}

fn concat_validity(stream: &Stream, parts: &[(&Column, usize)]) -> Result<Option<Buffer<u32>>> {
    if parts.iter().all(|(column, _)| column.validity.is_none()) {
        return Ok(None);
    }
    let bitmaps = parts.iter().map(|(column, _)| column.validity.as_ref().map(Buffer::cast));
    let bitmaps: Vec<_> = bitmaps.collect();
    let pieces = bitmaps.iter().zip(parts);
    let pieces =
        pieces.map(|(bits, &(_, rows))| Piece { source: bits.as_ref(), rows, heap_start: 0 });
    stream.concat_bits(&pieces.collect::<Vec<_>>()).map(Some)
}
