//! Decompresses pages on the CPU, straight into the memory that is uploaded.

use std::mem;

use parquet::file::metadata::ColumnChunkMetaData;

use super::checksum::Checksum;
use super::codecs::Body;
use super::host_codec::HostCodec;
use super::pages::Page;
use super::{Damage, Pages};

/// Kernels read aligned values in fewer loads.
const ALIGNMENT: usize = 16;

/// Whether the chunk must go through [`Pages::stage`] before it is uploaded.
pub fn needs_staging(chunk: &ColumnChunkMetaData) -> bool {
    HostCodec::of(chunk.compression()).is_some()
}

/// The work of staging one page, for any thread.
pub struct Staging<'a> {
    /// The device never sees these pages as they are stored, so the host verifies them.
    checksum: Option<Checksum>,
    chunk: &'a [u8],
    codec: Option<HostCodec>,
    body: &'a [u8],
    size: usize,
    levels: &'a [u8],
    /// The memory that receives the body, and then the levels.
    out: &'a mut [u8],
}

impl Staging<'_> {
    pub fn run(self) -> Result<(), Damage> {
        self.checksum.map_or(Ok(()), |checksum| checksum.verify(self.chunk))?;
        let (body, rest) = self.out.split_at_mut(self.size);
        rest[..self.levels.len()].copy_from_slice(self.levels);
        match self.codec {
            Some(codec) => codec.decompress(self.body, body)?,
            None => body.copy_from_slice(self.body),
        }
        Ok(())
    }
}

fn staged_bytes(page: &Page) -> usize {
    (page.size + page.level_bytes.len()).next_multiple_of(ALIGNMENT)
}

impl Pages {
    pub fn staged_bytes(&self) -> usize {
        self.list.iter().map(staged_bytes).sum()
    }

    /// For a chunk that [`needs_staging`]: the pages as they will lie in `staging`, and the work
    /// that puts them there from the `bytes` that were parsed.
    pub fn stage<'a>(
        mut self,
        bytes: &'a [u8],
        mut staging: &'a mut [u8],
    ) -> (Pages, Vec<Staging<'a>>) {
        let mut start = 0;
        let work = self.list.iter_mut().map(|page| {
            let out =
                staging.split_off_mut(..staged_bytes(page)).expect("staging has `staged_bytes`");
            let (size, end) = (page.size, start + page.size);
            let (codec, body) = match mem::replace(&mut page.body, Body::Stored(start..end)) {
                Body::Unstaged(codec, range) => (Some(codec), range),
                Body::Stored(range) => (None, range),
                _ => unreachable!("a chunk has one codec"),
            };
            let staged_levels = end..end + page.level_bytes.len();
            let levels = mem::replace(&mut page.level_bytes, staged_levels);
            start += out.len();
            let (checksum, body, levels) = (page.checksum.take(), &bytes[body], &bytes[levels]);
            Staging { checksum, chunk: bytes, codec, body, size, levels, out }
        });
        let work = work.collect();
        (self, work)
    }
}
