//! Gives each page of a column its places in device memory.
//!
//! Pages of strings are decompressed into the column's heap, and the views point into them. Other
//! pages are decompressed into scratch memory, or read where they were uploaded.

use std::ops::Range;

use super::codecs::Body;
use super::page_list::{Entry, PageList, Role};
use crate::columns::{Column, Cursor, is_text};
use crate::device::kernels::{Cast, Codec, Conversion, Encoding, Levels, Nulls, Packet, Page};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// The ranges that a page needs of the heap and of scratch memory.
struct Room {
    body: Range<usize>,
    rebuilt: Range<usize>,
    /// The range for a dictionary's decoded values, if they cannot be looked up as they are stored.
    decoded: Range<usize>,
}

impl Entry<'_> {
    fn is_strings(&self) -> bool {
        matches!(self.cast().conversion, Conversion::Binary | Conversion::Utf8)
    }

    fn is_in_heap(&self) -> bool {
        self.is_strings()
            && matches!(self.page.encoding, Encoding::PlainStrings | Encoding::DeltaLengths)
    }

    fn reserve(&self, heap: &mut Cursor, scratch: &mut Cursor) -> Room {
        let Entry { page, role, rebuilt_size, .. } = *self;
        let is_decoded = role == Role::Dictionary && page.encoding != Encoding::Plain;
        let decoded = scratch.take(if is_decoded { page.count * self.cast().width } else { 0 });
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

/// Allocates the column of `list`, with a byte for each boolean, and appends the pages that fill
/// it to `pages`. If only so many rows are `selected`, it has values for those, but validity for all.
pub fn place(
    stream: &Stream,
    list: &PageList,
    selected: Option<usize>,
    pages: &mut Vec<Page>,
) -> Result<Column> {
    let PageList { leaf, rows, ref entries, .. } = *list;
    let (mut heap, mut scratch) = <(Cursor, Cursor)>::default();
    let rooms: Vec<_> =
        entries.iter().map(|entry| entry.reserve(&mut heap, &mut scratch)).collect();
    let (data_type, width) = (leaf.data_type.clone(), leaf.cast.width);
    let is_strings = is_text(&data_type);
    let is_nullable = list.is_nullable();
    let column = Column {
        data_type,
        values: stream.alloc(selected.unwrap_or(rows) * width)?,
        validity: is_nullable.then(|| stream.zeros(rows.div_ceil(32))).transpose()?,
        heap: is_strings.then(|| stream.alloc(heap.end)).transpose()?,
    };
    // Only levels make rows valid, and they are missing in a file that requires the column.
    let stored = entries.iter().map(|entry| entry.page);
    let lacking = stored.filter(|page| is_nullable && !page.is_dictionary && page.levels.is_none());
    let ones = scratch.take(lacking.map(|page| page.count.div_ceil(8)).max().unwrap_or(0));
    let scratch = stream.alloc(scratch.end)?;
    let ones = scratch.slice(ones);
    stream.fill(&ones, 0xff)?;
    let strings = column.heap.as_ref().unwrap_or(&scratch);

    let mut dictionary = None;
    for (entry, room) in entries.iter().zip(rooms) {
        let Entry { page, chunk, role, first_row, .. } = *entry;
        let home = if entry.is_in_heap() { strings } else { &scratch };
        let (packets, mut bytes) = entry.unpack(stream, home.slice(room.body))?;
        let (encoding, codes) = match role {
            Role::Codes { first, entries } => (Encoding::Codes, first..first + entries),
            _ => (page.encoding, 0..0),
        };
        let (mut cast, rows) = (entry.cast(), first_row..first_row + page.count);
        let is_selected = selected.is_some() && role != Role::Dictionary;
        let out = if role == Role::Dictionary {
            let decoded = scratch.slice(room.decoded);
            dictionary = Some(match encoding {
                Encoding::Plain => (bytes.slice(0..page.count * cast.stored_width), cast),
                _ => (
                    decoded.clone(),
                    Cast { conversion: Conversion::FirstBytes, stored_width: width, ..cast },
                ),
            });
            decoded
        } else if is_selected {
            column.values.clone()
        } else {
            column.values.slice(rows.start * width..rows.end * width)
        };
        let dictionary = dictionary.as_ref().filter(|_| encoding == Encoding::Dictionary);
        if let Some((_, from_dictionary)) = dictionary {
            cast = *from_dictionary;
        }
        let validity = column.validity.clone().filter(|_| !page.is_dictionary);
        let checksum = page.checksum.clone();
        pages.push(Page {
            checksum: checksum.map(|it| (chunk.bytes.slice(it.stored), it.expected)),
            packets,
            nulls: validity.map(|bits| entry.nulls(&mut bytes, bits, &ones)),
            bytes,
            encoding,
            cast,
            dictionary: dictionary.map(|(entries, _)| entries.clone()),
            codes,
            out,
            selected_among: is_selected.then_some(rows),
            heap: column.heap.clone(),
            rebuilt: (encoding == Encoding::DeltaStrings).then(|| strings.slice(room.rebuilt)),
        });
    }
    Ok(column)
}
