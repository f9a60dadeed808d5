//! Bounds the device memory of a scan's batches in flight, so that an operator that is short of
//! memory still has room to spill.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::batches::RowGroupBatch;
use super::scan_size::ScanSize;
use crate::columns::{DeviceSchema, Layout, is_text};
use crate::device::MAX_ROWS;

/// The budget is the memory limit divided by this.
const PART: usize = 3;
/// A permit stands for a KiB, since a semaphore grants fewer than 2^32 permits at once.
const UNIT: usize = 1 << 10;
/// Zstandard's scratch bytes for each uncompressed byte. A dictionary of integers takes 2.3.
const ZSTD_ROOM: f64 = 3.0;

pub struct ScanBudget {
    left: Arc<Semaphore>,
    all: usize,
    /// A batch up to this size may exceed the budget, and is then the scan's only one.
    largest: usize,
}

/// The device memory that one batch may hold.
pub struct BudgetPermit {
    /// Covers the upload and the decoder's scratch memory, until the batch is decoded.
    pub _decoding: OwnedSemaphorePermit,
    /// Covers the decoded columns, until the consumer asks for the next batch.
    pub decoded: OwnedSemaphorePermit,
}

impl ScanBudget {
    /// The budget of a scan that has this `share` among those that run at once.
    pub fn within(memory_limit: usize, share: f64) -> ScanBudget {
        let permits = |share: f64| ((memory_limit / PART / UNIT) as f64 * share) as u32 as usize;
        let all = permits(share);
        ScanBudget { left: Arc::new(Semaphore::new(all)), all, largest: permits(share.max(0.5)) }
    }

    /// Waits until `batch` fits the budget. Returns `None` if it never could. Filtering a row takes
    /// `scratch` bytes.
    pub async fn grant(
        &self,
        batch: &RowGroupBatch,
        columns: &[usize],
        encodings: &DeviceSchema,
        scratch: usize,
    ) -> Option<BudgetPermit> {
        let ScanSize { rows, on_gpu, cpu_column_bytes } = ScanSize::of(&batch.row_groups, columns);
        let (rows, pages) =
            (rows.min(MAX_ROWS), on_gpu.uncompressed_bytes as usize + cpu_column_bytes);
        let (mut values, mut heaps) = (0, 0);
        for encoding in &encodings.columns {
            let flat_type = encoding.flat_type();
            values += rows * Layout::of_flat(&flat_type).decoded_width();
            if is_text(&flat_type) {
                heaps = pages;
            }
        }
        let decoded = (values + heaps) / UNIT;
        let upload_and_scratch = (on_gpu.upload_bytes + ZSTD_ROOM * on_gpu.zstd_bytes) as usize;
        let all = decoded + (upload_and_scratch + pages) / UNIT;
        if all > self.largest {
            return None;
        }
        // The filter's share is an upper bound, so it keeps no batch off the device.
        let all = self.all.min(all + rows * scratch / UNIT);
        let mut permit = Arc::clone(&self.left).acquire_many_owned(all as u32).await.ok()?;
        Some(BudgetPermit { decoded: permit.split(decoded.min(all))?, _decoding: permit })
    }
}
