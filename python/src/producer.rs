//! Batches from a Python iterator. They are pulled on tokio's blocking threads, so no thread that
//! computes waits for the GIL.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::RwLock;
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use sortie::connection::Producer;

use crate::connection::cut;
use crate::{capsule, tasks};

/// A thread holds this for reading while it is within a producer, and the exit takes it for good.
/// Python would end such a thread in a way that aborts the process.
static EXIT: RwLock<()> = RwLock::new(());

/// How long the exit waits for the batches that are being produced.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// Runs at exit.
#[pyfunction]
pub fn stop_producers(py: Python) {
    py.detach(|| std::mem::forget(EXIT.try_write_for(EXIT_PATIENCE)));
}

/// A function from the indices of columns to a generator of objects with `__arrow_c_stream__`.
#[derive(Debug)]
pub struct PythonProducer(pub Arc<Py<PyAny>>);

impl Producer for PythonProducer {
    fn produce(&self, columns: Vec<usize>) -> BoxStream<'static, Result<RecordBatch>> {
        let function = Arc::clone(&self.0);
        let opened = in_python(move |py| {
            Ok(Pieces(Arc::new(function.bind(py).call1((columns,))?.try_iter()?.unbind())))
        });
        let pull = |pieces| in_python(move |py| next_piece(py, pieces));
        let pieces = stream::once(opened).map_ok(move |pieces| stream::try_unfold(pieces, pull));
        let batches = |piece: Vec<RecordBatch>| stream::iter(piece).map(Ok);
        pieces.try_flatten().map_ok(batches).try_flatten().boxed()
    }
}

struct Pieces(Arc<Py<PyIterator>>);

impl Drop for Pieces {
    /// An iterator that is dropped without the GIL lives until sortie next takes it. This one may hold
    /// a running query.
    fn drop(&mut self) {
        let iterator = Arc::clone(&self.0);
        if let Ok(runtime) = tasks::runtime() {
            runtime.spawn(in_python(move |py| iterator.call_method0(py, "close").map(drop)));
        }
    }
}

fn next_piece(py: Python, pieces: Pieces) -> PyResult<Option<(Vec<RecordBatch>, Pieces)>> {
    let Some(piece) = pieces.0.bind(py).clone().next().transpose()? else { return Ok(None) };
    let (_, batches) = capsule::import(piece.call_method0("__arrow_c_stream__")?.cast()?)?;
    Ok(Some((batches.iter().flat_map(cut).collect(), pieces)))
}

async fn in_python<T: Send + 'static>(
    work: impl FnOnce(Python) -> PyResult<T> + Send + 'static,
) -> Result<T> {
    let task = SpawnedTask::spawn_blocking(move || {
        let _running = EXIT.try_read()?;
        Python::try_attach(|py| work(py).map_err(|exception| exception.to_string()))
    });
    let outcome =
        task.join_unwind().await.map_err(|it| DataFusionError::ExecutionJoin(it.into()))?;
    let outcome = outcome.unwrap_or_else(|| Err("Python is shutting down".to_string()));
    outcome.map_err(|cause| {
        DataFusionError::External(format!("cannot read a registered table: {cause}").into())
    })
}
