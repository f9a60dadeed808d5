//! The Grace hash join, for a build side that does not fit the device:
//!
//! 1. Both sides go to the host in buckets, by one digit of their keys' hashes.
//! 2. The last partition to end joins them, in passes over as many buckets as fit.
//! 3. Buckets that do not fit are split again, by the next digit.
//!
//! One key's rows never split. They are joined some at a time, unless the join must know whether a probe
//! row has matched any of them. Then one of them stands for all, if the join needs no pairs. The rest is for
//! the CPU, as are rows for which the device has no memory at all.

use std::sync::Arc;

use datafusion::common::JoinSide;
use datafusion::error::Result;
use datafusion::physical_plan::metrics::Count;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::on_gpu::DeviceBuild;
use super::pass::Pass;
use super::spec::{BUILD, PROBE};
use super::spill::{Kept, Spill, read};
use crate::algorithms::{BUCKET_DIGITS, BUCKETS};
use crate::device::Stream;
use crate::error::Error;
use crate::exec::{Buckets, DeviceBatch};
use crate::operators::driver::{BatchStream, Driver};
use crate::tasks::blocking;

pub struct GraceJoin {
    spill: Arc<Spill>,
    build_side: Mutex<Vec<Kept>>,
    /// The rows of each partition that has ended.
    probe_side: Mutex<Vec<Option<Vec<Kept>>>>,
}

impl GraceJoin {
    /// Takes all of `build_side`, for a probe side of so many `partitions`.
    pub async fn new(
        spill: Spill,
        build_side: BatchStream,
        partitions: usize,
    ) -> Result<GraceJoin> {
        Ok(GraceJoin {
            build_side: Mutex::new(spill.keep(BUILD, build_side, 0).await?),
            probe_side: Mutex::new((0..partitions).map(|_| None).collect()),
            spill: Arc::new(spill),
        })
    }

    /// The output of the `driver`'s partition. The last one to end has all of it.
    pub async fn probe(&self, driver: Driver, probe_side: BatchStream) -> Result<BatchStream> {
        let spill = &self.spill;
        let kept = spill.keep(PROBE, probe_side, 0).await?;
        let Some([build, probe]) = self.end_partition(driver.partition, kept) else {
            return Ok(stream::empty().boxed());
        };
        // The inputs have given back their device memory by now.
        let sides = [spill.retry(BUILD, build, 0).await?, spill.retry(PROBE, probe, 0).await?];
        let passes = Passes {
            spill: Arc::clone(spill),
            count: driver.counter("passes"),
            driver: Driver { partition: 0, ..driver },
            probe_rows: 0,
        };
        match spill.in_buckets(sides) {
            Ok([_, probe]) if spill.spec.is_null_aware && probe.has_null_key() => {
                Ok(stream::empty().boxed())
            }
            Ok(sides) => {
                Ok(Arc::new(Passes { probe_rows: sides[PROBE].rows(), ..passes }).over(sides, 0))
            }
            Err([build, probe]) => passes.on_cpu(build, probe).await,
        }
    }

    /// Returns the rows of both sides if no other partition is left.
    fn end_partition(&self, partition: usize, kept: Vec<Kept>) -> Option<[Vec<Kept>; 2]> {
        let mut probe_side = self.probe_side.lock();
        probe_side[partition] = Some(kept);
        probe_side.iter().all(Option::is_some).then(|| {
            let build_side = std::mem::take(&mut *self.build_side.lock());
            [build_side, probe_side.drain(..).flatten().flatten().collect()]
        })
    }
}

struct Passes {
    spill: Arc<Spill>,
    /// A pass has one partition, which is this driver's.
    driver: Driver,
    count: Count,
    /// The rows of the whole probe side, once it is known to have no null key that `NOT IN` would heed.
    probe_rows: usize,
}

