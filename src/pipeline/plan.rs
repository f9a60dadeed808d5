//! What a sort puts on the device.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::algorithms::SortKey;
use crate::columns::{Carrier, Carriers, batch_of};
use crate::error::{Error, Result};

/// A key as the caller knows it.
pub struct KeySource {
    /// The input column that it is, unless the caller computes it.
    pub column: Option<usize>,
    pub data_type: DataType,
    pub options: SortOptions,
}

/// The device holds the input's columns, then those keys that are not among them as they stand.
#[derive(Clone)]
pub struct SortPlan {
    pub payload: Arc<Carriers>,
    /// By their positions on the device.
    pub keys: Vec<SortKey>,
    /// How many rows are wanted; `usize::MAX` for all.
    pub limit: usize,
    /// The number of each key that has a column of its own.
    extra_keys: Arc<[(usize, Carrier)]>,
    flat_schema: SchemaRef,
}

impl SortPlan {
    pub fn new(schema: SchemaRef, sources: &[KeySource], limit: Option<usize>) -> Result<SortPlan> {
        let payload = Carriers::new(schema)?;
        let (mut keys, mut extra_keys) = (Vec::new(), Vec::new());
        for (number, KeySource { column, data_type, options }) in sources.iter().enumerate() {
            if holds_union(data_type) {
                return Err(Error::Unsupported("Arrow has two orders for unions".to_string()));
            }
            let carrier = Carrier::payload(data_type)?;
            let own_column = payload.columns.len() + extra_keys.len();
            if !carrier.keeps_order() {
                keys.push(SortKey { column: own_column, options: SortOptions::default() });
                extra_keys.push((number, Carrier::rows(data_type, *options)?));
            } else if let Some(column) = *column {
                keys.push(SortKey { column, options: *options });
            } else {
                keys.push(SortKey { column: own_column, options: *options });
                extra_keys.push((number, carrier));
            }
        }
        let carriers = payload.columns.iter().chain(extra_keys.iter().map(|(_, carrier)| carrier));
        let fields: Vec<_> =
            carriers.map(|carrier| Field::new("", carrier.flat_type(), true)).collect();
        Ok(SortPlan {
            payload: Arc::new(payload),
            keys,
            limit: limit.unwrap_or(usize::MAX),
            extra_keys: extra_keys.into(),
            flat_schema: Arc::new(Schema::new(fields)),
        })
    }

    pub fn with_limit(&self, limit: Option<usize>) -> SortPlan {
        SortPlan { limit: limit.unwrap_or(usize::MAX), ..self.clone() }
    }

    /// Whether the sort needs only the input's own columns, and so can take them on the device.
    pub fn takes_handovers(&self) -> bool {
        self.extra_keys.is_empty()
    }

    /// The columns that go up for `batch`, given the values of all its keys.
    pub fn flatten(&self, batch: &RecordBatch, keys: &[ArrayRef]) -> Result<RecordBatch> {
        let extra = self.extra_keys.iter().map(|(number, carrier)| (carrier, &keys[*number]));
        let columns = self.payload.columns.iter().zip(batch.columns()).chain(extra);
        let columns =
            columns.map(|(carrier, array)| carrier.flatten(array)).collect::<Result<_, _>>()?;
        Ok(batch_of(&self.flat_schema, batch.num_rows(), columns)?)
    }
}

/// Arrow's row format orders a union by member first, and its comparator by nullness first.
fn holds_union(data_type: &DataType) -> bool {
    let schema = Schema::new(vec![Field::new("", data_type.clone(), true)]);
    schema.flattened_fields().iter().any(|field| matches!(field.data_type(), DataType::Union(..)))
}
