//! Keeps a stream's rows until they are asked for by their positions: in up to a quarter of the memory
//! pool, and beyond that in temporary files.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::cluster::tasks::Batches;
use crate::columns::bytes_of_rows;
use crate::tasks::blocking;

/// A file is read from its start, and stays open. So each takes a small part of what came before it.
const FILE_PART: usize = 16;
const LEAST_FILE_BYTES: usize = 16 << 20;

/// A clone shares the rows, and each batch or file is freed with its last holder.
#[derive(Clone)]
pub struct Spool {
    blocks: Vec<Arc<Block>>,
    files: SpillManager,
}

struct Block {
    rows: Range<usize>,
    contents: Contents,
}

enum Contents {
    Memory { batch: RecordBatch, _reservation: MemoryReservation },
    File(Arc<dyn SpillFile>),
}

impl Spool {
    pub async fn fill(
        batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
        files: SpillManager,
        context: &TaskContext,
    ) -> Result<Spool> {
        let (pool, can_spill) =
            (context.memory_pool(), context.runtime_env().disk_manager.tmp_files_enabled());
        let mut room = match pool.memory_limit() {
            MemoryLimit::Finite(limit) if can_spill => limit / 4,
            _ => usize::MAX,
        };
        let memory = MemoryConsumer::new("RunExec").with_can_spill(can_spill).register(pool);
        let (mut batches, mut blocks) = (batches.fuse(), Vec::new());
        let (mut rows, mut spilled_bytes) = (0, 0);
        while let Some(batch) = batches.try_next().await? {
            let (start, bytes) = (rows, bytes_of_rows(&batch));
            let contents = if bytes <= room && memory.try_grow(bytes).is_ok() {
                (rows, room) = (rows + batch.num_rows(), room - bytes);
                Contents::Memory { batch, _reservation: memory.split(bytes) }
            } else {
                let full = spilled_bytes + LEAST_FILE_BYTES.max(spilled_bytes / FILE_PART);
                let mut file = files.create_in_progress_file("keeping a sorted run")?;
                let mut next = Some(batch);
                while let Some(batch) = next.take() {
                    rows += batch.num_rows();
                    spilled_bytes += bytes_of_rows(&batch);
                    file = blocking(move || file.append_batch(&batch).map(|_| file)).await??;
                    if spilled_bytes < full {
                        next = batches.try_next().await?;
                    }
                }
                let file = blocking(move || file.finish()).await??;
                Contents::File(file.ok_or_else(|| internal_datafusion_err!("no file was made"))?)
            };
            blocks.push(Arc::new(Block { rows: start..rows, contents }));
        }
        Ok(Spool { blocks, files })
    }

    /// The batches that hold `rows`, of which none is empty.
    pub fn read(mut self, rows: Range<usize>) -> Batches {
        self.blocks.retain(|block| !overlap(&block.rows, &rows).is_empty());
        let read_block = move |block: Arc<Block>| {
            let batches = match &block.contents {
                Contents::Memory { batch, .. } => stream::iter([Ok(batch.clone())]).boxed(),
                Contents::File(file) => {
                    self.files.read_spill_as_stream(Arc::clone(file), None)?.boxed()
                }
            };
            Result::<_>::Ok(only(batches, block.rows.start, rows.clone()))
        };
        stream::iter(self.blocks).map(read_block).try_flatten().boxed()
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// Those of `rows` that are in `batches`, which begin at the row `first`.
fn only(batches: Batches, first: usize, rows: Range<usize>) -> Batches {
    let Range { start: least, end: most } = rows;
    let next = move |(mut batches, mut start): (Batches, usize)| async move {
        while start < most
            && let Some(batch) = batches.try_next().await?
        {
            let end = start + batch.num_rows();
            let wanted = overlap(&(start..end), &(least..most));
            if !wanted.is_empty() {
                return Ok(Some((batch.slice(wanted.start - start, wanted.len()), (batches, end))));
            }
            start = end;
        }
        Ok(None)
    };
    stream::try_unfold((batches, first), next).boxed()
}
