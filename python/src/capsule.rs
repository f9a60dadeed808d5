//! Arrow's C streams, as Python objects pass them. Buffers change hands without a copy.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, AsArray, RecordBatch, RecordBatchOptions, RecordBatchReader, make_array,
};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef, UnionMode};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use datafusion::arrow::ffi_stream::FFI_ArrowArrayStream;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use sortie::connection::with_valid_null_slots;

use crate::errors::DataError;

const NAME: &CStr = c"arrow_array_stream";

type Getter<T> = Option<unsafe extern "C" fn(*mut FFI_ArrowArrayStream, *mut T) -> c_int>;

pub fn export<'py>(
    py: Python<'py>,
    reader: impl RecordBatchReader + Send + 'static,
) -> PyResult<Bound<'py, PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), NAME)
}

/// Reads the stream to its end on this thread. A producer that needs the GIL takes it.
pub fn import(capsule: &Bound<PyCapsule>) -> PyResult<(SchemaRef, Vec<RecordBatch>)> {
    let (py, pointer) = (capsule.py(), capsule.pointer_checked(Some(NAME))?);
    // SAFETY: a capsule of this name holds a stream, and this leaves a released one in its place.
    let mut source = Source(unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) });
    let failed = |cause| DataError::new_err(format!("cannot read the stream as a table: {cause}"));
    let schema = py.detach(|| source.schema()).map_err(failed)?;
    let mut batches = Vec::new();
    while let Some(batch) = py.detach(|| source.next(&schema)).map_err(failed)? {
        py.check_signals()?;
        batches.push(batch);
    }
    Ok((schema, batches))
}

/// Like Arrow's own reader, which refuses Polars's columns of nulls.
struct Source(FFI_ArrowArrayStream);

impl Source {
    fn schema(&mut self) -> Result<SchemaRef, ArrowError> {
        let mut schema = FFI_ArrowSchema::empty();
        self.call(self.0.get_schema, &mut schema)?;
        Ok(Arc::new(Schema::try_from(&schema)?))
    }

    fn next(&mut self, schema: &SchemaRef) -> Result<Option<RecordBatch>, ArrowError> {
        let mut array = FFI_ArrowArray::empty();
        self.call(self.0.get_next, &mut array)?;
        if array.is_released() {
            return Ok(None);
        }
        let row_type = DataType::Struct(schema.fields().clone());
        // SAFETY: the producer promises arrays of the stream's schema.
        let rows = unsafe {
            drop_buffers_of_nulls(&mut array, &row_type);
            from_ffi_and_data_type(array, row_type)?
        };
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        if rows.null_count() > 0 {
            return Err(ArrowError::CDataInterface("a whole row of it is null".to_string()));
        }
        let columns = make_array(window(&rows, 0, rows.len())).as_struct().columns().to_vec();
        RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options).map(Some)
    }

    fn call<T>(&mut self, getter: Getter<T>, out: &mut T) -> Result<(), ArrowError> {
        let getter = getter.filter(|_| self.0.release.is_some());
        let failed = |cause: &str| ArrowError::CDataInterface(cause.to_string());
        // SAFETY: the stream is not released, and its message lasts until the next call.
        unsafe {
            if getter.ok_or_else(|| failed("it has been read already"))?(&mut self.0, out) == 0 {
                return Ok(());
            }
            let message = self.0.get_last_error.map(|get| get(&mut self.0));
            let message = message.filter(|it| !it.is_null()).map(|it| CStr::from_ptr(it));
            Err(failed(&message.unwrap_or(c"its producer failed").to_string_lossy()))
        }
    }
}

/// These rows of an imported array, in a form that the Rust library reads rightly.
///
/// That library takes a struct's offset twice if the struct is within another, a list of fixed size
/// or a sparse union. So the offsets of those types are moved down to their children.
fn window(data: &ArrayData, start: usize, len: usize) -> ArrayData {
    let first = data.offset() + start;
    let mut buffers = data.buffers().to_vec();
    let children_in_a_row = match data.data_type() {
        DataType::Struct(_) => Some(1),
        DataType::FixedSizeList(_, size) => Some(*size as usize),
        DataType::Union(_, UnionMode::Sparse) => {
            buffers[0] = buffers[0].slice(first);
            Some(1)
        }
        _ => None,
    };
    let children = data.child_data().iter().map(|child| match children_in_a_row {
        Some(count) => window(child, first * count, len * count),
        None => window(child, 0, child.len()),
    });
    let rows = ArrayData::builder(data.data_type().clone())
        .len(len)
        .offset(if children_in_a_row.is_some() { 0 } else { first })
        .nulls(data.nulls().map(|nulls| nulls.slice(start, len)))
        .buffers(buffers)
        .child_data(children.collect());
    // SAFETY: these are some of the producer's rows, in its own buffers.
    let rows = unsafe { rows.build_unchecked() };
    match rows.data_type().is_nested() {
        true => rows,
        false => with_valid_null_slots(&make_array(rows)).to_data(),
    }
}

/// An array of type Null has no buffers, but Polars counts one.
///
/// # Safety
///
/// `array` must be of `data_type`.
unsafe fn drop_buffers_of_nulls(array: &mut FFI_ArrowArray, data_type: &DataType) {
    let children = match data_type {
        DataType::Null => {
            array.n_buffers = 0;
            return;
        }
        DataType::Struct(fields) => fields.as_ref(),
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => slice::from_ref(item),
        _ => return,
    };
    for (i, child) in children.iter().enumerate().take(array.num_children()) {
        // SAFETY: the array has that many children, each of its field's type.
        unsafe { drop_buffers_of_nulls(&mut **array.children.add(i), child.data_type()) }
    }
}
