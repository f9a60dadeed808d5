//! `GpuArraySortExec`: `array_sort` over a list column, as a segmented sort of many batches' lists.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, GenericListArray, OffsetSizeTrait, RecordBatch,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::metrics::{MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, apply_expression_roots,
};
use futures::stream::{self, Fuse};
use futures::{StreamExt, TryStreamExt};

use super::metrics::GpuMetrics;
use super::operator::Operator;
use super::{Expr, Plan, Settings};
use crate::algorithms::SortKey;
use crate::columns::{batch_of, nameless};
use crate::device::Resources;
use crate::error::Error;
use crate::exec::{Shard, SinkPlan, Sizing, Uploader, Work};
use crate::tasks::blocking;

/// The input is sorted in portions of about this many list elements, or as many rows.
const PORTION: usize = 1 << 20;

/// Appends the value of one call to its input's columns. Only the elements go to the device.
#[derive(Clone)]
pub struct GpuArraySortExec {
    input: Plan,
    /// The stock call, whose first argument is the list.
    call: Expr,
    options: SortOptions,
    operator: Operator,
    properties: Arc<PlanProperties>,
}

impl GpuArraySortExec {
    /// The inner error says why the GPU cannot do this.
    pub fn try_new(
        input: Plan,
        call: Expr,
        options: SortOptions,
        settings: Settings,
    ) -> Result<Result<GpuArraySortExec, Error>> {
        let schema = input.schema();
        let result =
            Field::new(call.to_string(), call.data_type(&schema)?, call.nullable(&schema)?);
        let item = match result.data_type() {
            DataType::List(item) | DataType::LargeList(item)
                if call.children()[0].data_type(&schema)? == *result.data_type()
                    && !item.data_type().is_nested() =>
            {
                item
            }
            other => {
                return Ok(Err(Error::Unsupported(format!(
                    "the GPU has no array_sort of {other}"
                ))));
            }
        };
        let elements = nameless([item.data_type().clone()]);
        let operator = match SinkPlan::by_columns(elements, &[SortKey { column: 0, options }], None)
        {
            Ok(plan) => Operator::new("GpuArraySortExec", plan, settings),
            Err(reason) => return Ok(Err(reason)),
        };
        let fields: Vec<_> = schema.fields().iter().cloned().chain([Arc::new(result)]).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        let known =
            EquivalenceProperties::new(schema).extend(input.properties().eq_properties.clone())?;
        let properties =
            Arc::new(PlanProperties::clone(input.properties()).with_eq_properties(known));
        Ok(Ok(GpuArraySortExec { input, call, options, operator, properties }))
    }

    /// The next batches of `input`, each with its lists.
    async fn next_portion(
        &self,
        input: &mut Fuse<SendableRecordBatchStream>,
    ) -> Result<Vec<(RecordBatch, ArrayRef)>> {
        let (mut portion, mut size) = (Vec::new(), 0);
        while size < PORTION
            && let Some(batch) = input.try_next().await?
        {
            let lists = self.call.children()[0].evaluate(&batch)?.into_array(batch.num_rows())?;
            size += batch.num_rows().max(elements(&lists).len());
            portion.push((batch, lists));
        }
        Ok(portion)
    }

    /// Waits for the device.
    fn sort_portion(
        &self,
        portion: Vec<(RecordBatch, ArrayRef)>,
        metrics: &GpuMetrics,
    ) -> Result<Vec<RecordBatch>> {
        let mut sorted = match self.sort_elements(&portion, metrics) {
            Ok(sorted) => Some(sorted),
            Err(reason) if reason.allows_fallback() => {
                self.operator.leave_gpu(&reason, metrics).map(|()| None)?
            }
            Err(error) => return Err(error.into()),
        };
        let batches = portion.into_iter().map(|(batch, lists)| {
            let result = match &mut sorted {
                Some(sorted) if lists.as_list_opt::<i32>().is_some() => {
                    refill(lists.as_list::<i32>(), sorted)?
                }
                Some(sorted) => refill(lists.as_list::<i64>(), sorted)?,
                None => self.call.evaluate(&batch)?.into_array(batch.num_rows())?,
            };
            let columns = batch.columns().iter().cloned().chain([result]).collect();
            Ok(batch_of(&self.schema(), batch.num_rows(), columns)?
                .record_output(&metrics.baseline))
        });
        batches.collect()
    }

    /// The elements of all the portion's lists, each list's in order.
    fn sort_elements(
        &self,
        portion: &[(RecordBatch, ArrayRef)],
        metrics: &GpuMetrics,
    ) -> crate::Result<ArrayRef> {
        let mut offsets = vec![0];
        for (_, lists) in portion {
            for length in lengths(lists) {
                let end = u32::try_from(offsets[offsets.len() - 1] as usize + length);
                offsets.push(
                    end.map_err(|_| Error::Unsupported("the lists are too long".to_string()))?,
                );
            }
        }
        let plan =
            SinkPlan::clone(&self.operator.plan).with_work(Work::SortSegments(offsets.into()));
        let settings = &self.operator.settings;
        let sizing = Sizing::plain(settings.machine()?, &plan);
        let resources = Resources { name: self.operator.name, ..settings.resources };
        let shard = Shard::start(Arc::new(plan), resources, sizing)?;
        metrics.measure(&metrics.device_time, &shard.stream, || {
            let batches = portion.iter().map(|(_, lists)| {
                Ok(RecordBatch::try_new(
                    Arc::clone(&shard.plan.payload.schema),
                    vec![elements(lists)],
                )?)
            });
            Uploader::send_all(&shard, batches, &[0], false)?;
            Ok(Arc::clone(shard.finish_to_batch()?.column(0)))
        })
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
) -> Result<ArrayRef> {
    let (item, offsets, _, nulls) = lists.clone().into_parts();
    let offsets = OffsetBuffer::<O>::from_lengths(offsets.lengths());
    let count = offsets[lists.len()].as_usize();
    let values = sorted.slice(0, count);
    *sorted = sorted.slice(count, sorted.len() - count);
    Ok(Arc::new(GenericListArray::try_new(item, offsets, values, nulls)?))
}

impl fmt::Debug for GpuArraySortExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(self.name()).field("call", &self.call).field("input", &self.input).finish()
    }
}

impl DisplayAs for GpuArraySortExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.operator.describe([Some(format!("expr=[{}]", self.call))], format, f)
    }
}

impl ExecutionPlan for GpuArraySortExec {
    fn name(&self) -> &str {
        self.operator.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots([&self.call], f)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let (input, call) = (children.swap_remove(0), Arc::clone(&self.call));
        Ok(Arc::new(Self::try_new(input, call, self.options, self.operator.settings.clone())??))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (exec, metrics) =
            (Arc::new(self.clone()), GpuMetrics::new(&self.operator.metrics, partition));
        let portions =
            stream::try_unfold(self.input.execute(partition, context)?.fuse(), move |mut input| {
                let (exec, metrics) = (Arc::clone(&exec), metrics.clone());
                async move {
                    let portion = exec.next_portion(&mut input).await?;
                    if portion.is_empty() {
                        return Result::<_>::Ok(None);
                    }
                    let batches = blocking(move || exec.sort_portion(portion, &metrics)).await??;
                    Ok(Some((stream::iter(batches.into_iter().map(Ok)), input)))
                }
            });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), portions.try_flatten())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.operator.metrics.clone_inner())
    }
}
