//! The options, and the optimizer rules that put GPU operators into DataFusion's plans.

mod array_sorts;
mod bfs;
mod candidate;
mod chains;
mod costly_keys;
#[cfg(feature = "connection")]
mod export;
mod groups;
mod join_order;
mod joins;
mod key_ranges;
mod options;
mod placement;
mod read_ahead;
mod regions;
mod rescan;
mod rules;
mod scans;
mod session;
mod size;
mod sorts;
#[cfg(feature = "cluster")]
pub mod stages;
mod trees;
#[cfg(feature = "connection")]
mod views;
mod windows;
mod writes;

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;

use self::candidate::Candidate;
#[cfg(feature = "connection")]
pub use self::export::end_on_device;
#[cfg(feature = "cluster")]
pub use self::options::show_size;
pub use self::options::{GpuOptions, Placement};
pub use self::session::SessionStateBuilderExt;
#[cfg(feature = "connection")]
pub use self::views::expand_views;
use crate::operators::{Expr, Plan, column_at};

fn columns_of(plan: &Plan) -> Vec<(Expr, FieldRef)> {
    let schema = plan.schema();
    let fields = schema.fields().iter().cloned().enumerate();
    fields.map(|(index, field)| (column_at(&schema, index), field)).collect()
}

/// These `columns` of `plan`, or with `None` all of them.
fn pick(plan: Plan, columns: Option<&[usize]>) -> Result<Plan> {
    let (Some(columns), schema) = (columns, plan.schema()) else { return Ok(plan) };
    let named = |index: &usize| (column_at(&schema, *index), schema.field(*index).name().clone());
    Ok(Arc::new(ProjectionExec::try_new(columns.iter().map(named), plan)?))
}

/// The first node from `plan` down that does not pass `test`. Those that do have one child.
fn past(mut plan: &Plan, test: impl Fn(&Plan) -> bool) -> Plan {
    while test(plan) {
        plan = plan.children()[0];
    }
    Arc::clone(plan)
}

/// Whether `plan` brings all of its input's rows into one partition, with no limit.
pub fn only_coalesces(plan: &Plan) -> bool {
    plan.is::<CoalescePartitionsExec>() && plan.fetch().is_none()
}
