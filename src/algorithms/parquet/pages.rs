//! The list of a column chunk's pages, made from their headers and checked against the footer.

use std::ops::Range;

use parquet::basic::{Compression, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use super::Damage;
use super::checksum::Checksum;
use super::codecs::{Body, GREATEST_RATIO};
use super::header::{Header, Kind};
use super::leaf::stored_width;
use crate::device::kernels::{Encoding, Fault, Levels};

/// The encodings, as headers number them.
mod code {
    pub const PLAIN: usize = 0;
    pub const PLAIN_DICTIONARY: usize = 2;
    pub const RLE: usize = 3;
    pub const BIT_PACKED: usize = 4;
    pub const DELTA_BINARY_PACKED: usize = 5;
    pub const DELTA_LENGTH_BYTE_ARRAY: usize = 6;
    pub const DELTA_BYTE_ARRAY: usize = 7;
    pub const RLE_DICTIONARY: usize = 8;
    pub const BYTE_STREAM_SPLIT: usize = 9;
}

/// The pages of a flat column's chunk. They do not depend on the Arrow type that is wanted.
pub struct Pages {
    pub(super) list: Vec<Page>,
    pub(super) rows: usize,
}

pub struct Page {
    pub is_dictionary: bool,
    /// The number of rows, or of a dictionary's entries.
    pub count: usize,
    pub encoding: Encoding,
    /// How the definition levels are stored, or `None` if the column is required.
    pub levels: Option<Levels>,
    /// Where a version 2 page's levels lie in the chunk. In version 1 they precede the values.
    pub level_bytes: Range<usize>,
    pub body: Body,
    /// The decompressed size of the body.
    pub size: usize,
    pub checksum: Option<Checksum>,
}

impl Pages {
    /// Reads the headers in `bytes`, the chunk's whole range. `rows` are the row group's.
    pub fn parse(chunk: &ColumnChunkMetaData, bytes: &[u8], rows: usize) -> Result<Pages, Damage> {
        let (mut list, mut rest) = (Vec::new(), bytes);
        while !rest.is_empty() {
            let header = Header::read(&mut rest)?;
            let start = bytes.len() - rest.len();
            rest.split_off(..header.compressed_size)
                .ok_or_else(|| Damage::new("a page runs past the end of its column chunk"))?;
            list.extend(Page::new(chunk, &header, bytes, start)?);
        }
        let pages = Pages { list, rows };
        pages.check(chunk, bytes.len()).map(|()| pages)
    }

    fn check(&self, chunk: &ColumnChunkMetaData, bytes: usize) -> Result<(), Damage> {
        let (mut rows, mut size, mut has_dictionary) = (0, 0, false);
        for page in &self.list {
            if page.is_dictionary && has_dictionary {
                return Err(Damage::new("there are two dictionary pages"));
            }
            if page.encoding == Encoding::Dictionary && !has_dictionary {
                return Err(Damage::new("the dictionary page is missing"));
            }
            has_dictionary |= page.is_dictionary;
            rows += if page.is_dictionary { 0 } else { page.count };
            size += page.size;
        }
        if rows != self.rows {
            return Err(Damage(format!(
                "the pages hold {rows} rows, and the row group {}",
                self.rows
            )));
        }
        // Some writers get the footer's size wrong, so it only has to vouch for extreme ratios.
        let stated = chunk.uncompressed_size();
        if size > GREATEST_RATIO * bytes && size as i64 > stated {
            return Err(Damage(format!("the pages claim {size} bytes, and the footer {stated}")));
        }
        Ok(())
    }
}

impl Page {
    /// The page whose bytes begin at `start`, or `None` if it has nothing to decode.
    fn new(
        chunk: &ColumnChunkMetaData,
        header: &Header,
        bytes: &[u8],
        start: usize,
    ) -> Result<Option<Page>, Damage> {
        let is_nullable = chunk.column_descr().max_def_level() > 0;
        let (mut compression, mut level_bytes) = (chunk.compression(), start..start);
        let (count, encoding, levels) = match header.kind {
            Kind::Index | Kind::Data { rows: 0, .. } | Kind::DataV2 { rows: 0, .. } => {
                return Ok(None);
            }
            Kind::Dictionary {
                entries,
                encoding: code::PLAIN | code::PLAIN_DICTIONARY | code::RLE_DICTIONARY,
            } => (entries, code::PLAIN, None),
            Kind::Dictionary { encoding, .. } => {
                return Err(bad_encoding(encoding, "a dictionary"));
            }
            Kind::Data { rows, encoding, level_encoding } => match level_encoding {
                _ if !is_nullable => (rows, encoding, None),
                code::RLE => (rows, encoding, Some(Levels::Prefixed)),
                code::BIT_PACKED => (rows, encoding, Some(Levels::Bits)),
                other => return Err(bad_encoding(other, "definition levels")),
            },
            Kind::DataV2 { rows, encoding, repetition_size, level_size, is_compressed } => {
                level_bytes = start + repetition_size..start + repetition_size + level_size;
                if !is_compressed {
                    compression = Compression::UNCOMPRESSED;
                }
                (rows, encoding, is_nullable.then_some(Levels::Runs))
            }
        };

        let stored = level_bytes.end..start + header.compressed_size;
        let whole = if compression == Compression::UNCOMPRESSED {
            header.compressed_size
        } else {
            header.size
        };
        let size = whole.checked_sub(stored.start - start).filter(|_| stored.start <= stored.end);
        let size = size.ok_or_else(|| Damage::new("a page's levels are longer than the page"))?;
        let page = Page {
            is_dictionary: matches!(header.kind, Kind::Dictionary { .. }),
            count,
            encoding: encoding_of(encoding, chunk.column_type())?,
            levels,
            level_bytes,
            body: Body::new(compression, bytes, stored, size)?,
            size,
            checksum: Checksum::of(header, start),
        };
        page.check_count(stored_width(chunk.column_descr())).map(|()| Some(page))
    }

    /// Checks the counts that the host relies on: it allocates by a dictionary's, for one.
    fn check_count(&self, stored_width: usize) -> Result<(), Damage> {
        let least_size = match self.encoding {
            Encoding::PlainBits => self.count.div_ceil(8),
            Encoding::PlainStrings => 4 * self.count,
            _ => stored_width * self.count,
        };
        if self.is_dictionary && self.size < least_size {
            return Err(Damage::new(Fault::Values));
        }
        if self.levels == Some(Levels::Bits) && self.size < self.count.div_ceil(8) {
            return Err(Damage::new(Fault::Levels));
        }
        Ok(())
    }
}

fn encoding_of(encoding: usize, physical: Type) -> Result<Encoding, Damage> {
    use Type::*;
    Ok(match (encoding, physical) {
        (code::PLAIN, BOOLEAN) => Encoding::PlainBits,
        (code::PLAIN, BYTE_ARRAY) => Encoding::PlainStrings,
        (code::PLAIN, _) => Encoding::Plain,
        (code::PLAIN_DICTIONARY | code::RLE_DICTIONARY, _) => Encoding::Dictionary,
        (code::RLE, BOOLEAN) => Encoding::BitRuns,
        (code::DELTA_BINARY_PACKED, INT32 | INT64) => Encoding::Deltas,
        (code::DELTA_LENGTH_BYTE_ARRAY, BYTE_ARRAY) => Encoding::DeltaLengths,
        (code::DELTA_BYTE_ARRAY, BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY) => Encoding::DeltaStrings,
        (code::BYTE_STREAM_SPLIT, INT32 | INT64 | FLOAT | DOUBLE | FIXED_LEN_BYTE_ARRAY) => {
            Encoding::Split
        }
        _ => return Err(bad_encoding(encoding, physical)),
    })
}

fn bad_encoding(encoding: usize, of: impl std::fmt::Display) -> Damage {
    Damage(format!("encoding number {encoding} is not valid for {of}"))
}
