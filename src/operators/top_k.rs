//! What a top-k tells the scans below it: which rows it wants, and through DataFusion's dynamic filter
//! which it still needs.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, DynamicFilterPhysicalExpr, is_not_null, is_null, lit,
};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};

use super::Expr;

/// The first `k` by `keys` of the rows that meet all `conditions`.
#[derive(Clone, Debug)]
pub struct TopK {
    pub(super) k: usize,
    pub(super) keys: Vec<PhysicalSortExpr>,
    pub conditions: Vec<Expr>,
    pub(super) filter: Option<Arc<TopKFilter>>,
}

impl TopK {
    /// The same over the input of `projection`.
    pub fn below(mut self, projection: &ProjectionExprs) -> Result<TopK> {
        for expr in self.keys.iter_mut().map(|key| &mut key.expr).chain(&mut self.conditions) {
            *expr = projection.unproject_expr(expr)?;
        }
        Ok(self)
    }
}

impl fmt::Display for TopK {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let keys: Vec<_> = self.keys.iter().map(PhysicalSortExpr::to_string).collect();
        write!(f, "first {} by {}", self.k, keys.join(", "))
    }
}

#[derive(Debug)]
pub struct TopKFilter {
    pub shared: Arc<DynamicFilterPhysicalExpr>,
    keys: LexOrdering,
    schema: SchemaRef,
    has_published: AtomicBool,
}

impl TopKFilter {
    pub fn new(
        shared: Arc<DynamicFilterPhysicalExpr>,
        keys: LexOrdering,
        schema: SchemaRef,
    ) -> TopKFilter {
        TopKFilter { shared, keys, schema, has_published: AtomicBool::new(false) }
    }

    /// Publishes "sorts before `bound`", which has one flat value for each key. An older bound is
    /// merely looser, so the order of concurrent calls does not matter.
    pub fn publish(&self, bound: &[ArrayRef]) -> Result<()> {
        self.update(self.precedes(&self.keys, bound, false)?)
    }

    /// Publishes "sorts before `bound` or ties with it", which has values for the first few keys.
    pub fn publish_with_ties(&self, bound: &[ArrayRef]) -> Result<()> {
        self.update(self.precedes(&self.keys[..bound.len()], bound, true)?)
    }

    fn update(&self, predicate: Expr) -> Result<()> {
        if self.shared.current()? != Arc::clone(&predicate) {
            self.has_published.store(true, Relaxed);
            self.shared.update(predicate)?;
        }
        Ok(())
    }

    /// A stock top-k applies the filter to its own input, so it cannot take over one whose bound
    /// excludes rows that it is about to be given.
    pub fn is_untouched(&self) -> bool {
        !self.has_published.load(Relaxed)
    }

    fn precedes(
        &self,
        keys: &[PhysicalSortExpr],
        bound: &[ArrayRef],
        or_ties: bool,
    ) -> Result<Expr> {
        let Some(PhysicalSortExpr { expr, options }) = keys.first() else { return Ok(lit(false)) };
        let data_type = expr.data_type(&self.schema)?;
        if !can_bound(&data_type) {
            return Ok(lit(true));
        }
        let value = ScalarValue::try_from_array(&bound[0], 0)?;
        let (before, tied) = if value.is_null() {
            let before =
                if options.nulls_first { lit(false) } else { is_not_null(Arc::clone(expr))? };
            (before, is_null(Arc::clone(expr))?)
        } else {
            let value = lit(match &data_type {
                DataType::Dictionary(key, values) => {
                    ScalarValue::Dictionary(key.clone(), Box::new(value.cast_to(values)?))
                }
                _ => value,
            });
            let compare = |operator| binary(Arc::clone(expr), operator, Arc::clone(&value));
            let mut before = compare(if options.descending { Operator::Gt } else { Operator::Lt });
            if options.nulls_first {
                before = binary(is_null(Arc::clone(expr))?, Operator::Or, before);
            }
            (before, compare(Operator::Eq))
        };
        if keys.len() == 1 {
            return Ok(if or_ties { binary(before, Operator::Or, tied) } else { before });
        }
        let later_keys = self.precedes(&keys[1..], &bound[1..], or_ties)?;
        Ok(binary(before, Operator::Or, binary(tied, Operator::And, later_keys)))
    }
}

/// Floats are left out: Parquet's statistics omit NaN, which sorts at either end, and SQL's `<`
/// takes -0 for +0, which the sort does not.
pub fn can_bound(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => {
            !matches!(**values, DataType::Dictionary(..)) && can_bound(values)
        }
        DataType::Null | DataType::RunEndEncoded(..) => false,
        other => !other.is_floating() && !other.is_nested(),
    }
}

fn binary(left: Expr, operator: Operator, right: Expr) -> Expr {
    Arc::new(BinaryExpr::new(left, operator, right))
}
