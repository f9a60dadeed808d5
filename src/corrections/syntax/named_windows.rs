//! In `OVER (w ORDER BY k)`, DataFusion ignores `w`, whether or not it is defined. It also knows
//! named windows only in the select list. DataFusion 56 mends both.

use std::collections::HashMap;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, Ident, NamedWindowDefinition, NamedWindowExpr, Query, SetExpr, WindowSpec,
    WindowType,
};

/// Replaces each use of a window's name by its definition.
pub struct NamedWindows {
    normalizer: IdentNormalizer,
    /// The windows of each query and `SELECT` around the current expression. Only the last count.
    scopes: Vec<HashMap<String, WindowSpec>>,
}

impl NamedWindows {
    pub fn new(normalizer: IdentNormalizer) -> Self {
        NamedWindows { normalizer, scopes: Vec::new() }
    }

    /// A query's `ORDER BY` stands outside its `SELECT`, but can use that one's windows.
    pub fn enter_query(&mut self, query: &Query) -> Result<()> {
        match query.body.as_ref() {
            SetExpr::Select(select) => self.enter(&select.named_window),
            _ => self.enter(&[]),
        }
    }

    /// A definition can build on those before it.
    pub fn enter(&mut self, definitions: &[NamedWindowDefinition]) -> Result<()> {
        self.scopes.push(HashMap::new());
        for NamedWindowDefinition(name, definition) in definitions {
            let window = match definition {
                NamedWindowExpr::NamedWindow(other) => self.named(other)?,
                NamedWindowExpr::WindowSpec(window) => self.completed(window)?,
            };
            let key = self.normalizer.normalize(name.clone());
            if self.scopes.last_mut().and_then(|scope| scope.insert(key, window)).is_some() {
                return plan_err!("The window {name} is defined more than once");
            }
        }
        Ok(())
    }

    pub fn leave(&mut self) {
        self.scopes.pop();
    }

    pub fn resolve(&self, expr: &mut Expr) -> Result<()> {
        if let Expr::Function(Function { over: Some(over), .. }) = expr {
            *over = WindowType::WindowSpec(match over {
                WindowType::NamedWindow(name) => self.named(name)?,
                WindowType::WindowSpec(window) => self.completed(window)?,
            });
        }
        Ok(())
    }

    fn named(&self, name: &Ident) -> Result<WindowSpec> {
        let key = self.normalizer.normalize(name.clone());
        match self.scopes.last().and_then(|scope| scope.get(&key)) {
            Some(window) => Ok(window.clone()),
            None => plan_err!("The window {name} is not defined"),
        }
    }

    /// `window` with the clauses of the one that it builds on.
    fn completed(&self, window: &WindowSpec) -> Result<WindowSpec> {
        let Some(name) = &window.window_name else { return Ok(window.clone()) };
        let mut base = self.named(name)?;
        if !window.partition_by.is_empty() {
            return plan_err!("A window that builds on {name} cannot have its own PARTITION BY");
        }
        if !window.order_by.is_empty() && !base.order_by.is_empty() {
            return plan_err!("A window that builds on {name} cannot replace its ORDER BY");
        }
        let adds_clauses = !window.order_by.is_empty() || window.window_frame.is_some();
        if adds_clauses && base.window_frame.is_some() {
            return plan_err!("A window cannot build on {name}, because that has a frame");
        }
        base.order_by.extend(window.order_by.iter().cloned());
        base.window_frame = base.window_frame.or(window.window_frame.clone());
        Ok(base)
    }
}
