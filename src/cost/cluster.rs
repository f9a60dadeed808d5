//! The cost of a query on a cluster's workers, against its cost on the coordinator alone.
//!
//! A stage's tasks share its work evenly, and then its rows cross the network. Neither the steps of a
//! stage nor the stages overlap. Each worker is like the coordinator, and has a link of its own.

use super::choice::MARGIN;
use super::{Estimate, Machine, Reading, Width, Workload};

/// The time that is assumed for connecting to a stage's workers, and for their planning of its tasks.
const STAGE_START: f64 = 5e-3;

/// One piece of a stage's work, over the rows of all its tasks.
#[derive(Clone, Debug)]
pub enum Job {
    /// Reading so many bytes from an object store.
    Fetch(f64),
    Scan(Reading),
    Operator(Workload),
    Write {
        rows: f64,
        width: Width,
    },
    /// A job that no GPU can do.
    OnCpu(Box<Job>),
}

/// How a stage's rows reach the tasks of the next.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// Each row goes to one of so many tasks on the workers.
    Shuffle(f64),
    /// Each row goes to all of so many tasks on the workers.
    Broadcast(f64),
    /// Each row goes to one process.
    Gather,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub tasks: f64,
    pub jobs: Vec<Job>,
    /// Whether one process would not do these jobs at all, as with the second sort of a sort by range.
    pub is_extra: bool,
    pub output_bytes: f64,
    pub route: Route,
}

/// A query that is cut into stages.
#[derive(Clone, Debug, Default)]
pub struct Stages {
    pub on_workers: Vec<Stage>,
    pub on_coordinator: Vec<Job>,
}

#[derive(Clone, Debug)]
pub struct Nodes {
    /// The machine that each node is, with nothing left to set up.
    pub machine: Machine,
    pub workers: f64,
    /// The bytes per second that each node can send, and receive at the same time.
    pub link_rate: f64,
    pub workers_have_gpus: bool,
    pub coordinator_has_gpu: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Spreading {
    pub alone: f64,
    /// Whether `alone` is the time of a coordinator that has a GPU.
    pub has_gpu: bool,
    pub spread: f64,
    /// The part of `spread` in which rows cross the network.
    pub sending: f64,
}

impl Spreading {
    pub fn pays(&self) -> bool {
        self.spread * MARGIN < self.alone
    }
}

impl Nodes {
    pub fn estimate(&self, stages: &Stages) -> Spreading {
        let has_gpu = self.coordinator_has_gpu;
        let last = self.work(&stages.on_coordinator, has_gpu);
        let mut total = Spreading { alone: last, has_gpu, spread: last, sending: 0.0 };
        for stage in &stages.on_workers {
            if !stage.is_extra {
                total.alone += self.work(&stage.jobs, has_gpu);
            }
            let (senders, sending) = (stage.tasks.min(self.workers), self.sending(stage));
            let work = self.work(&stage.jobs, self.workers_have_gpus) / senders;
            total.spread += STAGE_START + work + sending;
            total.sending += sending;
        }
        total
    }

    /// The time in which the busiest link carries its part of the rows of `stage`. Rows that stay on their
    /// worker cross no link.
    fn sending(&self, stage: &Stage) -> f64 {
        let senders = stage.tasks.min(self.workers);
        let share = match stage.route {
            Route::Gather => 1.0,
            Route::Shuffle(tasks) => {
                let receivers = tasks.min(self.workers);
                (1.0 - 1.0 / senders.max(receivers)) / senders.min(receivers)
            }
            Route::Broadcast(tasks) => (tasks.min(self.workers) / senders).max(1.0),
        };
        share * stage.output_bytes / self.link_rate
    }

