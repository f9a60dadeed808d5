//! Parquet pages as the kernels take them. `kernels/page.cuh` explains their fields.

use std::ops::Range;
use std::sync::Arc;

use super::abi::{self, Conversion, Encoding, IndexRoom, Levels, Outcome, ZstdRoom};
use super::zstd::ZstdBlock;
use crate::device::launch::count;
use crate::device::{Buffer, Stream};

#[derive(Clone, Debug, PartialEq)]
pub enum Codec {
    None,
    /// Without the length in front.
    Snappy,
    Lz4,
    Zstd(Arc<[ZstdBlock]>),
}

/// Bytes to decompress. The output of a mere copy is aligned to 8 bytes and padded to them.
pub struct Packet {
    pub codec: Codec,
    pub input: Buffer<u8>,
    pub output: Buffer<u8>,
}

/// How a stored value becomes one of the column.
#[derive(Clone, Copy, Debug)]
pub struct Cast {
    pub conversion: Conversion,
    /// Zero if each value has its own.
    pub stored_width: usize,
    pub width: usize,
    pub scale: u32,
}

/// Where a page tells its nulls, and where they go.
pub struct Nulls {
    pub levels: Levels,
    /// The levels' bytes. `Prefixed` levels do not use them, since they lie in front of the page's values.
    pub bytes: Buffer<u8>,
    /// The validity bitmap of the whole column, which is zero at first.
    pub validity: Buffer<u32>,
    pub first_row: usize,
}

pub struct Page {
    /// The page as it lies in the file, and the CRC-32 that those bytes should have.
    pub checksum: Option<(Buffer<u8>, u32)>,
    /// The packets that decompress into `bytes`, unless that is filled already.
    pub packets: Vec<Packet>,
    pub bytes: Buffer<u8>,
    pub nulls: Option<Nulls>,
    pub encoding: Encoding,
    pub cast: Cast,
    /// Entries of the stored width. It may be the `bytes` or `out` of a PLAIN page of the batch.
    pub dictionary: Option<Buffer<u8>>,
    /// The codes that a page of `Codes` writes for the entries of its dictionary.
    pub codes: Range<usize>,
    /// Has a value for each row; a boolean takes a byte. If empty, the page is only decompressed.
    pub out: Buffer<u8>,
    /// The page's rows within the batch's selection, if that applies to it. Then `out` is the
    /// whole column, and has a value for each selected row.
    pub selected_among: Option<Range<usize>>,
    /// Holds the `bytes` or `rebuilt` that views will point to.
    pub heap: Option<Buffer<u8>>,
    /// Room for the strings of a `DeltaStrings` page. With too little, they are only measured.
    pub rebuilt: Option<Buffer<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("a string is not UTF-8")]
    Utf8,
    #[error("a value's length does not suit its type")]
    ValueLength,
    #[error("a dictionary index is out of range")]
    Index,
    #[error("a page's DELTA encoding is damaged")]
    Deltas,
    #[error("a page holds fewer values than it should")]
    Values,
    #[error("a page holds fewer definition levels than it should")]
    Levels,
    #[error("a page does not decompress to its stated size")]
    Compression,
    #[error("a page does not match its checksum")]
    Checksum,
}

impl Outcome {
    pub fn fault(&self) -> Option<Fault> {
        if self.remainder != 0 {
            return Some(Fault::Checksum);
        }
        let faults = [
            (abi::Fault::Utf8, Fault::Utf8),
            (abi::Fault::ValueLength, Fault::ValueLength),
            (abi::Fault::Index, Fault::Index),
            (abi::Fault::Deltas, Fault::Deltas),
            (abi::Fault::Values, Fault::Values),
            (abi::Fault::Levels, Fault::Levels),
            (abi::Fault::Compression, Fault::Compression),
        ];
        faults.into_iter().find_map(|(code, fault)| (code as u32 == self.fault).then_some(fault))
    }

    pub fn has_nulls(&self, page: &Page) -> bool {
        page.nulls.is_some() && (self.values as usize) < page.rows()
    }

    pub fn uses_heap(&self) -> bool {
        self.uses_heap != 0
    }
}

/// Where a page's temporaries lie in those of the batch.
#[derive(Default)]
pub(super) struct PageRoom {
    pub row_list: usize,
    pub lengths: usize,
    pub level_index: IndexRoom,
    pub value_index: IndexRoom,
}

/// Kernels keep positions in 31 bits.
fn size(bytes: &Buffer<u8>) -> u32 {
    i32::try_from(bytes.len()).expect("a page is shorter than 2 GiB") as u32
}

