//! DataFusion cannot tell that rows sorted by a key such as `abs(k) > 1` or `ln(x * 2)` are sorted by
//! it, because it fails to bound the key's operands. It then rejects its own plan, unless the GPU
//! sorts. Here a projection computes such a key, and the sort is by a column.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalSortExpr, create_physical_expr};

use crate::corrections::computed_keys::compute_keys;
use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("compute_unrecognized_keys", |plan, _| compute_keys(plan, is_unrecognized))
        .add_to_optimizer(builder, Position::Last);
}

fn is_unrecognized(key: &Expr, schema: &DFSchema) -> bool {
    let is_recognized = || {
        let key = create_physical_expr(key, schema, &ExecutionProps::new(), &Default::default())?;
        let order = [PhysicalSortExpr::new_default(key)];
        EquivalenceProperties::new_with_orderings(Arc::clone(schema.inner()), [order.clone()])
            .ordering_satisfy(order)
    };
    !matches!(key, Expr::Column(_)) && is_recognized().is_ok_and(|is_recognized| !is_recognized)
}
