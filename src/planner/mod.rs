//! The options, and the optimizer rules that put GPU operators into DataFusion's plans.

mod array_sorts;
mod bfs;
mod chains;
mod expressions;
mod groups;
mod options;
mod placement;
mod rules;
mod scans;
mod session;
mod size;
mod sorts;
#[cfg(feature = "cluster")]
pub mod stages;
mod top_k;
mod window_filters;
mod windows;

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::physical_expr::expressions::Column;

#[cfg(feature = "cluster")]
pub use self::options::show_size;
pub use self::options::{GpuOptions, Placement};
pub use self::session::SessionStateBuilderExt;
use crate::error::Error;
use crate::operators::{Expr, Plan, Query};

/// A stock window or GROUP BY, as a GPU operator would take it, or why none can.
struct Candidate {
    query: Result<Query, Error>,
    input: Plan,
}

fn columns_of(plan: &Plan) -> Vec<(Expr, FieldRef)> {
    let column = |(index, field): (usize, &FieldRef)| {
        (Arc::new(Column::new(field.name(), index)) as _, Arc::clone(field))
    };
    plan.schema().fields().iter().enumerate().map(column).collect()
}

/// The first node from `plan` down that does not pass `test`. Those that do have one child.
fn past(mut plan: &Plan, test: impl Fn(&Plan) -> bool) -> Plan {
    while test(plan) {
        plan = plan.children()[0];
    }
    Arc::clone(plan)
}
