use std::ops::Range;

use super::abi::{self, LevelLayout, PageEncoding, PageSummary};
use super::{Marks, PhysicalValues};
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Stream};
use crate::error::{Error, Result};

/// The rows of a page, and its values, as ranges of those of its column chunk.
pub struct PageToEncode<'a> {
    pub source: &'a PhysicalValues,
    pub valid: Option<&'a Marks>,
    /// Each value's place in the dictionary, and the bits that those take.
    pub codes: Option<(&'a Buffer<u32>, u32)>,
    pub rows: Range<usize>,
    pub values: Range<usize>,
    /// The sum of the values' lengths, if they are byte arrays. It must be right.
    pub text_bytes: usize,
    pub encoding: PageEncoding,
    pub levels: LevelLayout,
    pub has_bounds: bool,
}

pub struct EncodedPages {
    pub bytes: Buffer<u8>,
    /// Where each page begins in `bytes`.
    pub starts: Vec<usize>,
    pub summaries: Vec<PageSummary>,
    /// The first bytes of each page's lowest value and then of its highest, in slots of one size.
    pub bounds: Vec<u8>,
}

impl PageToEncode<'_> {
    /// The most bytes that the page can take.
    fn room(&self) -> usize {
        let (values, width) = (self.values.len(), self.source.width);
        let runs = |count: usize, bits: usize| 4 + count.div_ceil(8) * (2 + bits);
        let deltas = |width: usize| 18 + values.div_ceil(128) * (14 + 128 * width);
        let levels = if self.levels == LevelLayout::Absent { 0 } else { runs(self.rows.len(), 1) };
        levels
            + match (self.encoding, self.source.heap.is_some(), self.codes) {
                (PageEncoding::Dictionary, _, Some((_, bits @ 1..32))) => {
                    runs(values, bits as usize)
                }
                (PageEncoding::Plain | PageEncoding::Split, false, _) => values * width,
                (PageEncoding::PlainBits | PageEncoding::BitRuns, false, _) if width == 1 => {
                    runs(values, 1)
                }
                (PageEncoding::Deltas, false, _) if width == 4 || width == 8 => deltas(width),
                (PageEncoding::Plain, true, _) => 4 * values + self.text_bytes,
                (PageEncoding::DeltaLengths | PageEncoding::DeltaStrings, true, _) => {
                    2 * deltas(4) + self.text_bytes
                }
                (PageEncoding::DeltaStrings, false, _) => 2 * deltas(4) + values * width,
                _ => panic!("the encoding suits the values"),
            }
    }

    fn scratch(&self) -> usize {
        if self.encoding == PageEncoding::DeltaStrings { self.values.len() } else { 0 }
    }

    fn raw(&self, stream: &Stream, out: u64, scratch: u64) -> abi::PageToEncode {
        let (codes, code_bits) = self.codes.unzip();
        assert!(self.values.end <= self.source.len(), "a page's values are its column's");
        assert!(codes.is_none_or(|codes| codes.len() == self.source.len()));
        abi::PageToEncode {
            values: self.source.raw(stream),
            valid: stream.raw_marks(self.valid, self.rows.end),
            codes: stream.address_or_null(codes),
            out,
            scratch,
            first_row: count(self.rows.start),
            rows: count(self.rows.len()),
            first_value: count(self.values.start),
            count: count(self.values.len()),
            encoding: self.encoding,
            levels: self.levels,
            code_bits: code_bits.unwrap_or(0),
            has_bounds: self.has_bounds.into(),
        }
    }
}

impl Stream {
    /// Encodes `pages`, and finds their bounds, of each of which it keeps so many bytes. Waits for the device.
    pub fn encode_pages(&self, pages: &[PageToEncode], bound_bytes: usize) -> Result<EncodedPages> {
        if pages.iter().any(|page| page.room() > i32::MAX as usize) {
            return Err(Error::Unsupported("a page is larger than 2 GiB".to_string()));
        }
        let bytes = self.alloc(pages.iter().map(PageToEncode::room).sum())?;
        let scratch = self.alloc::<u32>(pages.iter().map(PageToEncode::scratch).sum())?;
        let (mut list, mut starts, mut start, mut used) = (Vec::new(), Vec::new(), 0, 0);
        for page in pages {
            let own_scratch = self.address(&scratch.slice(used..used + page.scratch()));
            list.push(page.raw(self, self.address(&bytes) + start as u64, own_scratch));
            starts.push(start);
            (start, used) = (start + page.room(), used + page.scratch());
        }
        let (list, summaries) = (self.write(list)?, self.zeros(pages.len())?);
        let bounds = self.zeros(2 * pages.len() * bound_bytes)?;
        let (from, to, grid) =
            (self.address(&list), self.address(&summaries), Grid::blocks(pages.len()));
        // SAFETY: each page has its room, its scratch space, a cleared summary, and slots for two bounds.
        unsafe {
            launch!(self, abi::encode_pages, grid, from, to)?;
            let (grid, kept) = (Grid { layers: 2, ..grid }, count(bound_bytes));
            launch!(self, abi::find_page_bounds, grid, from, kept, to, self.address(&bounds))?
        };
        Ok(EncodedPages {
            bytes,
            starts,
            summaries: self.read(&summaries)?,
            bounds: self.read(&bounds)?,
        })
    }
}
