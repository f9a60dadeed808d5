//! The CPU's part of a join. Each partition can move there by itself, at any probe row.
//!
//! They share one stock join, of a type that needs nothing from the other partitions. Its build rows
//! are numbered, so the rows that have matched here can be put with those that have on the device.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array, new_null_array,
};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use datafusion::common::{JoinSide, JoinType};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use futures::channel::oneshot::{Sender, channel};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::spec::{Alone, Spec};
use crate::columns::batch_of;
use crate::corrections::correct_cpu_joins;
use crate::operators::driver::{Batch, BatchStream, replay};
use crate::operators::{Plan, column_at};

pub struct HostBuild {
    spec: Arc<Spec>,
    rows: Vec<RecordBatch>,
    stock: Plan,
    /// Each partition sends the stock join the rest of its probe rows.
    inlets: Mutex<Vec<Option<Sender<BatchStream>>>>,
    matched: Mutex<Vec<bool>>,
}

impl HostBuild {
    pub fn new(spec: &Arc<Spec>, rows: Vec<RecordBatch>, partitions: usize) -> Result<HostBuild> {
        let [build, probe] = spec.inputs.each_ref().map(|input| &input.schema);
        let number = Arc::new(Field::new("build row", DataType::UInt64, false));
        let (schema, mut count) =
            (Arc::new(Schema::new([&build.fields()[..], &[number]].concat())), 0);
        let numbered = rows.iter().map(|batch| {
            let numbers = UInt64Array::from_iter_values(count..count + batch.num_rows() as u64);
            count += batch.num_rows() as u64;
            batch_of(&schema, batch.num_rows(), [batch.columns(), &[Arc::new(numbers)]].concat())
        });
        let left = MemorySourceConfig::try_new_exec(
            &[numbered.collect::<Result<_, _>>()?],
            Arc::clone(&schema),
            None,
        )?;
        let inlet = |_| {
            let (sender, receiver) = channel::<BatchStream>();
            (Some(sender), stream::once(receiver).flat_map(stream::iter).flatten().boxed())
        };
        let (inlets, probes) = (0..partitions).map(inlet).unzip();
        let right = replay(Arc::clone(probe), Vec::new(), probes, Vec::new())?;

        let join_type = match spec.join_type {
            JoinType::Full => JoinType::Right,
            // NOT IN must see the probe side, which an inner join skips if no build row can match.
            _ if spec.is_null_aware => JoinType::Right,
            _ if spec.alone(JoinSide::Left).is_some() => JoinType::Inner,
            other => other,
        };
        let filter = spec.filter.as_ref().map(|(filter, _)| filter.clone());
        let keys = spec.keys[0].iter().zip(&spec.keys[1]);
        let on: Vec<_> =
            keys.map(|(left, right)| (column_at(build, *left), column_at(probe, *right))).collect();
        let stock: Plan = if on.is_empty() {
            Arc::new(NestedLoopJoinExec::try_new(left, right, filter, &join_type, None)?)
        } else {
            let mode = PartitionMode::CollectLeft;
            Arc::new(HashJoinExec::try_new(
                left,
                right,
                on,
                filter,
                &join_type,
                None,
                mode,
                spec.null_equality,
                false,
            )?)
        };
        let matched =
            vec![false; if spec.alone(JoinSide::Left).is_some() { count as usize } else { 0 }];
        Ok(HostBuild {
            spec: Arc::clone(spec),
            rows,
            stock: correct_cpu_joins(stock)?,
            inlets: Mutex::new(inlets),
            matched: Mutex::new(matched),
        })
    }

    /// Joins the `rest` of a partition's probe rows.
    pub fn probe(
        self: &Arc<Self>,
        partition: usize,
        rest: BatchStream,
        context: Arc<TaskContext>,
    ) -> Result<BatchStream> {
        let inlet = self.inlets.lock()[partition].take().expect("a partition moves once");
        let _ = inlet.send(rest); // The stock join holds the receiver.
        let own = Arc::clone(self);
        let joined = self.stock.execute(partition, context)?;
        Ok(joined.try_filter_map(move |batch| std::future::ready(own.output_for(&batch))).boxed())
    }

    /// Notes the build rows in a batch of the stock join, and gives its part of the output.
    fn output_for(&self, joined: &RecordBatch) -> Result<Option<Batch>> {
        let (spec, numbers) = (&self.spec, self.spec.inputs[0].columns.len());
        if spec.alone(JoinSide::Left).is_some() {
            let mut matched = self.matched.lock();
            let rows = joined.column(numbers).as_primitive::<UInt64Type>().iter().flatten();
            rows.for_each(|row| matched[row as usize] = true);
            if !spec.gives_pairs() {
                return Ok(None);
            }
        }
        let first_right = if spec.gives_pairs() { numbers + 1 } else { 0 };
        let column = |ColumnIndex { index, side }: &ColumnIndex| match side {
            JoinSide::Left => Arc::clone(joined.column(*index)),
            JoinSide::Right => Arc::clone(joined.column(first_right + index)),
            JoinSide::None => Arc::clone(joined.column(joined.num_columns() - 1)),
        };
        let columns = spec.columns.iter().map(column).collect();
        Ok(Some(Batch::Host(batch_of(&spec.output.schema, joined.num_rows(), columns)?)))
    }

    /// As [`DeviceBuild::finish`](super::on_gpu::DeviceBuild::finish), given the rows that have matched there.
    pub fn finish(&self, matched_on_gpu: &[bool], without_null_keys: bool) -> Result<Vec<Batch>> {
        let (Some(alone), spec) = (self.spec.alone(JoinSide::Left), &self.spec) else {
            return Ok(Vec::new());
        };
        let mut matched = std::mem::take(&mut *self.matched.lock());
        matched.iter_mut().zip(matched_on_gpu).for_each(|(here, there)| *here |= there);
        let mut matched = matched.into_iter();
        let batches = self.rows.iter().map(|batch| {
            let marks: BooleanArray = matched.by_ref().take(batch.num_rows()).map(Some).collect();
            let key = spec.keys[0].first().filter(|_| without_null_keys);
            let nulls = key.and_then(|key| batch.column(*key).logical_nulls());
            let is_wanted = marks.values().iter().enumerate().map(|(row, has_matched)| {
                let is_allowed = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                Some(
                    is_allowed && (alone == Alone::All || has_matched == (alone == Alone::Matched)),
                )
            });
            let wanted = filter_record_batch(batch, &is_wanted.collect())?;
            let columns =
                spec.columns.iter().zip(spec.output.schema.fields()).map(|(column, field)| {
                    match column.side {
                        JoinSide::Left => Arc::clone(wanted.column(column.index)),
                        JoinSide::Right => new_null_array(field.data_type(), wanted.num_rows()),
                        JoinSide::None => Arc::new(marks.clone()) as ArrayRef,
                    }
                });
            Ok(Batch::Host(batch_of(&spec.output.schema, wanted.num_rows(), columns.collect())?))
        });
        batches.collect()
    }
}
