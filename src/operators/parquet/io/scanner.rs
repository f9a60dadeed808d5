//! One scan on the device, which fetches the column chunks of its batches.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures::future::{join_all, try_join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::ScanShape;
use super::file::{ColumnChunk, Contents, File};
use super::link::Link;
use super::load::{Uploaded, load};
use super::readers::Rank;
use super::sharing::{self, Begun, Member};
use crate::device::{Resources, Stream};
use crate::error::Result;
use crate::files::Source;

/// Uploads that are kept for other scans take at most the memory limit divided by this.
const SHARED_PART: usize = 8;

pub struct Scanner {
    link: Arc<Link>,
    transfers_begun: AtomicUsize,
    /// The bytes that another scan's uploads have saved this one.
    pub bytes_shared: AtomicUsize,
    /// The bytes that a read-ahead has uploaded for this scan.
    pub bytes_read_ahead: AtomicUsize,
}

/// A column chunk that is on its way to the device.
pub struct Fetched {
    pub(super) file: Arc<Contents>,
    pub(super) chunk: ColumnChunk,
    pub(super) upload: Arc<Uploaded>,
    pub(super) position: usize,
}

impl Scanner {
    /// Opens the upload streams, and waits for the device's context on its first use.
    pub fn open(resources: Resources, shape: ScanShape) -> Result<Scanner> {
        let link = Arc::new(Link::new(Stream::open(resources)?, shape)?);
        Ok(Scanner {
            link,
            transfers_begun: AtomicUsize::new(0),
            bytes_shared: AtomicUsize::new(0),
            bytes_read_ahead: AtomicUsize::new(0),
        })
    }

    /// Returns one of the upload streams. Batches are decoded on its siblings.
    pub fn stream(&self) -> &Stream {
        self.link.stream()
    }

    /// Frees the uploads that are kept for scans that are behind, which then read for themselves.
    pub fn make_room() {
        sharing::release_all();
    }

    /// Reads `chunks` and queues their upload, unless another scan has.
    pub async fn fetch(&self, file: &File, chunks: &[ColumnChunk]) -> Result<Vec<Fetched>> {
        let mut distinct = chunks.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let shared = match &file.sharing {
            Some(member) => self.fetch_shared(member, &file.contents, &distinct).await,
            None => None,
        };
        let uploads = match shared {
            Some(uploads) => uploads,
            None => self.fetch_alone(&file.contents, &distinct).await?,
        };
        let fetched = chunks.iter().map(|&chunk| {
            let (upload, position) = uploads[distinct.partition_point(|it| *it < chunk)].clone();
            Fetched { file: Arc::clone(&file.contents), chunk, upload, position }
        });
        Ok(fetched.collect())
    }

    async fn fetch_alone(
        &self,
        file: &Arc<Contents>,
        chunks: &[ColumnChunk],
    ) -> Result<Vec<(Arc<Uploaded>, usize)>> {
        let (loads, rank) = (self.transfers(file, chunks).into_iter(), Rank::next());
        let loads =
            loads.map(|chunks| load(Arc::clone(&self.link), Arc::clone(file), chunks, rank));
        let uploads = try_join_all(loads).await?;
        let places = uploads.iter().flat_map(|upload| {
            (0..upload.chunks.len()).map(move |position| (Arc::clone(upload), position))
        });
        Ok(places.collect())
    }

    async fn fetch_shared(
        &self,
        member: &Member,
        file: &Arc<Contents>,
        chunks: &[ColumnChunk],
    ) -> Option<Vec<(Arc<Uploaded>, usize)>> {
        let (mut saved, rank) = (file.bytes_of(chunks), Rank::next());
        let begin = |lacking: &[ColumnChunk]| {
            saved -= file.bytes_of(lacking);
            let transfers = self.transfers(file, lacking).into_iter();
            transfers.map(|chunks| self.begin(file, chunks, rank)).collect()
        };
        let (claims, ahead) = member.claim(self.stream().device(), chunks, self.room(), begin);
        let arrivals =
            claims.into_iter().map(async |(load, position)| Some((load.await?, position)));
        let uploads = join_all(arrivals).await.into_iter().collect::<Option<_>>()?;
        let ahead = file.bytes_of(&ahead);
        self.bytes_shared.fetch_add(saved - ahead, Relaxed);
        self.bytes_read_ahead.fetch_add(ahead, Relaxed);
        self.stream().usage().uploaded.fetch_add(ahead, Relaxed);
        Some(uploads)
    }

    /// Uploads these chunks of shared, local files for the scans that will want them, with a transfer for each
    /// reader at a time. It ends at the first that fails or finds no room, or once it `is_stopped`.
    pub async fn fetch_ahead(
        &self,
        files: Vec<(&File, Vec<ColumnChunk>)>,
        is_stopped: &AtomicBool,
    ) {
        let mut pending = FuturesUnordered::new();
        'files: for (file, chunks) in files {
            let is_local = matches!(file.contents.source, Source::Local(_));
            let Some(member) = file.sharing.as_ref().filter(|_| is_local) else { break };
            for chunks in self.transfers(&file.contents, &chunks) {
                let is_full = pending.len() >= self.link.shape.readers;
                let has_failed = is_full && pending.next().await.flatten().is_none();
                if has_failed || is_stopped.load(Relaxed) {
                    break 'files;
                }
                let begin = |lacking| self.begin(&file.contents, lacking, Rank::next());
                match member.read_ahead(self.stream().device(), &chunks, self.room(), begin) {
                    ControlFlow::Continue(load) => pending.extend(load),
                    ControlFlow::Break(()) => break 'files,
                }
            }
        }
        pending.count().await;
    }

    fn begin(&self, file: &Arc<Contents>, chunks: Vec<ColumnChunk>, rank: Rank) -> Begun {
        let bytes = file.bytes_of(&chunks);
        let load = load(Arc::clone(&self.link), Arc::clone(file), chunks.clone(), rank);
        (load.map(Result::ok).boxed().shared(), chunks, bytes)
    }

    /// The bytes that shared uploads may take. A sink needs as much again as it holds, so they are kept only
    /// while half the memory is free.
    fn room(&self) -> usize {
        let limit = self.stream().memory_limit();
        (limit / SHARED_PART).min(self.stream().unused_bytes().saturating_sub(limit / 2))
    }

    /// Groups `chunks` into transfers.
    fn transfers(&self, file: &Contents, chunks: &[ColumnChunk]) -> Vec<Vec<ColumnChunk>> {
        let mut transfers: Vec<(Vec<_>, usize)> = Vec::new();
        for &chunk in chunks {
            let bytes = file.upload_bytes(chunk);
            match transfers.last_mut() {
                Some((chunks, sum)) if bytes.max(*sum) < self.transfer_bytes(file) => {
                    chunks.push(chunk);
                    *sum += bytes;
                }
                _ => {
                    self.transfers_begun.fetch_add(1, Relaxed);
                    transfers.push((vec![chunk], bytes));
                }
            }
        }
        transfers.into_iter().map(|(chunks, _)| chunks).collect()
    }

    /// The first transfers from a disk grow in steps, so that the link starts early and the readers
    /// do not all finish at once.
    fn transfer_bytes(&self, file: &Contents) -> usize {
        let ScanShape { readers, transfer_bytes, .. } = self.link.shape;
        match (&file.source, self.transfers_begun.load(Relaxed)) {
            (Source::Local(_), begun) if begun < readers => transfer_bytes * begun / readers,
            _ => transfer_bytes,
        }
    }
}
