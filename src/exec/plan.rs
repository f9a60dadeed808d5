//! What a shard puts on the device, and what it does there.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, SchemaRef};

use super::search::Searching;
use crate::algorithms::{Groups, Scan, Segmented, SortKey, Window};
use crate::columns::{ColumnEncoding, DeviceSchema, batch_of, holds, nameless};
use crate::error::{Error, Result};

/// A key as the caller knows it.
pub struct KeySource {
    /// The input column that it is, unless the caller computes it.
    pub column: Option<usize>,
    pub data_type: DataType,
    pub options: SortOptions,
}

/// What becomes of the rows once all are on the device.
#[derive(Clone)]
pub enum Work {
    /// By the plan's keys, up to its limit.
    Sort,
    /// By the plan's keys, between these offsets.
    SortSegments(Arc<[u32]>),
    Scan(Arc<Scan>),
    Window(Arc<Window>),
    Groups(Arc<Groups>),
    Search(Arc<Searching>),
}

/// The device holds the input's columns, then those keys that are not among them as they stand.
#[derive(Clone)]
pub struct SinkPlan {
    pub payload: Arc<DeviceSchema>,
    pub work: Work,
    pub output: Arc<DeviceSchema>,
    /// By their positions on the device.
    pub keys: Vec<SortKey>,
    /// How many rows are wanted; `usize::MAX` for all.
    pub limit: usize,
    /// The number of each key that has a column of its own.
    extra_keys: Arc<[(usize, ColumnEncoding)]>,
    pub(super) flat_schema: SchemaRef,
}

impl SinkPlan {
    /// A sort.
    pub fn new(schema: SchemaRef, sources: &[KeySource], limit: Option<usize>) -> Result<SinkPlan> {
        let payload = Arc::new(DeviceSchema::new(schema)?);
        let (mut keys, mut extra_keys) = (Vec::new(), Vec::new());
        for (number, KeySource { column, data_type, options }) in sources.iter().enumerate() {
            // Its row format orders them by member first, and its comparator by nullness first.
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
            work: Work::Sort,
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

    pub fn with_work(self, work: Work) -> SinkPlan {
        SinkPlan { work, ..self }
    }

    pub fn with_output(self, output: DeviceSchema) -> SinkPlan {
        SinkPlan { output: Arc::new(output), ..self }
    }

    /// `None` unless the work is a window or groups.
    pub(super) fn segmented(&self) -> Option<Segmented> {
        match &self.work {
            Work::Window(window) => Some(Segmented::Window(Arc::clone(window))),
            Work::Groups(groups) => Some(Segmented::Groups(Arc::clone(groups))),
            _ => None,
        }
    }

    /// What the rows must be sorted by, if the work is to take them a slice at a time.
    pub(super) fn order(&self) -> Vec<SortKey> {
        match self.segmented() {
            Some(_) if self.is_presorted() => Vec::new(),
            Some(work) => work.order(),
            None => self.keys.clone(),
        }
    }

    /// Whether the work can be done on some of the rows at a time, in runs.
    pub(super) fn is_divisible(&self) -> bool {
        matches!(self.work, Work::Sort | Work::Window(_) | Work::Groups(_))
    }

    pub fn is_presorted(&self) -> bool {
        matches!(&self.work, Work::Window(window) if window.presorted)
    }

    /// Whether the result is as another shard would have it, and so can stay on the device.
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
