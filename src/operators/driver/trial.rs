//! Decides while a query runs: the input is buffered until it has proved large enough for the GPU,
//! or has ended.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::future::{Either, select, try_join_all};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::batch::{Batch, BatchStream};
use super::partial_stage::{PartialStage, SAMPLED_ROWS};
use crate::operators::decision::Decision;
use crate::operators::settings::{Settings, note_lost_speedup};
use crate::tasks::{join, spawn};

/// How a trial has ended.
#[derive(Clone)]
enum Outcome {
    DeviceBatch,
    /// Enough rows have come, of which these are the first.
    LargeEnough(Vec<RecordBatch>),
    Only {
        rows: usize,
    },
    /// DataFusion's memory pool holds no more, so it is for stock operators, which can spill.
    PoolIsFull,
    ScanIsOnCpu,
}

/// Why the CPU should do the work.
pub struct Objection {
    pub reason: String,
    /// The input's rows, if it has ended.
    pub rows: Option<usize>,
}

struct Trial {
    /// The rows that end the trial; `None` if only a GPU scan makes the GPU worthwhile.
    enough: Option<usize>,
    rows: AtomicUsize,
    sample: Mutex<Vec<RecordBatch>>,
    early_end: SetOnce<Outcome>,
}

/// Reads all `inputs` at once until it is settled where the work runs, and leaves them as they were.
pub async fn hold_trial(
    inputs: &mut Vec<BatchStream>,
    settings: &Settings,
    partial: Option<&PartialStage>,
    memory: &MemoryReservation,
) -> Result<Option<Objection>> {
    let against = |reason: &str, rows| Ok(Some(Objection { reason: reason.to_string(), rows }));
    let trial = match &settings.decision {
        None | Some(Decision::Gpu(_)) => return Ok(None),
        Some(Decision::Trial { break_even, chain }) => Some((break_even.rows as usize, chain)),
        Some(Decision::WithScan(_)) => None,
    };
    // The CPU would not buffer a GROUP BY's rows, so with few groups it gets them as soon as that shows.
    if let Some(((enough, chain), partial)) = trial.zip(partial)
        && let Outcome::LargeEnough(sample) =
            buffer_all(inputs, Some(SAMPLED_ROWS.min(enough)), memory).await?
        && let Some(reason) = partial.objection(&sample, enough, chain, settings)?
    {
        return against(&reason, None);
    }
    match buffer_all(inputs, trial.map(|(enough, _)| enough), memory).await? {
        Outcome::DeviceBatch | Outcome::LargeEnough(_) => Ok(None),
        Outcome::PoolIsFull => against("DataFusion's memory pool is full", None),
        Outcome::ScanIsOnCpu => against("its scan ran on the CPU", None),
        Outcome::Only { rows } => {
            if let Some((_, chain)) = trial {
                note_lost_speedup(settings, &chain.with_rows(rows as f64))?;
            }
            against(&format!("only {rows} rows came"), Some(rows))
        }
    }
}

async fn buffer_all(
    inputs: &mut Vec<BatchStream>,
    enough: Option<usize>,
    memory: &MemoryReservation,
) -> Result<Outcome> {
    let (rows, sample, early_end) = Default::default();
    let trial = Arc::new(Trial { enough, rows, sample, early_end });
    let tasks = std::mem::take(inputs).into_iter().map(|input| {
        let task = spawn(Arc::clone(&trial).buffer(input, memory.new_empty()));
        async { join(task).await? }
    });
    *inputs = try_join_all(tasks).await?;
    Ok(match (trial.early_end.get(), trial.rows.load(Relaxed)) {
        (Some(outcome), _) => outcome.clone(),
        (None, rows) if rows > 0 && enough.is_none() => Outcome::ScanIsOnCpu,
        (None, rows) => Outcome::Only { rows },
    })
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
                Batch::Device(_) => Some(Outcome::DeviceBatch),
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
        if before + batch.num_rows() >= self.enough? {
            return Some(Outcome::LargeEnough(sample.clone()));
        }
        memory.try_grow(get_record_batch_memory_size(batch)).err().map(|_| Outcome::PoolIsFull)
    }
}
