//! Sorts by range, in place of a merge on the coordinator.
//!
//! ```text
//!  first stage, each task      second stage, each task              coordinator
//!  1. sorts its share, and
//!     keeps it as a `run`      ------------ its count ------------> 2. starts the second stage
//!                   samples -> 3. finds the `splitters`
//!           a piece for each -> 4. reads its `range`, sorts it ---> 5. `concat`enates the ranges
//! ```
//!
//! A sort costs a GPU less than dealing out the same rows costs a CPU. Sorting twice therefore pays:
//! the scan stays on the device, the input is read once, and a run is cut without a look at most rows.

mod concat;
mod exchange;
mod range;
mod run;
mod splitters;
mod spool;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion_distributed::{NetworkBoundary, NetworkBoundaryExt, NetworkCoalesceExec, Stage};
use url::Url;

pub use self::concat::Concat;
use self::concat::RunRows;
pub use self::exchange::Exchange;
pub use self::range::KeyRange;
pub use self::run::Run;
use super::node::Node;
use super::tasks::{Tasks, gather};
use crate::operators::Plan;

/// The sort by range that replaces `plan`, if that merges all the rows that a stage's tasks have sorted.
/// Each of those tasks must send one stream. The new stage gets the number `new_stage`.
pub fn replace_merge(plan: &Plan, new_stage: usize, workers: &[Url]) -> Result<Option<Plan>> {
    let merge = plan.downcast_ref::<SortPreservingMergeExec>().filter(|it| it.fetch().is_none());
    let Some(merge) = merge else { return Ok(None) };
    let network = merge.input().downcast_ref::<NetworkCoalesceExec>();
    let Some(model @ Stage::Local(stage)) = network.map(NetworkBoundary::input_stage) else {
        return Ok(None);
    };
    let (runs, order) = (Tasks::new(stage.query_id, stage.num, stage.tasks, workers), merge.expr());
    let exchange = Exchange::new(runs, order.clone(), plan.schema());
    let Some(exchange) = exchange.filter(|_| sorts(&stage.plan)).map(Arc::new) else {
        return Ok(None);
    };

    let runs = gather(model, stage.num, Run::plan(Arc::clone(&exchange), Arc::clone(&stage.plan)))?;
    let runs = Node::like(merge.input(), RunRows(Arc::clone(&exchange)), vec![runs]);
    let merged = Arc::new(SortPreservingMergeExec::new(order.clone(), runs));

    let range = KeyRange::plan(Arc::clone(&exchange));
    let sort = SortExec::new(order.clone(), range).with_preserve_partitioning(true);
    let sort = SortPreservingMergeExec::new(order.clone(), Arc::new(sort));
    let inputs = vec![gather(model, new_stage, Arc::new(sort))?, merged];
    let concat = Concat { ranges: exchange.runs.of_stage(new_stage), exchange };
    Ok(Some(Node::like(plan, concat, inputs)))
}

/// Whether a stage sorts all of some input. Rows that are in order already stream through a merge.
fn sorts(plan: &Plan) -> bool {
    let is_full_sort = plan.is::<SortExec>() && plan.fetch().is_none();
    is_full_sort || (!plan.is_network_boundary() && plan.children().into_iter().any(sorts))
}

/// The exchange that `plan` is the sending or the receiving end of.
pub fn exchange_of(plan: &Plan) -> Option<&Exchange> {
    let of_run = plan.downcast_ref::<Node<Run>>().map(|run| &*run.role.exchange);
    of_run.or_else(|| Some(&plan.downcast_ref::<Node<KeyRange>>()?.role.exchange))
}
