//! The interface of an operator that takes all of its rows before it gives any, and its columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, SchemaRef};

use crate::algorithms::aggregation::FinalAggregation;
use crate::algorithms::{Segmented, Selection, SortKey, sorted_rows};
use crate::columns::{ColumnEncoding, DeviceSchema, Table, batch_of, holds, nameless};
use crate::cost::{Kind, Machine, Workload};
use crate::device::{Buffer, Stream};
use crate::error::{Error, Result};

/// A key as the caller knows it.
pub struct KeySource {
    /// The input column that it is, unless the caller computes it.
    pub column: Option<usize>,
    pub data_type: DataType,
    pub options: SortOptions,
}

/// What becomes of an operator's rows once all are on the device. Uploading, buffering, spilling and
/// downloading them are the same for all sinks.
pub trait Sink: Send + Sync {
    /// The result for at least one row. The input must stay intact, since the CPU gets it after an error.
    fn finish(&self, input: SinkInput) -> Result<Selection>;

    /// The work as the cost model sees it.
    fn outline(&self, plan: &SinkPlan) -> Outline;

    fn division(&self) -> Division {
        Division::None
    }

    /// Whether an empty input has a result, which the CPU is then asked for.
    fn has_result_for_no_rows(&self) -> bool {
        false
    }
}

pub struct SinkInput<'a> {
    pub stream: &'a Stream,
    pub table: &'a Table,
    pub plan: &'a SinkPlan,
    pub machine: &'a Machine,
    pub workload: &'a Workload,
}

pub struct Outline {
    pub kind: Kind,
    /// The keys that the work sorts by.
    pub keys: Vec<SortKey>,
    /// The share of the rows that comes out.
    pub kept: f64,
}

/// How a sink's work can be done on some of its rows at a time, so that it can spill sorted runs and
/// use several devices.
pub enum Division {
    None,
    /// The slices of the order by the plan's keys are the result.
    Sorted,
    /// The slices of the input, in its own order, are the result. They are all on one device.
    Unsorted,
    /// This work takes the slices of its own order in turn.
    Segments(Segmented),
}

/// Sorts by the plan's keys, up to its limit.
struct Sort;

impl Sink for Sort {
    fn finish(&self, SinkInput { stream, table, plan, .. }: SinkInput) -> Result<Selection> {
        Ok(plan.payload_of(table, sorted_rows(stream, table, &plan.keys, plan.limit)?))
    }

    fn outline(&self, plan: &SinkPlan) -> Outline {
        let kind =
            if plan.limit < usize::MAX { Kind::TopK(plan.limit.max(1) as f64) } else { Kind::Sort };
        Outline { kind, keys: plan.keys.clone(), kept: 1.0 }
    }

    fn division(&self) -> Division {
        Division::Sorted
    }
}

/// The device holds the input's columns, then those keys that are not among them as they stand.
#[derive(Clone)]
pub struct SinkPlan {
    pub payload: Arc<DeviceSchema>,
    pub sink: Arc<dyn Sink>,
    pub output: Arc<DeviceSchema>,
    /// The keys name columns by their positions on the device.
    pub keys: Vec<SortKey>,
    /// How many rows are wanted; `usize::MAX` for all.
    pub limit: usize,
    /// The number of each key that has a column of its own.
    extra_keys: Arc<[(usize, ColumnEncoding)]>,
    pub(super) flat_schema: SchemaRef,
}

impl SinkPlan {
    /// The plan of a sort. [`Self::with_sink`] makes that of any other sink from it.
    pub fn new(schema: SchemaRef, sources: &[KeySource], limit: Option<usize>) -> Result<SinkPlan> {
        let payload = Arc::new(DeviceSchema::new(schema)?);
        let (mut keys, mut extra_keys) = (Vec::new(), Vec::new());
        for (number, KeySource { column, data_type, options }) in sources.iter().enumerate() {
            // Arrow's row format orders unions by member first, and its comparator by nullness first.
            if holds(data_type, |part| matches!(part, DataType::Union(..))) {
                return Err(Error::Unsupported("Arrow has two orders for unions".to_string()));
            }
            let encoding = ColumnEncoding::payload(data_type)?;
            let own_column = payload.columns.len() + extra_keys.len();
            if !encoding.keeps_order() {
                keys.push(SortKey { column: own_column, options: SortOptions::default() });
                extra_keys.push((number, ColumnEncoding::rows(data_type, *options)?));
            } else if let Some(column) = *column {
                keys.push(SortKey { column, options: *options });
            } else {
                keys.push(SortKey { column: own_column, options: *options });
                extra_keys.push((number, encoding));
            }
        }
        let encodings =
            payload.columns.iter().chain(extra_keys.iter().map(|(_, encoding)| encoding));
        let flat_schema = nameless(encodings.map(ColumnEncoding::flat_type));
        Ok(SinkPlan {
            output: Arc::clone(&payload),
            payload,
            sink: Arc::new(Sort),
            keys,
            limit: limit.unwrap_or(usize::MAX),
            extra_keys: extra_keys.into(),
            flat_schema,
        })
    }

