//! The seam between operators: a GPU operator asks its input for chunks, and a GPU operator below
//! it answers with rows that are still on the device.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::tasks::stream_batches;
use super::{GpuSortExec, SegmentedExec};
use crate::columns::{Carriers, batch_of};
use crate::pipeline::Handover;

/// Any chunk may be on the host, since the operator that yields it may have moved to the CPU.
pub enum Chunk {
    Host(RecordBatch),
    Device(Handover),
}

pub type Chunks = BoxStream<'static, Result<Chunk>>;

/// Where the consumer of an operator would like its rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    Host,
    Device,
}

/// Executes one partition of `plan` for a consumer that wants its rows at `destination`.
pub fn execute(
    plan: &Arc<dyn ExecutionPlan>,
    partition: usize,
    context: &Arc<TaskContext>,
    destination: Destination,
) -> Result<Chunks> {
    if destination == Destination::Device
        && let Some(chunks) = execute_on_device(plan, partition, context)?
    {
        return Ok(chunks);
    }
    Ok(plan.execute(partition, Arc::clone(context))?.map_ok(Chunk::Host).boxed())
}

/// `None` unless `plan` is a GPU operator, or a projection that one can stand in for.
fn execute_on_device(
    plan: &Arc<dyn ExecutionPlan>,
    partition: usize,
    context: &Arc<TaskContext>,
) -> Result<Option<Chunks>> {
    if let Some(sort) = plan.downcast_ref::<GpuSortExec>() {
        return sort.execute_chunks(partition, context, Destination::Device).map(Some);
    }
    if let Some(fused) = SegmentedExec::fused_with_projections(plan)? {
        return fused.execute_chunks(context, Destination::Device).map(Some);
    }
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else { return Ok(None) };
    let columns = projection.expr().iter().map(|item| item.expr.downcast_ref().map(Column::index));
    let Some(columns) = columns.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let Some(chunks) = execute_on_device(projection.input(), partition, context)? else {
        return Ok(None);
    };
    let carriers = Arc::new(Carriers::new(plan.schema())?);
    let project = move |chunk| match chunk? {
        Chunk::Device(rows) => Ok(Chunk::Device(rows.project(&columns, Arc::clone(&carriers)))),
        Chunk::Host(batch) => {
            let (_, columns, rows) = batch.project(&columns)?.into_parts();
            Ok(Chunk::Host(batch_of(&carriers.schema, rows, columns)?))
        }
    };
    Ok(Some(chunks.map(project).boxed()))
}

/// The rows of `chunks`, as a stock operator takes them.
pub fn to_host(
    chunks: Chunks,
    schema: SchemaRef,
    context: &TaskContext,
) -> SendableRecordBatchStream {
    let batch_rows = context.session_config().batch_size();
    let batches = chunks.map_ok(move |chunk| match chunk {
        Chunk::Host(batch) => stream::iter([Ok(batch)]).left_stream(),
        Chunk::Device(rows) => stream_batches(rows.read_back(batch_rows)).boxed().right_stream(),
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches.try_flatten()))
}
