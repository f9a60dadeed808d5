//! A query's batches, for a consumer that pulls them from any thread, with or without the GIL.

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, SinkExt, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::errors::Failure;
use crate::gil;
use crate::progress::Progress;
use crate::tasks::{self, PATIENCE};

/// How far the query runs ahead of its consumer.
const BATCHES_AHEAD: usize = 16;

/// Where a stream leaves the exception that ended it, since a C stream can pass on only text.
pub type Mailbox = Arc<Mutex<Option<PyErr>>>;

pub struct Rows {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch, Failure>>,
    minded_signals: Instant,
    mailbox: Option<Mailbox>,
    progress: Progress,
}

impl Rows {
    /// The plan runs from the first pull on: some consumers ask for a stream just for its schema.
    pub fn new(
        plan: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
        mailbox: Option<Mailbox>,
    ) -> Rows {
        let (schema, (mut sender, receiver)) = (plan.schema(), mpsc::channel(BATCHES_AHEAD));
        let progress = Progress::default();
        progress.follow(&plan);
        let pump = tasks::spawn(async move {
            let mut batches = execute_stream(Arc::clone(&plan), context)?;
            while let Some(batch) = batches.try_next().await?
                && sender.send(batch).await.is_ok()
            {}
            Ok(())
        });
        let failure = pump.into_stream().filter_map(|outcome| async { outcome.err().map(Err) });
        let batches = stream::select(receiver.map(Ok), failure).boxed();
        Rows { schema, batches, minded_signals: Instant::now(), mailbox, progress }
    }

    fn pull(&mut self) -> Result<Option<RecordBatch>, Failure> {
        let runtime = tasks::runtime()?;
        if !gil::is_python_thread() {
            return runtime.block_on(self.batches.try_next());
        }
        // Taking the GIL for each batch would be slow beside a busy thread.
        if self.minded_signals.elapsed() < PATIENCE {
            let _context = runtime.enter();
            if let Some(ready) = self.batches.try_next().now_or_never() {
                return ready;
            }
        }
        let pulled = gil::hold(|py| {
            let outcome = tasks::wait(py, self.batches.try_next(), &self.progress);
            self.minded_signals = Instant::now();
            outcome.unwrap_or_else(|exception| Err(self.interrupted(py, exception)))
        });
        pulled.unwrap_or_else(|| Err(Failure::operational("Python is shutting down")))
    }

    fn interrupted(&self, py: Python, exception: PyErr) -> Failure {
        let failure = Failure::operational(format!("cancelled by {exception}"));
        match &self.mailbox {
            Some(mailbox) => *mailbox.lock() = Some(exception),
            None if exception.is_instance_of::<PyKeyboardInterrupt>(py) => {
                gil::repeat_interrupt(py);
            }
            None => {}
        }
        failure
    }

    /// Cancels the query. Later pulls fail too, so that nobody takes the rows so far for all.
    fn fail(&mut self, failure: Failure) -> ArrowError {
        self.batches = stream::repeat(Err(failure.clone())).boxed();
        if let Some(mailbox) = &self.mailbox {
            mailbox.lock().get_or_insert_with(|| failure.clone().into());
        }
        // Arrow's exporter aborts the process on a message that is no C string.
        ArrowError::ExternalError(failure.to_string().replace('\0', "\\0").into())
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.pull().map_err(|failure| self.fail(failure)).transpose()
    }
}

impl RecordBatchReader for Rows {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}
