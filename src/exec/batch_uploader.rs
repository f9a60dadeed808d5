//! Uploads for a streaming operator: several host batches become one device batch.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;

use super::DeviceBatch;
use crate::algorithms::concat;
use crate::columns::{DeviceSchema, Footprint, Slab, batch_of, nameless};
use crate::device::{Resources, Stream, Transfer};
use crate::error::{Error, Result};

pub struct BatchUploader {
    schema: Arc<DeviceSchema>,
    stream: Option<Stream>,
    in_flight: Option<Transfer>,
}

impl BatchUploader {
    pub fn new(schema: Arc<DeviceSchema>) -> BatchUploader {
        BatchUploader { schema, stream: None, in_flight: None }
    }

    /// Queues the upload of `batches`, unless they have no rows. It waits only for the upload before
    /// this one, so the link is busy while the next batches are copied to pinned memory.
    pub fn upload(
        &mut self,
        resources: Resources,
        batches: &[&RecordBatch],
    ) -> Result<Option<DeviceBatch>> {
        let batches = batches.iter().filter(|batch| batch.num_rows() > 0);
        let footprints = batches.map(|batch| self.flatten(batch)).collect::<Result<Vec<_>>>()?;
        let bytes = footprints.iter().map(|footprint| footprint.bytes).sum();
        if footprints.is_empty() {
            return Ok(None);
        } else if bytes > i32::MAX as usize {
            return Err(Error::Unsupported("one batch is larger than 2 GiB".to_string()));
        }
        let stream = match &mut self.stream {
            Some(stream) => stream,
            unopened => unopened.insert(Stream::open(resources)?),
        };
        let (mut slab, block) = (Slab::new(stream.host_buffer(bytes)?), stream.alloc(bytes)?);
        footprints.into_iter().for_each(|footprint| slab.stage(footprint));
        let tables = slab.tables_in(&block);
        self.in_flight.replace(slab.upload(stream, &block)?).map(Transfer::wait).transpose()?;
        DeviceBatch::new(stream, Arc::clone(&self.schema), concat(stream, tables.iter())?).map(Some)
    }

    pub fn uploaded_bytes(&self) -> usize {
        self.stream.as_ref().map_or(0, |stream| stream.usage().uploaded.load(Relaxed))
    }

    /// Lays `batch` out as it goes up.
    fn flatten(&self, batch: &RecordBatch) -> Result<Footprint> {
        let columns = self.schema.columns.iter().zip(batch.columns());
        let columns = columns.map(|(encoding, array)| encoding.flatten(array));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let schema = nameless(columns.iter().map(|array| array.data_type().clone()));
        Ok(Footprint::of(batch_of(&schema, batch.num_rows(), columns)?))
    }
}
