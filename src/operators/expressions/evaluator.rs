//! A filter or a projection of chunks. DataFusion evaluates those that are on the host, and those
//! that the device is in doubt about or has no memory for.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, batch_filter};
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType,
};
use datafusion::physical_plan::projection::ProjectionExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::compile::{compile_filter, compile_projection};
use crate::algorithms::{Evaluated, Evaluation};
use crate::columns::{DeviceSchema, batch_of};
use crate::exec::DeviceBatch;
use crate::operators::chunks::{Batch, BatchStream};
use crate::operators::tasks::stream_batches;
use crate::operators::{Expr, Plan, column_at};
use crate::tasks::blocking;

#[derive(Clone)]
pub struct Evaluator {
    steps: Arc<Steps>,
    pub metrics: ExecutionPlanMetricsSet,
}

struct Steps {
    on_device: Evaluation,
    predicate: Option<Expr>,
    /// The output's columns, for the host.
    columns: Vec<Expr>,
    output: Arc<DeviceSchema>,
    /// What the device computes.
    computed: Vec<Expr>,
}

impl Evaluator {
    /// `None` unless `plan` is a stock filter or projection that the device can evaluate.
    pub fn of(plan: &Plan) -> Option<Evaluator> {
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let columns = projection.projection_expr().expr_iter().collect();
            return Self::project(projection.input(), columns, &[], plan.schema());
        }
        let filter = plan.downcast_ref::<FilterExec>().filter(|filter| filter.fetch().is_none())?;
        let input = filter.input().schema();
        let all = || (0..input.fields().len()).collect();
        let picked: Vec<_> = filter.projection().as_deref().map_or_else(all, <[_]>::to_vec);
        Some(Self::new(Steps {
            columns: picked.iter().map(|index| column_at(&input, *index)).collect(),
            on_device: compile_filter(filter.predicate(), picked, &input)?,
            predicate: Some(Arc::clone(filter.predicate())),
            output: Arc::new(DeviceSchema::new(plan.schema()).ok()?),
            computed: vec![Arc::clone(filter.predicate())],
        }))
    }

    /// Passes on the rows of `input`, and on the device puts the values of `keys` after them.
    pub fn appending(input: &Plan, keys: &[Expr]) -> Option<Evaluator> {
        // A column is such a key only if it is nested, and then the host encodes it.
        if keys.iter().any(|key| key.is::<Column>()) {
            return None;
        }
        let schema = input.schema();
        let columns = (0..schema.fields().len()).map(|index| column_at(&schema, index));
        Self::project(input, columns.collect(), keys, Arc::clone(&schema))
    }

    fn project(
        input: &Plan,
        columns: Vec<Expr>,
        keys: &[Expr],
        output: SchemaRef,
    ) -> Option<Evaluator> {
        let mut computed = [&columns, keys].concat();
        let on_device = compile_projection(&computed, &input.schema())?;
        computed.retain(|expr| !expr.is::<Column>());
        Some(Self::new(Steps {
            on_device,
            predicate: None,
            columns,
            output: Arc::new(DeviceSchema::new(output).ok()?),
            computed,
        }))
    }

    fn new(steps: Steps) -> Evaluator {
        Evaluator { steps: Arc::new(steps), metrics: ExecutionPlanMetricsSet::new() }
    }

    pub fn computed(&self) -> &[Expr] {
        &self.steps.computed
    }

    pub fn apply(
        &self,
        chunks: BatchStream,
        partition: usize,
        context: &TaskContext,
    ) -> BatchStream {
        let metric = || MetricBuilder::new(&self.metrics).with_type(MetricType::Summary);
        let task = Task {
            steps: Arc::clone(&self.steps),
            batch_rows: context.session_config().batch_size(),
            rows_on_gpu: metric().counter("rows_evaluated_on_gpu", partition),
            rows_on_cpu: metric().counter("rows_evaluated_on_cpu", partition),
        };
        let output = chunks.and_then(move |chunk| task.clone().evaluate(chunk)).try_flatten();
        // A projection may share its metrics with the operator that it is part of.
        let kept = self.steps.predicate.as_ref().map(|_| metric().output_rows(partition));
        let count = move |chunk: &Batch| kept.iter().for_each(|kept| kept.add(chunk.rows()));
        output.inspect_ok(count).boxed()
    }
}

/// The work on one partition.
#[derive(Clone)]
struct Task {
    steps: Arc<Steps>,
    batch_rows: usize,
    rows_on_gpu: Count,
    rows_on_cpu: Count,
}

impl Task {
    async fn evaluate(self, chunk: Batch) -> Result<BatchStream> {
        let just = |chunk: Option<Batch>| Ok(stream::iter(chunk.map(Ok)).boxed());
        let rows = match (chunk, self.steps.on_device.only_picks()) {
            (Batch::Host(batch), _) => return just(Some(self.on_host(batch)?)),
            (Batch::Device(rows), Some(columns)) => {
                return just(Some(Batch::Device(
                    rows.project(columns, Arc::clone(&self.steps.output)),
                )));
            }
            (Batch::Device(rows), None) => rows,
        };
        let steps = Arc::clone(&self.steps);
        let (outcome, rows) = blocking(move || (steps.on_device(&rows), rows)).await?;
        match outcome {
            Ok(Evaluated::Done(result)) => {
                self.rows_on_gpu.add(rows.rows());
                just(result.map(Batch::Device))
            }
            Err(error) if !error.allows_fallback() => Err(error.into()),
            Ok(Evaluated::NeedsHost) | Err(_) => {
                let batches = stream_batches(rows.read_back(self.batch_rows));
                Ok(batches.map(move |batch| self.on_host(batch?)).boxed())
            }
        }
    }

    fn on_host(&self, mut batch: RecordBatch) -> Result<Batch> {
        let Steps { predicate, columns, output, .. } = &*self.steps;
        self.rows_on_cpu.add(batch.num_rows());
        if let Some(predicate) = predicate {
            batch = batch_filter(&batch, predicate)?;
        }
        let columns = evaluate_expressions_to_arrays(columns, &batch)?;
        Ok(Batch::Host(batch_of(&output.schema, batch.num_rows(), columns)?))
    }
}

impl Steps {
    /// On a stream of its own, so that a wait for these rows is no wait for later ones.
    fn on_device(&self, rows: &DeviceBatch) -> crate::Result<Evaluated<DeviceBatch>> {
        let stream = rows.side_stream()?;
        let to_batch = |table| DeviceBatch::new(&stream, Arc::clone(&self.output), table);
        Ok(match self.on_device.run(&stream, || rows.table_on(&stream))? {
            Evaluated::Done(table) => Evaluated::Done(table.map(to_batch).transpose()?),
            Evaluated::NeedsHost => Evaluated::NeedsHost,
        })
    }
}
