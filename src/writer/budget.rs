//! The memory of one write, and how it is divided.

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};

const MOST_BYTES: usize = 2 << 30;
/// A write goes ahead with this much even if the pool has less to spare.
const LEAST_BYTES: usize = 256 << 10;

/// Up to a quarter of the pool, reserved for as long as the write lasts.
pub struct Budget(MemoryReservation);

impl Budget {
    pub fn reserve(context: &TaskContext) -> Budget {
        let pool = context.memory_pool();
        let mut bytes = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => MOST_BYTES.min(limit / 4),
            _ => MOST_BYTES,
        };
        let reservation = MemoryConsumer::new("FileSink").register(pool);
        while bytes > LEAST_BYTES && reservation.try_grow(bytes).is_err() {
            bytes /= 2;
        }
        reservation.resize(bytes.max(LEAST_BYTES));
        Budget(reservation)
    }

    /// The rows that one task groups by their folders.
    pub fn portion_bytes(&self) -> usize {
        (self.0.size() / 64).min(16 << 20)
    }

    /// The rows that wait for their chunks to fill. Any more are spilled.
    pub fn waiting_bytes(&self) -> usize {
        self.0.size() / 4
    }

    pub fn chunk_bytes(&self) -> usize {
        self.0.size() / 8
    }

    /// The chunks that are being encoded and appended.
    pub fn encoding_bytes(&self) -> usize {
        self.0.size() / 2
    }

    /// The bytes that wait for an object store, and again those on their way to it.
    pub fn upload_bytes(&self) -> usize {
        self.0.size() / 16
    }
}
