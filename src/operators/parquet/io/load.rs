//! Reads the column chunks of one transfer into pinned memory, and uploads them.

use std::cell::RefCell;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;

use super::file::{ColumnChunk, Contents};
use super::link::Link;
use super::readers::{self, Rank, spread};
use crate::algorithms::parquet::{Pages, Staging, needs_staging};
use crate::columns::Cursor;
use crate::device::{Buffer, Event, copy_past_cache};
use crate::error::{Error, Result};
use crate::files::{Source, claimed_size};

/// A buffer of this size stays in a core's own cache.
const BOUNCE_BYTES: usize = 256 << 10;

thread_local! {
    static BOUNCE: RefCell<Vec<u8>> = RefCell::new(vec![0; BOUNCE_BYTES]);
}

/// Read-only column chunks of one file, which are on the device once `done` has fired.
pub struct Uploaded {
    pub chunks: Vec<(Buffer<u8>, Pages)>,
    pub done: Arc<Event>,
}

/// Reads and uploads `chunks` on a reader thread. The future ends once the copy is queued.
pub async fn load(
    link: Arc<Link>,
    file: Arc<Contents>,
    chunks: Vec<ColumnChunk>,
    rank: Rank,
) -> Result<Arc<Uploaded>> {
    let ranges = chunks.iter().map(|chunk| file.range(*chunk)).collect::<Result<Vec<_>>>()?;
    let fetched = match &file.source {
        Source::Local(_) => Vec::new(),
        Source::Remote(remote) => {
            let request = Arc::clone(remote).fetch(ranges.clone());
            request.await.map_err(|cause| file.error(chunks[0], cause))?
        }
    };
    let threads = link.shape.readers;
    let upload = move || {
        let reader = Reader { link: &link, file: &file };
        let from_disk = |open: &fs::File| {
            reader.upload(&chunks, ranges.into_iter().map(|range| Raw::OnDisk(open, range)))
        };
        let uploaded = match &file.source {
            Source::Local(local) => {
                local.with_file(from_disk).map_err(|cause| file.error(chunks[0], cause))?
            }
            Source::Remote(_) => reader.upload(&chunks, fetched.into_iter().map(Raw::InMemory)),
        };
        uploaded.map(Arc::new)
    };
    readers::run(threads, rank, upload).await
}

/// A column chunk as it lies in the file.
enum Raw<'a> {
    OnDisk(&'a fs::File, Range<u64>),
    InMemory(Bytes),
}

impl Raw<'_> {
    fn len(&self) -> usize {
        match self {
            Raw::OnDisk(_, range) => (range.end - range.start) as usize,
            Raw::InMemory(bytes) => bytes.len(),
        }
    }
}

/// The source of a column chunk's bytes in the pinned slab.
enum Filling<'a> {
    AsItIs(Raw<'a>),
    Decompressed(Bytes, Pages),
}

struct Reader<'a> {
    link: &'a Link,
    file: &'a Contents,
}

impl Reader<'_> {
    fn upload<'a>(
        &self,
        chunks: &[ColumnChunk],
        raw: impl Iterator<Item = Raw<'a>>,
    ) -> Result<Uploaded> {
        let (mut planned, mut cursor) = (Vec::new(), Cursor::default());
        for (&chunk, raw) in chunks.iter().zip(raw) {
            let (filling, bytes) = self.prepare(chunk, raw)?;
            planned.push((chunk, filling, cursor.take(bytes)));
        }
        let mut slab = self.link.stream().host_buffer(cursor.end)?;
        let chunks = planned.into_iter().map(|(chunk, filling, place)| {
            let pages = self.fill(chunk, filling, &mut slab[place.clone()])?;
            Ok((place, pages))
        });
        let chunks = chunks.collect::<Result<Vec<_>>>()?;
        let (block, done) = self.link.send(slab, cursor.end)?;
        let chunks = chunks.into_iter().map(|(place, pages)| (block.slice(place), pages));
        Ok(Uploaded { chunks: chunks.collect(), done })
    }

    /// Decides how a chunk fills the slab, and returns the bytes that it takes there.
    fn prepare<'a>(&self, chunk: ColumnChunk, raw: Raw<'a>) -> Result<(Filling<'a>, usize)> {
        let (metadata, len) = (self.file.metadata(chunk), raw.len());
        if !needs_staging(metadata) {
            return Ok((Filling::AsItIs(raw), len));
        }
        let bytes = match raw {
            Raw::InMemory(bytes) => bytes,
            on_disk => {
                let mut bytes = vec![0; len];
                self.copy(chunk, on_disk, &mut bytes)?;
                bytes.into()
            }
        };
        let pages = self.parse(chunk, &bytes)?;
        // Leave an unlikely size to the parquet crate, which checks it page by page, unpinned.
        let staged = pages.staged_bytes();
        if staged > (2 * claimed_size(metadata.uncompressed_size())).min(1024 * len) + (1 << 20) {
            return Err(Error::Unsupported("its pages claim an unlikely size".to_string()));
        }
        Ok((Filling::Decompressed(bytes, pages), staged))
    }

    fn fill(&self, chunk: ColumnChunk, filling: Filling, place: &mut [u8]) -> Result<Pages> {
        match filling {
            Filling::AsItIs(raw) => {
                self.copy(chunk, raw, place).and_then(|()| self.parse(chunk, place))
            }
            Filling::Decompressed(bytes, pages) => {
                let threads = self.threads_for(place.len());
                let (pages, tasks) = pages.stage(&bytes, place);
                let staged = spread(tasks.into_iter(), threads, Staging::run);
                staged.map(|()| pages).map_err(|damage| self.file.error(chunk, damage))
            }
        }
    }

    fn copy(&self, chunk: ColumnChunk, raw: Raw, to: &mut [u8]) -> Result<()> {
        let (threads, step) = (self.threads_for(to.len()), self.link.shape.transfer_bytes);
        let read =
            if self.link.shape.bypasses_cache { read_past_cache } else { fs::File::read_exact_at };
        let copy_part = |(i, part): (usize, &mut [u8])| match &raw {
            Raw::OnDisk(file, range) => read(file, part, range.start + (i * step) as u64),
            Raw::InMemory(bytes) => {
                part.copy_from_slice(&bytes[i * step..][..part.len()]);
                Ok(())
            }
        };
        let copied = spread(to.chunks_mut(step).enumerate(), threads, copy_part);
        copied.map_err(|cause| self.file.error(chunk, cause))
    }

    fn parse(&self, chunk: ColumnChunk, bytes: &[u8]) -> Result<Pages> {
        Pages::parse(self.file.metadata(chunk), bytes, self.file.rows(chunk))
            .map_err(|damage| self.file.error(chunk, damage))
    }

    fn threads_for(&self, bytes: usize) -> usize {
        (bytes / (4 * self.link.shape.transfer_bytes)).min(self.link.shape.readers)
    }
}

/// Fills `to` from `file`, and leaves none of it in the core's cache, from which the link reads slowly.
fn read_past_cache(file: &fs::File, to: &mut [u8], offset: u64) -> io::Result<()> {
    BOUNCE.with_borrow_mut(|bounce| {
        let mut parts = to.chunks_mut(BOUNCE_BYTES).zip((offset..).step_by(BOUNCE_BYTES));
        parts.try_for_each(|(part, offset)| {
            let bounce = &mut bounce[..part.len()];
            file.read_exact_at(bounce, offset).map(|()| copy_past_cache(part, bounce))
        })
    })
}
