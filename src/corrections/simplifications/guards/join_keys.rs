//! DataFusion makes a join key of `a / b` in `ON b <> 0 AND a / b = k`, and computes it for all rows. An
//! outer, anti or mark join keeps the rows that fail `b <> 0`, so no filter below it protects the key.
//!
//! Here the key becomes `CASE WHEN b <> 0 THEN a / b END`. The join's filter still rejects those rows.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Case, Expr, LogicalPlan};

use super::fallible::can_fail;

pub fn guard_keys(mut plan: LogicalPlan) -> Transformed<LogicalPlan> {
    let mut is_changed = false;
    // A null key means something else to the join for `NOT IN`.
    if let LogicalPlan::Join(join) = &mut plan
        && let Some(filter) = join.filter.as_ref().filter(|_| !join.null_aware)
    {
        for (left, right) in &mut join.on {
            is_changed |= guard_key(left, filter, join.left.schema());
            is_changed |= guard_key(right, filter, join.right.schema());
        }
    }
    Transformed::new_transformed(plan, is_changed)
}

/// Guards `key` by the conditions of `filter` that read only its `side`, and says whether it did.
fn guard_key(key: &mut Expr, filter: &Expr, side: &DFSchema) -> bool {
    // A guard is evaluated for all rows, so it must not be able to fail itself.
    let is_guard = |condition: &&Expr| {
        condition.column_refs().iter().all(|it| side.has_column(it)) && !can_fail(condition, side)
    };
    let guard = conjunction(split_conjunction(filter).into_iter().filter(is_guard).cloned());
    let Some(guard) = guard.filter(|_| can_fail(key, side)) else { return false };
    let branch = (Box::new(guard), Box::new(std::mem::take(key)));
    *key = Expr::Case(Case::new(None, vec![branch], None));
    true
}
