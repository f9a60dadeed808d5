//! What a pass over a file learns about its values.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use indexmap::IndexMap;

use super::kinds::Kinds;
use crate::tables::columns::Columns;

/// Beyond this many, the keys of an object are data, and a column for each would fill the memory.
const MOST_KEYS: usize = 10_000;

#[derive(Debug, Default)]
pub struct Survey {
    pub columns: Object,
    pub rows: usize,
    /// The delimiter, if the file is CSV that DataFusion's own reader would read the same.
    pub plain_delimiter: Option<u8>,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Scalar(Values),
    List(Box<Shape>),
    Object(Object),
}

#[derive(Clone, Debug)]
pub struct Values {
    pub kinds: Kinds,
    /// How many more of them look like numbers than do not.
    pub lead_of_figures: i64,
    pub first_text: Option<String>,
}

impl Default for Shape {
    fn default() -> Shape {
        Shape::Scalar(Values { kinds: Kinds::NONE, lead_of_figures: 0, first_text: None })
    }
}

/// An object's keys are in the order in which they first appeared.
#[derive(Clone, Debug, Default)]
pub struct Object(IndexMap<String, Shape>);

impl Shape {
    pub fn is_null(&self) -> bool {
        matches!(self, Shape::Scalar(values) if values.kinds == Kinds::NONE)
    }

    pub fn noun(&self) -> &'static str {
        match self {
            Shape::Scalar(_) => "a single value",
            Shape::List(_) => "an array",
            Shape::Object(_) => "an object",
        }
    }

    fn merge(&mut self, other: &Shape, key: &str) -> Result<(), String> {
        match (&mut *self, other) {
            (_, other) if other.is_null() => {}
            (Shape::Scalar(ours), Shape::Scalar(theirs)) => {
                ours.kinds = ours.kinds.with(theirs.kinds);
                ours.lead_of_figures += theirs.lead_of_figures;
                ours.first_text = ours.first_text.take().or_else(|| theirs.first_text.clone());
            }
            (Shape::List(ours), Shape::List(theirs)) => ours.merge(theirs, key)?,
            (Shape::Object(ours), Shape::Object(theirs)) => ours.merge(theirs)?,
            (ours, _) if ours.is_null() => *ours = other.clone(),
            (ours, _) => {
                return Err(format!("{key:?} holds {}, but {}", other.noun(), ours.noun()));
            }
        }
        Ok(())
    }

    /// A column without values gets the type `empty`.
    pub fn data_type(&self, empty: &DataType) -> DataType {
        match self {
            _ if self.is_null() => empty.clone(),
            Shape::Scalar(values) => values.kinds.data_type(),
            Shape::List(items) => DataType::new_list(items.data_type(empty), true),
            Shape::Object(object) => DataType::Struct(object.fields(empty.clone())),
        }
    }

    /// Whether a column of this type holds the values unchanged. The parser itself refuses most that
    /// do not fit a declared one.
    pub fn fits(&self, data_type: &DataType, columns: Columns) -> bool {
        match (self, data_type) {
            (Shape::Scalar(values), _) if columns == Columns::Inferred => {
                values.kinds.fits(data_type)
            }
            (Shape::Scalar(values), _) => {
                !(values.kinds.has(Kinds::FRACTION) && data_type.is_integer())
            }
            (Shape::List(items), DataType::List(item)) => items.fits(item.data_type(), columns),
            (Shape::Object(object), DataType::Struct(fields)) => {
                let fits = |field: &Arc<Field>| {
                    object.0.get(field.name()).is_none_or(|it| it.fits(field.data_type(), columns))
                };
                fields.iter().all(fits)
            }
            _ => columns == Columns::Declared,
        }
    }
}

impl Object {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Shape)> {
        self.0.iter()
    }

    pub fn retain(&mut self, keep: impl Fn(&str, &Shape) -> bool) {
        self.0.retain(|name, shape| keep(name, shape));
    }

    pub fn entry(&mut self, key: &str) -> Result<&mut Shape, String> {
        let index = match self.0.get_index_of(key) {
            Some(index) => index,
            None if self.0.len() < MOST_KEYS => self.0.insert_full(key.into(), Shape::default()).0,
            None => {
                return Err(format!(
                    "an object has over {MOST_KEYS} different keys, and each would be a column"
                ));
            }
        };
        Ok(&mut self.0[index])
    }

    pub fn merge(&mut self, other: &Object) -> Result<(), String> {
        other.iter().try_for_each(|(key, shape)| self.entry(key)?.merge(shape, key))
    }

    /// Merges each of `other`'s columns into the one at its position, or adds it if it has none.
    pub fn merge_at(&mut self, other: &Object, positions: &[Option<usize>]) -> Result<(), String> {
        other.iter().zip(positions).try_for_each(|((key, shape), position)| match position {
            Some(index) => self.0[*index].merge(shape, key),
            None => self.0.entry(key.clone()).or_default().merge(shape, key),
        })
    }

    pub fn fields(&self, empty: DataType) -> Fields {
        self.iter().map(|(name, shape)| Field::new(name, shape.data_type(&empty), true)).collect()
    }

    /// Says why a column that is mostly figures is text.
    pub fn warn_of_stray_text(&self) {
        for (name, shape) in self.iter() {
            if let Shape::Scalar(Values { lead_of_figures: 1.., first_text: Some(text), .. }) =
                shape
            {
                log::warn!(
                    "the CSV column {name:?} is text, since {text:?} is no number or ISO date"
                );
            }
        }
    }
}

impl FromIterator<(String, Shape)> for Object {
    fn from_iter<I: IntoIterator<Item = (String, Shape)>>(columns: I) -> Object {
        Object(columns.into_iter().collect())
    }
}
