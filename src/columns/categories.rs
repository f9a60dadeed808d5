//! The categories of an ordered dictionary column, such as a pandas `Categorical`.
//!
//! Their order has a meaning, and those that no row uses count too. Sorts and concatenation, on the
//! device and in Arrow's own kernels, renumber a dictionary's values. So the categories are noted
//! where rows come in, and the rows are numbered by them again where they go out.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, make_array};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{Field, Schema};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};
use parking_lot::Mutex;

use super::batch_of;

type Result<T> = std::result::Result<T, ArrowError>;

pub fn is_ordered(field: &Field) -> bool {
    field.dict_is_ordered() == Some(true)
}

/// The distinct values of all the dictionaries that were noted, in the order of their appearance.
#[derive(Debug, Default)]
struct Categories {
    values: Option<ArrayRef>,
    /// Each value's position, by its bytes in Arrow's row format.
    positions: HashMap<Box<[u8]>, u32>,
    /// The dictionary that was noted last, which the next batch is likely to share.
    last: Option<ArrayRef>,
}

impl Categories {
    fn note(&mut self, values: &ArrayRef) -> Result<()> {
        if self.last.as_ref().is_some_and(|last| are_shared(last, values)) {
            return Ok(());
        }
        let mut added = Vec::new();
        for (row, index) in rows_of(values)?.iter().zip(0..) {
            if !self.positions.contains_key(row.data()) {
                self.positions.insert(row.data().into(), self.positions.len() as u32);
                added.push(index);
            }
        }
        let added = match added.len() == values.len() {
            true => Arc::clone(values),
            false => take(values, &UInt32Array::from(added), None)?,
        };
        self.values = Some(match &self.values {
            Some(known) if added.is_empty() => Arc::clone(known),
            Some(known) => concat(&[known, &added])?,
            None => added,
        });
        self.last = Some(Arc::clone(values));
        Ok(())
    }

    /// Returns `column` with these categories as its dictionary, or `None` if they lack a row's
    /// value or the column's key type is too narrow for them.
    fn renumber(&self, column: &ArrayRef) -> Result<Option<ArrayRef>> {
        let (Some(values), dictionary) = (&self.values, column.as_any_dictionary()) else {
            return Ok(None);
        };
        if are_shared(values, dictionary.values()) {
            return Ok(Some(Arc::clone(column)));
        }
        if values.data_type() != dictionary.values().data_type() {
            return Ok(None);
        }
        let (rows, old_keys) = (rows_of(dictionary.values())?, dictionary.keys());
        let positions: UInt32Array =
            rows.iter().map(|row| self.positions.get(row.data()).copied()).collect();
        let keys = take(&cast(&positions, old_keys.data_type())?, old_keys, None)?;
        if keys.null_count() > old_keys.null_count() {
            return Ok(None);
        }
        let renumbered = keys.into_data().into_builder().data_type(column.data_type().clone());
        Ok(Some(make_array(renumbered.child_data(vec![values.to_data()]).build()?)))
    }
}

fn are_shared(a: &ArrayRef, b: &ArrayRef) -> bool {
    a.to_data().ptr_eq(&b.to_data())
}

fn rows_of(values: &ArrayRef) -> Result<Rows> {
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    converter.convert_columns(slice::from_ref(values))
}

/// The categories of one input column. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct CategorySource(Arc<Mutex<Categories>>);

/// For each column of a schema, the inputs whose categories it may have.
#[derive(Clone, Debug)]
pub struct ColumnCategories(pub Vec<Vec<CategorySource>>);

impl ColumnCategories {
    /// Each ordered dictionary of `schema` is a source of its own.
    pub fn of(schema: &Schema) -> ColumnCategories {
        let source = |field| is_ordered(field).then(CategorySource::default).into_iter().collect();
        ColumnCategories(schema.fields().iter().map(|field| source(field)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Vec::is_empty)
    }

    pub fn note(&self, batch: &RecordBatch) -> Result<()> {
        for (sources, column) in self.0.iter().zip(batch.columns()) {
            if let ([source], Some(dictionary)) = (&sources[..], column.as_any_dictionary_opt()) {
                source.0.lock().note(dictionary.values())?;
            }
        }
        Ok(())
    }

    pub fn restore(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.is_empty() {
            return Ok(batch);
        }
        let columns = self.0.iter().zip(batch.columns());
        let columns = columns.map(|(sources, column)| restore(sources, column));
        batch_of(batch.schema_ref(), batch.num_rows(), columns.collect::<Result<_>>()?)
    }
}

/// A column takes the categories of the first source that has all its values. If none has, as after
/// a UNION, it takes those of all sources in turn and then its own.
fn restore(sources: &[CategorySource], column: &ArrayRef) -> Result<ArrayRef> {
    let Some(own) = column.as_any_dictionary_opt().filter(|_| !sources.is_empty()) else {
        return Ok(Arc::clone(column));
    };
    for source in sources {
        if let Some(renumbered) = source.0.lock().renumber(column)? {
            return Ok(renumbered);
        }
    }
    let mut merged = Categories::default();
    let known = sources.iter().filter_map(|source| source.0.lock().values.clone());
    for values in known.filter(|values| values.data_type() == own.values().data_type()) {
        merged.note(&values)?;
    }
    merged.note(own.values())?;
    Ok(merged.renumber(column)?.unwrap_or_else(|| Arc::clone(column)))
}
