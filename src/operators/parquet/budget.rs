//! Bounds the device memory of the batches that a scan has under way, so that an operator that is
//! short of it still has room to make more.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::batches::RowGroupBatch;
use super::scan_size::ScanSize;
use crate::columns::{DeviceSchema, Layout, is_text};
use crate::device::MAX_ROWS;

/// Of the memory limit.
const PART: usize = 3;
/// Permits are KiB, since one may ask for only 2^32 of them.
const UNIT: usize = 1 << 10;
/// For the literals and sequences behind a byte. A dictionary of integers takes 2.3.
const ZSTD_ROOM: usize = 3;

pub struct ScanBudget {
    left: Arc<Semaphore>,
    all: usize,
}

/// What one batch may hold.
pub struct BudgetPermit {
    /// Until it is decoded.
    pub _decoding: OwnedSemaphorePermit,
    /// Until its consumer asks for the next.
    pub decoded: OwnedSemaphorePermit,
}

impl ScanBudget {
    pub fn within(memory_limit: usize) -> ScanBudget {
        let all = (memory_limit / PART / UNIT).min(u32::MAX as usize);
        ScanBudget { left: Arc::new(Semaphore::new(all)), all }
    }

    /// Waits for earlier batches to be consumed. `None` for one that could never fit.
    pub async fn grant(
        &self,
        batch: &RowGroupBatch,
        columns: &[usize],
        encodings: &DeviceSchema,
    ) -> Option<BudgetPermit> {
        let scan_size = ScanSize::of(&batch.row_groups, columns);
        let pages = scan_size.uncompressed_bytes + scan_size.cpu_column_bytes;
        let (mut values, mut heaps) = (0, 0);
        for encoding in &encodings.columns {
            let flat_type = encoding.flat_type();
            values += scan_size.rows.min(MAX_ROWS) * Layout::of_flat(&flat_type).decoded_width();
            if is_text(&flat_type) {
                heaps = pages;
            }
        }
        let decoded = (values + heaps) / UNIT;
        let all =
            decoded + (scan_size.upload_bytes + pages + ZSTD_ROOM * scan_size.zstd_bytes) / UNIT;
        if all > self.all {
            return None;
        }
        let mut permit = Arc::clone(&self.left).acquire_many_owned(all as u32).await.ok()?;
        Some(BudgetPermit { decoded: permit.split(decoded)?, _decoding: permit })
    }
}
