//! Runs statements, shows their progress, and cancels them on Ctrl-C.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::runtime::SpawnedTask;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::Statement;
use futures::TryStreamExt;
use indicatif::{HumanCount, ProgressBar};
use sortie::connection::{self, Connection, rows_read};
use tokio::signal::unix::{SignalKind, signal};

use crate::Result;
use crate::output::{Printer, is_closed_pipe};
use crate::picture::Picture;
use crate::signals::until_terminated;

/// Statements that end sooner show no progress.
const PATIENCE: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

#[derive(Clone)]
pub struct Session {
    pub connection: Connection,
    pub printer: Printer,
    picture: Option<Arc<Picture>>,
}

impl Session {
    pub fn new(
        memory_limit: Option<usize>,
        picture: Option<Arc<Picture>>,
        printer: Printer,
    ) -> Result<Session> {
        let mut config = SessionConfig::from_env()?;
        picture.iter().for_each(|picture| config.set_extension(Arc::clone(&picture.timeline)));
        Ok(Session { connection: Connection::new(config, memory_limit)?, printer, picture })
    }

    /// Runs the statements in `sql` up to the first that fails. If any does not parse, none runs.
    pub async fn run(&self, sql: &str) -> Result<()> {
        let mut interrupts = signal(SignalKind::interrupt())?;
        // On a task of its own, so that neither a full pipe nor a panic holds up or ends this one.
        let task = SpawnedTask::spawn(self.clone().run_each(sql.to_string()));
        tokio::select! {
            _ = interrupts.recv() => Err(Cancelled.into()),
            outcome = until_terminated(task.join()) => outcome.map_err(connection::describe_panic)?.map_err(with_advice),
        }
    }

    async fn run_each(self, sql: String) -> Result<()> {
        let statements = self.connection.parse(&sql);
        for statement in statements.map_err(|error| connection::describe_syntax(&error, &sql))? {
            self.picture.iter().for_each(|picture| picture.clear());
            match self.execute(statement).await {
                // The reader has had enough rows, but later statements may still write files.
                Err(error) if is_closed_pipe(error.as_ref()) => {}
                outcome => outcome?,
            }
            self.picture.iter().try_for_each(|picture| picture.draw())?;
        }
        Ok(())
    }

    async fn execute(&self, statement: Statement) -> Result<()> {
        let started = Instant::now();
        let plan = self.connection.prepare(statement).await?.create_physical_plan().await?;
        let mut batches = execute_stream(Arc::clone(&plan), self.connection.context.task_ctx())?;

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

fn with_advice(error: Box<dyn Error + Send + Sync>) -> Box<dyn Error + Send + Sync> {
    error.downcast_ref().map(connection::describe).map_or(error, Into::into)
}