    /// The time of `jobs` on one node, where each goes to the processor that is faster at it.
    fn work(&self, jobs: &[Job], has_gpu: bool) -> f64 {
        let machine = &self.machine;
        let seconds = |job: &Job| {
            let (gpu, cpu) = match job {
                Job::Fetch(bytes) => return bytes / self.link_rate,
                Job::OnCpu(job) => return self.work(std::slice::from_ref(job), false),
                Job::Scan(reading) => (machine.scan_on_gpu(reading), machine.scan_on_cpu(reading)),
                Job::Operator(workload) => (machine.on_gpu(workload), machine.on_cpu(workload)),
                Job::Write { rows, width } => {
                    let estimate = machine.estimate_write(*rows, *width, None);
                    (estimate.gpu, estimate.cpu)
                }
            };
            if has_gpu { gpu.min(cpu) } else { cpu }
        };
        jobs.iter().map(seconds).sum()
    }
}

impl Machine {
    /// The estimate for a task that only scans, and sends so many `rows`. If they are shuffled, the CPU moves
    /// each value to its partition, where the device's download gathers them in any case.
    pub fn estimate_scan_stage(
        &self,
        reading: &Reading,
        rows: f64,
        width: Width,
        is_shuffled: bool,
    ) -> Estimate {
        let (units, moved_rows) = (&self.profile.units, if is_shuffled { rows } else { 0.0 });
        let download = units.output + rows * width.bytes / self.profile.link.down.bandwidth;
        let moving = moved_rows * width.columns * units.stock_moved_value / self.cores;
        let gpu = self.scan_on_gpu(reading) + moved_rows * units.hashed_key + download;
        Estimate { rows, gpu, cpu: self.scan_on_cpu(reading) + moving }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes(workers: f64) -> Nodes {
        let machine = Machine {
            profile: Default::default(),
            cores: 16.0,
            has_context: true,
            free_pinned_bytes: f64::INFINITY,
            neighbours: 0.0,
        };
        Nodes {
            machine,
            workers,
            link_rate: 1e9,
            workers_have_gpus: true,
            coordinator_has_gpu: true,
        }
    }

    /// A scan of so many values in four tasks.
    fn scan(values: f64, output_bytes: f64, route: Route) -> Stages {
        let (upload_bytes, uncompressed_bytes) = (4.0 * values, 6.0 * values);
        let reading = Reading { values, upload_bytes, uncompressed_bytes, ..Reading::default() };
        let jobs = vec![Job::Scan(reading)];
        let stage = Stage { tasks: 4.0, jobs, is_extra: false, output_bytes, route };
        Stages { on_workers: vec![stage], on_coordinator: Vec::new() }
    }

    #[test]
    fn the_busiest_link_sets_the_time_of_sending() {
        for (workers, route, seconds) in [
            (4.0, Route::Gather, 16.0),
            (4.0, Route::Shuffle(4.0), 3.0), // Each worker keeps 1 GB of its 4.
            (4.0, Route::Shuffle(1.0), 12.0),
            (2.0, Route::Shuffle(4.0), 4.0),
            (1.0, Route::Shuffle(4.0), 0.0),
            (8.0, Route::Broadcast(2.0), 16.0),
            (8.0, Route::Broadcast(8.0), 32.0),
        ] {
            let sending = nodes(workers).estimate(&scan(1.0, 16e9, route)).sending;
            assert!((sending - seconds).abs() < 1e-9, "{sending} for {workers} and {route:?}");
        }
    }

    #[test]
    fn workers_pay_for_much_work_and_few_rows() {
        let (few_rows, all_rows) = (scan(1e9, 1e3, Route::Gather), scan(1e9, 8e9, Route::Gather));
        assert!(nodes(4.0).estimate(&few_rows).pays());
        assert!(!nodes(4.0).estimate(&scan(1e5, 1e3, Route::Gather)).pays());
        assert!(!nodes(4.0).estimate(&all_rows).pays());
        assert!(!nodes(1.0).estimate(&few_rows).pays());
        assert!(Nodes { coordinator_has_gpu: false, ..nodes(1.0) }.estimate(&few_rows).pays());
    }
}
