//! Encodes every Arrow type as a flat column, so that the layers above know only three layouts.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, RecordBatch, RecordBatchOptions};
use arrow::array::{ListArray, UInt32Array, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, SortOptions, can_cast_types, cast, cast_with_options, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};

use super::{Layout, elements, schema_without_views, with_valid_null_slots, without_views};
use crate::error::{Error, Result};

/// How one Arrow column is represented on the device.
#[derive(Clone)]
pub enum ColumnEncoding {
    Flat(DataType),
    /// A dictionary is stored as its rows' values, since each batch has a dictionary of its own.
    Dictionary(Box<ColumnEncoding>),
    /// Values are stored as `arrow-row` bytes, which compare as they do under the converter's
    /// options.
    Rows(Arc<RowConverter>),
    /// A list that the device has built from elements with the inner encoding. It is never
    /// uploaded.
    Elements(Box<ColumnEncoding>),
}

impl ColumnEncoding {
    /// The encoding of a column that is only moved, and never compared.
    pub fn payload(data_type: &DataType) -> Result<ColumnEncoding> {
        match data_type {
            DataType::Dictionary(_, values) => {
                // Views share the dictionary's bytes, and no offset can overflow.
                let values = match **values {
                    DataType::Utf8 => &DataType::Utf8View,
                    DataType::Binary => &DataType::BinaryView,
                    _ => values.as_ref(),
                };
                Ok(ColumnEncoding::Dictionary(Box::new(Self::payload(values)?)))
            }
            flat if Layout::of(flat).is_some() => Ok(ColumnEncoding::Flat(flat.clone())),
            nested => Self::rows(nested, SortOptions::default()),
        }
    }

    /// An encoding whose bytes, in ascending order, give the column's order under `options`.
    pub fn rows(data_type: &DataType, options: SortOptions) -> Result<ColumnEncoding> {
        let unsupported = || Error::Unsupported(format!("the GPU takes no column of {data_type}"));
        // arrow-row indexes a union's members by their type ids.
        let has_gaps = |part: &DataType| match part {
            DataType::Union(members, _) => {
                members.iter().zip(0..).any(|((id, _), place)| id != place)
            }
            _ => false,
        };
        if holds(data_type, has_gaps) {
            return Err(unsupported());
        }
        let field = SortField::new_with_options(data_type.clone(), options);
        let converter = RowConverter::new(vec![field]).map_err(|_| unsupported())?;
        // Dictionaries within a nested type come back as their values.
        let decoded = converter.convert_rows([])?.remove(0);
        if decoded.data_type() != data_type && !can_cast_types(decoded.data_type(), data_type) {
            return Err(unsupported());
        }
        Ok(ColumnEncoding::Rows(Arc::new(converter)))
    }

    /// Whether the encoded column has the same nulls and order as the original.
    pub fn keeps_order(&self) -> bool {
        match self {
            ColumnEncoding::Flat(_) => true,
            ColumnEncoding::Dictionary(values) => values.keeps_order(),
            ColumnEncoding::Rows(_) | ColumnEncoding::Elements(_) => false,
        }
    }

    pub fn flat_type(&self) -> DataType {
        match self {
            ColumnEncoding::Flat(data_type) => data_type.clone(),
            ColumnEncoding::Dictionary(values) => values.flat_type(),
            ColumnEncoding::Rows(_) | ColumnEncoding::Elements(_) => DataType::LargeBinary,
        }
    }

    pub fn flatten(&self, array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        match self {
            ColumnEncoding::Flat(data_type) => convert(&with_valid_null_slots(array), data_type),
            ColumnEncoding::Dictionary(encoding) => {
                let dictionary = array.as_any_dictionary();
                // Flatten whichever is shorter: the dictionary, or the rows' own values.
                if dictionary.values().len() <= array.len() && encoding.keeps_order() {
                    take(&encoding.flatten(dictionary.values())?, dictionary.keys(), None)
                } else {
                    encoding.flatten(&take(dictionary.values(), dictionary.keys(), None)?)
                }
            }
            ColumnEncoding::Rows(converter) => {
                let rows = converter.convert_columns(slice::from_ref(array))?;
                Ok(Arc::new(LargeBinaryArray::from_iter_values(rows.iter())))
            }
            ColumnEncoding::Elements(_) => unreachable!("concatenated lists only come down"),
        }
    }

    fn restore(&self, flat: &ArrayRef, field: &Field) -> Result<ArrayRef, ArrowError> {
        let data_type = field.data_type();
        match (self, data_type) {
            (ColumnEncoding::Elements(encoding), DataType::List(item)) => {
                let (offsets, values) = elements::split(flat.as_binary(), &encoding.flat_type())?;
                let (values, nulls) = (encoding.restore(&values, item)?, flat.nulls().cloned());
                Ok(Arc::new(ListArray::try_new(Arc::clone(item), offsets, values, nulls)?))
            }
            (ColumnEncoding::Dictionary(encoding), DataType::Dictionary(key_type, value_type)) => {
                let (keys, distinct) = number_distinct(flat)?;
                let values = Field::new("", DataType::clone(value_type), true);
                let values = encoding.restore(&take(flat, &distinct, None)?, &values)?;
                // In a column that is not nullable, a null can only stand among the values.
                let nulls = values.logical_nulls().filter(|_| field.is_nullable());
                let (keys, values) = match nulls {
                    Some(nulls) => with_null_keys(&keys, &values, &nulls)?,
                    None => (keys.into(), values),
                };
                let strict = CastOptions { safe: false, ..Default::default() };
                let keys = cast_with_options(&keys, key_type, &strict)
                    .map_err(|_| ArrowError::DictionaryKeyOverflowError)?;
                let dictionary = keys.into_data().into_builder().data_type(data_type.clone());
                Ok(make_array(dictionary.child_data(vec![values.into_data()]).build()?))
            }
            (ColumnEncoding::Rows(converter), _) => {
                let (parser, bytes) = (converter.parser(), flat.as_binary::<i64>());
                let rows = (0..bytes.len()).map(|row| parser.parse(bytes.value(row)));
                convert(&converter.convert_rows(rows)?[0], data_type)
            }
            _ => convert(flat, data_type),
        }
    }
}

