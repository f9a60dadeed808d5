//! Decides while a query runs: the input is buffered until it has proved large enough for the GPU,
//! or has ended.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::future::{Either, select, try_join_all};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::batch::{Batch, BatchStream};
use super::partial_stage::SAMPLED_ROWS;
use crate::operators::decision::Decision;
use crate::tasks::join;

#[derive(Clone)]
pub enum Outcome {
    /// The decision was made before, or a device batch has arrived.
    Gpu,
    /// The break-even count was reached with this many rows, of which `sample` has the first.
    LargeEnough {
        rows: usize,
        sample: Vec<RecordBatch>,
    },
    Only {
        rows: usize,
    },
    /// DataFusion's memory pool holds no more, so it is for stock operators, which can spill.
    PoolIsFull,
    ScanIsOnCpu,
}

impl Outcome {
    /// Rows that fit one batch are sorted sooner than tasks for their partitions start.
    pub fn fits(&self, batch_rows: usize) -> bool {
        matches!(self, Outcome::Only { rows } if *rows <= batch_rows)
    }

    pub fn against_gpu(&self) -> Option<String> {
        match self {
            Outcome::Gpu | Outcome::LargeEnough { .. } => None,
            Outcome::Only { rows } => Some(format!("only {rows} rows came")),
            Outcome::ScanIsOnCpu => Some("its scan ran on the CPU".to_string()),
            Outcome::PoolIsFull => Some("DataFusion's memory pool is full".to_string()),
        }
    }
}

struct Trial {
    /// The break-even count of rows; `None` if only a GPU scan makes the GPU worthwhile.
    enough: Option<usize>,
    rows: AtomicUsize,
    sample: Mutex<Vec<RecordBatch>>,
    early_end: SetOnce<Outcome>,
}

/// Reads all `inputs` at once until `decision` is settled, and gives them back as they were.
pub async fn hold_trial(
    inputs: Vec<BatchStream>,
    decision: &Decision,
    memory: &MemoryReservation,
) -> Result<(Outcome, Vec<BatchStream>)> {
    let enough = match decision {
        Decision::Gpu(_) => return Ok((Outcome::Gpu, inputs)),
        Decision::Trial { break_even, .. } => Some(break_even.rows as usize),
        Decision::WithScan(_) => None,
    };
    let (rows, sample, early_end) = Default::default();
    let trial = Arc::new(Trial { enough, rows, sample, early_end });
    let tasks = inputs.into_iter().map(|input| {
        let task = SpawnedTask::spawn(Arc::clone(&trial).buffer(input, memory.new_empty()));
        async { join(task).await? }
    });
    let inputs = try_join_all(tasks).await?;
    let outcome = match (trial.early_end.get(), trial.rows.load(Relaxed)) {
        (Some(outcome), _) => outcome.clone(),
        (None, rows) if rows > 0 && enough.is_none() => Outcome::ScanIsOnCpu,
        (None, rows) => Outcome::Only { rows },
    };
    Ok((outcome, inputs))
}

impl Trial {
    /// The buffered rows count against the pool only until the decision: whoever takes them next
    /// counts them again.
    async fn buffer(
        self: Arc<Self>,
        input: BatchStream,
        memory: MemoryReservation,
    ) -> Result<BatchStream> {
        let (mut input, mut buffered) = (input.fuse(), Vec::new());
        while let Either::Right((Some(next), _)) =
            select(pin!(self.early_end.wait()), input.next()).await
        {
            let next = next?;
            let outcome = match &next {
                Batch::Host(batch) => self.count(batch, &memory),
                Batch::Device(_) => Some(Outcome::Gpu),
            };
            buffered.push(Ok(next));
            outcome.map(|outcome| self.early_end.set(outcome)); // The first one stands.
            // One batch shows where this input's scan runs. Another input's may yet be on the GPU.
            if self.enough.is_none() && self.rows.load(Relaxed) > 0 {
                break;
            }
        }
        Ok(stream::iter(buffered).chain(input).boxed())
    }

    fn count(&self, batch: &RecordBatch, memory: &MemoryReservation) -> Option<Outcome> {
        let mut sample = self.sample.lock();
        let before = self.rows.fetch_add(batch.num_rows(), Relaxed);
        sample.extend((before < SAMPLED_ROWS).then(|| batch.clone()));
        let rows = before + batch.num_rows();
        if rows >= self.enough? {
            return Some(Outcome::LargeEnough { rows, sample: sample.clone() });
        }
        memory.try_grow(get_record_batch_memory_size(batch)).err().map(|_| Outcome::PoolIsFull)
    }
}
