//! Parquet pages as the kernels take them. `kernels/page.cuh` has the same types, and explains them.

use std::sync::Arc;

use super::zstd::{ZstdBlock, ZstdRoom};
use crate::device::buffer::plain;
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Levels {
    Prefixed = 1,
    Runs,
    Bits,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Plain,
    PlainBits,
    PlainStrings,
    Split,
    Dictionary,
    BitRuns,
    Deltas,
    DeltaLengths,
    DeltaStrings,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conversion {
    Integer,
    BigEndian,
    Int96,
    FirstBytes,
    LastBytes,
    Binary,
    Utf8,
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
    /// For `Prefixed`, not read: the levels are in front of the page's values.
    pub bytes: Buffer<u8>,
    /// The column's, zero at first.
    pub validity: Buffer<u32>,
    pub first_row: usize,
}

pub struct Page {
    /// The page as it lies in the file, and the CRC-32 that those bytes should have.
    pub checksum: Option<(Buffer<u8>, u32)>,
    /// They fill `bytes`, unless it is filled already.
    pub packets: Vec<Packet>,
    pub bytes: Buffer<u8>,
    pub nulls: Option<Nulls>,
    pub encoding: Encoding,
    pub cast: Cast,
    /// Entries of the stored width. It may be the `bytes` or `out` of a PLAIN page of the batch.
    pub dictionary: Option<Buffer<u8>>,
    /// Has a value for each row; a boolean takes a byte. If empty, the page is only decompressed.
    pub out: Buffer<u8>,
    /// Holds the `bytes` or `joined` that views will point to.
    pub heap: Option<Buffer<u8>>,
    /// Room for the strings of a `DeltaStrings` page. With too little, they are only measured.
    pub joined: Option<Buffer<u8>>,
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

/// What the kernels found in a page.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Outcome {
    fault: u32,
    values: u32,
    uses_heap: u32,
    remainder: u32,
    /// The room that `Page::joined` needs.
    pub joined_size: u64,
}

impl Outcome {
    pub fn fault(&self) -> Option<Fault> {
        use Fault::*;
        if self.remainder != 0 {
            return Some(Checksum);
        }
        let faults = [Utf8, ValueLength, Index, Deltas, Values, Levels, Compression];
        self.fault.checked_sub(1).map(|index| faults[index as usize])
    }

    pub fn has_nulls(&self, page: &Page) -> bool {
        page.nulls.is_some() && (self.values as usize) < page.rows()
    }

    pub fn uses_heap(&self) -> bool {
        self.uses_heap != 0
    }
}

pub(super) type IndexRoom = [u32; 3];

/// Where a page's temporaries lie in those of the batch.
#[derive(Default)]
pub(super) struct PageRoom {
    pub row_list: usize,
    pub lengths: usize,
    pub level_index: IndexRoom,
    pub value_index: IndexRoom,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct RawPacket([u64; 2], [u32; 3], IndexRoom, ZstdRoom);

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct RawPage([u64; 11], [u32; 14], [IndexRoom; 2]);

plain!(Outcome, RawPacket, RawPage);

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
    ) -> RawPacket {
        let Packet { codec, input, output } = self;
        let written = if *codec == Codec::None {
            let is_padded = output.len() >= input.len().next_multiple_of(8);
            assert!(is_padded && output.is_aligned_to(8), "a copy writes whole words");
            input
        } else {
            output
        };
        let addresses = [stream.address(input), stream.address(output)];
        RawPacket(addresses, [size(input), size(written), count(page)], index, zstd)
    }
}

impl Page {
    pub fn rows(&self) -> usize {
        self.out.len() / self.cast.width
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
            Encoding::PlainBits | Encoding::BitRuns => width == 1,
            _ => true,
        };
        is_sound && suits_encoding && self.out.is_aligned_to(super::unit_of(width))
    }

    pub(super) fn raw(&self, stream: &Stream, room: &PageRoom) -> RawPage {
        assert!(self.is_castable(), "{:?} values cannot be {:?}", self.encoding, self.cast);
        let (nulls, rows, cast) = (self.nulls.as_ref(), self.rows(), self.cast);
        if let Some(Nulls { levels, bytes, validity, first_row }) = nulls {
            assert!(first_row + rows <= 32 * validity.len(), "each row has a bit");
            assert!(*levels != Levels::Bits || rows <= 8 * bytes.len(), "each row has a level");
        }
        let length = |bytes: &Option<Buffer<u8>>| bytes.as_ref().map_or(0, Buffer::len);
        let (stored, checksum) = self.checksum.as_ref().map(|(bytes, crc)| (bytes, *crc)).unzip();
        let words = [
            stream.address(&self.bytes),
            stream.address_or_null(nulls.map(|nulls| &nulls.bytes)),
            stream.address_or_null(self.dictionary.as_ref()),
            stream.address(&self.out),
            stream.address_or_null(nulls.map(|nulls| &nulls.validity)),
            stream.address_or_null(self.heap.as_ref()),
            stream.address_or_null(self.joined.as_ref()),
            stream.address_or_null(stored),
            length(&self.joined) as u64,
            room.row_list as u64,
            room.lengths as u64,
        ];
        let numbers = [
            size(&self.bytes),
            nulls.map_or(0, |nulls| size(&nulls.bytes)),
            count(length(&self.dictionary).checked_div(cast.stored_width).unwrap_or(0)),
            nulls.map_or(0, |nulls| count(nulls.first_row)),
            count(rows),
            nulls.map_or(0, |nulls| nulls.levels as u32),
            self.encoding as u32,
            cast.conversion as u32,
            count(cast.stored_width),
            count(cast.width),
            cast.scale,
            stored.map_or(0, size),
            checksum.unwrap_or(0),
            0,
        ];
        RawPage(words, numbers, [room.level_index, room.value_index])
    }
}
