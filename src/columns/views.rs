//! Arrow's types with 64-bit offsets in place of string and binary views, which some libraries cannot
//! compute with.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema};

pub fn schema_without_views(schema: &Schema) -> Schema {
    let fields: Fields = schema.fields().iter().map(field_without_views).collect();
    Schema::new_with_metadata(fields, schema.metadata().clone())
}

/// The members of a union keep their views, since Arrow casts no unions.
pub fn without_views(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8View => LargeUtf8,
        BinaryView => LargeBinary,
        List(item) => List(field_without_views(item)),
        LargeList(item) => LargeList(field_without_views(item)),
        ListView(item) => ListView(field_without_views(item)),
        LargeListView(item) => LargeListView(field_without_views(item)),
        FixedSizeList(item, size) => FixedSizeList(field_without_views(item), *size),
        Struct(fields) => Struct(fields.iter().map(field_without_views).collect()),
        Map(entries, is_sorted) => Map(field_without_views(entries), *is_sorted),
        Dictionary(keys, values) => Dictionary(keys.clone(), Box::new(without_views(values))),
        RunEndEncoded(ends, values) => RunEndEncoded(Arc::clone(ends), field_without_views(values)),
        other => other.clone(),
    }
}

fn field_without_views(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(without_views(field.data_type())))
}