/// Casts `array` unless it has the type already, in which case Arrow's `cast` would rebuild it.
pub fn convert(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    if array.data_type() == data_type { Ok(Arc::clone(array)) } else { cast(array, data_type) }
}

/// Numbers the distinct values of `flat`. Returns each row's number, and each number's first row.
fn number_distinct(flat: &ArrayRef) -> Result<(Vec<u32>, UInt32Array), ArrowError> {
    let converter = RowConverter::new(vec![SortField::new(flat.data_type().clone())])?;
    let rows = converter.convert_columns(slice::from_ref(flat))?;
    let (mut numbers, mut firsts) = (HashMap::new(), Vec::new());
    let keys = rows.iter().enumerate().map(|(row, value)| {
        *numbers.entry(value).or_insert_with(|| {
            firsts.push(row as u32);
            firsts.len() as u32 - 1
        })
    });
    Ok((keys.collect(), firsts.into()))
}

/// Moves the `nulls` of a dictionary's `values` to its keys. pyarrow and pandas take no others.
fn with_null_keys(
    keys: &[u32],
    values: &ArrayRef,
    nulls: &NullBuffer,
) -> Result<(UInt32Array, ArrayRef), ArrowError> {
    let kept = UInt32Array::from_iter_values(nulls.valid_indices().map(|index| index as u32));
    let mut renumbered = vec![None; values.len()];
    for (new, old) in (0..).zip(kept.values()) {
        renumbered[*old as usize] = Some(new);
    }
    Ok((keys.iter().map(|key| renumbered[*key as usize]).collect(), take(values, &kept, None)?))
}

/// Whether `data_type` or any type within it passes `test`.
pub fn holds(data_type: &DataType, test: impl Fn(&DataType) -> bool) -> bool {
    nameless([data_type.clone()]).flattened_fields().iter().any(|field| match field.data_type() {
        DataType::Dictionary(_, values) => test(values),
        other => test(other),
    })
}

/// Returns `None` unless `data_type` is a decimal.
pub fn precision_and_scale(data_type: &DataType) -> Option<(u8, i8)> {
    match *data_type {
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => Some((precision, scale)),
        _ => None,
    }
}

/// A schema for columns that are known by their positions, and may have nulls.
pub fn nameless(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let fields = types.into_iter().map(|data_type| Field::new("", data_type, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// A batch that keeps its rows even if it has no columns.
pub fn batch_of(
    schema: &SchemaRef,
    rows: usize,
    columns: Vec<ArrayRef>,
) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)
}

/// A schema, and how each of its columns is represented on the device.
pub struct DeviceSchema {
    pub schema: SchemaRef,
    pub columns: Vec<ColumnEncoding>,
}

impl DeviceSchema {
    pub fn new(schema: SchemaRef) -> Result<DeviceSchema> {
        let columns =
            schema.fields().iter().map(|field| ColumnEncoding::payload(field.data_type()));
        Ok(DeviceSchema { columns: columns.collect::<Result<_>>()?, schema })
    }

    /// The schema of the same rows, for a download that gives offsets in place of views.
    pub fn without_views(&self) -> DeviceSchema {
        let columns = self.columns.iter().map(|encoding| match encoding {
            ColumnEncoding::Flat(data_type) => ColumnEncoding::Flat(without_views(data_type)),
            other => other.clone(),
        });
        let schema = Arc::new(schema_without_views(&self.schema));
        DeviceSchema { schema, columns: columns.collect() }
    }

    /// Whether [`Self::restore`] has no work to do.
    pub fn is_flat(&self) -> bool {
        self.columns.iter().all(|encoding| matches!(encoding, ColumnEncoding::Flat(_)))
    }

    /// Decodes the leading `flat` columns into the schema's types. The result is one batch, unless
    /// a dictionary has more values than its key type can number.
    pub fn restore(&self, rows: usize, flat: &[ArrayRef]) -> Result<Vec<RecordBatch>> {
        let columns = self.columns.iter().zip(flat).zip(self.schema.fields());
        let columns = columns.map(|((encoding, flat), field)| encoding.restore(flat, field));
        match columns.collect() {
            Ok(columns) => Ok(vec![batch_of(&self.schema, rows, columns)?]),
            Err(ArrowError::DictionaryKeyOverflowError) if rows > 1 => {
                let part = |start, rows| {
                    let flat: Vec<_> = flat.iter().map(|array| array.slice(start, rows)).collect();
                    self.restore(rows, &flat)
                };
                Ok([part(0, rows / 2)?, part(rows / 2, rows - rows / 2)?].concat())
            }
            Err(error) => Err(error.into()),
        }
    }
}
