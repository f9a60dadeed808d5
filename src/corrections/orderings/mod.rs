//! Orderings and limits that the optimizer wrongly assumes or pushes down, and the CPU's sorts.

mod derived_properties;
mod false_keys;
mod forget;
mod monotonic_expressions;
mod narrow_dictionaries;
mod nested_limits;
mod opaque;
mod top_k_bounds;
mod unrecognized_keys;
mod volatile_keys;

use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;

pub use self::forget::{Forget, ForgetExec};
pub use self::opaque::Opaque;
use super::rules::Plan;

pub fn install(builder: &mut SessionStateBuilder) {
    opaque::install(builder);
    false_keys::install(builder);
    volatile_keys::install(builder);
    monotonic_expressions::install(builder);
    unrecognized_keys::install(builder);
    nested_limits::install(builder);
    derived_properties::install(builder);
    top_k_bounds::install(builder);
}

/// Corrects the sorts and merges of a finished plan. The GPU's sorts have neither fault, so this
/// comes after placement, and after a fallback to the CPU.
pub fn correct_cpu_sorts(plan: Plan) -> Result<Plan> {
    let plan = plan.transform_up(narrow_dictionaries::correct).data()?;
    plan.transform_up(top_k_bounds::correct).data()
}
