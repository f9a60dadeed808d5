//! The rows that pass between GPU operators, and the consumer that wants them on the device.

use std::pin::pin;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{BaselineMetrics, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::{Either, select};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::sync::SetOnce;

use super::runtime_filter::RuntimeFilter;
use super::threads::stream_batches;
use crate::columns::{DeviceSchema, batch_of};
use crate::exec::{DeviceBatch, Shares};

/// Any batch may be on the host, since the operator that gives it may have moved to the CPU.
#[derive(Clone)]
pub enum Batch {
    Host(RecordBatch),
    Device(DeviceBatch),
}

impl Batch {
    pub fn rows(&self) -> usize {
        match self {
            Batch::Host(batch) => batch.num_rows(),
            Batch::Device(rows) => rows.rows(),
        }
    }

    pub fn record_output(&self, metrics: &BaselineMetrics) {
        match self {
            Batch::Host(batch) => drop(batch.record_output(metrics)),
            Batch::Device(rows) => metrics.record_output(rows.rows()),
        }
    }

    /// The same columns under another `schema` of the same types.
    pub fn with_schema(self, schema: &Arc<DeviceSchema>) -> Result<Batch> {
        Ok(match self {
            Batch::Host(batch) => {
                Batch::Host(batch_of(&schema.schema, batch.num_rows(), batch.columns().to_vec())?)
            }
            Batch::Device(rows) => Batch::Device(rows.with_schema(Arc::clone(schema))),
        })
    }

    /// The rows as a stock operator takes them. Those on the device come `batch_rows` at a time.
    pub fn into_host(self, batch_rows: usize) -> impl Stream<Item = Result<RecordBatch>> + use<> {
        match self {
            Batch::Host(batch) => stream::iter([Ok(batch)]).left_stream(),
            Batch::Device(rows) => {
                stream_batches(rows.read_back(batch_rows)).boxed().right_stream()
            }
        }
    }
}

pub type BatchStream = BoxStream<'static, Result<Batch>>;

pub fn replayed(batches: Vec<Batch>) -> BatchStream {
    stream::iter(batches).map(Ok).boxed()
}

/// The sink or download atop a region, as the operators below it see it. It stops wanting device batches
/// if it moves to the CPU, though it still takes them, the slow way.
#[derive(Clone, Default)]
pub struct Consumer {
    end: Arc<SetOnce<()>>,
    shares: Arc<OnceLock<Shares>>,
    /// The consumer's input partition that this handle belongs to.
    source: usize,
    /// Whether the consumer executes all partitions together, so that any of them may give a row.
    pub takes_all_partitions: bool,
    /// Whether the consumer is a sink, which would only concatenate the batches of a result again.
    pub is_sink: bool,
    /// Whether the consumer is a join's probe side, which needs only its keys for the rows that it drops.
    pub gathers_late: bool,
    /// The filters by which the input that gets this handle may drop rows. They name its columns.
    pub filters: Vec<RuntimeFilter>,
}

impl Consumer {
    /// Returns the consumer that a sink gives to its inputs.
    pub fn new(takes_all_partitions: bool) -> Consumer {
        Consumer { takes_all_partitions, is_sink: true, ..Consumer::default() }
    }

    pub fn of_source(&self, source: usize) -> Consumer {
        Consumer { source, ..self.clone() }
    }

    pub fn with_filters(self, filters: Vec<RuntimeFilter>) -> Consumer {
        Consumer { filters, ..self }
    }

    /// Returns the consumer that a join gives to its probe side. It wants each row on the device where this one does.
    pub fn of_probe_side(&self) -> Consumer {
        let (shares, takes_all_partitions) = (Arc::clone(&self.shares), self.takes_all_partitions);
        Consumer { shares, takes_all_partitions, gathers_late: true, ..Consumer::default() }
    }

    /// Tells the inputs which devices the consumer has chosen.
    pub fn announce(&self, shares: &Shares) {
        self.shares.get_or_init(|| shares.clone());
    }

    /// The device that wants the rows from the offset `rows` on, once that is known. Any other will do.
    pub fn device_for(&self, rows: usize) -> Option<usize> {
        Some(self.shares.get()?.device_for(self.source, rows))
    }

    pub fn end(&self) {
        let _ = self.end.set(()); // It may have ended before.
    }

    pub fn has_ended(&self) -> bool {
        self.end.initialized()
    }

    /// Gives up on `work` if the consumer moves to the CPU first. Stock operators may pause one partition until
    /// another has rows, so then none may wait for what another holds.
    pub async fn while_it_lasts<T>(&self, work: impl Future<Output = Option<T>>) -> Option<T> {
        match select(pin!(self.end.wait()), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((outcome, _)) => outcome,
        }
    }
}

/// The rows of `batches`, as a stock operator takes them.
pub fn to_host(
    batches: BatchStream,
    schema: SchemaRef,
    context: &TaskContext,
) -> SendableRecordBatchStream {
    let batch_rows = context.session_config().batch_size();
    let on_host = batches.map_ok(move |batch| batch.into_host(batch_rows));
    Box::pin(RecordBatchStreamAdapter::new(schema, on_host.try_flatten()))
}
