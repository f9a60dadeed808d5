//! `GpuLimitExec`: LIMIT and OFFSET, and any merging of partitions that goes with them.

use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::{
    DisplayFormatType, ExecutionPlanProperties, replace_children_if_necessary,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::Plan;
use super::driver::{Batch, BatchStream, Driver, Input, replayed};
use super::operator::{GpuOperator, Operator, Role};
use crate::printed::details_of;
use crate::tasks::blocking;

pub struct Limit {
    stock: Plan,
}

impl Limit {
    /// `None` unless `stock` is an operator that keeps a range of its input's rows.
    pub fn replacing(stock: &Plan) -> Option<Limit> {
        let cuts = stock.is::<LocalLimitExec>() || stock.is::<CoalescePartitionsExec>();
        (stock.is::<GlobalLimitExec>() || (cuts && stock.fetch().is_some()))
            .then(|| Limit { stock: Arc::clone(stock) })
    }

    fn wanted(&self) -> Range<usize> {
        let skip = self.stock.downcast_ref().map_or(0, GlobalLimitExec::skip);
        skip..self.stock.fetch().map_or(usize::MAX, |fetch| skip.saturating_add(fetch))
    }
}

impl GpuOperator for Limit {
    fn name(&self) -> &'static str {
        "GpuLimitExec"
    }

    fn role(&self) -> Role<'_> {
        Role::Streaming
    }

    fn stock(&self) -> &Plan {
        &self.stock
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        Ok(Arc::new(Limit {
            stock: replace_children_if_necessary(Arc::clone(&self.stock), inputs)?,
        }))
    }

    fn details(&self, format: DisplayFormatType) -> Vec<String> {
        details_of(self.stock.as_ref(), format)
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        let partitions = match self.stock.is::<LocalLimitExec>() {
            true => driver.partition..driver.partition + 1,
            false => 0..inputs[0].plan.output_partitioning().partition_count(),
        };
        let open = |partition| (inputs[0].open)(partition, driver.consumer.clone());
        let input = stream::select_all(partitions.map(open).collect::<Result<Vec<_>>>()?);
        let batch_rows = driver.batch_rows();
        // The range counts from the next batch. The input is dropped with the last row that is wanted.
        let next = move |(mut input, wanted): (Option<BatchStream>, Range<usize>)| async move {
            let Some(batches) = input.as_mut().filter(|_| !wanted.is_empty()) else {
                return Ok(None);
            };
            let Some(batch) = batches.try_next().await? else { return Ok(None) };
            let rest =
                wanted.start.saturating_sub(batch.rows())..wanted.end.saturating_sub(batch.rows());
            let input = input.filter(|_| !rest.is_empty());
            let rows = wanted.start..wanted.end.min(batch.rows());
            Result::<_>::Ok(Some((slice(batch, rows, batch_rows).await?, (input, rest))))
        };
        let output = stream::try_unfold((Some(input.boxed()), self.wanted()), next);
        Ok(driver.count_rows(output.try_flatten().boxed()))
    }
}

/// These `rows` of `batch`. If the device has no memory for a copy of them, they come from the host.
async fn slice(batch: Batch, rows: Range<usize>, batch_rows: usize) -> Result<BatchStream> {
    let batches = match batch {
        _ if rows.is_empty() => Vec::new(),
        Batch::Host(batch) => vec![Batch::Host(batch.slice(rows.start, rows.len()))],
        Batch::Device(batch) => {
            let slice = move || match batch.slice(rows.clone()) {
                Err(reason) if reason.allows_fallback() => {
                    let parts =
                        batch.read_range(rows, batch_rows).collect::<crate::Result<Vec<_>>>()?;
                    Ok(parts.concat().into_iter().map(Batch::Host).collect())
                }
                sliced => sliced.map(|rows| vec![Batch::Device(rows)]),
            };
            blocking(slice).await??
        }
    };
    Ok(replayed(batches))
}
