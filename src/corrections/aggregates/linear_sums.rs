//! DataFusion turns `sum(x + 1), sum(x + 2)` into `sum(x) + count(x), sum(x) + 2 * count(x)`. That
//! can overflow where the sums do not, and wrap where they overflow. For decimals it casts the count
//! to the type of the constant, which it may not fit.
//!
//! The corrected `sum` does not offer that rewrite. Where it is sound, a call gets DataFusion's own
//! `sum` back until the optimizer has made its first pass.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};

use super::{edit_calls, uncorrected};
use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("allow_linear_sums", allow_linear_sums).add_to_analyzer(builder, Position::Last);
}

fn allow_linear_sums(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
    let schema = Arc::clone(aggregate.input.schema());
    edit_calls(plan, |expr| {
        let Expr::AggregateFunction(call) = expr else { return Ok(false) };
        let [Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus, right })] =
            &call.params.args[..]
        else {
            return Ok(false);
        };
        let is_sound = *uncorrected(&call.func) == sum_udaf()
            && cannot_overflow(left, &schema)?
            && cannot_overflow(right, &schema)?;
        if is_sound {
            call.func = sum_udaf();
        }
        Ok(is_sound)
    })
}

/// Whether `term` is a float, or an integer of at most 16 bits, of which 2^46 have room in a sum.
fn cannot_overflow(term: &Expr, schema: &DFSchema) -> Result<bool> {
    use DataType::*;
    Ok(match (term, term.get_type(schema)?) {
        (_, Float64) => true,
        (Expr::Literal(ScalarValue::Int64(Some(constant)), _), _) => {
            i16::try_from(*constant).is_ok()
        }
        (Expr::Cast(cast), Int64) => {
            matches!(cast.expr.get_type(schema)?, Int8 | Int16 | UInt8 | UInt16)
        }
        _ => false,
    })
}
