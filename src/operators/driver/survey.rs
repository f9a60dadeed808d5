//! The first scan of an input that may not fit the device. It keeps the batches for as long as they fit,
//! and samples their keys in case they do not.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::batch::{Batch, BatchStream};
use crate::columns::bytes_of_rows;
use crate::cost::weight;
use crate::device::MAX_ROWS;
use crate::exec::{KeyRange, KeySample, SampledBatch, SinkPlan};
use crate::operators::Expr;
use crate::tasks::{blocking, join, spawn};

/// Batches on the host are kept up to this weight. With more, and more than the device has decoded, the
/// scan is the CPU's, and too slow to be repeated for each range.
const MOST_ON_HOST: usize = 64 << 20;

pub enum Surveyed {
    /// All rows fit, and these inputs give them again.
    Kept(Vec<BatchStream>),
    /// The rows are gone, and each of these ranges needs a scan.
    Ranges(Vec<KeyRange>),
}

struct Survey {
    sample: KeySample,
    keys: Vec<Expr>,
    heaviest_whole: usize,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// Each source's batches, until they no longer fit.
    kept: Option<Vec<Vec<Batch>>>,
    rows: usize,
    weight: usize,
    weight_on_host: usize,
    is_abandoned: bool,
}

/// Reads all `inputs` of a sink with this `plan` and these `keys`, which has `limit` bytes of device memory.
pub async fn survey(
    inputs: Vec<BatchStream>,
    plan: &Arc<SinkPlan>,
    keys: &[Expr],
    limit: f64,
) -> Result<Surveyed> {
    let survey = Arc::new(Survey {
        sample: KeySample::new(plan, plan.step().heaviest_range(limit) as usize),
        keys: keys.to_vec(),
        heaviest_whole: plan.step().heaviest_whole(limit) as usize,
        seen: Mutex::new(Seen { kept: Some(vec![Vec::new(); inputs.len()]), ..Seen::default() }),
    });
    let tasks = inputs.into_iter().enumerate().map(|(source, input)| {
        let task = spawn(Arc::clone(&survey).read(source, input));
        async { join(task).await? }
    });
    try_join_all(tasks).await?;
    let seen = std::mem::take(&mut *survey.seen.lock());
    let replay = |batches: Vec<Batch>| stream::iter(batches).map(Ok).boxed();
    Ok(match seen.kept {
        Some(kept) => Surveyed::Kept(kept.into_iter().map(replay).collect()),
        None if seen.is_abandoned => Surveyed::Ranges(vec![KeyRange::default()]),
        None => Surveyed::Ranges(blocking(move || survey.sample.ranges()).await??),
    })
}

impl Survey {
    async fn read(self: Arc<Self>, source: usize, mut input: BatchStream) -> Result<()> {
        let mut number = 0;
        while !self.seen.lock().is_abandoned
            && let Some(batch) = input.try_next().await?
        {
            if batch.rows() > 0 {
                let survey = Arc::clone(&self);
                blocking(move || survey.add(source, number, batch)).await??;
                number += 1;
            }
        }
        Ok(())
    }

    /// Waits for the device.
    fn add(&self, source: usize, number: usize, batch: Batch) -> Result<()> {
        let (bytes, is_on_host) = match &batch {
            Batch::Host(rows) => (bytes_of_rows(rows), true),
            Batch::Device(rows) => (rows.bytes(), false),
        };
        let sampled = SampledBatch { source, number, weight: weight(batch.rows(), bytes) };
        match &batch {
            Batch::Host(rows) => {
                let keys = evaluate_expressions_to_arrays(&self.keys, rows)?;
                self.sample.add_on_host(sampled, rows, &keys)?;
            }
            Batch::Device(rows) => match self.sample.add_on_device(sampled, rows) {
                // A batch that is missing from the sample makes the ranges less even, but no less right.
                Err(reason) if reason.allows_fallback() => {}
                outcome => outcome?,
            },
        }
        let mut seen = self.seen.lock();
        seen.rows += batch.rows();
        seen.weight += sampled.weight;
        seen.weight_on_host += if is_on_host { sampled.weight } else { 0 };
        let fits = seen.rows <= MAX_ROWS
            && seen.weight <= self.heaviest_whole
            && seen.weight_on_host <= MOST_ON_HOST;
        seen.kept.take_if(|_| !fits);
        seen.is_abandoned |= !fits && seen.weight_on_host > seen.weight / 2;
        if let Some(kept) = &mut seen.kept {
            kept[source].push(batch);
        }
        Ok(())
    }
}
