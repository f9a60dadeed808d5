//! `GpuArraySortExec`: `array_sort` over a list column, as a segmented sort of many batches' lists.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, GenericListArray, OffsetSizeTrait, RecordBatch,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::error::Result;
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::{StreamExt, TryStreamExt};

use super::driver::{Batch, BatchStream, Driver, GpuMetrics, HostBatches, Input, Transform, just};
use super::operator::{GpuOperator, Operator, Role};
use super::settings::Settings;
use super::{Expr, Plan, column_at};
use crate::algorithms::SortKey;
use crate::columns::{batch_of, nameless};
use crate::device::Resources;
use crate::error::Error;
use crate::exec::{SegmentedSort, Shard, SinkPlan, Sizing, Uploader};

const NAME: &str = "GpuArraySortExec";

/// About this many list elements, or as many rows, are sorted at once.
const ELEMENTS_AT_ONCE: usize = 1 << 20;

/// Appends the value of one call to its input's columns. Only the elements go to the device.
#[derive(Clone)]
pub struct ArraySort {
    stock: Plan,
    /// The stock call, whose first argument is the list.
    call: Expr,
    options: SortOptions,
    plan: SinkPlan,
}

impl ArraySort {
    /// `None` if the GPU cannot sort such elements.
    pub fn new(input: &Plan, call: &Expr, options: SortOptions) -> Result<Option<ArraySort>> {
        let schema = input.schema();
        let lists = call.data_type(&schema)?;
        let (DataType::List(item) | DataType::LargeList(item)) = &lists else { return Ok(None) };
        if call.children()[0].data_type(&schema)? != lists || item.data_type().is_nested() {
            return Ok(None);
        }
        let columns = schema
            .fields()
            .iter()
            .enumerate()
            .map(|(index, it)| (column_at(&schema, index), it.name().clone()));
        let columns = columns.chain([(Arc::clone(call), call.to_string())]);
        let stock = Arc::new(ProjectionExec::try_new(columns, Arc::clone(input))?);
        let plan = SinkPlan::by_columns(
            nameless([item.data_type().clone()]),
            &[SortKey { column: 0, options }],
            None,
        );
        Ok(plan.ok().map(|plan| ArraySort { stock, call: Arc::clone(call), options, plan }))
    }
}

impl GpuOperator for ArraySort {
    fn name(&self) -> &'static str {
        NAME
    }

    fn role(&self) -> Role<'_> {
        Role::Apart
    }

    fn stock(&self) -> &Plan {
        &self.stock
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        let changed = || {
            datafusion::common::internal_datafusion_err!("the input of {NAME} has other types now")
        };
        Ok(Arc::new(ArraySort::new(&inputs[0], &self.call, self.options)?.ok_or_else(changed)?))
    }

    fn details(&self, _: DisplayFormatType) -> Vec<String> {
        vec![format!("expr=[{}]", self.call)]
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        let metrics = GpuMetrics::new(&driver.status.metrics, driver.partition);
        let sorting = Sorting {
            sort: self.clone(),
            settings: driver.settings.clone(),
            metrics: metrics.clone(),
        };
        let output = driver.transform((inputs[0].open)(driver.partition, None)?, Arc::new(sorting));
        Ok(output.inspect_ok(move |batch| batch.record_output(&metrics.baseline)).boxed())
    }
}

/// The work of one partition, whose batches are all on the host.
struct Sorting {
    sort: ArraySort,
    settings: Settings,
    metrics: GpuMetrics,
}

impl Sorting {
    fn lists(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.sort.call.children()[0].evaluate(batch)?.into_array(batch.num_rows())
    }

    fn with_result(
        &self,
        batch: &RecordBatch,
        result: ArrayRef,
    ) -> Result<RecordBatch, ArrowError> {
        let columns = batch.columns().iter().cloned().chain([result]).collect();
        batch_of(&self.sort.stock.schema(), batch.num_rows(), columns)
    }

