//! Work as the model sees it: sizes and kinds, with no data.

use super::Reading;

/// The bytes per row of the narrowed columns: `wide` in Arrow, and `narrow` on the link.
#[derive(Clone, Copy, Debug, Default)]
pub struct Narrowable {
    pub wide: f64,
    pub narrow: f64,
}

/// The bytes that a sort needs per row: two copies of its word and its number, and marks for ties.
pub(super) const SORTING_BYTES: f64 = 32.0;

/// A chain of operators between which the rows would stay on the device.
#[derive(Clone, Debug)]
pub struct Workload {
    pub rows: f64,
    pub batch_rows: f64,
    /// The number of partitions that the rows arrive in.
    pub sources: f64,
    /// The number of partitions that stock operators would spread the rows over.
    pub partitions: f64,
    /// The operators, from the bottom of the plan up. There is at least one.
    pub steps: Vec<Step>,
    /// The Parquet scan below, if the GPU could decode it too.
    pub reading: Option<Reading>,
    pub starts_on_device: bool,
    pub ends_on_device: bool,
    /// The result's columns that are narrowed for download. It is zero until they are measured.
    pub narrowable: Narrowable,
}

/// One operator of a workload.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub kind: Kind,
    /// The keys to sort by. There are none if the rows arrive in order.
    pub keys: Keys,
    pub input: Width,
    pub output: Width,
    /// The fraction of the input rows that the operator outputs.
    pub kept: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Sort,
    TopK(f64),
    /// A window operator, with the numbers of its functions that are lookups, scans and tree walks.
    Window {
        partitioned: bool,
        rankings: f64,
        scans: f64,
        trees: f64,
        /// Whether every function is over all rows, and so has one value.
        are_totals: bool,
    },
    /// A GROUP BY by sorting.
    Groups {
        aggregates: f64,
    },
    /// A GROUP BY by hashing, with the numbers of its states and of its grouping sets.
    Aggregate {
        states: f64,
        sets: f64,
    },
    /// The two sides of a hash join.
    Build,
    Probe,
    /// A breadth-first search. Its rows are edges, and its key is one of their ends.
    Search {
        both_ways: bool,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Keys {
    pub count: f64,
    /// The number of keys that are strings.
    pub texts: f64,
    /// The bits in which rows differ, strings included.
    pub bits: f64,
}

/// The columns and bytes of one row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Width {
    pub columns: f64,
    /// The number of string columns. `texts` counts those with strings too long for their views.
    pub strings: f64,
    pub texts: f64,
    pub bytes: f64,
}

impl Step {
    pub fn rows_out(&self, rows: f64) -> f64 {
        match self.kind {
            Kind::TopK(limit) => limit.min(rows),
            _ => (rows * self.kept).ceil(),
        }
    }
}

impl Workload {
    /// A workload from one partition on the host back to the host, in DataFusion's default batches.
    pub fn of(steps: Vec<Step>, rows: f64) -> Workload {
        Workload {
            rows,
            batch_rows: 8192.0,
            sources: 1.0,
            partitions: 1.0,
            steps,
            reading: None,
            starts_on_device: false,
            ends_on_device: false,
            narrowable: Narrowable::default(),
        }
    }

    pub fn with_rows(&self, rows: f64) -> Workload {
        Workload { rows, ..self.clone() }
    }

    /// Each step, with the rows that it takes.
    pub fn stages(&self) -> impl Iterator<Item = (&Step, f64)> {
        self.steps.iter().scan(self.rows.max(1.0), |rows, step| {
            Some((step, std::mem::replace(rows, step.rows_out(*rows).max(1.0))))
        })
    }

    /// The rows of the result, and their width.
    pub fn result(&self) -> (f64, Width) {
        let (last, rows) = self.stages().last().expect("a workload has a step");
        (last.rows_out(rows).max(1.0), last.output)
    }

    /// Estimates the peak device memory: the input twice while it is concatenated or gathered, or
    /// the input and two copies of the words that are sorted.
    pub fn device_bytes(&self) -> f64 {
        let each = self.stages().map(|(step, rows)| {
            let (input, sorting) = (step.input.bytes, SORTING_BYTES);
            match step.kind {
                Kind::Sort | Kind::Build | Kind::Search { .. } => {
                    rows * (input + input.max(sorting))
                }
                Kind::TopK(limit) => rows.min(4.0 * limit) * (2.0 * input + sorting),
                Kind::Aggregate { .. } => 4.0 * step.rows_out(rows) * (3.0 * input + sorting),
                _ => rows * (2.0 * input + step.output.bytes.max(sorting)),
            }
        });
        each.fold(0.0, f64::max)
    }

    pub fn batches(&self, rows: f64) -> f64 {
        (rows / self.batch_rows).ceil().max(1.0)
    }

    /// The number of sources that have any rows, if batches are full.
    pub fn busy_sources(&self) -> f64 {
        self.sources.min(self.batches(self.rows))
    }
}
