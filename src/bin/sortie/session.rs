//! Runs statements, shows their progress, and cancels them on Ctrl-C.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use futures::TryStreamExt;
use indicatif::{HumanCount, ProgressBar};
use sortie::SessionStateBuilderExt;
use tokio::signal::unix::{SignalKind, signal};

use crate::Result;
use crate::output::Printer;
use crate::picture::Picture;

/// Statements that end sooner show no progress.
const PATIENCE: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cancelled")
    }
}

impl std::error::Error for Cancelled {}

#[derive(Clone)]
pub struct Session {
    context: SessionContext,
    pub printer: Printer,
    picture: Option<Arc<Picture>>,
}

impl Session {
    pub fn new(
        memory_limit: Option<usize>,
        picture: Option<Arc<Picture>>,
        printer: Printer,
    ) -> Result<Session> {
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(bytes) = memory_limit {
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
        }
        let mut config = SessionConfig::from_env()?.with_information_schema(true);
        picture.iter().for_each(|picture| config.set_extension(Arc::clone(&picture.timeline)));
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime.build_arc()?)
            .with_default_features()
            .with_gpu()
            .build();
        let context = SessionContext::new_with_state(state).enable_url_table();
        Ok(Session { context, printer, picture })
    }

    /// Runs the statements in `sql` up to the first that fails. If any does not parse, none runs.
    pub async fn run(&self, sql: &str) -> Result<()> {
        let mut interrupts = signal(SignalKind::interrupt())?;
        // On a task of its own, so that neither a full pipe nor a panic holds up or ends this one.
        let task = SpawnedTask::spawn(self.clone().run_each(sql.to_string()));
        tokio::select! {
            _ = interrupts.recv() => Err(Cancelled.into()),
            outcome = task.join() => outcome.unwrap_or_else(|panic| {
                Err(format!("a file is damaged, or this is a bug: {panic}").into())
            }),
        }
    }

    async fn run_each(self, sql: String) -> Result<()> {
        for statement in self.parse(&sql)? {
            self.picture.iter().for_each(|picture| picture.clear());
            self.execute(statement).await?;
            self.picture.iter().try_for_each(|picture| picture.draw())?;
        }
        Ok(())
    }

    fn parse(&self, sql: &str) -> Result<VecDeque<Statement>> {
        let options = self.context.copied_config().options().sql_parser.clone();
        let dialect = dialect_from_str(options.dialect).ok_or("unknown SQL dialect")?;
        let parser = DFParserBuilder::new(sql).with_dialect(dialect.as_ref());
        Ok(parser
            .with_recursion_limit(options.recursion_limit.into())
            .build()?
            .parse_statements()?)
    }

    async fn execute(&self, statement: Statement) -> Result<()> {
        let started = Instant::now();
        let logical =
            self.context.state().statement_to_plan(statement).await.map_err(mention_files)?;
        let plan = self.context.execute_logical_plan(logical).await?.create_physical_plan().await?;
        let mut batches = execute_stream(Arc::clone(&plan), self.context.task_ctx())?;

        let mut sink = self.printer.start(plan.schema());
        let mut redraw = tokio::time::interval_at((started + PATIENCE).into(), REDRAW);
        redraw.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let mut spinner = None;
        loop {
            tokio::select! {
                batch = batches.try_next() => match batch? {
                    Some(batch) => {
                        spinner.take_if(|_| sink.prints_at_once());
                        sink.take(batch)?;
                    }
                    None => break,
                },
                _ = redraw.tick(), if !self.printer.quiet => {
                    let spinner = spinner.get_or_insert_with(ProgressBar::new_spinner);
                    let (rows, seconds) = (HumanCount(rows_read(plan.as_ref())), started.elapsed().as_secs());
                    spinner.set_message(format!("{rows} rows read in {seconds} s"));
                    spinner.tick();
                }
            }
        }
        drop(spinner);
        sink.finish(started.elapsed())
    }
}

/// DataFusion takes a path at which there is no file for the name of a table.
fn mention_files(error: DataFusionError) -> DataFusionError {
    let DataFusionError::Plan(text) = error.find_root() else { return error };
    match text
        .strip_prefix("table 'datafusion.public.")
        .and_then(|rest| rest.strip_suffix("' not found"))
    {
        Some(name) => DataFusionError::Plan(format!("there is no table or file '{name}'")),
        None => error,
    }
}

/// The rows that the plan's scans have produced so far.
fn rows_read(plan: &dyn ExecutionPlan) -> u64 {
    match plan.children()[..] {
        [] => plan.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0) as u64,
        ref children => children.iter().map(|child| rows_read(child.as_ref())).sum(),
    }
}
