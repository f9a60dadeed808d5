//! Lets a join's sides change places, if its build side turns out larger than its probe side was estimated to be.
//!
//! The partitions then hold their probe batches back, until those either have too many rows or bytes for a swap to
//! gain, or have all come. In the second case they are hashed, and the build side is their one probe batch.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use datafusion::error::Result;
use datafusion::physical_plan::{ExecutionPlanProperties, StatisticsArgs, StatisticsContext};
use futures::future::{Either, select};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::on_gpu::DeviceBuild;
use super::pass::Pass;
use super::spec::Spec;
use crate::algorithms::concat;
use crate::exec::{DeviceBatch, join_weight};
use crate::operators::Plan;
use crate::operators::driver::{Batch, BatchStream, Driver, replayed};
use crate::tasks::blocking;

/// A build side is never swapped if it has fewer rows than this, and fewer than one for each KiB of the memory
/// limit. Its hash table then costs little time and little memory.
const LEAST_ROWS: usize = 1 << 18;

/// A swap gains if the probe side has at most this part of the build side's rows, and of its weight.
const PROBE_PART: usize = 2;

pub struct Swap {
    /// The join with its sides swapped.
    spec: Arc<Spec>,
    build_rows: DeviceBatch,
    probe_rows: AtomicUsize,
    probe_bytes: AtomicUsize,
    /// The probe batches of each partition that has ended.
    ended: Mutex<Vec<Option<Vec<DeviceBatch>>>>,
    /// The pass of the swapped join, or `None` if the sides stay.
    verdict: SetOnce<Option<Arc<Pass>>>,
}

pub enum Verdict {
    /// The sides have changed places, and this is the partition's output.
    Swapped(BatchStream),
    /// The sides stay, and this is the partition's whole probe side.
    Kept(BatchStream),
}

impl Swap {
    /// Returns `None` if there is no reason to think that `probe_side` has fewer rows than `build_rows`.
    pub fn in_doubt(
        spec: &Spec,
        build_rows: &DeviceBatch,
        probe_side: &Plan,
    ) -> Result<Option<Swap>> {
        if build_rows.rows() < LEAST_ROWS.min(build_rows.memory_limit() >> 10) {
            return Ok(None);
        }
        let statistics =
            StatisticsContext::new().compute(probe_side.as_ref(), &StatisticsArgs::new())?;
        let is_in_doubt = statistics.num_rows.get_value().is_none_or(|it| *it < build_rows.rows());
        let partitions = probe_side.output_partitioning().partition_count();
        Ok(spec.swapped().filter(|_| is_in_doubt).map(|swapped| Swap {
            spec: Arc::new(swapped),
            build_rows: build_rows.clone(),
            probe_rows: AtomicUsize::new(0),
            probe_bytes: AtomicUsize::new(0),
            ended: Mutex::new(vec![None; partitions]),
            verdict: SetOnce::new(),
        }))
    }

    /// Reads the `driver`'s partition of the probe side until the verdict is known. The consumer of the join
    /// must execute all partitions together.
    pub async fn decide(&self, driver: &Driver, probe_side: BatchStream) -> Result<Verdict> {
        let consumer = driver.consumer.clone().unwrap_or_default();
        let (mut held, mut rest) = (Vec::new(), probe_side.fuse());
        while !self.verdict.initialized() {
            let next = match select(pin!(self.verdict.wait()), rest.try_next()).await {
                Either::Left(_) => break,
                Either::Right((next, _)) => next?,
            };
            let Some(batch) = next else {
                self.end_partition(driver, &held).await?;
                consumer.while_it_lasts(async { Some(self.verdict.wait().await) }).await;
                break;
            };
            let may_gain = self.count(&batch);
            held.push(batch);
            if !may_gain {
                break;
            }
        }
        let _ = self.verdict.set(None); // The first verdict stands.
        self.ended.lock().fill(None);
        Ok(match self.verdict.wait().await.clone() {
            Some(pass) if driver.partition == 0 => {
                driver.counter("sides_swapped").add(1);
                let rows = replayed(vec![Batch::Device(self.build_rows.clone())]);
                Verdict::Swapped(pass.probe(driver.clone(), rows))
            }
            Some(_) => Verdict::Swapped(stream::empty().boxed()),
            None => Verdict::Kept(replayed(held).chain(rest).boxed()),
        })
    }

    /// Adds `batch` to the probe side, and tells whether a swap may still gain.
    fn count(&self, batch: &Batch) -> bool {
        let Batch::Device(batch) = batch else { return batch.rows() == 0 };
        let rows = self.probe_rows.fetch_add(batch.rows(), SeqCst) + batch.rows();
        let bytes = self.probe_bytes.fetch_add(batch.bytes(), SeqCst) + batch.bytes();
        let build_weight = join_weight(self.build_rows.rows(), self.build_rows.bytes());
        rows <= self.build_rows.rows() / PROBE_PART
            && join_weight(rows, bytes) <= build_weight / PROBE_PART
    }

    /// The last partition to end hashes the rows of all, and gives the verdict.
    async fn end_partition(&self, driver: &Driver, held: &[Batch]) -> Result<()> {
        let on_device = held.iter().filter_map(|batch| match batch {
            Batch::Device(rows) if rows.rows() > 0 => Some(rows.clone()),
            _ => None,
        });
        let all: Option<Vec<_>> = {
            let mut ended = self.ended.lock();
            ended[driver.partition] = Some(on_device.collect());
            ended.iter().cloned().collect()
        };
        let Some(batches) = all.map(|all| all.concat()) else { return Ok(()) };
        let (spec, build_rows) = (Arc::clone(&self.spec), self.build_rows.clone());
        let hash = move || (!batches.is_empty()).then(|| hash(&spec, &batches, &build_rows));
        let pass = match blocking(hash).await?.transpose() {
            Err(reason) if reason.allows_fallback() => None,
            build => build?.map(|build| Pass::on_gpu(build.into(), 1)),
        };
        let _ = self.verdict.set(pass);
        Ok(())
    }
}

/// Hashes `batches` on the device of the rows that will probe them.
fn hash(
    spec: &Arc<Spec>,
    batches: &[DeviceBatch],
    probe: &DeviceBatch,
) -> crate::Result<DeviceBuild> {
    let stream = probe.side_stream()?;
    let tables =
        batches.iter().map(|it| it.table_on(&stream)).collect::<crate::Result<Vec<_>>>()?;
    let table = concat(&stream, tables.iter())?;
    let rows = DeviceBatch::new(&stream, Arc::clone(&spec.inputs[0]), table)?;
    DeviceBuild::leaving_room(spec, &rows, None)
}
