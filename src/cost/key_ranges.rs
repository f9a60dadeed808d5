//! The cost of a sink that scans its input again for each range of its keys, in place of spilling runs.
//! The device holds the result of one range while it loads the next, and then works on that one alone.

use super::{Machine, Reading, Step, Workload};

/// A sink that has all its rows may take this share of the memory limit for its work.
const WHOLE_SHARE: f64 = 0.9;
/// The work on a range may take this share of it, which also holds one range's result and the next one's
/// rows. The rest is for the scan's batches and the consumer.
const RANGE_SHARE: f64 = 0.56;

/// One scan of an input that gives the same rows each time.
#[derive(Clone, Copy, Debug)]
pub struct Rescan {
    /// The rows before any filter.
    pub rows: f64,
    pub reading: Reading,
}

impl Step {
    /// The peak device memory of the work, as a multiple of the weight of its rows.
    pub fn peak_copies(&self) -> f64 {
        Workload::of(vec![*self], 1.0).device_bytes() / self.row_weight()
    }

    /// The greatest weight of rows that are worked on all at once, within this memory `limit`.
    pub fn heaviest_whole(&self, limit: f64) -> f64 {
        WHOLE_SHARE * limit / self.peak_copies()
    }

    /// The greatest weight of one key range.
    pub fn heaviest_range(&self, limit: f64) -> f64 {
        RANGE_SHARE * limit / self.peak_copies()
    }
}

impl Rescan {
    pub fn fits(&self, step: &Step, limit: f64) -> bool {
        self.rows * step.row_weight() <= step.heaviest_whole(limit)
    }
}

impl Machine {
    /// Whether the rows may not fit, and a scan for each range would then take less time than pinning
    /// host memory for runs, and moving them down and up again.
    pub fn prefers_key_ranges(&self, rescan: &Rescan, step: &Step, limit: f64) -> bool {
        let (link, host) = (&self.profile.link, &self.profile.host);
        let ranges = (rescan.rows * step.row_weight() / step.heaviest_range(limit)).ceil();
        let rates = [host.pin_bandwidth, link.down.bandwidth, link.up.bandwidth];
        let spilling: f64 = rates.iter().map(|rate| rescan.rows * step.input.bytes / rate).sum();
        let scanning = || self.warm().alone().scan_on_gpu(&rescan.reading);
        !rescan.fits(step, limit) && ranges * scanning() < spilling
    }
}
