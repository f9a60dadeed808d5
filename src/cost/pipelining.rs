//! The cost of a sort or a window that overlaps its transfers. Its batches are partitioned into ranges of
//! the key while later ones are uploaded, and each range is worked on while the one before it is downloaded.

use super::overlap::fastest;
use super::{Kind, Machine, Workload};

const MOST_RANGES: i32 = 8;
/// Each range may be this many times as large as the one before. Where the work is quicker than the
/// download, a small first range starts the link early, and the larger ones still keep up with it.
const GROWTHS: [f64; 3] = [1.0, 1.5, 2.0];

#[derive(Default)]
pub struct Pipelining {
    /// The share of the rows in each range. There are none if the work is best done all at once.
    pub shares: Vec<f64>,
    /// The time that this saves.
    pub saved: f64,
}

impl Machine {
    /// The best ranges for the last step of `workload`, whose batches each come from one of its sources.
    pub fn pipelining(&self, workload: &Workload) -> Pipelining {
        let (step, rows) = workload.stages().last().expect("a workload has a step");
        let has_ranges = matches!(step.kind, Kind::Sort | Kind::Window { partitioned: true, .. });
        let arrives_on_device =
            workload.starts_on_device || workload.reading.is_some() || workload.steps.len() > 1;
        if !has_ranges || step.keys.count == 0.0 || !arrives_on_device || workload.ends_on_device {
            return Pipelining::default();
        }
        let last =
            Workload { steps: vec![*step], rows, starts_on_device: true, ..workload.clone() };
        let (work, overhead) = (self.work(&last), self.work(&last.with_rows(1.0)));
        if work - overhead <= self.partitioning(&last, 2.0) {
            return Pipelining::default();
        }
        let download = self.download(&last, &self.packs(&last));

        let candidates = (2..=MOST_RANGES).flat_map(|count| GROWTHS.map(|it| geometric(count, it)));
        let candidates = candidates.map(|shares| {
            let work_on = |share: f64| overhead + share * (work - overhead);
            let side_by_side =
                shares.windows(2).map(|pair| (pair[0] * download).max(work_on(pair[1])));
            let seconds = self.partitioning(&last, shares.len() as f64)
                + work_on(shares[0])
                + side_by_side.sum::<f64>()
                + shares[shares.len() - 1] * download;
            Pipelining { shares, saved: work + download - seconds }
        });
        fastest([Pipelining::default()].into_iter().chain(candidates), |it| -it.saved)
    }

    /// The time of partitioning into so many `ranges` that the upload does not hide. That is the last
    /// batch's, or more if the batches are too small to keep up with the link.
    fn partitioning(&self, workload: &Workload, ranges: f64) -> f64 {
        let (units, width) = (&self.profile.units, &workload.steps[0].input);
        let (batches, bytes) = (workload.sources, workload.rows * width.bytes);
        let calls = (1.0 + width.texts) * units.round_trip + (5.0 + width.columns) * units.launch;
        // The gather of each range reads most of the batch's cache lines.
        let each = ranges * calls + self.sweep((ranges + 1.0) * bytes / batches);
        each.max(batches * each - bytes / self.profile.link.up.bandwidth)
    }
}

/// So many shares of a whole, each `growth` times the one before.
fn geometric(count: i32, growth: f64) -> Vec<f64> {
    let sizes = (0..count).map(|power| growth.powi(power));
    let whole: f64 = sizes.clone().sum();
    sizes.map(|size| size / whole).collect()
}
