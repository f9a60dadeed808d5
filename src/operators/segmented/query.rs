//! A window or a GROUP BY, in DataFusion's terms.

use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::error::Result;
use datafusion::logical_expr::{WindowFrame, WindowFunctionDefinition};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::{Column, Literal};

use crate::operators::Expr;

/// The function of a call. DataFusion's type for window functions covers aggregates too.
pub type Callee = WindowFunctionDefinition;

/// Partitions and groups come out in the default order, so an ORDER BY of the keys needs no sort.
const KEY_ORDER: SortOptions = SortOptions { descending: false, nulls_first: false };

/// One window function or aggregate. Expressions are over the operator's input.
#[derive(Clone, Debug)]
pub struct Call {
    pub callee: Callee,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    pub ignore_nulls: bool,
    pub is_distinct: bool,
    /// An aggregate's own ORDER BY, within its group.
    pub order_by: Vec<PhysicalSortExpr>,
    /// The frame of a window function. An aggregate in a GROUP BY has none.
    pub frame: Option<Arc<WindowFrame>>,
    pub result: FieldRef,
}

#[derive(Clone, Debug)]
pub enum Shape {
    /// A window gives a row for each input row. With `keep`, it gives only the rows in which that
    /// output, a non-null UInt64 such as a rank, lies in that range.
    Window { order_by: Vec<PhysicalSortExpr>, keep: Option<(Output, RangeInclusive<u64>)> },
    /// A GROUP BY gives a row for each group.
    Groups,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    /// A value from the input: any expression in a window, or one of the keys in a GROUP BY.
    Input(Expr),
    Call(usize),
}

#[derive(Clone, Debug)]
pub struct Query {
    pub shape: Shape,
    /// The PARTITION BY or GROUP BY expressions.
    pub keys: Vec<Expr>,
    pub calls: Vec<Call>,
    /// Whether operators above may rely on the order. On the CPU that costs a merge.
    pub(super) promises_order: bool,
    pub(super) outputs: Vec<(Output, FieldRef)>,
}

impl Query {
    /// Makes a query whose outputs are `passed`, followed by the results of `calls`.
    pub fn new(
        shape: Shape,
        keys: Vec<Expr>,
        calls: Vec<Call>,
        passed: Vec<(Expr, FieldRef)>,
    ) -> Query {
        let passed = passed.into_iter().map(|(expr, field)| (Output::Input(expr), field));
        let results =
            calls.iter().enumerate().map(|(i, call)| (Output::Call(i), Arc::clone(&call.result)));
        Query { shape, keys, outputs: passed.chain(results).collect(), calls, promises_order: true }
    }

    /// The order in which the GPU gives the rows.
    pub fn ordering(&self) -> Vec<PhysicalSortExpr> {
        let keys = self.keys.iter().map(|key| PhysicalSortExpr::new(Arc::clone(key), KEY_ORDER));
        keys.chain(self.window_order().iter().cloned()).collect()
    }

    pub(super) fn promised_ordering(&self) -> Vec<PhysicalSortExpr> {
        if self.promises_order { self.ordering() } else { Vec::new() }
    }

    /// Rewrites `expr` over the output's columns, if they hold all that it reads.
    pub(super) fn over_outputs(&self, expr: &Expr) -> Option<Expr> {
        let wanted = Output::Input(Arc::clone(expr));
        if let Some(index) = self.outputs.iter().position(|(output, _)| *output == wanted) {
            return Some(Arc::new(Column::new(self.outputs[index].1.name(), index)));
        }
        let children = expr.children().into_iter().map(|child| self.over_outputs(child));
        let children = children.collect::<Option<_>>().filter(|_| !expr.is::<Column>())?;
        Arc::clone(expr).with_new_children(children).ok()
    }

    /// Returns the index of a GROUP BY's `output` among its keys followed by its calls.
    pub(super) fn group_column(&self, output: &Output) -> usize {
        match output {
            Output::Input(expr) => {
                self.keys.iter().position(|key| key == expr).expect("groups pass on only keys")
            }
            Output::Call(call) => self.keys.len() + call,
        }
    }

    pub(super) fn window_order(&self) -> &[PhysicalSortExpr] {
        match &self.shape {
            Shape::Window { order_by, .. } => order_by,
            Shape::Groups => &[],
        }
    }

    pub(super) fn keep(&self) -> Option<&(Output, RangeInclusive<u64>)> {
        match &self.shape {
            Shape::Window { keep, .. } => keep.as_ref(),
            Shape::Groups => None,
        }
    }

    /// Returns this query with `map` applied to every expression except literal arguments.
    pub fn map_exprs(&self, mut map: impl FnMut(&Expr) -> Result<Expr>) -> Result<Query> {
        let mut query = self.clone();
        let mut exprs: Vec<&mut Expr> = query.keys.iter_mut().collect();
        let mut outputs: Vec<_> = query.outputs.iter_mut().map(|(output, _)| output).collect();
        if let Shape::Window { order_by, keep } = &mut query.shape {
            outputs.extend(keep.iter_mut().map(|(output, _)| output));
            exprs.extend(order_by.iter_mut().map(|key| &mut key.expr));
        }
        for Call { arguments, filter, order_by, .. } in &mut query.calls {
            exprs.extend(arguments.iter_mut().filter(|argument| !argument.is::<Literal>()));
            exprs.extend(filter.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr)));
        }
        for output in outputs {
            if let Output::Input(expr) = output {
                exprs.push(expr);
            }
        }
        for expr in exprs {
            *expr = map(expr)?;
        }
        Ok(query)
    }
}
