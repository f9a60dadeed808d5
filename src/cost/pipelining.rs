//! The cost of a sort or a window that overlaps its transfers. Its batches are partitioned into ranges of
//! the key while later ones are uploaded, and each range is worked on while the one before it is downloaded.

use super::overlap::{fastest, overlapped};
use super::{Kind, Machine, Workload};

/// Pipelines with more ranges than this were measured to be no faster.
const MOST_RANGES: usize = 4;

pub struct Pipelining {
    /// How many ranges of equal size there are. With one, the work is done all at once.
    pub ranges: usize,
    /// The time that this saves.
    pub saved: f64,
}

const ALL_AT_ONCE: Pipelining = Pipelining { ranges: 1, saved: 0.0 };

impl Machine {
    /// The best ranges for the last step of `workload`, whose batches each come from one of its sources.
    pub fn pipelining(&self, workload: &Workload) -> Pipelining {
        let (step, rows) = workload.stages().last().expect("a workload has a step");
        let has_ranges = matches!(step.kind, Kind::Sort | Kind::Window { partitioned: true, .. });
        let arrives_on_device =
            workload.starts_on_device || workload.reading.is_some() || workload.steps.len() > 1;
        if !has_ranges || step.keys.count == 0.0 || !arrives_on_device || workload.ends_on_device {
            return ALL_AT_ONCE;
        }
        let last =
            Workload { steps: vec![*step], rows, starts_on_device: true, ..workload.clone() };
        let (work, overhead) = (self.work(&last), self.work(&last.with_rows(1.0)));
        if work - overhead <= self.partitioning(&last, 2.0) {
            return ALL_AT_ONCE;
        }
        let download = self.download(&last, &self.packs(&last));
        // The download gathers its rows on the device, so that part of it counts in the device's stage too.
        let gather = self.gather(step, rows, step.rows_out(rows)).min(download);

        let seconds = |ranges: &usize| {
            let ranges = *ranges as f64;
            let stages = [overhead + (work - overhead + gather) / ranges, download / ranges];
            // The work on the first range has no gather beside it.
            self.partitioning(&last, ranges) + overlapped(&stages, ranges, 2) - gather / ranges
        };
        let ranges = fastest(2..=MOST_RANGES, seconds);
        let saved = work + download - seconds(&ranges);
        if saved > 0.0 { Pipelining { ranges, saved } } else { ALL_AT_ONCE }
    }

    /// The time of partitioning into so many `ranges` that the upload does not hide. That is the last
    /// batch's, or more if the batches are too small to keep up with the link.
    fn partitioning(&self, workload: &Workload, ranges: f64) -> f64 {
        let (units, width) = (&self.profile.units, &workload.steps[0].input);
        let (batches, bytes) = (workload.sources, workload.rows * width.bytes);
        let calls = (1.0 + width.texts) * units.round_trip + (5.0 + width.columns) * units.launch;
        // The gather of each range reads most of the batch's cache lines.
        let each = ranges * calls + self.sweep((ranges + 1.0) * bytes / batches);
        units.pipeline + each.max(batches * each - bytes / self.profile.link.up.bandwidth)
    }
}
