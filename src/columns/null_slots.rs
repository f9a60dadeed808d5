//! Arrow's format allows any bytes under a null, and other libraries leave some there. The Rust
//! library's kernels read those slots as they do the others, and so does staging.

use std::sync::Arc;

use arrow::array::OffsetSizeTrait;
use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, GenericStringArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ByteViewType, DataType};

/// `array` itself, or a copy with empty null slots if any of them holds no valid string.
pub fn with_valid_null_slots(array: &ArrayRef) -> ArrayRef {
    let rebuilt =
        array.nulls().filter(|nulls| nulls.null_count() > 0).and_then(|valid| {
            match array.data_type() {
                DataType::Utf8View => rebuilt_views(array.as_string_view(), &!valid.inner()),
                DataType::BinaryView => rebuilt_views(array.as_binary_view(), &!valid.inner()),
                DataType::Utf8 => rebuilt_text(array.as_string::<i32>(), &!valid.inner()),
                DataType::LargeUtf8 => rebuilt_text(array.as_string::<i64>(), &!valid.inner()),
                _ => None,
            }
        });
    rebuilt.unwrap_or_else(|| Arc::clone(array))
}

fn rebuilt_views<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    nulls: &BooleanBuffer,
) -> Option<ArrayRef> {
    let views = nulls.set_indices().map(|row| array.views()[row]).filter(|view| *view != 0);
    let slots =
        GenericByteViewArray::<T>::try_new(views.collect(), array.data_buffers().to_vec(), None);
    slots.is_err().then(|| Arc::new(array.iter().collect::<GenericByteViewArray<T>>()) as _)
}

fn rebuilt_text<O: OffsetSizeTrait>(
    array: &GenericStringArray<O>,
    nulls: &BooleanBuffer,
) -> Option<ArrayRef> {
    let (offsets, bytes) = (array.value_offsets(), array.value_data());
    let slot = |row: usize| &bytes[offsets[row].as_usize()..offsets[row + 1].as_usize()];
    let has_garbage = nulls.set_indices().any(|row| str::from_utf8(slot(row)).is_err());
    has_garbage.then(|| Arc::new(array.iter().collect::<GenericStringArray<O>>()) as _)
}
