//! The operands of a scan's predicate that DataFusion bounds by a column's statistics.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, DynamicFilterPhysicalExpr, InListExpr, NegativeExpr, TryCastExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};

use crate::corrections::Opaque;

/// A column, and any casts and negations of it.
pub struct Operand<'a> {
    pub column: &'a Column,
    pub conversions: Vec<&'a PhysicalExprRef>,
    /// Whether it is a key of a dynamic filter, whose conditions are not known yet.
    pub is_dynamic: bool,
}

impl<'a> Operand<'a> {
    fn of(mut expr: &'a PhysicalExprRef, is_dynamic: bool) -> Option<Self> {
        let mut conversions = Vec::new();
        while expr.is::<CastExpr>() || expr.is::<TryCastExpr>() || expr.is::<NegativeExpr>() {
            conversions.push(expr);
            expr = expr.children()[0];
        }
        Some(Operand { column: expr.downcast_ref()?, conversions, is_dynamic })
    }
}

/// Wraps the operands that `must_hide` picks in the identity function, so nothing is pruned by them.
pub fn hide(
    predicate: PhysicalExprRef,
    schema: &Schema,
    mut must_hide: impl FnMut(Operand) -> Result<bool>,
) -> Result<PhysicalExprRef> {
    let visit = |condition: PhysicalExprRef| {
        let is_dynamic = condition.is::<DynamicFilterPhysicalExpr>();
        let compares = |it: &BinaryExpr| it.op().supports_propagation();
        if !(is_dynamic
            || condition.is::<InListExpr>()
            || condition.downcast_ref().is_some_and(compares))
        {
            return Ok(Transformed::no(condition));
        }
        condition.map_children(|child| {
            if Operand::of(&child, is_dynamic).map(&mut must_hide).transpose()? != Some(true) {
                return Ok(Transformed::no(child));
            }
            let identity = Arc::new(Opaque::default().into());
            let hidden =
                ScalarFunctionExpr::try_new(identity, vec![child], schema, Arc::default())?;
            Ok(Transformed::yes(Arc::new(hidden) as PhysicalExprRef))
        })
    };
    predicate.transform_up(visit).data()
}
