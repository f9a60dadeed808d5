//! Queries that between them exercise every unit cost, timed on the GPU and on the CPU.

use std::sync::Arc;
use std::time::Instant;

use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};

use super::table::random_table;
use crate::cost::{Keys, Kind, Sample, Step, Width, Workload};
use crate::operators::{GpuExec, Plan};
use crate::planner::{GpuOptions, Placement, SessionStateBuilderExt};
use crate::tasks::blocking;

pub const SIZES: [usize; 5] = [1 << 11, 1 << 14, 1 << 17, 1 << 20, 1 << 23];

/// The queries, each with its `gpu.chunk_rows`. Small chunks reveal the fixed cost of a chunk.
const QUERIES: [(&str, usize); 15] = [
    ("SELECT a FROM t ORDER BY a", 0),
    ("SELECT a, b FROM t ORDER BY b", 1 << 14),
    ("SELECT a, b, few, many, x, tag FROM t ORDER BY few, a", 0),
    ("SELECT words, few FROM t ORDER BY words", 0),
    ("SELECT * FROM t ORDER BY many", 0),
    ("SELECT * FROM t ORDER BY a", 1 << 13),
    ("SELECT b, rank() OVER (PARTITION BY many ORDER BY a) FROM t", 0),
    ("SELECT sum(b) OVER (PARTITION BY few ORDER BY a ROWS UNBOUNDED PRECEDING) FROM t", 0),
    ("SELECT a, sum(x) OVER (ORDER BY a ROWS 30 PRECEDING) FROM t", 0),
    ("SELECT few, median(x) FROM t GROUP BY few", 0),
    ("SELECT few, count(*), sum(x), max(a) FROM t GROUP BY few", 0),
    ("SELECT many, sum(x) FROM t GROUP BY many", 0),
    ("SELECT DISTINCT a, few FROM t", 0),
    ("SELECT a, x FROM t ORDER BY a LIMIT 30", 0),
    ("SELECT a, b, x FROM t ORDER BY b LIMIT 2000", 0),
];

/// A query that took longer than this many seconds is not tried on more rows.
const LONG: f64 = 0.03;
/// A query is repeated for this many seconds, but at most `MOST_RUNS` times.
const REPEAT_FOR: f64 = 0.03;
const MOST_RUNS: usize = 11;

pub struct Sampler {
    device: usize,
    /// The queries to run at the next size: the SQL, its `gpu.chunk_rows`, and whether to time it
    /// on the CPU too.
    remaining: Vec<(&'static str, usize, bool)>,
    samples: Vec<Sample>,
}

impl Sampler {
    pub fn new(device: usize) -> Sampler {
        let remaining = QUERIES.map(|(sql, chunk_rows)| (sql, chunk_rows, chunk_rows == 0));
        Sampler { device, remaining: remaining.into(), samples: Vec::new() }
    }

    pub fn is_done(&self) -> bool {
        self.remaining.is_empty()
    }

    pub fn into_samples(self) -> Vec<Sample> {
        self.samples
    }

    pub async fn run_all(&mut self, rows: usize) -> Result<()> {
        let partitions = SessionConfig::new().target_partitions();
        let table = Arc::new(blocking(move || random_table(rows, partitions)).await??);
        let devices = Some(vec![self.device]);
        let session = |placement, chunk_rows| {
            let options = GpuOptions {
                placement,
                chunk_rows,
                devices: devices.clone(),
                ..Default::default()
            };
            let config = SessionConfig::new().with_option_extension(options);
            let state = SessionStateBuilder::new().with_config(config).with_default_features();
            let context = SessionContext::new_with_state(state.with_gpu().build());
            context.register_table("t", Arc::clone(&table) as _).map(|_| context)
        };
        let stock = session(Placement::Never, 0)?;
        for (sql, chunk_rows, mut on_cpu) in std::mem::take(&mut self.remaining) {
            let gpu = session(Placement::Require, chunk_rows)?;
            run(&gpu, sql).await?; // Loads the kernels and grows the pools.
            let (seconds, plan) = median_run(&gpu, sql).await?;
            let (workload, sample) = gpu_sample(seconds, &plan)?;
            self.samples.push(sample);
            if on_cpu {
                let (seconds, _) = median_run(&stock, sql).await?;
                self.samples.push(Sample::Cpu { workload, seconds });
                on_cpu = seconds < LONG;
            }
            self.remaining.extend((seconds < LONG).then_some((sql, chunk_rows, on_cpu)));
        }
        Ok(())
    }
}

/// The seconds that executing `sql` takes, and its plan.
async fn run(session: &SessionContext, sql: &str) -> Result<(f64, Plan)> {
    let plan = session.sql(sql).await?.create_physical_plan().await?;
    let (context, started) = (session.task_ctx(), Instant::now());
    let _result = collect(Arc::clone(&plan), context).await?;
    Ok((started.elapsed().as_secs_f64(), plan))
}

async fn median_run(session: &SessionContext, sql: &str) -> Result<(f64, Plan)> {
    let (mut runs, mut spent) = (Vec::new(), 0.0);
    while runs.len() < MOST_RUNS && spent < REPEAT_FOR {
        runs.push(run(session, sql).await?);
        spent += runs[runs.len() - 1].0;
    }
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(runs.swap_remove((runs.len() - 1) / 2))
}

fn gpu_sample(seconds: f64, plan: &Plan) -> Result<(Workload, Sample)> {
    let mut found = None;
    plan.apply(|node| {
        found = GpuExec::sink(node).and_then(GpuExec::forecast).zip(node.metrics());
        Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    let (forecast, metrics) =
        found.ok_or_else(|| internal_datafusion_err!("no GPU operator ran"))?;
    let stage = |name| metrics.sum_by_name(name).map_or(0, |time| time.as_usize()) as f64 / 1e9;
    let (upload, device) = (stage("upload_time"), stage("device_time"));
    let stages = [upload, device, seconds - upload - device];
    Ok((
        forecast.workload.clone(),
        Sample::Gpu { workload: forecast.workload, pace: forecast.pace, stages },
    ))
}

/// A sort of two integer columns by one of them, from one partition for each core.
pub fn plain_sort(cores: f64) -> Workload {
    let width = Width { columns: 2.0, strings: 0.0, texts: 0.0, bytes: 16.0 };
    let keys = Keys { count: 1.0, texts: 0.0, bits: 32.0 };
    let step = Step { kind: Kind::Sort, keys, input: width, output: width, kept: 1.0 };
    Workload { sources: cores, partitions: cores, ..Workload::of(vec![step], 0.0) }
}
