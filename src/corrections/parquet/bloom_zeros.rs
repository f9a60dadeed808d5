//! A Bloom filter hashes a float's bits, and DataFusion probes it with only the zero that the query
//! names. So `x = 0` prunes a row group that holds -0. Here an equality with zero becomes a range,
//! which only statistics prune by, and a list that has one zero gets the other too.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, InListExpr, Literal, in_list, lit,
};

pub fn correct(predicate: PhysicalExprRef, schema: &Schema) -> Result<PhysicalExprRef> {
    let visit = |condition: PhysicalExprRef| {
        let corrected = match condition.downcast_ref() {
            Some(list) => with_both_zeros(list, schema)?,
            None => condition.downcast_ref().and_then(as_range),
        };
        Ok(corrected.map_or(Transformed::no(condition), Transformed::yes))
    };
    predicate.transform_up(visit).data()
}

fn as_range(equality: &BinaryExpr) -> Option<PhysicalExprRef> {
    let (left, right) = (equality.left(), equality.right());
    let probes = |column: &PhysicalExprRef, value| column.is::<Column>() && zero(value).is_some();
    let compare = |op| Arc::new(BinaryExpr::new(Arc::clone(left), op, Arc::clone(right)));
    (*equality.op() == Operator::Eq && (probes(left, right) || probes(right, left))).then(|| {
        Arc::new(BinaryExpr::new(compare(Operator::GtEq), Operator::And, compare(Operator::LtEq)))
            as _
    })
}

fn with_both_zeros(condition: &InListExpr, schema: &Schema) -> Result<Option<PhysicalExprRef>> {
    let mut zeros = condition.list().iter().filter_map(zero);
    let Some(first) = zeros.next().filter(|first| zeros.all(|other| other == *first)) else {
        return Ok(None);
    };
    let other = first.cast_to(&DataType::Float64)?.arithmetic_negate()?;
    let list = [condition.list(), &[lit(other.cast_to(&first.data_type())?)]].concat();
    in_list(Arc::clone(condition.expr()), list, &condition.negated(), schema).map(Some)
}

/// The value of `expr`, if that is a zero of a type whose Bloom filters DataFusion probes.
fn zero(expr: &PhysicalExprRef) -> Option<&ScalarValue> {
    fn is_zero(value: &ScalarValue) -> bool {
        match value {
            ScalarValue::Dictionary(_, value) => is_zero(value),
            other => {
                matches!(other, ScalarValue::Float32(Some(0.0)) | ScalarValue::Float64(Some(0.0)))
            }
        }
    }
    expr.downcast_ref().map(Literal::value).filter(|value| is_zero(value))
}
