//! One execution of a join, which its partitions share. It collects the build side, and then takes one of
//! four ways:
//!
//! | The build side | Is joined |
//! |---|---|
//! | fits the device | in one [`Pass`] there |
//! | fits, but is larger than the probe side | in one pass, after a [`Swap`] |
//! | does not fit | by a [`GraceJoin`] |
//! | has moved to the CPU | in one pass there |
//!
//! Meanwhile each partition starts its probe side, so that the link does not stand idle between the two.

use std::pin::{Pin, pin};
use std::sync::Arc;

use datafusion::common::JoinSide;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::future::{BoxFuture, Shared, ready, select};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::grace::GraceJoin;
use super::on_gpu::DeviceBuild;
use super::pass::Pass;
use super::replicas::Replicas;
use super::spec::Spec;
use super::spill::Spill;
use super::swap::{Swap, Verdict};
use crate::device::Stream;
use crate::exec::DeviceBatch;
use crate::operators::Plan;
use crate::operators::driver::{Batch, BatchStream, BuildKeys, Consumer, Driver, replayed};
use crate::tasks::{blocking, in_place, join, spawn};

#[derive(Clone)]
pub struct Execution {
    /// The join as the operators on its probe side see it.
    pub consumer: Consumer,
    /// What scans on the probe side learn of the build side, if they may drop rows by it.
    pub keys: Option<Arc<BuildKeys>>,
    built: Building,
}

#[derive(Clone)]
enum Built {
    /// The build side is empty, and that makes the join's result empty.
    Nothing,
    Whole(Arc<Pass>),
    Spilled(Arc<GraceJoin>),
    /// The build side is hashed, by this future, only if the sides stay.
    InDoubt(Arc<Swap>, Building),
}

type Building = Shared<BoxFuture<'static, Result<Built, Arc<DataFusionError>>>>;

/// The first partition that polls the future starts `work`, on a task of its own.
fn building(work: BoxFuture<'static, Result<Built>>) -> Building {
    async { join(spawn(work)).await.flatten().map_err(Arc::new) }.boxed().shared()
}

impl Execution {
    /// Nothing happens until a partition is polled.
    pub fn new(
        spec: &Arc<Spec>,
        driver: &Driver,
        build_side: BatchStream,
        probe_side: &Plan,
    ) -> Execution {
        let consumer = driver.consumer.as_ref().map(Consumer::of_probe_side).unwrap_or_default();
        let options = &driver.context.session_config().options().optimizer;
        let filters = options.enable_join_dynamic_filter_pushdown && spec.needs_matches();
        let keys = filters.then(Arc::default);
        let builder = Builder {
            spec: Arc::clone(spec),
            driver: driver.clone(),
            partitions: probe_side.output_partitioning().partition_count(),
            consumer: consumer.clone(),
            keys: keys.clone(),
        };
        let built = building(builder.collect(build_side, Arc::clone(probe_side)).boxed());
        Execution { consumer, keys, built }
    }

    /// The output of the `driver`'s partition.
    pub fn probe(self, driver: Driver, probe_side: BatchStream) -> BatchStream {
        let start = async move {
            let mut input = probe_side.peekable();
            drop(select(self.built.clone(), pin!(Pin::new(&mut input).peek())).await);
            match self.built.await.map_err(DataFusionError::Shared)? {
                Built::Nothing => Ok(stream::empty().boxed()),
                Built::Whole(pass) => Ok(pass.probe(driver, input.boxed())),
                Built::Spilled(join) => join.probe(driver, input.boxed()).await,
                Built::InDoubt(swap, built) => match swap.decide(&driver, input.boxed()).await? {
                    Verdict::Swapped(output) => Ok(output),
                    Verdict::Kept(input) => Ok(Execution { built, ..self }.probe(driver, input)),
                },
            }
        };
        stream::once(start).try_flatten().boxed()
    }
}

struct Builder {
    spec: Arc<Spec>,
    driver: Driver,
    partitions: usize,
    consumer: Consumer,
    keys: Option<Arc<BuildKeys>>,
}

impl Builder {
    /// A build side that fits the device comes as one device batch.
    async fn collect(self, build_side: BatchStream, probe_side: Plan) -> Result<Built> {
        let mut rest = build_side.try_filter(|batch| ready(batch.rows() > 0)).fuse();
        let first: Vec<_> = (&mut rest).take(2).try_collect().await?;
        if let [Batch::Device(rows)] = &first[..]
            && self.consumer.takes_all_partitions
            && self.driver.context.session_config().options().optimizer.join_reordering
            && let Some(swap) = Swap::in_doubt(&self.spec, rows, &probe_side)?
        {
            let hashed = building(self.build(first, rest.boxed()).boxed());
            return Ok(Built::InDoubt(Arc::new(swap), hashed));
        }
        self.build(first, rest.boxed()).await
    }

    /// `first` has the build side's first two batches, or all if it has fewer.
    async fn build(self, first: Vec<Batch>, rest: BatchStream) -> Result<Built> {
        let mut is_for_cpu = first.is_empty() || self.driver.status.moved_to_cpu.get().is_some();
        match &first[..] {
            [] if self.spec.needs_rows(JoinSide::Left) => return Ok(Built::Nothing),
            [Batch::Device(rows)] => match self.hash(rows.clone()).await? {
                Err(error) if error.is_over_limit() => {}
                build => match self.driver.unless_for_cpu(build)? {
                    Some(build) => {
                        let replicas = Replicas::on_demand(build, &self.driver);
                        return Ok(Built::Whole(Pass::on_gpu(replicas, self.partitions)));
                    }
                    None => is_for_cpu = true,
                },
            },
            _ => {}
        }
        let build_side = replayed(first).chain(rest).boxed();
        let resources = self.driver.resources();
        if !is_for_cpu
            && let Some(stream) =
                self.driver.unless_for_cpu(blocking(move || Stream::open(resources)).await?)?
        {
            let spill = Spill::new(&self.spec, &self.driver, stream);
            let join = GraceJoin::new(spill, build_side, self.partitions).await?;
            return Ok(Built::Spilled(Arc::new(join)));
        }
        self.consumer.end();
        Pass::on_cpu(&self.spec, build_side, &self.driver, self.partitions).await.map(Built::Whole)
    }

    /// The inner error is the device's.
    async fn hash(&self, rows: DeviceBatch) -> Result<crate::Result<DeviceBuild>> {
        let (spec, keys) = (Arc::clone(&self.spec), self.keys.clone());
        in_place(move || DeviceBuild::leaving_room(&spec, &rows, keys)).await
    }
}
