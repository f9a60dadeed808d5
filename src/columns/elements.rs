//! Reads lists as `kernels/elements.cu` writes them. Each list is one binary value, in which every
//! element is its length in 4 bytes (all ones for a null) and then its value.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, LargeBinaryArray, NullArray, make_array};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use super::Layout;

/// The offsets of `lists`, and their elements, which are of the flat type `data_type`.
pub fn split(
    lists: &LargeBinaryArray,
    data_type: &DataType,
) -> Result<(OffsetBuffer<i32>, ArrayRef), ArrowError> {
    let mut elements = Vec::new();
    let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| {
        let (mut rest, before) = (list.unwrap_or_default(), elements.len());
        while let Some((header, after)) = rest.split_first_chunk() {
            let length = usize::try_from(i32::from_le_bytes(*header)).ok();
            elements.push(length.map(|length| &after[..length]));
            rest = &after[length.unwrap_or(0)..];
        }
        elements.len() - before
    }));
    let elements: ArrayRef = match Layout::of_flat(data_type) {
        _ if *data_type == DataType::Null => Arc::new(NullArray::new(elements.len())),
        // True is one byte, and false none.
        Layout::Bits => Arc::new(
            elements.iter().map(|bytes| Some(!(*bytes)?.is_empty())).collect::<BooleanArray>(),
        ),
        Layout::Strings { .. } => {
            let large =
                if data_type.is_string() { DataType::LargeUtf8 } else { DataType::LargeBinary };
            cast(&cast(&LargeBinaryArray::from(elements), &large)?, data_type)?
        }
        Layout::Fixed { width } => {
            let (mut values, zeros) = (Vec::with_capacity(elements.len() * width), vec![0; width]);
            elements.iter().for_each(|bytes| values.extend_from_slice(bytes.unwrap_or(&zeros)));
            let nulls: NullBuffer = elements.iter().map(Option::is_some).collect();
            let data = ArrayData::builder(data_type.clone()).len(elements.len()).nulls(Some(nulls));
            make_array(data.add_buffer(Buffer::from_vec(values)).align_buffers(true).build()?)
        }
    };
    Ok((offsets, elements))
}
