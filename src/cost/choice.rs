//! Chooses between the GPU and the CPU.

use super::{Kind, Machine, Reading, Workload};

/// How much faster the GPU must look, since leaving a query as it was is the smaller mistake.
pub(super) const MARGIN: f64 = 1.1;

/// A filter has a thread for each row group of its scan, which has about this many rows.
const ROWS_PER_THREAD: f64 = 1e5;

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub rows: f64,
    pub gpu: f64,
    pub cpu: f64,
}

impl Estimate {
    pub fn favours_gpu(&self) -> bool {
        self.gpu * MARGIN < self.cpu
    }
}

impl Machine {
    pub fn estimate(&self, workload: &Workload) -> Estimate {
        Estimate { rows: workload.rows, gpu: self.on_gpu(workload), cpu: self.on_cpu(workload) }
    }

    /// The estimate for a tree of operators, one workload for each, over these Parquet scans. Of their
    /// uploads, `shared_bytes` repeat an earlier scan's. On the GPU the scans run as one, and joins probe meanwhile.
    pub fn estimate_tree(
        &self,
        workloads: &[Workload],
        readings: &[Reading],
        shared_bytes: f64,
    ) -> Estimate {
        let open = Machine { has_context: true, ..self.clone() };
        let mut tree = Estimate { rows: 0.0, gpu: self.context(), cpu: 0.0 };
        let mut probing = 0.0;
        for workload in workloads {
            let Estimate { rows, gpu, cpu } = open.estimate(workload);
            (tree.rows, tree.cpu) = (tree.rows.max(rows), tree.cpu + cpu);
            match workload.steps[0].kind {
                Kind::Probe => probing += gpu,
                _ => tree.gpu += gpu,
            }
        }
        let all: Reading = readings.iter().copied().sum();
        let once = Reading { upload_bytes: (all.upload_bytes - shared_bytes).max(0.0), ..all };
        let scanning: f64 = readings.iter().map(|reading| self.scan_on_cpu(reading)).sum();
        tree.gpu += open.scan_on_gpu(&once).min(scanning).max(probing);
        Estimate { cpu: tree.cpu + scanning, ..tree }
    }

    /// The CPU's time to test so many `rows` against a condition of so many `terms`. The GPU's is negligible.
    pub fn filter_on_cpu(&self, rows: f64, terms: f64) -> f64 {
        let threads = self.cores.min((rows / ROWS_PER_THREAD).max(1.0));
        rows * terms * self.profile.units.stock_evaluated_term / threads
    }

    /// The estimate for about the fewest rows, up to `most`, with which the GPU wins.
    pub fn break_even(&self, workload: &Workload, most: f64) -> Option<Estimate> {
        let at = |rows: f64| self.estimate(&workload.with_rows(rows.round()));
        let (mut losing, mut winning) = (1.0, Some(at(most)).filter(Estimate::favours_gpu)?);
        while winning.rows > 1.2 * losing + 1.0 {
            match at((losing * winning.rows).sqrt().ceil().min(winning.rows - 1.0)) {
                middle if middle.favours_gpu() => winning = middle,
                middle => losing = middle.rows,
            }
        }
        Some(winning)
    }
}
