//! `lineitem` in memory at any size, and ways to time queries over it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{SessionConfig, SessionContext};
use sortie::{GpuOptions, Placement, SessionStateBuilderExt};

const HEADLINE: &str = include_str!("../headline/queries.sql");

/// The headline query of this name.
pub fn query(name: &str) -> &'static str {
    let mut lines = HEADLINE.lines().skip_while(|line| line.strip_prefix("-- ") != Some(name));
    lines.nth(1).expect("there is such a query").trim_end_matches(';')
}

pub struct Lab {
    pub profile: PathBuf,
    most_rows: usize,
    lineitem: Vec<RecordBatch>,
}

impl Lab {
    pub async fn open(tables: &Path, profile: PathBuf, most_rows: usize) -> Result<Lab> {
        let file = tables.join("lineitem.parquet").display().to_string();
        let table = SessionContext::new().read_parquet(file, Default::default()).await?;
        Ok(Lab { profile, most_rows, lineitem: table.collect().await? })
    }

    pub fn sizes(&self, wanted: &[usize]) -> Vec<usize> {
        wanted.iter().copied().filter(|rows| *rows <= self.most_rows).collect()
    }

    pub fn config(&self, placement: Placement, chunk_rows: usize) -> SessionConfig {
        let mut options = GpuOptions::default();
        (options.placement, options.chunk_rows) = (placement, chunk_rows);
        options.profile = Some(self.profile.clone());
        SessionConfig::new().with_option_extension(options)
    }

    /// Its `lineitem` has so many rows, starting again at the first if there are too few.
    pub fn session(&self, config: SessionConfig, rows: usize) -> Result<SessionContext> {
        let (mut partitions, mut left) = (vec![Vec::new(); config.target_partitions()], rows);
        for (batch, partition) in self.lineitem.iter().cycle().zip((0..partitions.len()).cycle()) {
            if left == 0 {
                break;
            }
            partitions[partition].push(batch.slice(0, left.min(batch.num_rows())));
            left = left.saturating_sub(batch.num_rows());
        }
        partitions.retain(|batches| !batches.is_empty());
        let (session, schema) = (session(config), self.lineitem[0].schema());
        session.register_table("lineitem", Arc::new(MemTable::try_new(schema, partitions)?))?;
        Ok(session)
    }
}

pub fn session(config: SessionConfig) -> SessionContext {
    let state = SessionStateBuilder::new().with_config(config).with_default_features();
    SessionContext::new_with_state(state.with_gpu().build())
}

/// Times are in milliseconds.
pub struct Run {
    pub planning: f64,
    pub execution: f64,
    pub plan: Arc<dyn ExecutionPlan>,
}

impl Run {
    pub async fn of(session: &SessionContext, sql: &str) -> Result<(Run, Vec<RecordBatch>)> {
        let started = Instant::now();
        let plan = session.sql(sql).await?.create_physical_plan().await?;
        let (context, planning) = (session.task_ctx(), milliseconds(started));
        let batches = collect(Arc::clone(&plan), context).await?;
        Ok((Run { planning, execution: milliseconds(started) - planning, plan }, batches))
    }

    pub fn total(&self) -> f64 {
        self.planning + self.execution
    }

    pub fn used_the_gpu(&self) -> bool {
        self.time("bytes_uploaded") > 0.0
    }

    /// Over all GPU operators.
    pub fn time(&self, metric: &str) -> f64 {
        metrics(self.plan.as_ref(), metric).iter().sum::<usize>() as f64 / 1e6
    }
}

/// The metric of this name at each operator that has it, from the top down.
pub fn metrics(plan: &dyn ExecutionPlan, name: &str) -> Vec<usize> {
    let own = plan.metrics().and_then(|all| all.sum(|metric| metric.value().name() == name));
    let below = plan.children().into_iter().flat_map(|child| metrics(child.as_ref(), name));
    own.map(|own| own.as_usize()).into_iter().chain(below).collect()
}

pub fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

/// The median run of `sql` in each session. They take turns, after one run each to warm up: three
/// times, and on for `patience` milliseconds each or 31 times.
pub async fn race(sessions: &[&SessionContext], sql: &str, patience: f64) -> Result<Vec<Run>> {
    let mut runs: Vec<Vec<Run>> = sessions.iter().map(|_| Vec::new()).collect();
    let started = Instant::now();
    for round in 0..32 {
        if round >= 4 && round % 2 == 0 && milliseconds(started) > patience * sessions.len() as f64
        {
            break;
        }
        for turn in (0..sessions.len()).map(|turn| (turn + round) % sessions.len()) {
            runs[turn].extend(Some(Run::of(sessions[turn], sql).await?.0).filter(|_| round > 0));
        }
    }
    let median = |mut runs: Vec<Run>| {
        runs.sort_by(|a, b| a.total().total_cmp(&b.total()));
        runs.swap_remove(runs.len() / 2)
    };
    Ok(runs.into_iter().map(median).collect())
}

pub fn percentile(values: &[f64], percent: usize) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(values.len() * percent).div_ceil(100).max(1) - 1]
}

pub fn print_errors(errors: &[f64]) {
    let sizes: Vec<_> = errors.iter().map(|error| 100.0 * error.abs()).collect();
    let [median, high, most] = [50, 90, 100].map(|percent| percentile(&sizes, percent));
    let cases = errors.len();
    println!(
        "\n{cases} cases: {median:.1}% at the median, {high:.1}% at the 90th percentile, {most:.1}% at most"
    );
}

/// A hash of each row.
pub fn hashes(batches: &[RecordBatch]) -> Result<Vec<u64>> {
    let mut hashes = Vec::new();
    for batch in batches {
        let fields =
            batch.columns().iter().map(|column| SortField::new(column.data_type().clone()));
        let rows = RowConverter::new(fields.collect())?.convert_columns(batch.columns())?;
        hashes.extend(rows.iter().map(|row| {
            let mut hasher = DefaultHasher::new();
            row.hash(&mut hasher);
            hasher.finish()
        }));
    }
    Ok(hashes)
}
