//! The rows that the sink takes, which a GPU operator may leave on the device.

use std::ops::Range;

use datafusion::arrow::array::RecordBatch;

use crate::columns::bytes_of_rows;
use crate::error::Result;
use crate::exec::DeviceBatch;
use crate::tasks::blocking;

/// The rows in each batch that is downloaded.
const BATCH_ROWS: usize = 8192;

#[derive(Clone)]
pub enum Rows {
    Host(RecordBatch),
    /// Some of the rows of a batch, which they keep whole on the device.
    Device(DeviceBatch, Range<usize>),
}

impl Rows {
    pub fn len(&self) -> usize {
        match self {
            Rows::Host(batch) => batch.num_rows(),
            Rows::Device(_, range) => range.len(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Rows::Host(batch) => bytes_of_rows(batch),
            Rows::Device(batch, range) => batch.bytes().div_ceil(batch.rows()) * range.len(),
        }
    }

    pub fn device(&self) -> Option<usize> {
        match self {
            Rows::Host(_) => None,
            Rows::Device(batch, _) => Some(batch.device()),
        }
    }

    pub fn slice(&self, Range { start, end }: Range<usize>) -> Rows {
        match self {
            Rows::Host(batch) => Rows::Host(batch.slice(start, end - start)),
            Rows::Device(batch, range) => {
                Rows::Device(batch.clone(), range.start + start..range.start + end)
            }
        }
    }

    pub fn pick(&self, columns: &[usize]) -> Result<Rows> {
        Ok(match self {
            Rows::Host(batch) => Rows::Host(batch.project(columns)?),
            Rows::Device(batch, range) => Rows::Device(batch.pick(columns)?, range.clone()),
        })
    }

    /// The rows on the host. If the device has no memory to gather them, they come the slow way. Waits for
    /// the device.
    pub fn into_batches(self) -> Result<Vec<RecordBatch>> {
        let (batch, range) = match self {
            Rows::Host(batch) => return Ok(vec![batch]),
            Rows::Device(batch, range) => (batch, range),
        };
        let parts: Result<Vec<_>> =
            match batch.slice(range.clone()).and_then(|it| it.download(BATCH_ROWS)) {
                Err(reason) if reason.allows_fallback() => {
                    batch.read_range(range, BATCH_ROWS).collect()
                }
                download => download?.batches().collect(),
            };
        Ok(parts?.concat())
    }
}

/// All of `rows` as host batches.
pub async fn on_host(rows: Vec<Rows>) -> datafusion::error::Result<Vec<RecordBatch>> {
    let batches = blocking(|| rows.into_iter().map(Rows::into_batches).collect::<Result<Vec<_>>>());
    Ok(batches.await??.concat())
}
