//! Queries that run on several processes. `datafusion-distributed` cuts the plan into stages, hands
//! out their tasks and moves the rows. Each process then puts its own task on its own GPUs.
//!
//! ```text
//!  coordinator                                        each worker
//!  1. plans with no GPU; windows and groups are
//!     set aside unplanned (`share`, `marks`)
//!  2. cuts the plan (`cut`, `scans`, `ranges`, `writes`), or
//!     keeps it if it cannot be `sent` or would be slower (`worth`)
//!  3. sends the tasks (`query`, `calls`)         -->  4. admits the call (`sockets`, `gate`)
//!                                                     5. places its `task`, runs it, and may `shuffle` its rows
//!  6. places and runs the last stage             <--     rows, and at the end a `report`
//! ```

mod calls;
mod coordinator;
mod cut;
mod explain;
mod gate;
mod marks;
mod node;
mod options;
mod owner;
mod query;
mod ranges;
mod report;
mod scans;
mod sent;
mod share;
mod shuffle;
mod sockets;
mod task;
mod tasks;
mod token;
mod version;
mod worker;
mod worth;
mod writes;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::ScalarUDF;

pub use self::coordinator::Cluster;
use self::marks::Mark;
pub use self::options::ClusterOptions;
pub use self::worker::Worker;
use crate::corrections::windows::Filtered;
use crate::corrections::{Guarded, NeverNull, Opaque, Repack, Verbatim};
use crate::operators::Plan;
use crate::planner::SessionStateBuilderExt;

/// `state` with the options of a cluster.
fn joining(state: SessionState) -> SessionStateBuilder {
    let id = state.session_id().to_string();
    let mut builder = SessionStateBuilder::new_from_existing(state).with_session_id(id).with_gpu();
    let extensions = &mut builder.config().get_or_insert_default().options_mut().extensions;
    if extensions.get::<ClusterOptions>().is_none() {
        extensions.insert(ClusterOptions::default());
    }
    builder
}

/// Adds the functions that plans call but SQL cannot. A plan that is sent has only their names.
fn with_own_functions(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let functions = [
        ScalarUDF::from(Filtered::default()),
        Mark::default().into(),
        NeverNull::default().into(),
        Opaque::default().into(),
        Repack::default().into(),
        Verbatim::default().into(),
    ];
    builder.scalar_functions().get_or_insert_default().extend(functions.map(Into::into));
    builder.higher_order_functions().get_or_insert_default().extend(Guarded::functions());
    builder
}

/// Replaces the nodes of `plan` for which `replacement` has something, from the leaves up.
fn rewrite(plan: &Plan, replacement: impl Fn(&Plan) -> Result<Option<Plan>>) -> Result<Plan> {
    let visit = |node| Ok(replacement(&node)?.map_or(Transformed::no(node), Transformed::yes));
    Plan::clone(plan).transform_up(visit).data()
}