    /// The elements of all the `lists`, each list's in order.
    fn sort_elements(&self, lists: &[ArrayRef]) -> crate::Result<ArrayRef> {
        let mut offsets = vec![0];
        for length in lists.iter().flat_map(lengths) {
            let end = u32::try_from(offsets[offsets.len() - 1] as usize + length);
            offsets
                .push(end.map_err(|_| Error::Unsupported("the lists are too long".to_string()))?);
        }
        let plan = self.sort.plan.clone().with_sink(Arc::new(SegmentedSort(offsets.into())));
        let sizing = Sizing::plain(self.settings.machine()?, &plan);
        let shard = Shard::start(
            Arc::new(plan),
            Resources { name: NAME, ..self.settings.resources },
            sizing,
        )?;
        self.metrics.measure(&self.metrics.device_time, &shard.stream, || {
            let batch = |lists| {
                Ok(RecordBatch::try_new(
                    Arc::clone(&shard.plan.payload.schema),
                    vec![elements(lists)],
                )?)
            };
            Uploader::send_all(&shard, lists.iter().map(batch), &[0], false)?;
            Ok(Arc::clone(shard.finish_to_batch()?.column(0)))
        })
    }
}

impl Transform for Sorting {
    fn share(&self, batch: &Batch) -> Result<f64> {
        let Batch::Host(batch) = batch else { return Ok(1.0) };
        Ok(batch.num_rows().max(elements(&self.lists(batch)?).len()) as f64
            / ELEMENTS_AT_ONCE as f64)
    }

    fn on_gpu(&self, input: &[Batch]) -> crate::Result<Option<Vec<Batch>>> {
        let with_lists = input.iter().map(|batch| match batch {
            Batch::Host(batch) => Some((batch, self.lists(batch).ok()?)),
            Batch::Device(_) => None,
        });
        let Some((batches, lists)) = with_lists.collect::<Option<(Vec<_>, Vec<_>)>>() else {
            return Ok(None);
        };
        let mut sorted = self.sort_elements(&lists)?;
        let output = batches.into_iter().zip(&lists).map(|(batch, lists)| {
            let result = match lists.as_list_opt::<i32>() {
                Some(lists) => refill(lists, &mut sorted)?,
                None => refill(lists.as_list::<i64>(), &mut sorted)?,
            };
            Ok(Batch::Host(self.with_result(batch, result)?))
        });
        output.collect::<crate::Result<_>>().map(Some)
    }

    fn on_cpu(&self, batch: RecordBatch) -> Result<HostBatches> {
        let sorted = self.sort.call.evaluate(&batch)?.into_array(batch.num_rows())?;
        Ok(just(self.with_result(&batch, sorted)?))
    }
}

fn lengths(lists: &ArrayRef) -> Vec<usize> {
    match lists.as_list_opt::<i32>() {
        Some(lists) => lists.offsets().lengths().collect(),
        None => lists.as_list::<i64>().offsets().lengths().collect(),
    }
}

/// The elements that a slice of a list array spans.
fn elements(lists: &ArrayRef) -> ArrayRef {
    fn of<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> ArrayRef {
        let (start, end) = (lists.offsets()[0].as_usize(), lists.offsets()[lists.len()].as_usize());
        lists.values().slice(start, end - start)
    }
    lists.as_list_opt::<i32>().map_or_else(|| of(lists.as_list::<i64>()), of)
}

/// `lists` with their elements taken from the front of `sorted`.
fn refill<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    sorted: &mut ArrayRef,
) -> Result<ArrayRef, ArrowError> {
    let (item, offsets, _, nulls) = lists.clone().into_parts();
    let offsets = OffsetBuffer::<O>::from_lengths(offsets.lengths());
    let count = offsets[lists.len()].as_usize();
    let values = sorted.slice(0, count);
    *sorted = sorted.slice(count, sorted.len() - count);
    Ok(Arc::new(GenericListArray::try_new(item, offsets, values, nulls)?))
}
