//! Downloads a result. While one pack of batches crosses the link, the next is gathered on the device
//! and the last ones are wrapped as Arrow arrays on the host.
//!
//! Many cores write memory faster than the link does. So where the cost model finds enough of them,
//! columns with a small range come down narrowed, and are widened as they are wrapped.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::thread;

use arrow::array::{ArrayRef, RecordBatch};

use crate::algorithms::{Gather, Narrowed, Selection};
use crate::columns::{DeviceSchema, PackedLayout, Table, is_text};
use crate::cost::PackSizing;
use crate::device::{Buffer, HostBuffer, Stream, Transfer};
use crate::error::Result;

/// Yields one pack at a time, waiting for the device. A slow reader holds it back.
pub struct Download {
    kernels: Stream,
    /// The stream for the copies, unless they follow the kernels on the same one.
    link: Option<Stream>,
    encodings: Arc<DeviceSchema>,
    /// The gather is dropped after the last pack, which frees the table that it reads.
    gather: Option<Gather>,
    waiting: VecDeque<(Range<usize>, PackedLayout)>,
    free_blocks: Vec<Buffer<u8>>,
    in_flight: VecDeque<InFlight>,
    /// What packs take of the host's memory while they are in flight or being wrapped.
    pub host_bytes: usize,
}

struct InFlight {
    pack: PackedLayout,
    block: Buffer<u8>,
    transfer: Transfer,
}

/// A pack on the host. Wrapping its arrays takes one thread about as long as the link took for
/// it, so that is a step of its own, which any thread may take.
pub struct DownloadedPack {
    pack: PackedLayout,
    memory: HostBuffer,
    encodings: Arc<DeviceSchema>,
}

/// Rows on the host, a step short of being batches.
pub trait IntoBatches: Send + 'static {
    fn into_batches(self) -> Result<Vec<RecordBatch>>;
}

impl IntoBatches for DownloadedPack {
    fn into_batches(self) -> Result<Vec<RecordBatch>> {
        restore(&self.encodings, &self.pack.unpack(self.memory))
    }
}

impl IntoBatches for Vec<RecordBatch> {
    fn into_batches(self) -> Result<Vec<RecordBatch>> {
        Ok(self)
    }
}

impl Download {
    /// Plans `result` as batches, and reserves all the device memory for it.
    pub fn of(
        stream: &Stream,
        encodings: Arc<DeviceSchema>,
        result: &Selection,
        batch_rows: usize,
        packs: PackSizing,
    ) -> Result<Download> {
        Self::narrowed(stream, encodings, result, batch_rows, packs, Vec::new())
    }

    /// As [`Self::of`], with some of the columns that [`crate::algorithms::narrow`] has found in
    /// the table [`as_downloaded`].
    pub fn narrowed(
        stream: &Stream,
        encodings: Arc<DeviceSchema>,
        result: &Selection,
        batch_rows: usize,
        packs: PackSizing,
        narrowed: Vec<Narrowed>,
    ) -> Result<Download> {
        let table = as_downloaded(&result.table, &encodings);
        let gather = Gather::into_batches(stream, &table, &result.rows(stream)?, batch_rows)?
            .with_narrowed(narrowed);
        let waiting = cut_into_packs(&gather, packs.bytes as usize);
        let on_host = waiting.iter().map(|(_, pack)| pack.headroom + pack.bytes);
        let at_once = waiting.len().min(packs.in_flight.saturating_add(packs.wrappers));
        let host_bytes = at_once * on_host.max().unwrap_or(0);
        let largest = waiting.iter().map(|(_, pack)| pack.bytes).max().unwrap_or(0);
        let blocks = (0..waiting.len().min(packs.in_flight)).map(|_| stream.alloc(largest));
        let free_blocks = blocks.collect::<Result<_>>()?;
        let mut download = Download {
            kernels: stream.clone(),
            link: (packs.streams > 1).then(|| stream.sibling()).transpose()?,
            encodings,
            gather: Some(gather),
            waiting,
            free_blocks,
            in_flight: VecDeque::new(),
            host_bytes,
        };
        download.launch()?;
        Ok(download)
    }

    pub fn batches(self) -> impl Iterator<Item = Result<Vec<RecordBatch>>> {
        self.map(|downloaded| downloaded?.into_batches())
    }

    fn launch(&mut self) -> Result<()> {
        while let Some(gather) = &self.gather
            && let Some(block) = self.free_blocks.pop()
            && let Some((batches, pack)) = self.waiting.pop_front()
        {
            gather.fill(&self.kernels, batches, &pack, &block)?;
            if let Some(link) = &self.link {
                link.wait_event(&self.kernels.record()?)?;
            }
            let link = self.link.as_ref().unwrap_or(&self.kernels);
            let memory = link.host_buffer(pack.headroom + pack.bytes)?;
            let transfer = link.download_at(&block.slice(0..pack.bytes), memory, pack.headroom)?;
            self.in_flight.push_back(InFlight { pack, block, transfer });
            self.gather.take_if(|_| self.waiting.is_empty());
        }
        Ok(())
    }

    fn receive(&mut self, InFlight { pack, block, transfer }: InFlight) -> Result<DownloadedPack> {
        let memory = transfer.wait()?;
        self.free_blocks.push(block);
        self.launch()?;
        Ok(DownloadedPack { pack, memory, encodings: Arc::clone(&self.encodings) })
    }
}

/// `table` with the types of strings that `encodings` have. The device stores all their layouts alike, so the
/// gather can write any of them.
pub fn as_downloaded(table: &Table, encodings: &DeviceSchema) -> Table {
    let mut table = table.clone();
    for (column, encoding) in table.columns.iter_mut().zip(&encodings.columns) {
        if is_text(&column.data_type) {
            column.data_type = encoding.flat_type();
        }
    }
    table
}

impl Iterator for Download {
    type Item = Result<DownloadedPack>;

    fn next(&mut self) -> Option<Self::Item> {
        let oldest = self.in_flight.pop_front()?;
        // Rows after a gap must not follow an error.
        Some(self.receive(oldest).inspect_err(|_| self.in_flight.clear()))
    }
}

fn cut_into_packs(gather: &Gather, wanted: usize) -> VecDeque<(Range<usize>, PackedLayout)> {
    let count = gather.batch_count();
    let (mut packs, mut first) = (VecDeque::new(), 0);
    for end in 1..=count {
        if end == count || gather.bytes(first..end + 1) > wanted {
            packs.push_back((first..end, gather.pack(first..end)));
            first = end;
        }
    }
    packs
}

/// Dictionaries and nested columns are rebuilt row by row, so all cores share that work.
fn restore(
    encodings: &DeviceSchema,
    batches: &[(usize, Vec<ArrayRef>)],
) -> Result<Vec<RecordBatch>> {
    let restore_all = |batches: &[(usize, Vec<ArrayRef>)]| {
        batches.iter().try_fold(Vec::new(), |mut restored, (rows, columns)| {
            restored.extend(encodings.restore(*rows, columns)?);
            Ok(restored)
        })
    };
    if encodings.is_flat() || batches.len() == 1 {
        return restore_all(batches);
    }
    let share = batches.len().div_ceil(thread::available_parallelism().map_or(1, usize::from));
    thread::scope(|scope| {
        let workers: Vec<_> =
            batches.chunks(share).map(|part| scope.spawn(|| restore_all(part))).collect();
        let parts = workers
            .into_iter()
            .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok(parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}
