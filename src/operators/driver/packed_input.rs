//! An input whose rows fit the device once they are packed, and so need no scan for each key range.

use std::sync::Arc;

use datafusion::error::Result;
use futures::future::try_join_all;

use super::batch::{Batch, BatchStream, replayed};
use crate::exec::{KeyRange, PackedBatch, SinkPlan};
use crate::tasks::blocking;

/// The batches of each source, in their order.
pub struct PackedInput(pub Vec<Vec<PackedBatch>>);

impl PackedInput {
    pub fn bytes(&self) -> usize {
        self.0.iter().flatten().map(|batch| batch.bytes).sum()
    }

    /// Divides each batch among the `ranges`, or gives `None` if the device has no room for that.
    pub async fn divide(
        self,
        plan: &Arc<SinkPlan>,
        ranges: &[KeyRange],
    ) -> Result<Option<PackedInput>> {
        let tasks = self.0.into_iter().map(|batches| {
            let (plan, ranges) = (Arc::clone(plan), ranges.to_vec());
            let divide = move || batches.into_iter().map(|it| it.divide(&plan, &ranges)).collect();
            blocking(divide)
        });
        let sources: crate::Result<_> = try_join_all(tasks).await?.into_iter().collect();
        unless_short_of_memory(sources.map(PackedInput))
    }

    /// Each source's rows in the range that has this `number`, or `None` if the device has no room for them.
    pub async fn unpack(
        self: Arc<Self>,
        plan: &Arc<SinkPlan>,
        number: usize,
    ) -> Result<Option<Vec<BatchStream>>> {
        let plan = Arc::clone(plan);
        let of_source = move |batches: &Vec<PackedBatch>| {
            let rows = batches.iter().filter_map(|it| it.rows_in(&plan, number).transpose());
            rows.map(|rows| rows.map(Batch::Device)).collect::<crate::Result<_>>().map(replayed)
        };
        unless_short_of_memory(blocking(move || self.0.iter().map(of_source).collect()).await?)
    }
}

/// Turns an error that allows a fallback into `None`. The caller then does without the result, since it can
/// still scan its input again.
pub fn unless_short_of_memory<T>(outcome: crate::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(reason) if reason.allows_fallback() => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
