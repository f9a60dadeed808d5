//! Encodes device columns as the pages of Parquet column chunks.
//!
//! 1. Each column is prepared: its nulls are left out, its values take their physical type, it gets a
//!    dictionary if one pays, and it is cut into pages.
//! 2. One launch encodes the pages of all columns, and another finds their bounds.
//! 3. The pages are compressed, laid end to end, and downloaded in one copy.

mod column;
mod dictionary;
mod format;

use std::ops::Range;

use bytes::Bytes;

use self::column::PreparedColumn;
pub use self::format::ColumnFormat;
use super::compress::{Codec, compress};
use crate::columns::Table;
use crate::device::kernels::{EncodedPages, LevelLayout, PageEncoding, PageToEncode, Piece};
use crate::device::{Buffer, HostBuffer, Stream};
use crate::error::Result;

/// A column chunk that lacks only its headers and metadata.
pub struct EncodedColumn {
    pub dictionary: Option<EncodedPage>,
    pub pages: Vec<EncodedPage>,
    pub bloom_filter: Option<Vec<u8>>,
}

pub struct EncodedPage {
    pub encoding: PageEncoding,
    pub rows: usize,
    /// The number of values that are not null.
    pub values: usize,
    /// The sum of the values' lengths, if they are byte arrays.
    pub text_bytes: usize,
    /// The first bytes of the lowest and the highest value, as many as the format asks for. A page that
    /// holds a NaN has none, since readers disagree on where that belongs.
    pub bounds: Option<[Vec<u8>; 2]>,
    /// The page is compressed if its format has a codec.
    pub body: Bytes,
    /// The levels with which a page of version 2 begins. They are never compressed.
    pub bare_bytes: usize,
    pub uncompressed_bytes: usize,
}

/// Encodes each column of `table`, which has rows, in the format of the same number. Waits for the device.
pub fn encode_columns(
    stream: &Stream,
    table: &Table,
    formats: &[&ColumnFormat],
) -> Result<Vec<EncodedColumn>> {
    let columns = table.columns.iter().zip(formats);
    let columns =
        columns.map(|(column, format)| PreparedColumn::new(stream, column, table.rows, format));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let (mut planned, mut page_formats) = (Vec::new(), Vec::new());
    for column in &columns {
        planned.extend(column.pages());
        page_formats.resize(planned.len(), column.format);
    }

    let bound_bytes = formats.iter().map(|format| format.bound_bytes).max().unwrap_or(0);
    let encoded = stream.encode_pages(&planned, bound_bytes)?;
    let parts = compress_pages(stream, &encoded, &page_formats)?;
    let bodies = download(stream, &parts)?;
    let pages = planned.iter().zip(page_formats).zip(bodies).enumerate();
    let mut pages = pages.map(|(index, ((planned, format), body))| {
        let summary = encoded.summaries[index];
        let bound = |side: usize| {
            let length = format.bound_bytes.min(summary.bound_lengths[side] as usize);
            encoded.bounds[(2 * index + side) * bound_bytes..][..length].to_vec()
        };
        let PageToEncode { encoding, rows, values, text_bytes, has_bounds, .. } = planned;
        EncodedPage {
            encoding: *encoding,
            rows: rows.len(),
            values: values.len(),
            text_bytes: *text_bytes,
            bounds: (*has_bounds && !values.is_empty() && summary.has_nan == 0)
                .then(|| [0, 1].map(bound)),
            body,
            bare_bytes: split(&encoded, index, format)[0].len(),
            uncompressed_bytes: summary.bytes as usize,
        }
    });

    let finish = |column: &PreparedColumn| {
        let mut own = pages.by_ref().take(column.pages().count());
        let dictionary = if column.has_dictionary() { own.next() } else { None };
        Ok(EncodedColumn {
            dictionary,
            pages: own.collect(),
            bloom_filter: column.bloom_filter(stream)?,
        })
    };
    columns.iter().map(finish).collect()
}

/// The part of a page that is never compressed, and the rest.
fn split(encoded: &EncodedPages, page: usize, format: &ColumnFormat) -> [Range<usize>; 2] {
    let (start, summary) = (encoded.starts[page], encoded.summaries[page]);
    let bare = if format.levels == LevelLayout::Bare { summary.level_bytes as usize } else { 0 };
    [start..start + bare, start + bare..start + summary.bytes as usize]
}

/// The parts of which each page consists once it is compressed as its format says.
fn compress_pages(
    stream: &Stream,
    encoded: &EncodedPages,
    formats: &[&ColumnFormat],
) -> Result<Vec<Vec<Buffer<u8>>>> {
    let halves =
        Vec::from_iter(formats.iter().enumerate().map(|(page, it)| split(encoded, page, it)));
    let as_encoded =
        |ranges: &[Range<usize>; 2]| ranges.clone().map(|it| encoded.bytes.slice(it)).into();
    let mut parts: Vec<Vec<_>> = halves.iter().map(as_encoded).collect();
    for codec in [Codec::Snappy, Codec::Zstd] {
        let pages =
            Vec::from_iter((0..formats.len()).filter(|page| formats[*page].codec == Some(codec)));
        if pages.is_empty() {
            continue;
        }
        let inputs = Vec::from_iter(pages.iter().map(|page| halves[*page][1].clone()));
        let compressed = compress(stream, codec, &encoded.bytes, &inputs)?;
        for (page, ranges) in pages.into_iter().zip(compressed.pages) {
            parts[page].splice(1.., ranges.into_iter().map(|range| compressed.bytes.slice(range)));
        }
    }
    Ok(parts)
}

/// Joins the parts of each page, and brings all pages to the host.
fn download(stream: &Stream, pages: &[Vec<Buffer<u8>>]) -> Result<Vec<Bytes>> {
    struct Pinned(HostBuffer);

    impl AsRef<[u8]> for Pinned {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    let parts = pages.iter().flatten().filter(|part| !part.is_empty());
    let parts = parts.map(|part| Piece { source: Some(part), rows: part.len(), heap_start: 0 });
    let joined = stream.concat_values(&Vec::from_iter(parts), 1)?;
    let memory = stream.download(&joined, stream.host_buffer(joined.len())?)?.wait()?;
    let mut bytes = Bytes::from_owner(Pinned(memory));
    Ok(pages.iter().map(|parts| bytes.split_to(parts.iter().map(Buffer::len).sum())).collect())
}
