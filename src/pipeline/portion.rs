//! A result on its way to its consumer.

use arrow::array::RecordBatch;

use super::{Handover, IntoBatches, Landed, Leftover};
use crate::error::{Error, Result};

/// How the consumer would like the result.
#[derive(Clone, Copy)]
pub struct Wish {
    pub on_device: bool,
    pub batch_rows: usize,
}

/// Some of a result.
pub enum Portion<Rows = Landed> {
    /// Work was done that has no output yet. It is a chance to cancel.
    Nothing,
    Host(Rows),
    Device(Handover),
    /// The last: the first `wanted` rows of what the CPU makes of `rows`.
    Rest {
        reason: Error,
        rows: Vec<Leftover>,
        wanted: usize,
    },
}

/// Each step may wait for a device.
pub type Portions = Box<dyn Iterator<Item = Result<Portion>> + Send>;

impl Portion {
    pub fn into_batches(self) -> Result<Portion<Vec<RecordBatch>>> {
        Ok(match self {
            Portion::Nothing => Portion::Nothing,
            Portion::Host(rows) => Portion::Host(rows.into_batches()?),
            Portion::Device(rows) => Portion::Device(rows),
            Portion::Rest { reason, rows, wanted } => Portion::Rest { reason, rows, wanted },
        })
    }
}
