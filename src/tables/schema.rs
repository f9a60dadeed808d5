//! Unites the columns of a table's files by name, in types that lose nothing.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::{Field, FieldRef, Fields, Schema, TimeUnit};

/// The position of `name` among `names`: that of its exact spelling, or else of the only one that
/// differs from it in case alone.
pub fn find_name<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    names.clone().position(|other| other == name).or_else(|| {
        let mut alike = names.enumerate().filter(|(_, other)| is_alike(name, other));
        alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index)
    })
}

fn is_alike(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// For each of a `file`'s columns, the position of the `table`'s column that it fills, if any.
pub fn positions(file: &[&str], table: &[&str]) -> Vec<Option<usize>> {
    let exact = HashMap::<&str, usize>::from_iter(table.iter().copied().zip(0..));
    let position = |(own, name): (usize, &&str)| {
        let is_mutual = |index: &usize| find_name(table[*index], file.iter().copied()) == Some(own);
        let alike = || find_name(name, table.iter().copied()).filter(is_mutual);
        exact.get(name).copied().or_else(alike)
    };
    file.iter().enumerate().map(position).collect()
}

pub fn names(fields: &Fields) -> Vec<&str> {
    fields.iter().map(|field| field.name().as_str()).collect()
}

/// The metadata of `schema` that still holds for other rows. That of pandas describes an index.
pub fn own_metadata(schema: &Schema) -> HashMap<String, String> {
    let mut metadata = schema.metadata().clone();
    metadata.remove("pandas");
    metadata
}

/// `field`, with no metadata at any depth.
pub fn without_metadata(field: &Field) -> Field {
    let bare = |field: &FieldRef| Arc::new(without_metadata(field));
    let data_type = match field.data_type() {
        Struct(fields) => Struct(fields.iter().map(bare).collect()),
        List(item) => List(bare(item)),
        Map(entries, is_sorted) => Map(bare(entries), *is_sorted),
        other => other.clone(),
    };
    Field::new(field.name(), data_type, field.is_nullable())
}

/// The columns of the files so far.
#[derive(Default)]
pub struct Union {
    pub fields: Fields,
    /// For each column, the file that gave it its type.
    pub origins: Vec<String>,
}

impl Union {
    /// Fails with the conflict, if there is one.
    pub fn add(&mut self, file: &Fields, file_name: &str) -> Result<(), String> {
        if self.fields == *file {
            return Ok(());
        }
        let is_first = self.fields.is_empty();
        let (mut fields, mut is_present) = (self.fields.to_vec(), vec![false; self.fields.len()]);
        for (field, position) in file.iter().zip(positions(&names(file), &names(&self.fields))) {
            let Some(index) = position else {
                fields.push(if is_first { Arc::clone(field) } else { nullable(field) });
                self.origins.push(file_name.to_string());
                continue;
            };
            let conflict = || conflict(field, &fields[index], &self.origins[index]);
            let widened = widen_field(&fields[index], field).ok_or_else(conflict)?;
            if widened.data_type() != fields[index].data_type() {
                self.origins[index] = file_name.to_string();
            }
            (fields[index], is_present[index]) = (widened, true);
        }
        for (field, _) in fields.iter_mut().zip(is_present).filter(|(_, is_present)| !is_present) {
            *field = nullable(field);
        }
        self.fields = fields.into();
        Ok(())
    }
}

pub fn conflict(ours: &Field, theirs: &Field, their_file: &str) -> String {
    let (name, ours, theirs) = (ours.name(), ours.data_type(), theirs.data_type());
    format!(
        "its column {name} is of type {ours}, but of {theirs} in {their_file}, and no type holds the values of both"
    )
}

fn nullable(field: &FieldRef) -> FieldRef {
    Arc::new(Field::clone(field).with_nullable(true))
}

fn widen_field(a: &Field, b: &Field) -> Option<FieldRef> {
    let widened = a.clone().with_data_type(widen(a.data_type(), b.data_type())?);
    Some(Arc::new(widened.with_nullable(a.is_nullable() || b.is_nullable())))
}

/// As `widen`, for the items of lists and structs. No statistics vouch for their integers.
fn widen_item(a: &Field, b: &Field) -> Option<FieldRef> {
    let widened = widen_field(a, b)?;
    [a, b].iter().all(|it| !may_round(it.data_type(), widened.data_type())).then_some(widened)
}

/// Whether large values would change on their way from one type to the other.
pub fn may_round(from: &DataType, to: &DataType) -> bool {
    matches!(from, Int64 | UInt64) && to.is_floating()
}

/// The narrowest type that holds the values of both, save for those that `may_round`.
pub fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    let wider = || if a.primitive_width() >= b.primitive_width() { a.clone() } else { b.clone() };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => widen(values, other)?,
        _ if a.is_floating() && b.is_floating() => wider(),
        _ if a.is_integer() && b.is_integer() && a.is_signed_integer() == b.is_signed_integer() => {
            wider()
        }
        _ if a.is_integer() && b.is_integer() => {
            let (signed, unsigned) = if a.is_signed_integer() { (a, b) } else { (b, a) };
            let holding = match unsigned {
                UInt8 => Int16,
                UInt16 => Int32,
                UInt32 => Int64,
                _ => return Some(Decimal128(20, 0)),
            };
            widen(signed, &holding)?
        }
        _ if a.is_integer() && b.is_floating() || a.is_floating() && b.is_integer() => Float64,
        _ if a.is_numeric() && b.is_numeric() => {
            let ((a_whole, a_scale), (b_whole, b_scale)) = (digits(a)?, digits(b)?);
            let scale = a_scale.max(b_scale);
            match a_whole.max(b_whole) + scale {
                precision @ ..=38 => Decimal128(precision as u8, scale as i8),
                precision @ ..=76 => Decimal256(precision as u8, scale as i8),
                _ => return None,
            }
        }
        _ if a.is_string() && b.is_string() => first_of([Utf8View, LargeUtf8], a, b),
        _ if a.is_binary() && b.is_binary() => first_of([BinaryView, LargeBinary], a, b),
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (Date32 | Date64, Timestamp(unit, None)) | (Timestamp(unit, None), Date32 | Date64) => {
            Timestamp(*unit, None)
        }
        (Date32 | Date64, Date32 | Date64) => Date64,
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (Time32(a) | Time64(a), Time32(b) | Time64(b)) => match *a.max(b) {
            unit @ (TimeUnit::Second | TimeUnit::Millisecond) => Time32(unit),
            unit => Time64(unit),
        },
        (List(a), List(b)) => List(widen_item(a, b)?),
        (FixedSizeList(a, size), FixedSizeList(b, other)) if size == other => {
            FixedSizeList(widen_item(a, b)?, *size)
        }
        (LargeList(a), LargeList(b)) => LargeList(widen_item(a, b)?),
        // Between kinds of list, structs would be cast by position and not by name.
        _ if item(a)
            .zip(item(b))
            .is_some_and(|(a, b)| a.data_type() == b.data_type() || !a.data_type().is_nested()) =>
        {
            LargeList(widen_item(item(a)?, item(b)?)?)
        }
        (Struct(a), Struct(b)) => Struct(widen_struct(a, b)?),
        (Map(..), Map(..)) if a.equals_datatype(b) => a.clone(),
        _ => return None,
    })
}

fn first_of(preferred: [DataType; 2], a: &DataType, b: &DataType) -> DataType {
    let [best, other] = preferred;
    if *a == best || *b == best { best } else { other }
}

fn item(list: &DataType) -> Option<&FieldRef> {
    match list {
        List(item) | LargeList(item) | FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// The digits of an exact number before its point, and after it.
fn digits(number: &DataType) -> Option<(i16, i16)> {
    Some(match number {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        other => {
            let (precision, scale) = crate::columns::precision_and_scale(other)?;
            (i16::from(precision) - i16::from(scale), scale.into())
        }
    })
}

fn widen_struct(a: &Fields, b: &Fields) -> Option<Fields> {
    let ours = a.iter().map(|field| match b.find(field.name()) {
        Some((_, other)) => widen_item(field, other),
        None => Some(nullable(field)),
    });
    let new = b.iter().filter(|field| a.find(field.name()).is_none());
    ours.chain(new.map(|field| Some(nullable(field)))).collect()
}
