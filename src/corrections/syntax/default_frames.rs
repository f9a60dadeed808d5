//! DataFusion gives a window the frame `ROWS` in place of `RANGE` if it takes the window's first key to
//! be unique. It believes so of a table's key even after grouping sets have repeated that.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, GroupByExpr, Select, VisitMut, WindowFrame, WindowType, visit_expressions_mut,
};

pub fn has_grouping_sets(select: &Select) -> bool {
    let GroupByExpr::Expressions(keys, _) = &select.group_by else { return false };
    keys.iter().any(|key| matches!(key, Expr::GroupingSets(_) | Expr::Rollup(_) | Expr::Cube(_)))
}

/// Spells out the standard's default frame in each ordered window of `clauses` that has none.
pub fn correct(clauses: &mut impl VisitMut) {
    let _: ControlFlow<()> = visit_expressions_mut(clauses, |expr| {
        if let Expr::Function(Function { over: Some(WindowType::WindowSpec(window)), .. }) = expr
            && !window.order_by.is_empty()
        {
            window.window_frame.get_or_insert_with(WindowFrame::default);
        }
        ControlFlow::Continue(())
    });
}
