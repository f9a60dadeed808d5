//! Measures and compacts arrays that share their buffers with other arrays.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait, RecordBatch, make_array};
use arrow::datatypes::DataType;

use super::VIEW_BYTES;

/// Copies `array` with only its own strings. Views otherwise keep alive every buffer they share.
pub fn compacted(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        nested if nested.is_nested() && !matches!(nested, DataType::Dictionary(..)) => {
            let data = array.to_data();
            let children = data.child_data().iter().map(|it| compacted(&make_array(it.clone())));
            let children = children.map(|child| child.to_data()).collect();
            data.into_builder().child_data(children).build().map_or(Arc::clone(array), make_array)
        }
        _ => Arc::clone(array),
    }
}

/// Estimates the bytes that the rows of `batch` would take in buffers of their own.
pub fn bytes_of_rows(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| own_bytes(column)).sum()
}

fn own_bytes(array: &dyn Array) -> usize {
    let views = array.len() * VIEW_BYTES;
    match array.data_type() {
        DataType::Utf8View => views + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => views + array.as_binary_view().total_buffer_bytes_used(),
        DataType::List(_) => {
            list_bytes(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())
        }
        DataType::LargeList(_) => {
            list_bytes(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())
        }
        DataType::Map(..) => list_bytes(array.as_map().offsets(), array.as_map().entries()),
        DataType::FixedSizeList(..) => own_bytes(array.as_fixed_size_list().values()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|it| own_bytes(it)).sum(),
        DataType::Dictionary(..) => {
            let (keys, values) =
                (array.as_any_dictionary().keys(), array.as_any_dictionary().values());
            own_bytes(keys) + own_bytes(&values.slice(0, values.len().min(keys.len())))
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or(array.get_buffer_memory_size()),
    }
}

fn list_bytes<Offset: OffsetSizeTrait>(offsets: &[Offset], values: &dyn Array) -> usize {
    let (start, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    size_of_val(offsets) + own_bytes(&values.slice(start, end - start))
}
