//! The filter that a scan has taken in. The device applies it as it decodes, and DataFusion applies
//! it to the batches that the stock scan reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, lit};
use datafusion::physical_expr::{conjunction, split_conjunction};
use datafusion::physical_plan::filter::{FilterExec, batch_filter};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

use super::metrics::FilterMetrics;
use crate::algorithms::Evaluated;
use crate::algorithms::parquet::{Conjunct, Filtered};
use crate::columns::{DeviceSchema, batch_of};
use crate::corrections::unguarded;
use crate::device::Stream;
use crate::device::tuning::MOST_CONJUNCTS;
use crate::operators::expressions::compile_projection;
use crate::operators::{Expr, Plan, columns_read, renumber};

/// At most this many columns are tested on their own, which leaves room for other conjuncts.
const MOST_LONE_COLUMNS: usize = MOST_CONJUNCTS / 2;

pub struct ScanFilter {
    /// The `FilterExec` that this stands for.
    pub stock: Plan,
    predicate: Expr,
    pub conjuncts: Vec<Conjunct>,
    /// The scan's columns that the filter passes on, which make up `output`.
    pub picked: Vec<usize>,
    pub output: Arc<DeviceSchema>,
    metrics: FilterMetrics,
}

impl ScanFilter {
    /// Returns `None` unless `stock` is a filter that the device can evaluate.
    pub fn of(stock: &Plan, metrics: &ExecutionPlanMetricsSet) -> Option<ScanFilter> {
        let filter = stock.downcast_ref::<FilterExec>().filter(|_| stock.fetch().is_none())?;
        let (input, predicate) = (filter.input().schema(), Arc::clone(filter.predicate()));
        let conjuncts = group_by_column(&unguarded(&predicate)).map(|group| compile(group, &input));
        let all = || (0..input.fields().len()).collect();
        Some(ScanFilter {
            stock: Arc::clone(stock),
            conjuncts: conjuncts.collect::<Option<_>>()?,
            picked: filter.projection().as_deref().map_or_else(all, <[_]>::to_vec),
            output: Arc::new(DeviceSchema::new(stock.schema()).ok()?),
            metrics: FilterMetrics::new(metrics),
            predicate,
        })
    }

    /// Records that the device has filtered a batch of so many `rows`.
    pub fn record(&self, rows: usize, filtered: &Filtered) {
        self.metrics.rows_on_gpu.add(rows);
        self.metrics.rows_dropped.add(rows - filtered.table.as_ref().map_or(0, |table| table.rows));
        self.metrics.entries_evaluated.add(filtered.entries_evaluated);
        self.metrics.pages_skipped.add(filtered.pages_skipped);
    }

    pub fn on_cpu(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let passed = batch_filter(batch, &self.predicate)?;
        self.metrics.rows_on_cpu.add(batch.num_rows());
        self.metrics.rows_dropped.add(batch.num_rows() - passed.num_rows());
        let columns = self.picked.iter().map(|column| Arc::clone(passed.column(*column)));
        Ok(batch_of(&self.output.schema, passed.num_rows(), columns.collect())?)
    }
}

/// Regroups the conjuncts of `predicate`: a group for each column that is tested only on its own,
/// and so perhaps by its dictionary, and one for all the rest.
fn group_by_column(predicate: &Expr) -> impl Iterator<Item = Expr> + use<> {
    let parts = split_conjunction(predicate);
    let read: Vec<_> = parts.iter().map(|part| columns_read([*part])).collect();
    let is_lone = |column: &usize| read.iter().all(|it| it.len() == 1 || !it.contains(column));
    let lone: Vec<_> =
        columns_read([predicate]).into_iter().filter(is_lone).take(MOST_LONE_COLUMNS).collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (part, columns) in parts.into_iter().zip(&read) {
        let column = columns.first().copied().filter(|column| lone.contains(column));
        groups.entry(column).or_default().push(Arc::clone(part));
    }
    groups.into_values().map(conjunction)
}

fn compile(mut predicate: Expr, schema: &SchemaRef) -> Option<Conjunct> {
    // A column would be passed on as it is, and may be true beneath a null.
    if predicate.is::<Column>() {
        predicate = Arc::new(BinaryExpr::new(predicate, Operator::And, lit(true)));
    }
    if predicate.data_type(schema).ok()? != DataType::Boolean {
        return None;
    }
    let columns = columns_read([&predicate]);
    let read = Arc::new(Schema::project(schema, &columns).ok()?);
    let evaluation = compile_projection(&[over_columns(&predicate, &columns)?], &read)?;
    let test = move |stream: &Stream, table| {
        Ok(match evaluation.run(stream, || Ok(table))? {
            Evaluated::Done(table) => table.map(|table| table.columns[0].values.cast()),
            Evaluated::NeedsHost => None,
        })
    };
    Some(Conjunct { columns, test: Arc::new(test) })
}

/// Rewrites `expr` for a table of only `columns`, which ascend and include all that it reads.
pub fn over_columns(expr: &Expr, columns: &[usize]) -> Option<Expr> {
    renumber(expr, |old| columns.partition_point(|index| *index < old)).ok()
}
