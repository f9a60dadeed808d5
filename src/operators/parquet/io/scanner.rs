//! One scan on the device: fetches a batch's column chunks, and decodes them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use futures::FutureExt;
use futures::future::{join_all, try_join_all};

use super::ScanShape;
use super::chunk::ColumnChunk;
use super::file::{Contents, File};
use super::link::Link;
use super::load::{Uploaded, load};
use super::readers::Rank;
use super::sharing::{self, Member};
use crate::algorithms::concat;
use crate::algorithms::parquet::{BadChunk, Chunk, Leaf, decode};
use crate::columns::{DeviceSchema, Footprint, Slab, Table};
use crate::device::{Resources, Stream};
use crate::error::{Error, Result};
use crate::exec::DeviceBatch;
use crate::files::Source;

/// Uploads that are kept for other scans take at most the memory limit divided by this.
const SHARED_PART: usize = 8;

pub struct Scanner {
    link: Arc<Link>,
    transfers_begun: AtomicUsize,
    /// The bytes that another scan's uploads have saved this one.
    pub bytes_shared: AtomicUsize,
}

/// A column chunk that is on its way to the device.
pub struct Fetched {
    file: Arc<Contents>,
    chunk: ColumnChunk,
    upload: Arc<Uploaded>,
    position: usize,
}

impl Scanner {
    /// Opens the upload streams, and waits for the device's context on its first use.
    pub fn open(resources: Resources, shape: ScanShape) -> Result<Scanner> {
        let link = Arc::new(Link::new(Stream::open(resources)?, shape)?);
        Ok(Scanner {
            link,
            transfers_begun: AtomicUsize::new(0),
            bytes_shared: AtomicUsize::new(0),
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
            loads.map(|(chunks, _)| load(Arc::clone(&self.link), Arc::clone(file), chunks, rank));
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
        let mut saved: usize = chunks.iter().map(|chunk| file.upload_bytes(*chunk)).sum();
        let rank = Rank::next();
        let begin = |lacking: &[ColumnChunk]| {
            let loads = self.transfers(file, lacking).into_iter().map(|(chunks, bytes)| {
                saved -= bytes;
                let load = load(Arc::clone(&self.link), Arc::clone(file), chunks.clone(), rank);
                (load.map(Result::ok).boxed().shared(), chunks, bytes)
            });
            loads.collect()
        };
        let (device, room) = (self.stream().device(), self.stream().memory_limit() / SHARED_PART);
        let claims = member.claim(device, chunks, room, begin);
        let arrivals =
            claims.into_iter().map(async |(load, position)| Some((load.await?, position)));
        let uploads: Option<_> = join_all(arrivals).await.into_iter().collect();
        uploads.inspect(|_| _ = self.bytes_shared.fetch_add(saved, Relaxed))
    }

    /// Groups `chunks` into transfers, and returns each with its size in bytes.
    fn transfers(&self, file: &Contents, chunks: &[ColumnChunk]) -> Vec<(Vec<ColumnChunk>, usize)> {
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
        transfers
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

    /// Decodes one batch with the columns of `encodings`, and waits for the device. Columns that
    /// are `on_gpu` come from `fetched`, in row group order, and the rest, flat, from `from_host`.
    pub fn decode(
        &self,
        encodings: &Arc<DeviceSchema>,
        on_gpu: &[bool],
        fetched: &[Fetched],
        from_host: Vec<RecordBatch>,
    ) -> Result<DeviceBatch> {
        // A free waits for all work on the streams that used the memory, and holds up the link
        // meanwhile. So no later batch may follow this one on its stream.
        let stream = self.stream().sibling()?;
        let types = encodings.columns.iter().zip(on_gpu).filter(|(_, on_gpu)| **on_gpu);
        let types: Vec<_> = types.map(|(encoding, _)| encoding.flat_type()).collect();
        let Table { rows, columns } = decode_chunks(&stream, &types, fetched)?;
        let (mut decoded, mut others) = (columns.into_iter(), Vec::new().into_iter());
        if on_gpu.contains(&false) {
            let table = upload_batches(&stream, from_host)?;
            if table.rows != rows {
                return Err(Error::Unsupported("its columns differ in length".to_string()));
            }
            others = table.columns.into_iter();
        }
        let next = |on_gpu: &bool| if *on_gpu { decoded.next() } else { others.next() };
        let columns = on_gpu.iter().filter_map(next).collect();
        DeviceBatch::new(&stream, Arc::clone(encodings), Table { rows, columns })
    }
}

fn decode_chunks(stream: &Stream, types: &[DataType], fetched: &[Fetched]) -> Result<Table> {
    let leaves = fetched.iter().zip(types.iter().cycle()).map(|(fetched, data_type)| {
        Leaf::new(fetched.file.metadata(fetched.chunk), data_type)
            .ok_or_else(|| Error::Unsupported("the GPU cannot decode a column chunk".to_string()))
    });
    let leaves = leaves.collect::<Result<Vec<_>>>()?;
    for run in fetched.chunk_by(|a, b| Arc::ptr_eq(&a.upload, &b.upload)) {
        stream.wait_event(&run[0].upload.done)?;
    }
    let mut chunks = fetched.iter().zip(&leaves).map(|(Fetched { upload, position, .. }, leaf)| {
        let (bytes, pages) = &upload.chunks[*position];
        Chunk { bytes: bytes.clone(), pages, leaf }
    });
    let row_groups =
        fetched.chunks(types.len()).map(|row| chunks.by_ref().take(row.len()).collect());
    decode(stream, &row_groups.collect::<Vec<_>>())?.map_err(|bad| {
        let BadChunk { row_group, column, damage } = bad;
        let Fetched { file, chunk, .. } = &fetched[row_group * types.len() + column];
        file.error(*chunk, damage)
    })
}

fn upload_batches(stream: &Stream, batches: Vec<RecordBatch>) -> Result<Table> {
    let batches: Vec<_> = batches.into_iter().map(Footprint::of).collect();
    if batches.iter().any(|batch| batch.bytes > i32::MAX as usize) {
        return Err(Error::Unsupported("a batch is larger than 2 GiB".to_string()));
    }
    let bytes = batches.iter().map(|batch| batch.bytes).sum();
    let (block, mut slab) = (stream.alloc(bytes)?, Slab::new(stream.host_buffer(bytes)?));
    batches.into_iter().for_each(|batch| slab.stage(batch));
    let tables = slab.tables_in(&block);
    slab.upload(stream, &block)?.wait()?;
    concat(stream, tables.iter())
}
