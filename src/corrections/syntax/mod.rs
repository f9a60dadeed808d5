//! Faults that arise while DataFusion plans SQL, and leave no trace in the plan. They are mended in
//! the syntax tree, so only the shell and the Python package get these corrections.

mod constant_keys;
mod default_frames;
mod distinct_from;
mod from_without_select;
mod named_windows;

use std::ops::ControlFlow;

use datafusion::common::config::SqlParserOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{Expr, Query, Select, VisitMut, VisitorMut};

use self::named_windows::NamedWindows;

pub fn correct(statement: &mut Statement, options: &SqlParserOptions) -> Result<()> {
    let normalizer = IdentNormalizer::new(options.enable_ident_normalization);
    let mut corrector = Corrector(NamedWindows::new(normalizer));
    let outcome = match statement {
        Statement::Statement(statement) => statement.visit(&mut corrector),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            query.visit(&mut corrector)
        }
        Statement::Explain(explain) => return correct(&mut explain.statement, options),
        _ => return Ok(()),
    };
    outcome.break_value().map_or(Ok(()), Err)
}

struct Corrector(NamedWindows);

type Flow = ControlFlow<DataFusionError>;

fn flow(outcome: Result<()>) -> Flow {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Corrector {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        flow(self.0.enter_query(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Flow {
        if query.body.as_select().is_some_and(default_frames::has_grouping_sets) {
            default_frames::correct(&mut query.order_by);
        }
        self.0.leave();
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        from_without_select::correct(select);
        constant_keys::correct(select);
        flow(self.0.enter(&select.named_window))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> Flow {
        if default_frames::has_grouping_sets(select) {
            default_frames::correct(select);
        }
        // Every use has been replaced, and DataFusion would apply these to subqueries as well.
        select.named_window.clear();
        self.0.leave();
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(self.0.resolve(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        distinct_from::correct(expr);
        Flow::Continue(())
    }
}
