//! Uploads host batches for a streaming operator that begins a region.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::metrics::Gauge;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::batch::{Batch, BatchStream, Consumer};
use super::host::pool_limit;
use super::partition::Driver;
use super::transform::{HostBatches, Transform, just};
use crate::columns::{DeviceSchema, bytes_of_rows};
use crate::device::Resources;
use crate::exec::BatchUploader;

/// A copy of this size reaches the link's full rate.
const SLAB_BYTES: usize = 8 << 20;
/// One slab of each partition together take no more than this part of the device's or host's memory.
const SLABS_PART: usize = 32;
/// A batch is not cut into slices of fewer bytes.
const SMALLEST_SLICE: usize = 2 << 10;

impl Driver {
    /// Turns the host batches of `input` into device batches, while the consumer wants those. Rows for
    /// which there is no memory stay on the host.
    pub fn upload(&self, input: BatchStream, schema: &Arc<DeviceSchema>) -> BatchStream {
        let (resources, slab_bytes) = (self.resources(), self.slab_bytes(SLAB_BYTES));
        let memory = MemoryConsumer::new(self.name).register(self.context.memory_pool());
        let (Some(consumer), Ok(())) = (self.consumer.clone(), memory.try_grow(2 * slab_bytes))
        else {
            return input;
        };
        let uploader = Mutex::new(BatchUploader::new(Arc::clone(schema)));
        let uploaded = self.size("bytes_uploaded");
        let upload =
            Upload { uploader, slab_bytes, resources, consumer, uploaded, _memory: memory };
        let input = input
            .map_ok(move |batch| stream::iter(cut(batch, slab_bytes.max(SMALLEST_SLICE))).map(Ok));
        self.transform(input.try_flatten().boxed(), Arc::new(upload))
    }

    /// The bytes that each partition may upload at once, up to `most`.
    pub fn slab_bytes(&self, most: usize) -> usize {
        let limit = pool_limit(self.context.memory_pool().as_ref());
        let slabs = SLABS_PART * self.context.session_config().target_partitions();
        (limit.min(self.settings.resources.memory_limit.unwrap_or(limit)) / slabs).clamp(1, most)
    }
}

/// Slices a host batch that is far larger than a slab, and so might not fit the device.
fn cut(batch: Batch, slab_bytes: usize) -> Vec<Batch> {
    let rows = match batch {
        Batch::Host(rows) if rows.get_array_memory_size() >= 2 * slab_bytes => rows,
        small => return vec![small],
    };
    let (count, slabs) = (rows.num_rows(), bytes_of_rows(&rows) / slab_bytes);
    let step = count.div_ceil(slabs.max(1)).max(1);
    let slice = |start: usize| Batch::Host(rows.slice(start, step.min(count - start)));
    (0..count).step_by(step).map(slice).collect()
}

struct Upload {
    uploader: Mutex<BatchUploader>,
    slab_bytes: usize,
    resources: Resources,
    consumer: Consumer,
    uploaded: Gauge,
    _memory: MemoryReservation,
}

impl Transform for Upload {
    fn share(&self, batch: &Batch) -> Result<f64> {
        let Batch::Host(batch) = batch else { return Ok(1.0) };
        Ok(bytes_of_rows(batch).max(batch.num_rows()) as f64 / self.slab_bytes as f64)
    }

    fn waits(&self, input: &[Batch]) -> bool {
        !matches!(input, [Batch::Device(_)])
    }

    /// Only the last batch can be on the device already, since such a batch fills a call.
    fn on_gpu(&self, input: &[Batch]) -> crate::Result<Option<Vec<Batch>>> {
        if self.consumer.has_ended() {
            return Ok(None);
        }
        let on_host = input.iter().map_while(|batch| match batch {
            Batch::Host(batch) => Some(batch),
            Batch::Device(_) => None,
        });
        let (on_host, mut uploader) = (on_host.collect::<Vec<_>>(), self.uploader.lock());
        let device = self.consumer.device_for(0);
        let resources = device.map_or(self.resources, |device| self.resources.on(device));
        let uploaded = uploader.upload(resources, &on_host)?.map(Batch::Device);
        self.uploaded.set(uploader.uploaded_bytes());
        Ok(Some(uploaded.into_iter().chain(input[on_host.len()..].iter().cloned()).collect()))
    }

    fn on_cpu(&self, input: RecordBatch) -> Result<HostBatches> {
        Ok(just(input))
    }
}