impl Passes {
    /// Joins all the buckets of `sides`, which were made by this `digit`.
    fn over(self: Arc<Self>, sides: [Buckets; 2], digit: usize) -> BatchStream {
        let next = move |first: usize| {
            let (passes, sides) = (Arc::clone(&self), sides.clone());
            async move {
                passes.spill.count_transfers();
                if first == BUCKETS {
                    return Result::<_>::Ok(None);
                }
                let range = sides[BUILD].range_within(first, passes.spill.room());
                let part = sides.each_ref().map(|side| side.only(range.clone()));
                // A digit that has left all rows together has most likely met a single key.
                let may_split = digit + 1 < BUCKET_DIGITS && range.len() < BUCKETS;
                Ok(Some((passes.join(part, may_split.then_some(digit + 1)).await?, range.end)))
            }
        };
        stream::try_unfold(0, next).try_flatten().boxed()
    }

    /// Joins some buckets, which may be split by any `next_digit`.
    async fn join(
        self: Arc<Self>,
        [build, probe]: [Buckets; 2],
        next_digit: Option<usize>,
    ) -> Result<BatchStream> {
        let (spill, room) = (&self.spill, self.spill.room());
        if probe.rows() == 0 && spill.spec.needs_rows(JoinSide::Right) {
            return Ok(stream::empty().boxed());
        }
        // The room has changed a little since these buckets were chosen.
        if let Some(whole) = build.batches(usize::MAX).next().filter(|_| build.weight() <= 2 * room)
            && let Some(output) = self.on_gpu(move |stream| whole.upload(stream), &probe).await?
        {
            return Ok(output);
        }
        if let Some(digit) = next_digit {
            let build = spill.keep(BUILD, spill.load(&build), digit).await?;
            let probe = spill.keep(PROBE, spill.load(&probe), digit).await?;
            let sides =
                [spill.retry(BUILD, build, digit).await?, spill.retry(PROBE, probe, digit).await?];
            return match spill.in_buckets(sides) {
                Ok(sides) => Ok(self.over(sides, digit)),
                Err([build, probe]) => self.on_cpu(build, probe).await,
            };
        }
        if spill.spec.alone(JoinSide::Right).is_some() {
            let (rows, keys) = (build.clone(), spill.spec.keys[BUILD].clone());
            let distinct = move |stream: &Stream| rows.upload_distinct(stream, &keys, room);
            if !spill.spec.lists_pairs()
                && let Some(output) = self.on_gpu(distinct, &probe).await?
            {
                return Ok(output);
            }
            return self
                .on_cpu(read(build.batches(room), None), read(probe.batches(room), None))
                .await;
        }
        let passes = stream::iter(build.batches(room)).then(move |rows| {
            let (passes, probe) = (Arc::clone(&self), probe.clone());
            async move {
                let own = rows.clone();
                if let Some(output) =
                    passes.on_gpu(move |stream| own.upload(stream), &probe).await?
                {
                    return Ok(output);
                }
                passes.on_cpu(read([rows].into_iter(), None), read(probe.batches(room), None)).await
            }
        });
        Ok(passes.try_flatten().boxed())
    }

    /// The output of one pass, unless the device has no room for the build rows that `upload` brings.
    async fn on_gpu(
        &self,
        upload: impl FnOnce(&Stream) -> crate::Result<DeviceBatch> + Send + 'static,
        probe: &Buckets,
    ) -> Result<Option<BatchStream>> {
        let spill = Arc::clone(&self.spill);
        let hash = move || DeviceBuild::new(&spill.spec, &upload(&spill.stream)?, None);
        let pass = match blocking(hash).await? {
            Err(reason) if reason.allows_fallback() => return Ok(None),
            build => Pass::on_gpu(build?.into(), 1),
        };
        self.count.add(1);
        Ok(Some(self.run(pass, self.spill.load(probe))))
    }

    async fn on_cpu(&self, build: BatchStream, probe: BatchStream) -> Result<BatchStream> {
        let reason = "some of its rows fit the device neither whole nor in buckets";
        self.driver.leave_gpu(&Error::Unsupported(reason.to_string()))?;
        Ok(self.run(Pass::on_cpu(&self.spill.spec, build, &self.driver, 1).await?, probe))
    }

    fn run(&self, pass: Arc<Pass>, probe: BatchStream) -> BatchStream {
        pass.note_probe_rows(self.probe_rows, false);
        pass.probe(self.driver.clone(), probe)
    }
}
