//! The first scan of an input that may not fit the device. It keeps the batches for as long as they fit,
//! whole at first and then packed, and samples their keys in case they do not fit whole.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use futures::TryStreamExt;
use futures::future::try_join_all;
use parking_lot::Mutex;

use super::batch::{Batch, BatchStream, replayed};
use super::packed_input::{PackedInput, unless_short_of_memory};
use crate::columns::bytes_of_rows;
use crate::cost::weight;
use crate::device::MAX_ROWS;
use crate::exec::{KeyRange, KeySample, PackedBatch, SampledBatch, SinkPlan};
use crate::operators::Expr;
use crate::tasks::{blocking, join};

/// Batches on the host are kept up to this weight. With more, and more than the device has decoded, the
/// scan is the CPU's, and too slow to be repeated for each range.
const MOST_ON_HOST: usize = 64 << 20;

/// The packed batches may take this share of the memory limit. The key ranges are worked on in the rest.
const PACKED_SHARE: f64 = 2.0 / 3.0;
/// The packed batches must leave this many bytes of the limit if the result stays on the device. A writer needs
/// a few gigabytes beside the ranges, and without those it would encode on the CPU.
const LEFT_FOR_A_CONSUMER: f64 = (10u64 << 30) as f64;

pub enum Surveyed {
    /// All rows fit, and these inputs give them again.
    Kept(Vec<BatchStream>),
    /// Each of these ranges needs a scan, unless the rows are packed.
    Ranges(Vec<KeyRange>, Option<PackedInput>),
}

struct Survey {
    sample: KeySample,
    keys: Vec<Expr>,
    heaviest_whole: usize,
    most_packed_bytes: usize,
    seen: Mutex<Seen>,
}

/// Batches by their source, and their number there.
type Placed<T> = BTreeMap<(usize, usize), T>;

#[derive(Default)]
struct Seen {
    whole: Placed<Batch>,
    has_overflowed: bool,
    /// The packed batches, or `None` once any batch has been dropped. Each range then needs a scan.
    packed: Option<Placed<PackedBatch>>,
    packed_bytes: usize,
    rows: usize,
    weight: usize,
    weight_on_host: usize,
    is_abandoned: bool,
}

/// Reads all `inputs` of a sink with this `plan` and these `keys`, which has `limit` bytes of device memory,
/// and whose result `stays_on_device` or is downloaded.
pub async fn survey(
    inputs: Vec<BatchStream>,
    plan: &Arc<SinkPlan>,
    keys: &[Expr],
    limit: f64,
    stays_on_device: bool,
) -> Result<Surveyed> {
    let left = if stays_on_device { LEFT_FOR_A_CONSUMER } else { 0.0 };
    let (step, sources) = (plan.step(), inputs.len());
    let most_packed_bytes = (PACKED_SHARE * limit).min(limit - left) as usize;
    let packed = (most_packed_bytes > 0).then(Placed::new);
    let survey = Arc::new(Survey {
        sample: KeySample::new(plan, step.heaviest_range(limit) as usize),
        keys: keys.to_vec(),
        heaviest_whole: step.heaviest_whole(limit) as usize,
        most_packed_bytes,
        seen: Mutex::new(Seen { packed, ..Seen::default() }),
    });
    let tasks = inputs.into_iter().enumerate().map(|(source, input)| {
        let task = SpawnedTask::spawn(Arc::clone(&survey).read(source, input));
        async { join(task).await? }
    });
    try_join_all(tasks).await?;
    let seen = take(&mut *survey.seen.lock());
    if !seen.has_overflowed {
        return Ok(Surveyed::Kept(
            by_source(seen.whole, sources).into_iter().map(replayed).collect(),
        ));
    } else if seen.is_abandoned {
        return Ok(Surveyed::Ranges(vec![KeyRange::default()], None));
    }
    let ranges_within = async |room: f64| {
        let (survey, heaviest) = (Arc::clone(&survey), step.heaviest_range(room) as usize);
        Result::<_>::Ok(blocking(move || survey.sample.ranges(heaviest)).await??)
    };
    if let Some(packed) = seen.packed.map(|batches| PackedInput(by_source(batches, sources))) {
        let room = limit - packed.bytes() as f64;
        let ranges = ranges_within(room).await?;
        // The range of a frequent key may need the memory that the packed rows take.
        let do_fit = ranges.iter().all(|range| range.weight as f64 <= step.heaviest_whole(room));
        if do_fit && let Some(packed) = packed.divide(plan, &ranges).await? {
            return Ok(Surveyed::Ranges(ranges, Some(packed)));
        }
    }
    Ok(Surveyed::Ranges(ranges_within(limit).await?, None))
}

fn by_source<T>(batches: Placed<T>, sources: usize) -> Vec<Vec<T>> {
    let mut lists: Vec<_> = (0..sources).map(|_| Vec::new()).collect();
    batches.into_iter().for_each(|((source, _), batch)| lists[source].push(batch));
    lists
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
            // A batch that is missing from the sample makes the ranges less even, but no less right.
            Batch::Device(rows) => {
                _ = unless_short_of_memory(self.sample.add_on_device(sampled, rows))?
            }
        }
        let mut seen = self.seen.lock();
        seen.rows += batch.rows();
        seen.weight += sampled.weight;
        seen.weight_on_host += if is_on_host { sampled.weight } else { 0 };
        seen.has_overflowed = seen.rows > MAX_ROWS
            || seen.weight > self.heaviest_whole
            || seen.weight_on_host > MOST_ON_HOST;
        seen.is_abandoned |= seen.has_overflowed && seen.weight_on_host > seen.weight / 2;
        seen.whole.insert((source, number), batch);
        drop(seen);
        self.pack_overflow()
    }

    /// Packs or drops the whole batches, once they do not fit. All sources share that work.
    fn pack_overflow(&self) -> Result<()> {
        loop {
            let mut seen = self.seen.lock();
            let Some((place, batch)) =
                seen.has_overflowed.then(|| seen.whole.pop_first()).flatten()
            else {
                return Ok(());
            };
            let is_wanted = seen.packed.is_some();
            drop(seen);
            let packed = match batch {
                Batch::Device(rows) if is_wanted => {
                    unless_short_of_memory(PackedBatch::new(&rows))?
                }
                _ => None,
            };
            let seen = &mut *self.seen.lock();
            seen.packed_bytes += packed.as_ref().map_or(0, |batch| batch.bytes);
            match (&mut seen.packed, packed.filter(|_| seen.packed_bytes <= self.most_packed_bytes))
            {
                (Some(all), Some(batch)) => _ = all.insert(place, batch),
                _ => seen.packed = None,
            }
        }
    }
}
