//! Sorts, segmented sorts, prefix scans and breadth-first search on Arrow data, for programs that
//! do not use DataFusion.
//!
//! All are methods of [`Gpu`]. They run there or return an [`Error`](crate::Error); there is no CPU
//! fallback. All sorts are stable, and order values as Arrow's own do. Results lie in pinned memory,
//! which returns to a pool when they are dropped.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::array::{ArrayRef, Int32Array, RecordBatch};
//! use arrow::compute::SortOptions;
//! use sortie::compute::{Gpu, SortKey};
//!
//! let n: ArrayRef = Arc::new(Int32Array::from(vec![3, 1, 2]));
//! let batch = RecordBatch::try_from_iter([("n", n)])?;
//! let by_n = [SortKey::new(0, SortOptions::default())];
//!
//! let gpu = Gpu::open(0)?.with_memory_limit(1 << 30);
//! assert_eq!(gpu.sort(&batch, &by_n, None)?["n"].as_ref(), &Int32Array::from(vec![1, 2, 3]));
//! assert_eq!(gpu.sort_to_indices(&batch, &by_n, None)?.values(), &[1, 2, 0]);
//! # Ok::<(), sortie::Error>(())
//! ```

mod bfs;
mod scan;
mod sort;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;

pub use self::bfs::BfsOptions;
pub use self::scan::ScanOptions;
pub use crate::algorithms::{ScanOperator, SortKey};
use crate::device::{Resources, Stream};
use crate::error::Result;
use crate::exec::{Shard, SinkPlan, Sizing, Uploader, machine};

/// A device, and how much memory work on it may take. Its methods block until they are done, and
/// may be called from several threads at once.
#[derive(Clone, Debug)]
pub struct Gpu {
    resources: Resources,
}

impl Gpu {
    /// Opens GPU number `device`, as CUDA counts them. The error is [`NoGpu`](crate::Error::NoGpu)
    /// if there is none that can be used.
    pub fn open(device: usize) -> Result<Gpu> {
        let resources = Resources { device, name: "sortie::compute", ..Resources::default() };
        Stream::open(resources).map(|_| Gpu { resources })
    }

    /// Fails work that would take this process's memory on the device past `bytes`. The default is
    /// nine tenths of what other programs leave free, and on an integrated GPU at most half of the
    /// host memory that the process may use.
    #[must_use]
    pub fn with_memory_limit(mut self, bytes: usize) -> Gpu {
        self.resources.memory_limit = Some(bytes);
        self
    }

    /// Uses slower, pageable memory once this process's pinned memory, results included, reaches
    /// `bytes`. The default is a quarter of the host memory that the process may use.
    #[must_use]
    pub fn with_pinned_limit(mut self, bytes: usize) -> Gpu {
        self.resources.pinned_limit = Some(bytes);
        self
    }

    fn load(
        &self,
        plan: SinkPlan,
        batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>>,
        keys: &[SortKey],
        compact: bool,
    ) -> Result<Arc<Shard>> {
        let sizing = Sizing::plain(machine(self.resources.device, None)?, &plan);
        let shard = Shard::start(Arc::new(plan), self.resources, sizing)?;
        feed(&shard, batches, keys, compact).map(|()| shard)
    }
}

fn feed(
    shard: &Arc<Shard>,
    batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>>,
    keys: &[SortKey],
    compact: bool,
) -> Result<()> {
    let batches = batches.into_iter().take_while(|_| shard.plan.limit > 0);
    let batches = batches.map(|batch| Ok(batch?.with_schema(shard.plan.payload.schema.clone())?));
    Uploader::send_all(shard, batches, &columns_of(keys), compact)
}

fn invalid(problem: String) -> crate::Error {
    ArrowError::InvalidArgumentError(problem).into()
}

fn checked(offsets: &[u32], rows: usize) -> Result<&[u32]> {
    let spans_all =
        offsets.first() == Some(&0) && offsets.last().is_some_and(|end| *end as usize == rows);
    match spans_all && offsets.is_sorted() {
        true => Ok(offsets),
        false => Err(invalid(format!("offsets must ascend from 0 to the number of rows, {rows}"))),
    }
}

fn columns_of(keys: &[SortKey]) -> Vec<usize> {
    keys.iter().map(|key| key.column).collect()
}