    /// A sort by some of the input's own columns.
    pub fn by_columns(
        schema: SchemaRef,
        keys: &[SortKey],
        limit: Option<usize>,
    ) -> Result<SinkPlan> {
        let columns = schema.project(&keys.iter().map(|key| key.column).collect::<Vec<_>>())?;
        let sources = keys.iter().zip(columns.fields()).map(|(key, field)| KeySource {
            column: Some(key.column),
            data_type: field.data_type().clone(),
            options: key.options,
        });
        Self::new(schema, &sources.collect::<Vec<_>>(), limit)
    }

    pub fn with_sink(self, sink: Arc<dyn Sink>) -> SinkPlan {
        SinkPlan { sink, ..self }
    }

    /// These `rows` of `table`, without the columns that are only keys.
    pub(super) fn payload_of(&self, table: &Table, rows: Buffer<u32>) -> Selection {
        Selection { table: table.project(0..self.payload.columns.len()), rows: Some(rows) }
    }

    pub fn with_output(self, output: DeviceSchema) -> SinkPlan {
        SinkPlan { output: Arc::new(output), ..self }
    }

    /// The work, if it is a window or a GROUP BY.
    pub(super) fn segmented(&self) -> Option<Segmented> {
        if let Division::Segments(work) = self.sink.division() { Some(work) } else { None }
    }

    /// How the sink's rows are merged, if they are the states of groups.
    pub(super) fn aggregation(&self) -> Option<Arc<FinalAggregation>> {
        if let Segmented::Aggregation(it) = self.segmented()? { Some(it) } else { None }
    }

    /// What the rows must be sorted by, if the work is to take them a slice at a time.
    pub(super) fn order(&self) -> Vec<SortKey> {
        match self.segmented() {
            Some(_) if self.is_presorted() => Vec::new(),
            Some(work) => work.order(),
            None => self.keys.clone(),
        }
    }

    /// The keys whose ranges can be worked on one after another, each by itself. There may be none.
    pub fn range_keys(&self) -> Vec<SortKey> {
        // A bound could fall between -0 and +0, which are of one partition.
        let is_exact =
            |key: &&SortKey| !self.flat_schema.field(key.column).data_type().is_floating();
        match self.sink.division() {
            Division::Sorted if self.limit == usize::MAX => self.keys.clone(),
            Division::Segments(work) if !self.is_presorted() => {
                work.keys().iter().take_while(is_exact).copied().collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether the work can be done on some of the rows at a time, in runs.
    pub fn is_divisible(&self) -> bool {
        !matches!(self.sink.division(), Division::None)
    }

    /// Whether several devices can share the work.
    pub fn can_spread(&self) -> bool {
        matches!(self.sink.division(), Division::Sorted | Division::Segments(_))
    }

    pub fn is_presorted(&self) -> bool {
        matches!(self.segmented(), Some(Segmented::Window(window)) if window.presorted)
    }

    /// The result can stay on the device unless it has a list, which only the host can lay out.
    pub fn can_stay_on_device(&self) -> bool {
        !self.output.columns.iter().any(|encoding| matches!(encoding, ColumnEncoding::Elements(_)))
    }

    pub fn with_limit(&self, limit: Option<usize>) -> SinkPlan {
        SinkPlan { limit: limit.unwrap_or(usize::MAX), ..self.clone() }
    }

    /// The numbers of the keys whose columns follow the input's own, in a device batch too.
    pub fn extra_keys(&self) -> impl Iterator<Item = usize> {
        self.extra_keys.iter().map(|(number, _)| *number)
    }

    /// The columns that go up for `batch`, given the values of all its keys.
    pub fn flatten(&self, batch: &RecordBatch, keys: &[ArrayRef]) -> Result<RecordBatch> {
        let extra = self.extra_keys.iter().map(|(number, encoding)| (encoding, &keys[*number]));
        let columns = self.payload.columns.iter().zip(batch.columns()).chain(extra);
        let columns =
            columns.map(|(encoding, array)| encoding.flatten(array)).collect::<Result<_, _>>()?;
        Ok(batch_of(&self.flat_schema, batch.num_rows(), columns)?)
    }
}
