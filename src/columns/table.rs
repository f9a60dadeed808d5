//! Columns in device memory.

use std::ops::Range;

use arrow::datatypes::DataType;

use crate::device::{Buffer, Stream};
use crate::error::Result;

pub const VIEW_BYTES: usize = 16;

/// How the device stores a type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Bits,
    Fixed {
        width: usize,
    },
    /// Strings are views over one heap (`kernels/strings.cuh`), whichever of Arrow's three layouts
    /// the host has. The host's views or offsets are `index_width` bytes wide.
    Strings {
        index_width: usize,
    },
}

impl Layout {
    /// Returns `None` for dictionaries and nested types, which need a
    /// [`ColumnEncoding`](super::ColumnEncoding).
    pub fn of(data_type: &DataType) -> Option<Layout> {
        use DataType::*;
        Some(match data_type {
            Null => Layout::Fixed { width: 0 },
            Boolean => Layout::Bits,
            FixedSizeBinary(width) => Layout::Fixed { width: usize::try_from(*width).ok()? },
            Utf8 | Binary => Layout::Strings { index_width: 4 },
            LargeUtf8 | LargeBinary => Layout::Strings { index_width: 8 },
            Utf8View | BinaryView => Layout::Strings { index_width: VIEW_BYTES },
            other => Layout::Fixed { width: other.primitive_width()? },
        })
    }

    /// The layout of a flat type, such as a column encoding yields. Panics on any other type.
    pub fn of_flat(data_type: &DataType) -> Layout {
        Self::of(data_type).expect("encodings yield only flat types")
    }

    /// The bytes of a value as Parquet pages are decoded, where a boolean takes one.
    pub fn decoded_width(self) -> usize {
        match self {
            Layout::Bits => 1,
            Layout::Fixed { width } => width,
            Layout::Strings { .. } => VIEW_BYTES,
        }
    }
}

/// Whether the device stores `data_type` as [`Layout::Strings`], as it does binary types too.
pub fn is_text(data_type: &DataType) -> bool {
    matches!(Layout::of(data_type), Some(Layout::Strings { .. }))
}

/// One column in device memory. Bitmaps start at bit 0 and fill whole 32-bit words.
#[derive(Clone)]
pub struct Column {
    pub data_type: DataType,
    /// Bits, fixed-width values or views.
    pub values: Buffer<u8>,
    /// The validity bitmap, or `None` if every row is valid.
    pub validity: Option<Buffer<u32>>,
    /// The bytes of long strings, padded to a multiple of 16. Only string columns have a heap.
    pub heap: Option<Buffer<u8>>,
}

impl Column {
    /// A column of bits or fixed-width values, none of them null.
    pub fn plain(data_type: DataType, values: Buffer<u8>) -> Column {
        Column { data_type, values, validity: None, heap: None }
    }

    /// A column of `rows` nulls of a flat type.
    pub fn nulls(stream: &Stream, data_type: DataType, rows: usize) -> Result<Column> {
        let (layout, bitmap_bytes) = (Layout::of_flat(&data_type), 4 * rows.div_ceil(32));
        let bytes =
            if layout == Layout::Bits { bitmap_bytes } else { rows * layout.decoded_width() };
        let zeros = stream.zeros::<u8>(bytes.max(bitmap_bytes))?;
        let validity = (data_type != DataType::Null).then(|| zeros.slice(0..bitmap_bytes).cast());
        let heap = is_text(&data_type).then(|| zeros.slice(0..0));
        Ok(Column { data_type, values: zeros.slice(0..bytes), validity, heap })
    }

    pub fn layout(&self) -> Layout {
        Layout::of_flat(&self.data_type)
    }
}

/// Columns of equal length: an uploaded batch, or the whole of an operator's input.
#[derive(Clone)]
pub struct Table {
    pub rows: usize,
    pub columns: Vec<Column>,
}

impl Table {
    /// A table is sliced only at multiples of this many rows, between the words of its bitmaps.
    pub const CUT_ROWS: usize = 32;

    pub fn bytes(&self) -> usize {
        let bytes = |Column { values, validity, heap, .. }: &Column| {
            values.len()
                + validity.as_ref().map_or(0, Buffer::bytes)
                + heap.as_ref().map_or(0, Buffer::len)
        };
        self.columns.iter().map(bytes).sum()
    }

    /// The first `rows` rows, in the same memory.
    pub fn head(&self, rows: usize) -> Table {
        self.slice(0..rows)
    }

    pub fn project(&self, columns: impl IntoIterator<Item = usize>) -> Table {
        let columns = columns.into_iter().map(|index| self.columns[index].clone()).collect();
        Table { rows: self.rows, columns }
    }

    /// Slices the table without copying, and keeps whole heaps. `rows` must begin at a multiple of
    /// [`Self::CUT_ROWS`].
    pub fn slice(&self, rows: Range<usize>) -> Table {
        assert!(rows.start.is_multiple_of(Self::CUT_ROWS), "a bitmap starts at bit 0");
        let words = rows.start / 32..rows.end.div_ceil(32);
        let columns = self.columns.iter().map(|column| Column {
            values: column.values.slice(match column.layout() {
                Layout::Bits => 4 * words.start..4 * words.end,
                Layout::Fixed { width } => width * rows.start..width * rows.end,
                Layout::Strings { .. } => VIEW_BYTES * rows.start..VIEW_BYTES * rows.end,
            }),
            validity: column.validity.as_ref().map(|bits| bits.slice(words.clone())),
            ..column.clone()
        });
        Table { columns: columns.collect(), rows: rows.len() }
    }

    /// Copies the table to the device of `stream`, which must already wait for the table's writers.
    pub fn copy_to(&self, stream: &Stream) -> Result<Table> {
        let columns = self.columns.iter().map(|Column { data_type, values, validity, heap }| {
            Ok(Column {
                data_type: data_type.clone(),
                values: stream.fetch(values)?,
                validity: validity.as_ref().map(|bits| stream.fetch(bits)).transpose()?,
                heap: heap.as_ref().map(|heap| stream.fetch(heap)).transpose()?,
            })
        });
        Ok(Table { rows: self.rows, columns: columns.collect::<Result<_>>()? })
    }
}
