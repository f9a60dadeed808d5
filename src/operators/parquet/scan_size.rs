//! What a scan has to read once it is pruned, and whether and how the GPU should do that.

use super::file::Origin;
use super::listing::RowGroup;
use crate::cost::{Estimate, Machine, Reading};
use crate::device::Resources;
use crate::error::Result;
use crate::files::{claimed_size, reading_of};
use crate::operators::parquet::io::ScanShape;
use crate::operators::{Decision, Settings};

/// This many queued transfers bridge a reader's delay. More would delay the decoder's own uploads.
const TRANSFERS_QUEUED: usize = 4;

/// A batch's upload takes at most the memory limit divided by this. Half a dozen batches must fit
/// the budget, and each needs several times its upload.
pub const BATCH_PART: usize = 160;

/// The rows and bytes that a scan, or one batch of it, has to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScanSize {
    pub rows: usize,
    /// The column chunks that the GPU decodes.
    pub on_gpu: Reading,
    /// The uncompressed bytes of the other column chunks, which the parquet crate decodes.
    pub cpu_column_bytes: usize,
}

impl ScanSize {
    /// Sums the sizes of `columns`, which index the scan's output, over `row_groups`.
    pub fn of<'a>(
        row_groups: impl IntoIterator<Item = &'a RowGroup>,
        columns: &[usize],
    ) -> ScanSize {
        let mut scan_size = ScanSize::default();
        for row_group in row_groups {
            scan_size.rows += row_group.rows;
            columns.iter().for_each(|column| scan_size.add(row_group, *column));
        }
        scan_size
    }

    fn add(&mut self, row_group: &RowGroup, column: usize) {
        let chunk = |leaf: &usize| row_group.metadata().column(*leaf);
        match &row_group.file.columns[column] {
            Origin::Gpu(leaf) if row_group.is_whole() => {
                self.on_gpu = [self.on_gpu, reading_of(chunk(leaf))].into_iter().sum();
            }
            Origin::Gpu(leaf) => {
                self.cpu_column_bytes += claimed_size(chunk(leaf).uncompressed_size())
            }
            Origin::Cpu(leaves) => {
                let sizes = leaves.iter().map(|leaf| claimed_size(chunk(leaf).uncompressed_size()));
                self.cpu_column_bytes += sizes.sum::<usize>();
            }
        }
    }
}

/// The cost model's view of a scan, which decides whether and how the GPU should decode it.
pub struct ScanCost {
    pub machine: Machine,
    reading: Reading,
    /// Whether the operator above is sure to run on the GPU.
    feeds_gpu: bool,
}

impl ScanCost {
    /// Describes the scan to the cost model, without starting the CUDA driver.
    pub fn new(scan_size: &ScanSize, settings: &Settings) -> Result<ScanCost> {
        let mut machine = settings.machine()?;
        // If the operator above runs on the GPU, it pays for the context in any case.
        let feeds_gpu = matches!(settings.decision, Some(Decision::Gpu(_)));
        machine.has_context |= feeds_gpu;
        Ok(ScanCost { machine, reading: scan_size.on_gpu, feeds_gpu })
    }

    /// The estimate for so many `rows`, which may take `cached_bytes` in the cache.
    pub fn estimate(&self, rows: usize, cached_bytes: Option<f64>) -> Estimate {
        let (machine, reading) = (self.machine.clone().alone(), &self.reading.cached(cached_bytes));
        // Rows that the CPU decodes for the GPU need an upload, which takes as long to start as a scan.
        let uploading = if self.feeds_gpu { machine.scan_on_gpu(&Reading::default()) } else { 0.0 };
        Estimate {
            rows: rows as f64,
            gpu: machine.scan_on_gpu(reading),
            cpu: machine.scan_on_cpu(reading) + uploading,
        }
    }

    /// Returns the scan's shape, and the seconds that the scan is predicted to take with it.
    pub fn shape(&self, resources: &Resources) -> (ScanShape, f64) {
        let affordable = resources.memory_limit.map_or(usize::MAX, |limit| limit / BATCH_PART);
        let pace = self.machine.scan_pace(&self.reading, affordable.max(1) as f64);
        let shape = ScanShape {
            readers: pace.readers,
            bypasses_cache: self.machine.bypasses_cache(&self.reading),
            transfer_bytes: pace.transfer_bytes as usize,
            transfers: TRANSFERS_QUEUED,
            batch_bytes: pace.batch_bytes as usize,
            streams: pace.streams,
        };
        // The machine's neighbours include the sinks of the scan's own query, which do not use the link.
        (shape, self.machine.clone().alone().scanning(&self.reading, &pace))
    }
}
