//! Aggregate functions whose arithmetic or ordering is wrong.

mod cancelled_correlation;
mod comoments;
mod correction;
mod distinct;
mod distinct_bit_xor;
mod distinct_pairs;
mod extremes_dynamic_filter;
mod filtered_arguments;
mod float_extremes;
mod functions;
mod huge_variance;
mod idle_order;
mod linear_sums;
mod lone_variance;
mod mean_overflow;
mod nested_extremes;
pub mod one_zero;
mod quantiles;
mod repeated_keys;
mod reversed_distinct;
mod signed_zero_groups;
mod sum_overflow;
mod sums_beside_distinct;
mod top_groups;
mod total;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};

pub use self::comoments::{Comoments, bivariate_named};
pub use self::functions::{corrected_aggregate, uncorrected};

pub fn install(builder: &mut SessionStateBuilder) {
    functions::install(builder);
    filtered_arguments::install(builder);
    linear_sums::install(builder);
    distinct_pairs::install(builder);
    sums_beside_distinct::install(builder);
    idle_order::install(builder);
    repeated_keys::install(builder);
    signed_zero_groups::install(builder);
    top_groups::install(builder);
    extremes_dynamic_filter::install(builder);
}

/// Lets `edit` change the expressions of an aggregate or a window, and keeps their names. It
/// returns whether it changed anything.
fn edit_calls(
    plan: LogicalPlan,
    mut edit: impl FnMut(&mut Expr) -> Result<bool>,
) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(plan));
    }
    plan.map_expressions(|expr| {
        let before = expr.clone();
        let edited = expr.transform_down(|mut part| {
            let is_changed = edit(&mut part)?;
            Ok(Transformed::new_transformed(part, is_changed))
        })?;
        if !edited.transformed {
            return Ok(edited);
        }
        Ok(edited
            .update_data(|expr| NamePreserver::new_for_projection().save(&before).restore(expr)))
    })
}
