//! `GpuWriteExec`: a `COPY` or an `INSERT` whose Parquet pages are encoded on the device.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::internal_datafusion_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::physical_plan::execution_plan::check_not_null_constraints;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayFormatType, replace_children_if_necessary};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::Plan;
use super::decision::Decision;
use super::driver::{Batch, BatchStream, Driver, Input};
use super::gpu_exec::list;
use super::operator::{GpuOperator, Operator, Role};
use crate::columns::DeviceSchema;
use crate::cost::Width;
use crate::error::Error;
use crate::printed::details_of;
use crate::tasks::{blocking, join};
use crate::writer::{FileSink, GpuPolicy, Rows};

#[derive(Clone)]
pub struct Write {
    stock: Plan,
    pub width: Width,
    /// The columns that the host encodes, each with the reason.
    on_cpu: Vec<String>,
}

impl Write {
    /// The operator for `stock`, or why the GPU has nothing to do for it. This is `None` unless `stock`
    /// writes Parquet through our sink.
    pub fn replacing(stock: &Plan) -> Result<Option<Result<Write, Error>>> {
        let Some(sink) = FileSink::of(stock) else { return Ok(None) };
        let input = stock.children()[0].schema();
        let Some(mut columns) = sink.gpu_support(&input)? else { return Ok(None) };
        if columns.iter().all(|(_, objection)| objection.is_some()) {
            return Ok(columns.swap_remove(0).1.map(Err));
        }
        let on_cpu =
            columns.into_iter().filter_map(|(name, reason)| Some(format!("{name}: {}", reason?)));
        let (stock, on_cpu) = (Arc::clone(stock), on_cpu.collect());
        Ok(Some(DeviceSchema::new(input).map(|schema| Write {
            stock,
            width: schema.width(),
            on_cpu,
        })))
    }

    fn policy(&self, driver: &Driver) -> Result<GpuPolicy> {
        let (may_open, fewest_rows) = match &driver.settings.decision {
            None => (true, 0),
            Some(decision) => {
                let fewest_rows = driver.settings.machine()?.fewest_rows_to_encode(self.width);
                (matches!(decision, Decision::Gpu(_)), fewest_rows as usize)
            }
        };
        Ok(GpuPolicy {
            resources: driver.resources(),
            may_open,
            fewest_rows,
            chunks_on_gpu: driver.counter("column_chunks_on_gpu"),
            chunks_on_cpu: driver.counter("column_chunks_on_cpu"),
            bytes_downloaded: driver.size("bytes_downloaded"),
        })
    }
}

impl GpuOperator for Write {
    fn name(&self) -> &'static str {
        "GpuWriteExec"
    }

    fn role(&self) -> Role<'_> {
        Role::Write
    }

    fn stock(&self) -> &Plan {
        &self.stock
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        let stock = replace_children_if_necessary(Arc::clone(&self.stock), inputs)?;
        Ok(Arc::new(Write { stock, ..self.clone() }))
    }

    fn details(&self, format: DisplayFormatType) -> Vec<String> {
        details_of(self.stock.as_ref(), format)
            .into_iter()
            .chain(list("on_cpu", &self.on_cpu))
            .collect()
    }

    fn metrics(&self) -> MetricsSet {
        self.stock.metrics().unwrap_or_default()
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        let input = &inputs[0];
        let batches = merge(input.open_all_on_device()?);
        let (stock, gpu) = (Arc::clone(&self.stock), (self.policy(&driver)?, input.plan.schema()));
        let write = async move {
            let sink =
                FileSink::of(&stock).ok_or_else(|| internal_datafusion_err!("the sink is gone"))?;
            let rows = checked_for_nulls(&driver, batches, &gpu.1, &sink.config.schema);
            let count =
                UInt64Array::from(vec![sink.write_rows(rows, Some(gpu), &driver.context).await?]);
            Ok(Batch::Host(RecordBatch::try_new(stock.schema(), vec![Arc::new(count)])?))
        };
        Ok(stream::once(write).boxed())
    }
}

/// The batches of all `partitions` as they come. Each runs in tasks of its own, since it may be on the CPU.
fn merge(mut partitions: Vec<BatchStream>) -> BatchStream {
    if partitions.len() == 1 {
        return partitions.remove(0);
    }
    let next = |mut batches: BatchStream| async move {
        let task = async move { Ok(batches.try_next().await?.map(|batch| (batch, batches))) };
        join(SpawnedTask::spawn(task)).await?
    };
    stream::select_all(partitions.into_iter().map(|it| stream::try_unfold(it, next).boxed()))
        .boxed()
}

/// The rows of `batches`, or DataFusion's own error at a null in a column that the `target` requires.
fn checked_for_nulls(
    driver: &Driver,
    batches: BatchStream,
    input: &Schema,
    target: &Schema,
) -> BoxStream<'static, Result<Rows>> {
    let is_at_risk =
        |it: &usize| input.field(*it).is_nullable() && !target.field(*it).is_nullable();
    let at_risk = Arc::new(Vec::from_iter((0..input.fields().len()).filter(is_at_risk)));
    let driver = Arc::new(driver.clone());
    let check = move |batch: Batch| {
        let (at_risk, driver) = (Arc::clone(&at_risk), Arc::clone(&driver));
        async move {
            if let Batch::Device(rows) = &batch {
                let (all, picked) = (0..rows.rows(), rows.pick(&at_risk)?);
                if at_risk.is_empty() || blocking(move || picked.is_free_of_nulls()).await?? {
                    return Ok(stream::iter([Ok(Rows::Device(rows.clone(), all))]).boxed());
                }
            }
            let on_host = driver.download(stream::iter([Ok(batch)]).boxed());
            let check = move |batch| check_not_null_constraints(batch?, &at_risk).map(Rows::Host);
            Result::<_>::Ok(on_host.map(check).boxed())
        }
    };
    batches.and_then(check).try_flatten().boxed()
}
