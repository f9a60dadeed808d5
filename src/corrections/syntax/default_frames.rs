//! DataFusion gives a window the frame `ROWS` in place of `RANGE` if it takes the window's first key to
//! be unique. After `GROUP BY id, day` it believes so of `id`, if that is a key of a joined table.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, GroupByExpr, Select, VisitMut, WindowFrame, WindowType, visit_expressions_mut,
};

pub fn has_several_group_keys(select: &Select) -> bool {
    !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.len() < 2)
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
