//! Ends a plan on the device: each column of its result becomes one array there, for another library.

use std::sync::Arc;

use datafusion::arrow::array::Array;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::common::not_impl_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::Plan;
use super::driver::Batch;
use super::gpu_exec::input;
use crate::device::{Buffer, Exported, Resources, Stream};
use crate::tasks::{blocking, join};

/// A column of a result in a GPU's memory: integers or floats, side by side, and none of them null.
#[expect(missing_debug_implementations, reason = "its values are not on the host")]
pub struct DeviceColumn {
    /// The column's name and type.
    pub field: FieldRef,
    /// The number of values.
    pub rows: usize,
    memory: Exported,
}

impl DeviceColumn {
    /// The device's number, as CUDA counts them.
    pub fn device(&self) -> usize {
        self.memory.device()
    }

    /// Where the values lie, or 0 if there are none. Any stream may read and write them at once, since
    /// dropping the column waits for all work on the device.
    pub fn address(&self) -> u64 {
        self.memory.address()
    }

    /// A copy on the same device. Waits for all work there.
    pub fn copy(&self) -> Result<DeviceColumn> {
        Ok(DeviceColumn { field: Arc::clone(&self.field), memory: self.memory.copy()?, ..*self })
    }
}

/// Runs `plan`, and leaves its result on the device of `resources`. Rows that a CPU operator gives are
/// uploaded.
pub async fn export(
    plan: Plan,
    resources: Resources,
    context: Arc<TaskContext>,
) -> Result<Vec<DeviceColumn>> {
    let schema = plan.schema();
    check_types(&schema)?;
    let stream =
        blocking(move || Stream::open(Resources { name: "a result", ..resources })).await??;
    let partitions = input(&plan, &context)?.open_all_on_device()?;
    let tasks = partitions.into_iter().map(|batches| {
        let task = SpawnedTask::spawn(batches.try_collect::<Vec<_>>());
        async { join(task).await? }
    });
    let batches: Vec<_> = try_join_all(tasks).await?.into_iter().flatten().collect();
    let columns = move || -> crate::Result<_> {
        let fields = schema.fields().iter().enumerate();
        fields.map(|(index, field)| concatenate(&stream, &batches, index, field)).collect()
    };
    Ok(blocking(columns).await??)
}

fn check_types(schema: &Schema) -> Result<()> {
    for field in schema.fields() {
        let (name, data_type) = (field.name(), field.data_type());
        if !data_type.is_integer() && !data_type.is_floating() {
            return not_impl_err!(
                "the column '{name}' is of type {data_type}, but only integers and floats can stay on \
                 the device. Cast it, or leave it out."
            );
        }
    }
    Ok(())
}

/// Lays the column at `index` of all `batches` end to end.
fn concatenate(
    stream: &Stream,
    batches: &[Batch],
    index: usize,
    field: &FieldRef,
) -> crate::Result<DeviceColumn> {
    let width = field.data_type().primitive_width().expect("the types have been checked");
    let rows = batches.iter().map(Batch::rows).sum();
    let memory = Exported::new(stream, rows * width, |stream, all| {
        let mut start = 0;
        for batch in batches.iter().filter(|batch| batch.rows() > 0) {
            let place = all.slice(start..start + batch.rows() * width);
            if copy_column(stream, batch, index, &place)? > 0 {
                let name = field.name();
                return Err(ArrowError::InvalidArgumentError(format!(
                    "the column '{name}' has nulls, which an array on the device cannot hold. Replace \
                     them with coalesce, or filter them out."
                ))
                .into());
            }
            start += place.len();
        }
        Ok(())
    })?;
    Ok(DeviceColumn { field: Arc::clone(field), rows, memory })
}

/// Fills `place` with the values of the column at `index` of `batch`, and returns how many are null.
fn copy_column(
    stream: &Stream,
    batch: &Batch,
    index: usize,
    place: &Buffer<u8>,
) -> crate::Result<usize> {
    match batch {
        Batch::Host(batch) => {
            let data = batch.column(index).to_data();
            let start = data.offset() * (place.len() / data.len());
            let values = data.buffers()[0].slice_with_length(start, place.len());
            stream.upload_all(vec![(values, place.clone())])?.wait()?;
            Ok(data.null_count())
        }
        Batch::Device(rows) => {
            let column = rows.column_on(stream, index)?;
            stream.copy(&column.values.slice(0..place.len()), place)?;
            let Some(validity) = &column.validity else { return Ok(0) };
            let valid = BooleanBuffer::new(stream.read(validity)?.into(), 0, rows.rows());
            Ok(rows.rows() - valid.count_set_bits())
        }
    }
}
