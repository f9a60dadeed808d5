//! Uploads and downloads for a streaming operator at the edge of a region.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::metrics::Gauge;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::batch::{Batch, BatchStream, Consumer};
use super::partition::Driver;
use super::threads::stream_batches;
use super::transform::Transform;
use crate::columns::DeviceSchema;
use crate::device::Resources;
use crate::exec::BatchUploader;
use crate::tasks::blocking;

impl Driver {
    /// Turns the host batches of `input` into device batches, while the consumer wants those. Rows for
    /// which there is no memory stay on the host.
    pub fn upload(&self, input: BatchStream, schema: &Arc<DeviceSchema>) -> BatchStream {
        let resources = Resources { name: self.name, ..self.settings.resources };
        let slab_bytes = BatchUploader::slab_bytes(resources);
        let memory = MemoryConsumer::new(self.name).register(self.context.memory_pool());
        let (Some(consumer), Ok(())) = (self.consumer.clone(), memory.try_grow(2 * slab_bytes))
        else {
            return input;
        };
        let uploader = Mutex::new(BatchUploader::new(Arc::clone(schema)));
        let uploaded = self.size("bytes_uploaded");
        let upload = Upload { uploader, resources, consumer, uploaded, _memory: memory };
        self.transform(input, Arc::new(upload))
    }

    /// Turns the device batches of `input` into host batches.
    pub fn download(&self, input: BatchStream) -> BatchStream {
        let batch_rows = self.batch_rows();
        let to_host = move |batch| async move {
            let Batch::Device(rows) = batch else { return Ok(batch.into_host(batch_rows).boxed()) };
            match blocking(move || (rows.download(batch_rows), rows)).await? {
                (Ok(download), _) => Ok(stream_batches(download).boxed()),
                (Err(error), rows) if error.allows_fallback() => {
                    Ok(Batch::Device(rows).into_host(batch_rows).boxed())
                }
                (Err(error), _) => Result::<_>::Err(error.into()),
            }
        };
        input.and_then(to_host).try_flatten().map_ok(Batch::Host).boxed()
    }
}

struct Upload {
    uploader: Mutex<BatchUploader>,
    resources: Resources,
    consumer: Consumer,
    uploaded: Gauge,
    _memory: MemoryReservation,
}

impl Transform for Upload {
    fn share(&self, batch: &Batch) -> Result<f64> {
        let Batch::Host(batch) = batch else { return Ok(1.0) };
        let columns = batch.columns().iter().map(|array| array.to_data().get_slice_memory_size());
        let bytes = columns.sum::<Result<usize, _>>()?;
        Ok(bytes as f64 / BatchUploader::slab_bytes(self.resources) as f64)
    }

    fn on_gpu(&self, input: &[Batch]) -> crate::Result<Option<Vec<Batch>>> {
        let on_host = input.iter().map(|batch| match batch {
            Batch::Host(batch) if !self.consumer.has_ended() => Some(batch),
            _ => None,
        });
        let Some(batches) = on_host.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let device = self.consumer.device_for(0);
        let resources = device.map_or(self.resources, |device| self.resources.on(device));
        let mut uploader = self.uploader.lock();
        let outcome = uploader.upload(resources, &batches);
        self.uploaded.set(uploader.uploaded_bytes());
        match outcome {
            Ok(rows) => Ok(Some(Vec::from_iter(rows.map(Batch::Device)))),
            Err(error) if error.allows_fallback() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn on_cpu(&self, input: RecordBatch) -> Result<RecordBatch> {
        Ok(input)
    }
}
