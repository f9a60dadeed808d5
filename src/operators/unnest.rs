//! `GpuUnnestExec`: `unnest(string_to_array(text, 'delimiter'))`, which makes a row of each part of a string.
//! The device has no lists, so it takes the two functions as one.

use std::iter::repeat_n;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::take;
use datafusion::common::{NullHandling, Statistics};
use datafusion::error::Result;
use datafusion::functions_nested::string::StringToArray;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::Count;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{
    DisplayFormatType, PlanProperties, StatisticsArgs, replace_children_if_necessary,
};

use super::driver::{Batch, BatchStream, Driver, HostBatches, Input, Transform};
use super::operator::{GpuOperator, Operator, Role};
use super::{Expr, Plan, column_at};
use crate::algorithms;
use crate::columns::{DeviceSchema, batch_of};
use crate::exec::DeviceBatch;

pub struct Unnest {
    /// The stock `UnnestExec`, over a projection that makes the lists.
    unnest: Plan,
    split: Arc<Split>,
}

/// How the strings of one column are split.
struct Split {
    column: usize,
    delimiter: String,
    /// The call of `string_to_array` on the column.
    lists: Expr,
    output: Arc<DeviceSchema>,
}

impl Unnest {
    /// The column that `stock` unnests, if it unnests one level of one list, and drops the null lists.
    pub fn column_of(stock: &Plan) -> Option<usize> {
        let unnest = stock.downcast_ref::<UnnestExec>()?;
        let [list] = unnest.list_column_indices() else { return None };
        let is_plain = list.depth == 1
            && unnest.struct_column_indices().is_empty()
            && unnest.options().null_handling == NullHandling::Drop;
        is_plain.then_some(list.index_in_input_schema)
    }

    /// The text and the delimiter, if `lists` calls `string_to_array` with a constant one that is not empty.
    pub fn arguments_of(lists: &Expr) -> Option<(&Expr, &str)> {
        let call = ScalarFunctionExpr::try_downcast_func::<StringToArray>(lists.as_ref())?;
        let [text, delimiter] = call.args() else { return None };
        let delimiter = delimiter.downcast_ref::<Literal>()?.value().try_as_str()??;
        (!delimiter.is_empty()).then_some((text, delimiter))
    }

    /// Stands for `stock`, whose column is made by the call `lists`. `input` has the columns of the stock
    /// operator's input, with the call's text in place of its result.
    pub fn replacing(stock: &Plan, lists: &Expr, input: Plan) -> Result<Option<Unnest>> {
        let (Some(column), Some((_, delimiter)), Ok(output)) =
            (Self::column_of(stock), Self::arguments_of(lists), DeviceSchema::new(stock.schema()))
        else {
            return Ok(None);
        };
        let (schema, delimiter) = (input.schema(), delimiter.to_string());
        let arguments = vec![column_at(&schema, column), Arc::clone(lists.children()[1])];
        let lists = Arc::clone(lists).with_new_children(arguments)?;
        let columns = schema.fields().iter().enumerate().map(|(index, field)| {
            let expr = if index == column { Arc::clone(&lists) } else { column_at(&schema, index) };
            ProjectionExpr::new(expr, field.name())
        });
        let projection = Arc::new(ProjectionExec::try_new(columns, input)?);
        let unnest = replace_children_if_necessary(Arc::clone(stock), vec![projection])?;
        let split = Arc::new(Split { column, delimiter, lists, output: Arc::new(output) });
        Ok(Some(Unnest { unnest, split }))
    }
}

impl GpuOperator for Unnest {
    fn name(&self) -> &'static str {
        "GpuUnnestExec"
    }

    fn role(&self) -> Role<'_> {
        Role::Streaming
    }

    fn stock(&self) -> &Plan {
        self.unnest.children()[0]
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        let projection = replace_children_if_necessary(Arc::clone(self.stock()), inputs)?;
        let unnest = replace_children_if_necessary(Arc::clone(&self.unnest), vec![projection])?;
        Ok(Arc::new(Unnest { unnest, split: Arc::clone(&self.split) }))
    }

    fn details(&self, _: DisplayFormatType) -> Vec<String> {
        vec![self.split.lists.to_string()]
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        let is_copied = |column| (column != self.split.column).then_some(column);
        let input = (inputs[0].open)(driver.partition, driver.consumer_through(is_copied))?;
        let splitting = Splitting {
            split: Arc::clone(&self.split),
            batch_rows: driver.batch_rows(),
            rows_on_gpu: driver.counter("rows_evaluated_on_gpu"),
            rows_on_cpu: driver.counter("rows_evaluated_on_cpu"),
        };
        Ok(driver.count_rows(driver.transform(input, Arc::new(splitting))))
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.unnest.properties()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Unknown
    }

    fn statistics(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::new_unknown(&self.unnest.schema())))
    }
}

struct Splitting {
    split: Arc<Split>,
    batch_rows: usize,
    rows_on_gpu: Count,
    rows_on_cpu: Count,
}

impl Transform for Splitting {
    fn on_gpu(&self, input: &[Batch]) -> crate::Result<Option<Vec<Batch>>> {
        let [Batch::Device(rows)] = input else { return Ok(None) };
        let (Split { column, delimiter, output, .. }, stream) = (&*self.split, rows.side_stream()?);
        let parts = algorithms::split(&stream, &rows.table_on(&stream)?, *column, delimiter)?;
        let batch =
            parts.map(|it| DeviceBatch::new(&stream, Arc::clone(output), it)).transpose()?;
        self.rows_on_gpu.add(rows.rows());
        Ok(Some(Vec::from_iter(batch.map(Batch::Device))))
    }

    /// Each part repeats the other columns, so the parts come a batch at a time.
    fn on_cpu(&self, batch: RecordBatch) -> Result<HostBatches> {
        self.rows_on_cpu.add(batch.num_rows());
        let (split, batch_rows) = (Arc::clone(&self.split), self.batch_rows);
        let lists = split.lists.evaluate(&batch)?.into_array(batch.num_rows())?;
        let (_, offsets, parts, _) = lists.as_list::<i32>().clone().into_parts();
        let rows = offsets.lengths().zip(0..).flat_map(|(length, row)| repeat_n(row, length));
        let rows = UInt64Array::from_iter_values(rows);
        Ok(Box::new((0..rows.len()).step_by(batch_rows).map(move |start| {
            let length = batch_rows.min(rows.len() - start);
            let columns = batch.columns().iter().enumerate().map(|(index, column)| {
                match index == split.column {
                    true => Ok(parts.slice(start, length)),
                    false => take(column, &rows.slice(start, length), None),
                }
            });
            Ok(batch_of(&split.output.schema, length, columns.collect::<Result<_, _>>()?)?)
        })))
    }
}
