//! Moves the rows of a join's sides to buckets on the host, and back.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use super::spec::Spec;
use crate::columns::DeviceSchema;
use crate::device::Stream;
use crate::error::Error;
use crate::exec::{BucketBlock, Bucketer, Buckets, Host, StoredBatch};
use crate::operators::driver::{Batch, BatchStream, Consumer, Driver, GpuMetrics};
use crate::tasks::blocking;

/// A pass's build side weighs at most this part of the device's memory limit, and of the host's.
const PASS_PART: usize = 8;
/// However little memory is free, a pass is not planned lighter than this part of the limit.
const LIGHTEST_PASS_PART: usize = 256;
/// This weight keeps a pass far below the most rows of a table.
const HEAVIEST_PASS: usize = 8 << 30;
/// A batch weighs at most this part of a pass, and this much.
const BATCH_PART: usize = 4;
const HEAVIEST_BATCH: usize = 64 << 20;
/// With so many batches under way, one is worked on while another crosses the link.
const BATCHES_AT_ONCE: usize = 2;

/// Some rows of one side, on the host.
pub enum Kept {
    InBuckets(BucketBlock),
    /// The device has had no memory to hash these rows.
    Stray(RecordBatch, MemoryReservation),
}

/// The sides are numbered as the join's inputs are.
pub struct Spill {
    pub spec: Arc<Spec>,
    pub stream: Stream,
    driver: Driver,
    host: Arc<dyn Host>,
    strays: MemoryReservation,
    turns: Semaphore,
    metrics: GpuMetrics,
}

impl Spill {
    pub fn new(spec: &Arc<Spec>, driver: &Driver, stream: Stream) -> Spill {
        Spill {
            spec: Arc::clone(spec),
            stream,
            driver: Driver { consumer: Some(Consumer::default()), ..driver.clone() },
            host: driver.host(),
            strays: MemoryConsumer::new(driver.name).register(driver.context.memory_pool()),
            turns: Semaphore::new(BATCHES_AT_ONCE),
            metrics: GpuMetrics::new(&driver.status.metrics, driver.partition),
        }
    }

    /// The weight of a pass's build side that there is room for now.
    pub fn room(&self) -> usize {
        let limit = self.stream.memory_limit().min(self.host.limit());
        let room = (limit / PASS_PART).min(self.stream.free_bytes() / 2);
        room.max(limit / LIGHTEST_PASS_PART).min(HEAVIEST_PASS)
    }

    fn batch_weight(&self) -> usize {
        (self.room() / BATCH_PART).min(HEAVIEST_BATCH)
    }

    /// Puts the `rows` of a `side` in buckets by this `digit`.
    pub async fn keep(&self, side: usize, rows: BatchStream, digit: usize) -> Result<Vec<Kept>> {
        let (mut input, mut kept) = (self.driver.upload(rows, &self.spec.inputs[side]), Vec::new());
        while let Some(batch) = input.try_next().await? {
            let _turn = self.turns.acquire().await.expect("it is never closed");
            if let Batch::Device(rows) = batch.clone() {
                let (stream, host) = (self.stream.clone(), Arc::clone(&self.host));
                let (keys, step_weight) = (self.spec.keys[side].clone(), self.batch_weight());
                let nulls_match = self.spec.nulls_match();
                let bucketer = Bucketer { stream, host, keys, nulls_match, digit, step_weight };
                let blocks = blocking(move || bucketer.blocks_of(&rows)).await?;
                if !blocks.as_ref().is_err_and(Error::allows_fallback) {
                    kept.extend(blocks?.into_iter().map(Kept::InBuckets));
                    continue;
                }
            }
            let mut on_host = self.driver.download(stream::iter([Ok(batch)]).boxed());
            while let Some(rows) = on_host.try_next().await? {
                let memory = self.strays.new_empty();
                memory.try_grow(get_record_batch_memory_size(&rows))?;
                kept.push(Kept::Stray(rows, memory));
            }
        }
        self.count_transfers();
        Ok(kept)
    }

    /// Gives the strays among `kept`, which is by this `digit`, another try.
    pub async fn retry(&self, side: usize, kept: Vec<Kept>, digit: usize) -> Result<Vec<Kept>> {
        let mut again = Vec::new();
        for rows in kept {
            let Kept::Stray(rows, memory) = rows else {
                again.push(rows);
                continue;
            };
            drop(memory);
            again.extend(
                self.keep(side, stream::iter([Ok(Batch::Host(rows))]).boxed(), digit).await?,
            );
        }
        Ok(again)
    }

    /// The buckets of both `sides`, or else their rows on the host if either has a stray.
    pub fn in_buckets(&self, sides: [Vec<Kept>; 2]) -> Result<[Buckets; 2], [BatchStream; 2]> {
        let has_stray = sides.iter().flatten().any(|rows| matches!(rows, Kept::Stray(..)));
        let ([build, probe], [build_schema, probe_schema]) = (sides, &self.spec.inputs);
        let sides = [(build, build_schema), (probe, probe_schema)];
        if has_stray {
            return Err(sides.map(|(kept, schema)| self.read_back(kept, Arc::clone(schema))));
        }
        let block = |rows| if let Kept::InBuckets(block) = rows { Some(block) } else { None };
        Ok(sides.map(|(kept, schema)| Buckets::new(schema, kept.into_iter().filter_map(block))))
    }

    fn read_back(&self, kept: Vec<Kept>, schema: Arc<DeviceSchema>) -> BatchStream {
        let weight = self.batch_weight();
        let batches = stream::iter(kept).flat_map(move |rows| match rows {
            Kept::Stray(rows, _) => stream::iter([Ok(Batch::Host(rows))]).boxed(),
            Kept::InBuckets(block) => read(Buckets::new(&schema, [block]).batches(weight), None),
        });
        batches.boxed()
    }

    /// The rows of `buckets`, on the device as far as it has room for them.
    pub fn load(&self, buckets: &Buckets) -> BatchStream {
        read(buckets.batches(self.batch_weight()), Some(self.stream.clone()))
    }

    /// Reports the bytes that have crossed the link.
    pub fn count_transfers(&self) {
        self.metrics.count(&self.stream, || ());
    }
}

/// Reads `batches`, and uploads those for which any `stream` has room.
pub fn read(
    batches: impl Iterator<Item = StoredBatch> + Send + 'static,
    stream: Option<Stream>,
) -> BatchStream {
    let read = move |batch: StoredBatch| {
        let stream = stream.clone();
        blocking(move || match stream.map(|stream| batch.upload(&stream)) {
            Some(Ok(rows)) => Ok(vec![Batch::Device(rows)]),
            Some(Err(error)) if !error.allows_fallback() => Err(error),
            _ => Ok(batch.read_back()?.into_iter().map(Batch::Host).collect()),
        })
    };
    let batches = stream::iter(batches).map(read).buffered(BATCHES_AT_ONCE);
    batches.map(|read| Result::<_>::Ok(stream::iter(read??).map(Ok))).try_flatten().boxed()
}
