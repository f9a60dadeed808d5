//! An input for stock operators, made of the rows that a GPU operator could not finish.
//!
//! A plan's input cannot be executed twice, so the CPU gets the rows that were already taken from
//! it, and then the rest of the live streams.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::batch::{Batch, BatchStream, to_host};
use super::threads::stream_batches;
use crate::exec::Leftover;

/// A plan with a partition for each of `unread`, among which `taken` is dealt out. Each partition
/// must then be in all the `orders`.
pub fn replay(
    schema: SchemaRef,
    taken: Vec<Leftover>,
    unread: Vec<BatchStream>,
    orders: Vec<LexOrdering>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let mut shares: Vec<_> = unread.iter().map(|_| Vec::new()).collect();
    for (i, rows) in taken.into_iter().enumerate() {
        shares[i % unread.len()].push(stream_batches(rows).map_ok(Batch::Host).boxed());
    }
    let partitions = shares.into_iter().zip(unread).map(|(share, unread)| {
        let batches = Mutex::new(Some(stream::iter(share).flatten().chain(unread).boxed()));
        Arc::new(Replay { schema: Arc::clone(&schema), batches }) as _
    });
    let partitions = partitions.collect();
    Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, orders, false, None)?))
}

struct Replay {
    schema: SchemaRef,
    batches: Mutex<Option<BatchStream>>,
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").finish_non_exhaustive()
    }
}

impl PartitionStream for Replay {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let twice = || stream::iter([internal_err!("a replay was executed twice")]).boxed();
        let batches = self.batches.lock().take().unwrap_or_else(twice);
        to_host(batches, Arc::clone(&self.schema), &context)
    }
}
