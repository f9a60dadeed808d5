//! Gives each page of a column its places in device memory.
//!
//! Pages of strings are decompressed into the column's heap, and the views point into them. Other
//! pages are decompressed into scratch memory, or read where they were uploaded.

use std::ops::Range;

use super::codecs::Body;
use super::{Leaf, Pages, pages};
use crate::columns::{Column, Cursor, is_text};
use crate::device::kernels::{Cast, Codec, Conversion, Encoding, Levels, Nulls, Packet, Page};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A column chunk on the device.
pub struct Chunk<'a> {
    /// What `pages` was parsed from or staged to, at any alignment. It is only read.
    pub bytes: Buffer<u8>,
    pub pages: &'a Pages,
    pub leaf: &'a Leaf,
}

/// A page within a column of the table.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub row_group: usize,
    pub chunk: &'a Chunk<'a>,
    pub page: &'a pages::Page,
    pub first_row: usize,
    /// The bytes of its strings, if it is DELTA_BYTE_ARRAY and they have been measured.
    pub rebuilt_size: usize,
}

/// The ranges that a page needs of the heap and of scratch memory.
struct Room {
    body: Range<usize>,
    rebuilt: Range<usize>,
    /// The range for a dictionary's decoded values, if they cannot be looked up as they are stored.
    decoded: Range<usize>,
}

impl Entry<'_> {
    fn is_strings(&self) -> bool {
        matches!(self.chunk.leaf.cast.conversion, Conversion::Binary | Conversion::Utf8)
    }

    fn is_in_heap(&self) -> bool {
        self.is_strings()
            && matches!(self.page.encoding, Encoding::PlainStrings | Encoding::DeltaLengths)
    }

    fn reserve(&self, heap: &mut Cursor, scratch: &mut Cursor) -> Room {
        let Entry { page, chunk, rebuilt_size, .. } = *self;
        let is_decoded = page.is_dictionary && page.encoding != Encoding::Plain;
        let decoded = scratch.take(if is_decoded { page.count * chunk.leaf.cast.width } else { 0 });
        let body = match page.body {
            _ if self.is_in_heap() => heap.take(page.size.next_multiple_of(8)),
            Body::Packets(..) => scratch.take(page.size),
            _ => 0..0,
        };
        let rebuilt = if self.is_strings() { heap } else { scratch }.take(rebuilt_size);
        Room { body, rebuilt, decoded }
    }

    /// Returns the packets that fill the page's decompressed bytes, and those.
    fn unpack(&self, stream: &Stream, room: Buffer<u8>) -> Result<(Vec<Packet>, Buffer<u8>)> {
        let uploaded = |range: &Range<usize>| self.chunk.bytes.slice(range.clone());
        let input = match &self.page.body {
            Body::Stored(range) => uploaded(range),
            Body::Decompressed(bytes) => stream.write(bytes.clone())?,
            Body::Unstaged(..) => unreachable!("the chunk has been staged"),
            Body::Packets(codec, parts) => {
                let mut end = 0;
                let packets = parts.iter().map(|(range, size)| {
                    end += size;
                    Packet {
                        codec: codec.clone(),
                        input: uploaded(range),
                        output: room.slice(end - size..end),
                    }
                });
                return Ok((packets.collect(), room.slice(0..end)));
            }
        };
        if !self.is_in_heap() {
            return Ok((Vec::new(), input));
        }
        let bytes = room.slice(0..input.len());
        Ok((vec![Packet { codec: Codec::None, input, output: room }], bytes))
    }

    /// Describes a data page's nulls. Takes the levels off the front of `bytes`, if the host can
    /// tell their length, or from `ones` if the page has none.
    fn nulls(&self, bytes: &mut Buffer<u8>, validity: Buffer<u32>, ones: &Buffer<u8>) -> Nulls {
        let bitmap_bytes = self.page.count.div_ceil(8);
        let (levels, bytes) = match self.page.levels {
            Some(Levels::Bits) => {
                let front = bytes.slice(0..bitmap_bytes);
                *bytes = bytes.slice(bitmap_bytes..bytes.len());
                (Levels::Bits, front)
            }
            Some(levels) => (levels, self.chunk.bytes.slice(self.page.level_bytes.clone())),
            None => (Levels::Bits, ones.slice(0..bitmap_bytes)),
        };
        Nulls { levels, bytes, validity, first_row: self.first_row }
    }
}

/// Allocates a column of `rows`, with a byte for each boolean, and describes the pages that fill
/// it. `like` is any of its chunks.
pub fn place(
    stream: &Stream,
    like: &Chunk,
    rows: usize,
    entries: &[Entry],
) -> Result<(Column, Vec<Page>)> {
    let (mut heap, mut scratch) = <(Cursor, Cursor)>::default();
    let rooms: Vec<_> =
        entries.iter().map(|entry| entry.reserve(&mut heap, &mut scratch)).collect();
    let (data_type, width) = (like.leaf.data_type.clone(), like.leaf.cast.width);
    let is_strings = is_text(&data_type);
    let is_nullable = entries.iter().any(|entry| entry.page.levels.is_some());
    let column = Column {
        data_type,
        values: stream.alloc(rows * width)?,
        validity: is_nullable.then(|| stream.zeros(rows.div_ceil(32))).transpose()?,
        heap: is_strings.then(|| stream.alloc(heap.end)).transpose()?,
    };
    // Only levels make rows valid, and they are missing in a file that requires the column.
    let pages = entries.iter().map(|entry| entry.page);
    let lacking = pages.filter(|page| is_nullable && !page.is_dictionary && page.levels.is_none());
    let ones = scratch.take(lacking.map(|page| page.count.div_ceil(8)).max().unwrap_or(0));
    let scratch = stream.alloc(scratch.end)?;
    let ones = scratch.slice(ones);
    stream.fill(&ones, 0xff)?;
    let strings = column.heap.as_ref().unwrap_or(&scratch);

    let mut dictionary = None;
    let pages = entries.iter().zip(rooms).map(|(entry, room)| {
        let Entry { page, chunk, first_row, .. } = *entry;
        let home = if entry.is_in_heap() { strings } else { &scratch };
        let (packets, mut bytes) = entry.unpack(stream, home.slice(room.body))?;
        let (mut cast, encoding) = (chunk.leaf.cast, page.encoding);
        let out = if page.is_dictionary {
            let decoded = scratch.slice(room.decoded);
            dictionary = Some(match encoding {
                Encoding::Plain => (bytes.slice(0..page.count * cast.stored_width), cast),
                _ => (
                    decoded.clone(),
                    Cast { conversion: Conversion::FirstBytes, stored_width: width, ..cast },
                ),
            });
            decoded
        } else {
            column.values.slice(first_row * width..(first_row + page.count) * width)
        };
        let dictionary = dictionary.as_ref().filter(|_| encoding == Encoding::Dictionary);
        if let Some((_, from_dictionary)) = dictionary {
            cast = *from_dictionary;
        }
        let validity = column.validity.clone().filter(|_| !page.is_dictionary);
        let checksum = page.checksum.clone();
        Ok(Page {
            checksum: checksum.map(|it| (chunk.bytes.slice(it.stored), it.expected)),
            packets,
            nulls: validity.map(|bits| entry.nulls(&mut bytes, bits, &ones)),
            bytes,
            encoding,
            cast,
            dictionary: dictionary.map(|(entries, _)| entries.clone()),
            out,
            heap: column.heap.clone(),
            rebuilt: (encoding == Encoding::DeltaStrings).then(|| strings.slice(room.rebuilt)),
        })
    });
    let pages = pages.collect::<Result<_>>()?;
    Ok((column, pages))
}