impl Packet {
    pub(super) fn raw(
        &self,
        stream: &Stream,
        page: usize,
        index: IndexRoom,
        zstd: ZstdRoom,
    ) -> abi::Packet {
        let Packet { codec, input, output } = self;
        let written = if *codec == Codec::None {
            let is_padded = output.len() >= input.len().next_multiple_of(8);
            assert!(is_padded && output.is_aligned_to(8), "a copy writes whole words");
            input
        } else {
            output
        };
        abi::Packet {
            input: stream.address(input),
            output: stream.address(output),
            input_size: size(input),
            output_size: size(written),
            page: count(page),
            index,
            zstd,
        }
    }
}

impl Page {
    pub fn rows(&self) -> usize {
        self.selected_among.as_ref().map_or(self.out.len() / self.cast.width, Range::len)
    }

    /// Whether the kernel for the encoding stays within a stored value and a converted one.
    fn is_castable(&self) -> bool {
        let Cast { conversion, stored_width, width, scale } = self.cast;
        let is_sound = match conversion {
            Conversion::Integer => matches!(stored_width, 4 | 8),
            Conversion::BigEndian => stored_width <= width,
            Conversion::Int96 => (stored_width, width) == (12, 8) && scale > 0,
            Conversion::FirstBytes | Conversion::LastBytes => stored_width >= width,
            Conversion::Binary | Conversion::Utf8 => (stored_width, width) == (0, 16),
        };
        let suits_encoding = match self.encoding {
            Encoding::Plain | Encoding::Split | Encoding::Dictionary => stored_width > 0,
            Encoding::Codes => width == size_of::<u32>() && self.selected_among.is_none(),
            Encoding::PlainBits | Encoding::BitRuns => width == 1,
            _ => true,
        };
        is_sound && suits_encoding && self.out.is_aligned_to(super::unit_of(width))
    }

    pub(super) fn raw(&self, stream: &Stream, room: &PageRoom, selection: abi::Marks) -> abi::Page {
        assert!(self.is_castable(), "{:?} values cannot be {:?}", self.encoding, self.cast);
        let (nulls, rows, cast) = (self.nulls.as_ref(), self.rows(), self.cast);
        if let Some(Nulls { levels, bytes, validity, first_row }) = nulls {
            assert!(first_row + rows <= 32 * validity.len(), "each row has a bit");
            assert!(*levels != Levels::Bits || rows <= 8 * bytes.len(), "each row has a level");
        }
        let length = |bytes: &Option<Buffer<u8>>| bytes.as_ref().map_or(0, Buffer::len);
        let (stored, checksum) = self.checksum.as_ref().map(|(bytes, crc)| (bytes, *crc)).unzip();
        let entries = match self.encoding {
            Encoding::Codes => self.codes.len(),
            _ => length(&self.dictionary).checked_div(cast.stored_width).unwrap_or(0),
        };
        let selected_from = self.selected_among.as_ref().map(|rows| rows.start);
        let first_row = nulls.map(|nulls| nulls.first_row).or(selected_from).unwrap_or(0);
        assert!(selected_from.is_none_or(|row| row == first_row), "a page has one first row");
        abi::Page {
            bytes: stream.address(&self.bytes),
            level_bytes: stream.address_or_null(nulls.map(|nulls| &nulls.bytes)),
            dictionary: stream.address_or_null(self.dictionary.as_ref()),
            out: stream.address(&self.out),
            validity: stream.address_or_null(nulls.map(|nulls| &nulls.validity)),
            heap: stream.address_or_null(self.heap.as_ref()),
            rebuilt: stream.address_or_null(self.rebuilt.as_ref()),
            stored: stream.address_or_null(stored),
            rebuilt_size: length(&self.rebuilt) as u64,
            row_list: room.row_list as u64,
            lengths: room.lengths as u64,
            size: size(&self.bytes),
            level_size: nulls.map_or(0, |nulls| size(&nulls.bytes)),
            dictionary_length: count(entries),
            first_row: count(first_row),
            rows: count(rows),
            levels: nulls.map_or(Levels::None, |nulls| nulls.levels),
            encoding: self.encoding,
            conversion: cast.conversion,
            stored_width: count(cast.stored_width),
            width: count(cast.width),
            scale: cast.scale,
            stored_size: stored.map_or(0, size),
            checksum: checksum.unwrap_or(0),
            first_code: count(self.codes.start),
            level_index: room.level_index,
            value_index: room.value_index,
            selection: selected_from.map(|_| selection).unwrap_or_default(),
        }
    }
}
