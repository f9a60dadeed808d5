//! DataFusion's memory pool and disk manager, as the host of an operator's runs.

use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::error::ArrowError;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SpillFile, SpillWriter};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use parking_lot::Mutex;

use crate::error::{Bytes, Error, Result};
use crate::exec::{Host, Lease, Spilled};

/// Runs are spilled once less than this part of the pool is free: it is for transfers, and for the
/// other operators.
const FREE_PART: usize = 3;
/// A file is deleted only when all of it has been merged, so it grows no larger.
const FILE_BYTES: u64 = 1 << 30;

pub struct Runtime {
    name: &'static str,
    environment: Arc<RuntimeEnv>,
    transfers: MemoryReservation,
    /// Not registered before it is needed, since a fair pool keeps a share for each that can spill.
    runs: OnceLock<MemoryReservation>,
    writing: Mutex<Option<Writing>>,
    spill_count: Count,
    spilled_bytes: Count,
}

struct Writing {
    file: Arc<TemporaryFile>,
    writer: Box<dyn SpillWriter>,
    end: u64,
}

struct TemporaryFile {
    reader: File,
    _deleted_when_dropped: Arc<dyn SpillFile>,
}

struct Extent {
    file: Arc<TemporaryFile>,
    start: u64,
}

impl Runtime {
    pub fn new(
        name: &'static str,
        environment: Arc<RuntimeEnv>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Runtime {
        Runtime {
            name,
            transfers: MemoryConsumer::new(name).register(&environment.memory_pool),
            environment,
            runs: OnceLock::new(),
            writing: Mutex::default(),
            spill_count: MetricBuilder::new(metrics).spill_count(partition),
            spilled_bytes: MetricBuilder::new(metrics).spilled_bytes(partition),
        }
    }

    fn create_file(&self) -> Result<Writing> {
        let failed = |error| self.cannot_spill(error);
        let created = self.environment.disk_manager.create_tmp_file(self.name).map_err(failed)?;
        let path = created.path().ok_or_else(|| self.cannot_spill("they must be local files"))?;
        let reader = File::open(path).map_err(|error| self.cannot_spill(error))?;
        let writer = created.open_writer().map_err(failed)?;
        self.spill_count.add(1);
        Ok(Writing {
            file: Arc::new(TemporaryFile { reader, _deleted_when_dropped: created }),
            writer,
            end: 0,
        })
    }

    fn cannot_spill(&self, cause: impl Display) -> Error {
        let (name, limit) = (self.name, Bytes(self.limit()));
        Error::Arrow(ArrowError::MemoryError(format!(
            "{name} has more rows than fit the memory limit of {limit}, and cannot write them to \
             temporary files. Raise the limit, or make room in DataFusion's temporary folder: {cause}"
        )))
    }
}

impl Host for Runtime {
    fn limit(&self) -> usize {
        pool_limit(self.environment.memory_pool.as_ref())
    }

    fn lease(&self, bytes: usize) -> Result<Lease> {
        let lease = self.transfers.new_empty();
        reserve(&lease, bytes).map(|()| Box::new(lease) as _)
    }

    fn lease_if_spare(&self, bytes: usize) -> Option<Lease> {
        let (pool, limit) = (&self.environment.memory_pool, self.limit());
        let register = || MemoryConsumer::new(self.name).with_can_spill(true).register(pool);
        let lease = self.runs.get_or_init(register).new_empty();
        let is_spare = pool.reserved() + bytes <= limit - limit / FREE_PART;
        (is_spare && lease.try_grow(bytes).is_ok()).then(|| Box::new(lease) as _)
    }

    fn spill(&self, buffers: &[Buffer]) -> Result<Box<dyn Spilled>> {
        let mut writing = self.writing.lock();
        let unfilled = writing.take().filter(|writing| writing.end < FILE_BYTES);
        let Writing { file, mut writer, end: start } =
            unfilled.map_or_else(|| self.create_file(), Ok)?;
        let written = buffers.iter().try_for_each(|buffer| writer.write_all(buffer));
        written.and_then(|()| writer.flush()).map_err(|error| self.cannot_spill(error))?;

        let bytes = buffers.iter().map(Buffer::len).sum();
        self.spilled_bytes.add(bytes);
        *writing = Some(Writing { file: Arc::clone(&file), writer, end: start + bytes as u64 });
        Ok(Box::new(Extent { file, start }))
    }
}

impl Spilled for Extent {
    fn read(&self, bytes: Range<usize>) -> Result<Vec<u8>> {
        let mut read = vec![0; bytes.len()];
        let outcome = self.file.reader.read_exact_at(&mut read, self.start + bytes.start as u64);
        let failed =
            |error| ArrowError::IoError(format!("cannot read a spilled run: {error}"), error);
        Ok(outcome.map(|()| read).map_err(failed)?)
    }
}

/// The bytes that DataFusion's `pool` can hold, or `usize::MAX` if it states no limit.
pub fn pool_limit(pool: &dyn MemoryPool) -> usize {
    match pool.memory_limit() {
        MemoryLimit::Finite(bytes) => bytes,
        MemoryLimit::Infinite | MemoryLimit::Unknown => usize::MAX,
    }
}

/// Counts `bytes` of host buffers against DataFusion's pool.
pub fn reserve(memory: &MemoryReservation, bytes: usize) -> Result<()> {
    memory.try_resize(bytes).map_err(|_| {
        let bytes = Bytes(bytes);
        Error::Unsupported(format!(
            "DataFusion's memory pool has no {bytes} left for its transfers"
        ))
    })
}
