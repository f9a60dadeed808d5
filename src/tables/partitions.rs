//! The columns whose values are in the names of a table's folders.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::ScalarValue;
use datafusion::error::Result;

use super::listing::DataFile;
use super::schema::find_name;
use super::text::Kinds;

#[derive(Debug)]
pub struct Partitions {
    pub fields: Fields,
    /// Whether the user declared these columns. Files may then lie under other partition columns
    /// too, and values are cast as they are.
    is_declared: bool,
}

impl Partitions {
    pub fn declared(fields: Fields) -> Partitions {
        Partitions { fields, is_declared: true }
    }

    /// A column is of integers, dates or timestamps if nothing is lost by that, as the zero of `07`
    /// would be.
    pub fn infer(files: &[DataFile]) -> Result<Partitions> {
        let keys = files.first().map_or(&[][..], |first| &first.partition);
        let field = |(index, (name, _)): (usize, &(String, _))| {
            let values = files.iter().filter_map(|file| file.partition.get(index)?.1.as_deref());
            let data_type = values.map(kind_of).fold(Kinds::NONE, Kinds::with).data_type();
            let is_kept = data_type == DataType::Int64 || data_type.is_temporal();
            Arc::new(Field::new(name, if is_kept { data_type } else { DataType::Utf8View }, true))
        };
        let fields = keys.iter().enumerate().map(field).collect();
        let partitions = Partitions { fields, is_declared: false };
        files.iter().try_for_each(|file| partitions.values(file).map(drop))?;
        Ok(partitions)
    }

    pub fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.name() == name)
    }

    pub fn values(&self, file: &DataFile) -> Result<Vec<ScalarValue>> {
        let found = Vec::from_iter(file.partition.iter().map(|(name, _)| name.as_str()));
        let differs = || {
            let wanted = Vec::from_iter(self.fields.iter().map(|field| field.name()));
            file.error(format!("its partition columns are {found:?}, and the table's {wanted:?}"))
        };
        if !self.is_declared && !found.iter().eq(self.fields.iter().map(|field| field.name())) {
            return Err(differs());
        }
        let value = |field: &Arc<Field>| {
            let (name, data_type) = (field.name(), field.data_type());
            let index = find_name(name, found.iter().copied()).ok_or_else(differs)?;
            let Some(text) = &file.partition[index].1 else {
                return ScalarValue::try_new_null(data_type);
            };
            let fits = self.is_declared || kind_of(text).fits(data_type);
            let value = ScalarValue::try_from_string(text.clone(), data_type).ok().filter(|_| fits);
            value.ok_or_else(|| {
                file.error(format!("{text:?} does not fit the column {name}, of type {data_type}"))
            })
        };
        self.fields.iter().map(value).collect()
    }
}

fn kind_of(text: &str) -> Kinds {
    if text.is_empty() || text.trim() != text { Kinds::TEXT } else { Kinds::of(text) }
}
