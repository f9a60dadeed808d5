//! A result on its way to its consumer.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::{DeviceBatch, DownloadedPack, IntoBatches, Leftover};
use crate::columns::DeviceSchema;
use crate::error::{Error, Result};

/// How the consumer would like the result.
#[derive(Clone, Copy)]
pub struct OutputTarget {
    pub on_device: bool,
    /// Whether a consumer on the device lets go of each batch, and so gains from having several.
    pub is_streamed: bool,
    pub batch_rows: usize,
    /// Whether downloads give offsets in place of string and binary views.
    pub expands_views: bool,
}

impl OutputTarget {
    /// The schema in which rows of `output` are downloaded.
    pub(super) fn on_host(&self, output: Arc<DeviceSchema>) -> Arc<DeviceSchema> {
        if self.expands_views { Arc::new(output.without_views()) } else { output }
    }
}

/// Rows of a result that have come to the host.
pub enum HostRows {
    Pack(DownloadedPack),
    Batches(Vec<RecordBatch>),
}

/// One part of a sink's result.
pub enum SinkOutput<Rows = HostRows> {
    /// Work was done that has no output yet. It is a chance to cancel.
    Pending,
    Host(Rows),
    Device(DeviceBatch),
    /// The CPU must finish: the rest of the result is the first `wanted` rows that it makes of `rows`.
    Remainder {
        reason: Error,
        rows: Vec<Leftover>,
        wanted: usize,
    },
}

/// Each step may wait for a device.
pub type SinkOutputs = Box<dyn Iterator<Item = Result<SinkOutput>> + Send>;

impl SinkOutput {
    pub fn into_batches(self) -> Result<SinkOutput<Vec<RecordBatch>>> {
        Ok(match self {
            SinkOutput::Pending => SinkOutput::Pending,
            SinkOutput::Host(HostRows::Pack(pack)) => SinkOutput::Host(pack.into_batches()?),
            SinkOutput::Host(HostRows::Batches(batches)) => SinkOutput::Host(batches),
            SinkOutput::Device(rows) => SinkOutput::Device(rows),
            SinkOutput::Remainder { reason, rows, wanted } => {
                SinkOutput::Remainder { reason, rows, wanted }
            }
        })
    }
}
