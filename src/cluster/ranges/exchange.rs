//! What a run is asked for, and how it answers.
//!
//! The library lets a caller name only a partition, and all partitions of a task have one schema. So
//! a request is written as a partition's number, and batches get one more column, for samples. That is
//! run-end encoded, and so costs the rows nothing. Beside a sample, all other columns are null.

use std::iter::once;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Int32Array, LargeBinaryArray, RecordBatch, RunArray, new_null_array,
};
use datafusion::arrow::datatypes::{DataType, Field, Int32Type, Schema, SchemaRef};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::splitters::{MOST_SPANS, Span};
use crate::cluster::tasks::{Batches, Tasks};
use crate::columns::{batch_of, holds};

#[derive(Debug, PartialEq)]
pub enum Request {
    /// All rows. This is partition 0, which is the one that the library's own operators read.
    Rows,
    /// The whole run as one span with no key.
    Count,
    Samples,
    /// The rows of some spans. Each range asks once.
    Spans(Range<usize>),
}

/// A range of spans starts and ends at one of so many places.
const BORDERS: usize = MOST_SPANS + 1;
pub const PARTITIONS: usize = 3 + BORDERS * BORDERS;

impl Request {
    pub fn of(partition: usize) -> Request {
        match partition {
            0 => Request::Rows,
            1 => Request::Count,
            2 => Request::Samples,
            _ => Request::Spans((partition - 3) / BORDERS..(partition - 3) % BORDERS),
        }
    }

    fn partition(&self) -> usize {
        match self {
            Request::Rows => 0,
            Request::Count => 1,
            Request::Samples => 2,
            Request::Spans(spans) => 3 + spans.start * BORDERS + spans.end,
        }
    }
}

/// What all the processes of one sort by range know of it.
pub struct Exchange {
    /// The tasks that have the runs. Each range is sorted on the worker of the run with its number.
    pub runs: Tasks,
    pub order: LexOrdering,
    pub schema: SchemaRef,
    /// The schema of a run's answers.
    pub answer_schema: SchemaRef,
    converter: RowConverter,
}

impl Exchange {
    /// `None` if the keys cannot be written as bytes that compare as they do.
    pub fn new(runs: Tasks, order: LexOrdering, schema: SchemaRef) -> Option<Exchange> {
        let field = |key: &PhysicalSortExpr| {
            let data_type = key.expr.data_type(&schema).ok()?;
            // arrow-row panics on a union whose type ids have gaps.
            let is_union = holds(&data_type, |part| matches!(part, DataType::Union(..)));
            (!is_union).then(|| SortField::new_with_options(data_type, key.options))
        };
        let converter = RowConverter::new(order.iter().map(field).collect::<Option<_>>()?).ok()?;
        let samples = Field::new("__sample", no_samples(1).ok()?.data_type().clone(), true);
        let nullable = schema.fields().iter().map(|it| Field::clone(it).with_nullable(true));
        let answer_schema = Arc::new(Schema::new(Vec::from_iter(nullable.chain(once(samples)))));
        Some(Exchange { runs, order, schema, answer_schema, converter })
    }

    pub fn keys_of(&self, rows: &RecordBatch) -> Result<Rows> {
        let values = |key: &PhysicalSortExpr| key.expr.evaluate(rows)?.into_array(rows.num_rows());
        let columns = self.order.iter().map(values).collect::<Result<Vec<_>>>()?;
        Ok(self.converter.convert_columns(&columns)?)
    }

    pub fn ask(&self, run: usize, request: &Request, context: &Arc<TaskContext>) -> Batches {
        self.runs.read(run, request.partition(), context)
    }

    /// Asks every run for its count or its samples, which come once it is sorted.
    pub async fn spans(
        &self,
        request: &Request,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<Vec<Span>>> {
        let of_run = |run| {
            let spans = self.ask(run, request, context);
            spans.and_then(async |answer| spans_in(&answer)).try_concat()
        };
        try_join_all((0..self.runs.count()).map(of_run)).await
    }

    /// `rows` must not be empty.
    pub fn answer_with_rows(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = rows.columns().iter().cloned().chain([no_samples(rows.num_rows())?]);
        Ok(RecordBatch::try_new(Arc::clone(&self.answer_schema), columns.collect())?)
    }

    pub fn rows_in(&self, answer: &RecordBatch) -> Result<RecordBatch> {
        let columns = answer.columns().iter().take(self.schema.fields().len()).cloned();
        Ok(batch_of(&self.schema, answer.num_rows(), columns.collect())?)
    }

    /// Each of `spans`, which must not be empty, is written as its length and then its key.
    pub fn answer_with_spans(&self, spans: &[Span]) -> Result<RecordBatch> {
        let write = |span: &Span| [&(span.rows as u64).to_le_bytes(), &span.key[..]].concat();
        let values = LargeBinaryArray::from_iter_values(spans.iter().map(write));
        let ends = Int32Array::from_iter_values((1..).take(spans.len()));
        let samples: ArrayRef = Arc::new(RunArray::try_new(&ends, &values)?);
        let nulls =
            self.schema.fields().iter().map(|it| new_null_array(it.data_type(), spans.len()));
        Ok(RecordBatch::try_new(Arc::clone(&self.answer_schema), nulls.chain([samples]).collect())?)
    }
}

fn no_samples(rows: usize) -> Result<ArrayRef> {
    let end =
        i32::try_from(rows).map_err(|_| internal_datafusion_err!("a batch of {rows} rows"))?;
    Ok(Arc::new(RunArray::try_new(&Int32Array::from(vec![end]), &LargeBinaryArray::new_null(1))?))
}

fn spans_in(answer: &RecordBatch) -> Result<Vec<Span>> {
    let read = |bytes: Option<&[u8]>| {
        let (rows, key) = bytes?.split_first_chunk()?;
        Some(Span { key: key.to_vec(), rows: u64::from_le_bytes(*rows) as usize })
    };
    let samples = answer.columns().last().and_then(|column| column.as_run_opt::<Int32Type>());
    let spans =
        samples.and_then(|it| it.values().as_binary_opt::<i64>()?.iter().map(read).collect());
    spans.ok_or_else(|| internal_datafusion_err!("the samples of a sorted run are damaged"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_has_a_partition_of_its_own() {
        let spans = [0..0, 0..MOST_SPANS, 1..1, 5..9, MOST_SPANS..MOST_SPANS].map(Request::Spans);
        for request in spans.into_iter().chain([Request::Rows, Request::Count, Request::Samples]) {
            assert!(request.partition() < PARTITIONS);
            assert_eq!(Request::of(request.partition()), request);
        }
    }
}
