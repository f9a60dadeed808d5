//! Prepares one column for encoding: its physical values, its dictionary, and the rows of each page.

use std::ops::Range;

use arrow::datatypes::DataType;

use super::dictionary::{Dictionary, plain_bytes};
use super::format::ColumnFormat;
use crate::columns::Column;
use crate::device::kernels::{
    LevelLayout, Marks, PageEncoding, PageToEncode, PhysicalValues, Storage, ValueOrder,
};
use crate::device::{Buffer, Stream};
use crate::error::{Error, Result};

pub struct PreparedColumn<'a> {
    pub format: &'a ColumnFormat,
    values: PhysicalValues,
    /// There are no marks if every row is valid.
    valid: Option<Marks>,
    dictionary: Option<Dictionary>,
    spans: Vec<Span>,
}

/// What one data page holds.
struct Span {
    rows: Range<usize>,
    values: Range<usize>,
    text_bytes: usize,
}

impl<'a> PreparedColumn<'a> {
    /// There is at least one row. Waits for the device.
    pub fn new(
        stream: &Stream,
        column: &Column,
        rows: usize,
        format: &'a ColumnFormat,
    ) -> Result<Self> {
        if column.data_type == DataType::Null {
            return Self::new(stream, &Column::nulls(stream, DataType::Int32, rows)?, rows, format);
        }
        let mark =
            |bits| stream.index_bits(&stream.intersect_bits([Some(bits), None, None], rows)?);
        let valid = column.validity.as_ref().map(mark).transpose()?;
        let valid = valid.filter(|valid| valid.positions.len() < rows);
        if valid.is_some() && format.levels == LevelLayout::Absent {
            return Err(Error::Unsupported("a required column has nulls".to_string()));
        }
        let values = physical_values(stream, column, rows, valid.as_ref(), format)?;
        let measured = values.heap.as_ref().map(|_| stream.measure_byte_arrays(&values));
        let (offsets, text_bytes) = measured.transpose()?.unzip();
        let dictionary =
            Dictionary::of(stream, &values, text_bytes.unwrap_or(0), format.dictionary_bytes)?;
        let mut prepared = PreparedColumn { format, values, valid, dictionary, spans: Vec::new() };
        prepared.spans = prepared.cut_into_pages(stream, rows, offsets.as_ref())?;
        Ok(prepared)
    }

    /// Begins with pages of the most rows, and divides those that are too large until none is.
    fn cut_into_pages(
        &self,
        stream: &Stream,
        rows: usize,
        offsets: Option<&Buffer<u64>>,
    ) -> Result<Vec<Span>> {
        let mut edges = Vec::from_iter((0..rows).step_by(self.format.page_rows).chain([rows]));
        loop {
            let before = stream.count_values_before(&edges, self.valid.as_ref(), offsets)?;
            let spans = edges.windows(2).zip(before.windows(2)).map(|(rows, before)| Span {
                rows: rows[0]..rows[1],
                values: before[0].count as usize..before[1].count as usize,
                text_bytes: (before[1].bytes - before[0].bytes) as usize,
            });
            let spans = Vec::from_iter(spans);
            let starts = spans.iter().flat_map(|span| {
                let parts = self.bytes_of(span).div_ceil(self.format.page_bytes).max(1);
                span.rows.clone().step_by((span.rows.len() / parts).max(1))
            });
            edges = starts.chain([rows]).collect();
            if edges.len() == spans.len() + 1 {
                return Ok(spans);
            }
        }
    }

    /// About the size of a page's values.
    fn bytes_of(&self, Span { values, text_bytes, .. }: &Span) -> usize {
        match &self.dictionary {
            Some(dictionary) => values.len() * dictionary.code_bits as usize / 8,
            None if self.format.storage.arrow_width == 0 => values.len() / 8,
            None => plain_bytes(&self.values, values.len(), *text_bytes),
        }
    }

    pub fn has_dictionary(&self) -> bool {
        self.dictionary.is_some()
    }

    /// The dictionary's page, if there is one, and then the data pages.
    pub fn pages(&self) -> impl Iterator<Item = PageToEncode<'_>> {
        let entries =
            self.dictionary.iter().map(|Dictionary { entries, text_bytes, .. }| PageToEncode {
                source: entries,
                valid: None,
                codes: None,
                rows: 0..0,
                values: 0..entries.len(),
                text_bytes: *text_bytes,
                encoding: PageEncoding::Plain,
                levels: LevelLayout::Absent,
                has_bounds: false,
            });
        let codes = self.dictionary.as_ref().map(|it| (&it.codes, it.code_bits));
        entries.chain(self.spans.iter().map(move |span| PageToEncode {
            source: &self.values,
            valid: self.valid.as_ref(),
            codes,
            rows: span.rows.clone(),
            values: span.values.clone(),
            text_bytes: span.text_bytes,
            encoding: codes.map_or(self.format.encoding, |_| PageEncoding::Dictionary),
            levels: self.format.levels,
            has_bounds: self.format.order != ValueOrder::Undefined,
        }))
    }

    /// The bits of the Bloom filter, if the format has one. Waits for the device.
    pub fn bloom_filter(&self, stream: &Stream) -> Result<Option<Vec<u8>>> {
        let distinct = self.dictionary.as_ref().map_or(&self.values, |it| &it.entries);
        let blocks = self.format.bloom_blocks;
        (blocks > 0).then(|| stream.read(&stream.fill_bloom_filter(distinct, blocks)?)).transpose()
    }
}

fn physical_values(
    stream: &Stream,
    column: &Column,
    rows: usize,
    valid: Option<&Marks>,
    &ColumnFormat { storage, order, .. }: &ColumnFormat,
) -> Result<PhysicalValues> {
    let (Storage { arrow_width, is_big_endian, .. }, width) = (storage, storage.width as usize);
    let data = match valid {
        None if arrow_width == storage.width && is_big_endian == 0 => {
            column.values.slice(0..rows * width)
        }
        _ => stream.store_physical(&column.values, rows, valid, storage)?,
    };
    Ok(PhysicalValues { data, width, heap: column.heap.clone(), order })
}
