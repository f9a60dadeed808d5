//! Columns that are computed from batches, after any filter. DataFusion evaluates the batches that are
//! on the host, and those that the device cannot decide or has no memory for.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, batch_filter};
use datafusion::physical_plan::metrics::Count;
use datafusion::physical_plan::projection::ProjectionExec;

use super::compile::{compile_filter, compile_projection};
use crate::algorithms::{Evaluated, Evaluation};
use crate::columns::{DeviceSchema, batch_of};
use crate::exec::DeviceBatch;
use crate::operators::driver::{Batch, Driver, HostBatches, Transform, just};
use crate::operators::{Expr, Plan, column_at};

pub struct Projection {
    /// `None` if the device cannot evaluate it.
    on_device: Option<Evaluation>,
    predicate: Option<Expr>,
    /// The output's columns on the host.
    columns: Vec<Expr>,
    output: Arc<DeviceSchema>,
    /// The expressions that are more than a column.
    computed: Vec<Expr>,
}

impl Projection {
    /// `None` unless `plan` is a stock filter or projection whose columns the device can hold.
    pub fn of(plan: &Plan) -> Option<Projection> {
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let columns = projection.projection_expr().expr_iter().collect();
            return Self::computing(projection.input(), columns, &[], plan.schema()).ok();
        }
        let filter = plan.downcast_ref::<FilterExec>().filter(|filter| filter.fetch().is_none())?;
        let input = filter.input().schema();
        let all = || (0..input.fields().len()).collect();
        let picked: Vec<_> = filter.projection().as_deref().map_or_else(all, <[_]>::to_vec);
        Some(Projection {
            columns: picked.iter().map(|index| column_at(&input, *index)).collect(),
            on_device: compile_filter(filter.predicate(), picked, &input),
            predicate: Some(Arc::clone(filter.predicate())),
            output: Arc::new(DeviceSchema::new(plan.schema()).ok()?),
            computed: vec![Arc::clone(filter.predicate())],
        })
    }

    /// Passes on the rows of `input`, and on the device puts the values of `keys` after them. `None`
    /// if the device cannot compute those.
    pub fn appending(input: &Plan, keys: &[Expr]) -> Option<Projection> {
        // A column is such a key only if it is nested, and then the host encodes it.
        if keys.iter().any(|key| key.is::<Column>()) {
            return None;
        }
        let schema = input.schema();
        let columns = (0..schema.fields().len()).map(|index| column_at(&schema, index));
        Self::computing(input, columns.collect(), keys, input.schema())
            .ok()
            .filter(Projection::is_for_device)
    }

    /// Computes `columns`, and on the device also `keys`. It fails if the device cannot hold the `output`.
    pub fn computing(
        input: &Plan,
        columns: Vec<Expr>,
        keys: &[Expr],
        output: SchemaRef,
    ) -> crate::Result<Projection> {
        let mut computed = [&columns, keys].concat();
        let on_device = compile_projection(&computed, &input.schema());
        computed.retain(|expr| !expr.is::<Column>());
        let output = Arc::new(DeviceSchema::new(output)?);
        Ok(Projection { on_device, predicate: None, columns, output, computed })
    }

    pub fn output(&self) -> &Arc<DeviceSchema> {
        &self.output
    }

    /// The column of the input that this `column` of the output is a copy of, if any.
    pub fn source_of(&self, column: usize) -> Option<usize> {
        self.columns[column].downcast_ref().map(Column::index)
    }

    pub fn is_for_device(&self) -> bool {
        self.on_device.is_some()
    }

    /// What an operator that has this within it shows in EXPLAIN, if it computes anything.
    pub fn summary(&self) -> Option<String> {
        let computed = Vec::from_iter(self.computed.iter().map(Expr::to_string));
        (!computed.is_empty()).then(|| format!("computes=[{}]", computed.join(", ")))
    }

    /// The work of one partition. Its metrics say where the rows were evaluated, if they are `meant_for_gpu`.
    pub fn transform(self: &Arc<Self>, driver: &Driver, meant_for_gpu: bool) -> Arc<dyn Transform> {
        let is_counted = meant_for_gpu && !self.computed.is_empty();
        let counter = |name| if is_counted { driver.counter(name) } else { Count::new() };
        let (rows_on_gpu, rows_on_cpu) =
            (counter("rows_evaluated_on_gpu"), counter("rows_evaluated_on_cpu"));
        Arc::new(Projecting { projection: Arc::clone(self), rows_on_gpu, rows_on_cpu })
    }
}

struct Projecting {
    projection: Arc<Projection>,
    rows_on_gpu: Count,
    rows_on_cpu: Count,
}

impl Projecting {
    /// Each batch has a stream of its own, so that a wait for its rows is no wait for later ones.
    fn evaluate(
        &self,
        evaluation: &Evaluation,
        rows: &DeviceBatch,
    ) -> crate::Result<Option<Vec<Batch>>> {
        let (stream, output) = (rows.side_stream()?, &self.projection.output);
        let Evaluated::Done(table) = evaluation.run(&stream, || rows.table_on(&stream))? else {
            return Ok(None);
        };
        let batch =
            table.map(|table| DeviceBatch::new(&stream, Arc::clone(output), table)).transpose()?;
        self.rows_on_gpu.add(rows.rows());
        Ok(Some(Vec::from_iter(batch.map(Batch::Device))))
    }
}

impl Transform for Projecting {
    fn waits(&self, input: &[Batch]) -> bool {
        matches!(input, [Batch::Device(_)]) && !self.projection.computed.is_empty()
    }

    fn on_gpu(&self, input: &[Batch]) -> crate::Result<Option<Vec<Batch>>> {
        let ([Batch::Device(rows)], Some(evaluation)) = (input, &self.projection.on_device) else {
            return Ok(None);
        };
        if let Some(columns) = evaluation.only_picks() {
            return Ok(Some(vec![Batch::Device(
                rows.project(columns, Arc::clone(&self.projection.output)),
            )]));
        }
        self.evaluate(evaluation, rows)
    }

    fn on_cpu(&self, mut batch: RecordBatch) -> Result<HostBatches> {
        let Projection { predicate, columns, output, .. } = self.projection.as_ref();
        self.rows_on_cpu.add(batch.num_rows());
        if let Some(predicate) = predicate {
            batch = batch_filter(&batch, predicate)?;
        }
        let columns = evaluate_expressions_to_arrays(columns, &batch)?;
        Ok(just(batch_of(&output.schema, batch.num_rows(), columns)?))
    }
}
