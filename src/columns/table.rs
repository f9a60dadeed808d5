//! Columns in device memory.

use arrow::datatypes::DataType;

use crate::device::Buffer;

pub const VIEW_BYTES: usize = 16;

/// How the device stores a type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Bits,
    Fixed {
        width: usize,
    },
    /// Views over one heap (`kernels/strings.cuh`), whichever of Arrow's three layouts the host
    /// has. That one's index entries, views or offsets, are `index_width` bytes wide.
    Strings {
        index_width: usize,
    },
}

impl Layout {
    /// `None` for dictionaries and nested types, which need a [`Carrier`](super::Carrier).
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

    /// For a type that has been through a carrier.
    pub fn of_flat(data_type: &DataType) -> Layout {
        Self::of(data_type).expect("carriers yield only flat types")
    }
}

/// One column. Bitmaps start at bit 0 and fill whole 32-bit words.
#[derive(Clone)]
pub struct Column {
    pub data_type: DataType,
    /// Bits, fixed-width values or views.
    pub values: Buffer<u8>,
    /// `None` if every row is valid.
    pub validity: Option<Buffer<u32>>,
    /// For strings only; a multiple of 16 bytes.
    pub heap: Option<Buffer<u8>>,
}

impl Column {
    /// Bits or values of a fixed width, none of them null.
    pub fn plain(data_type: DataType, values: Buffer<u8>) -> Column {
        Column { data_type, values, validity: None, heap: None }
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
        let words = rows.div_ceil(32);
        let head = |column: &Column| Column {
            values: column.values.slice(match column.layout() {
                Layout::Bits => 0..words * 4,
                Layout::Fixed { width } => 0..rows * width,
                Layout::Strings { .. } => 0..rows * VIEW_BYTES,
            }),
            validity: column.validity.as_ref().map(|bits| bits.slice(0..words)),
            ..column.clone()
        };
        Table { rows, columns: self.columns.iter().map(head).collect() }
    }

    pub fn project(&self, columns: impl IntoIterator<Item = usize>) -> Table {
        let columns = columns.into_iter().map(|index| self.columns[index].clone()).collect();
        Table { rows: self.rows, columns }
    }
}
