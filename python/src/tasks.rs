//! Work runs on tokio's threads. The Python thread waits without the GIL, and minds Ctrl-C.

use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use pyo3::prelude::*;
use sortie::connection::{self, describe_panic};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::errors::Failure;
use crate::notes;
use crate::progress::Progress;

/// How long a signal may go unnoticed.
pub const PATIENCE: Duration = Duration::from_millis(50);

static STARTED: OnceLock<(u32, std::io::Result<Runtime>)> = OnceLock::new();

/// It starts with the first connection and never stops, so no query holds up the exit.
pub fn runtime() -> Result<&'static Runtime, Failure> {
    let (process, runtime) = STARTED.get_or_init(|| (std::process::id(), connection::runtime()));
    if *process != std::process::id() {
        return Err(Failure::operational(
            "neither threads nor the GPU survive a fork. Start this process with \
             multiprocessing's 'spawn' or 'forkserver', or fork before sortie.connect()",
        ));
    }
    runtime.as_ref().map_err(|cause| Failure::operational(format!("cannot start threads: {cause}")))
}

/// Runs at exit, so that a `COPY` that Ctrl-C has just cancelled can remove its unfinished files.
#[pyfunction]
pub fn finish_writes(py: Python) {
    if let Some(Ok(runtime)) = STARTED.get().map(|_| runtime()) {
        py.detach(|| runtime.block_on(connection::finish_writes()));
    }
}

/// Starts `work` when first polled, and cancels it when dropped.
pub async fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T, Failure> {
    let outcome = SpawnedTask::spawn(work).join().await;
    Ok(outcome.map_err(|panic| Failure::internal(describe_panic(panic)))??)
}

pub fn run<T: Send + 'static>(
    py: Python,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<T> {
    run_reporting(py, |_| work)
}

/// Like [`run`], for work that runs plans and tells of them.
pub fn run_reporting<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    py: Python,
    work: impl FnOnce(Progress) -> F,
) -> PyResult<T> {
    let progress = Progress::default();
    Ok(wait(py, spawn(work(progress.clone())), &progress)??)
}

/// Gives up on `future` if a signal's handler raises an exception.
pub fn wait<T: Send>(
    py: Python,
    future: impl Future<Output = T> + Send,
    progress: &Progress,
) -> PyResult<T> {
    let (runtime, mut future) = (runtime()?, pin!(future));
    loop {
        let outcome =
            py.detach(|| runtime.block_on(async { timeout(PATIENCE, &mut future).await }));
        py.check_signals()?;
        notes::deliver(py)?;
        progress.report(py)?;
        if let Ok(outcome) = outcome {
            return Ok(outcome);
        }
    }
}
