//! Turns placeholders into typed literals while a statement is planned.
//!
//! DataFusion fills placeholders in only after planning, when it has settled the types of unions,
//! of `VALUES` and of an `INSERT`'s casts without them. Here each placeholder becomes the operand
//! of an operator that SQL cannot spell, and an [`ExprPlanner`] plans that as the value.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{self, ExprSchemable, cast, lit};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, Array, BinaryOperator, Expr, Function, Ident, Select, SelectItem, TableFactor, Value,
    VisitMut, VisitorMut, WindowFrameBound, WindowType, visit_expressions, visit_expressions_mut,
};

use super::Bindings;
use super::placeholders::{Flow, name_of, walk};

const OPERATOR: &str = "bound parameter";

impl Bindings {
    /// Makes `state` plan `statement` with these values.
    pub fn apply(mut self, statement: &mut Statement, state: &mut SessionState) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        walk(statement, &mut self);
        state.register_expr_planner(Arc::new(self))
    }

    /// Puts plain values into a part of the syntax tree where DataFusion plans no expressions.
    fn fill_in(&self, part: &mut impl VisitMut) {
        let _: Flow = visit_expressions_mut(part, |expr| {
            if let Some(node) = name_of(expr).and_then(|name| as_node(self.0.get(name)?)) {
                *expr = node;
            }
            Flow::Continue(())
        });
    }

    /// A string in a window's frame is an interval, as it is to the parser.
    fn fill_in_bound(&self, bound: &mut WindowFrameBound) {
        use WindowFrameBound::{Following, Preceding};
        let (Preceding(Some(offset)) | Following(Some(offset))) = bound else { return };
        self.fill_in(offset);
        if matches!(&**offset, Expr::Value(it) if matches!(it.value, Value::SingleQuotedString(_)))
        {
            **offset = Expr::Interval(ast::Interval {
                value: offset.clone(),
                leading_field: None,
                leading_precision: None,
                last_field: None,
                fractional_seconds_precision: None,
            });
        }
    }
}

/// `value` as a node of the syntax tree, if there is one for its type.
fn as_node(value: &ScalarValue) -> Option<Expr> {
    Some(match value {
        ScalarValue::Boolean(Some(flag)) => Expr::value(Value::Boolean(*flag)),
        ScalarValue::DurationMicrosecond(Some(count)) => {
            Expr::value(Value::SingleQuotedString(format!("{count} microseconds")))
        }
        _ if value.is_null() => return None,
        _ if value.data_type().is_numeric() => Expr::value(Value::Number(value.to_string(), false)),
        ScalarValue::List(list) => {
            let items = list.value(0);
            let item = |i| as_node(&ScalarValue::try_from_array(&items, i).ok()?);
            let elem = (0..items.len()).map(item).collect::<Option<_>>()?;
            Expr::Array(Array { elem, named: false })
        }
        _ => Expr::value(Value::SingleQuotedString(value.try_as_str()??.to_string())),
    })
}

impl VisitorMut for Bindings {
    type Break = ();

    /// Names a column by its SQL. DataFusion would name it by the values, which may repeat.
    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        let stop = |expr: &Expr| name_of(expr).map_or(Flow::Continue(()), |_| Flow::Break(()));
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && visit_expressions(&*expr, stop).is_break()
            {
                let alias = Ident::with_quote('"', expr.to_string());
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
            }
        }
        Flow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Flow {
        if let TableFactor::Table { name, args: Some(args), .. } = factor
            && name.to_string().to_lowercase().starts_with("read_")
        {
            self.fill_in(args);
        }
        Flow::Continue(())
    }

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> Flow {
        if let ast::Statement::Set(set) = statement {
            self.fill_in(set);
        }
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        match expr {
            Expr::Interval(interval) => self.fill_in(&mut interval.value),
            Expr::AtTimeZone { time_zone, .. } => self.fill_in(time_zone),
            Expr::Function(Function { over: Some(WindowType::WindowSpec(window)), .. }) => {
                if let Some(frame) = &mut window.window_frame {
                    self.fill_in_bound(&mut frame.start_bound);
                    frame.end_bound.iter_mut().for_each(|bound| self.fill_in_bound(bound));
                }
            }
            _ => {}
        }
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        if name_of(expr).is_some() {
            *expr = Expr::Nested(Box::new(Expr::BinaryOp {
                left: Box::new(expr.clone()),
                op: BinaryOperator::Custom(OPERATOR.to_string()),
                right: Box::new(Expr::value(Value::Null)),
            }));
        }
        Flow::Continue(())
    }
}

impl ExprPlanner for Bindings {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        match (&expr.op, &expr.left) {
            (BinaryOperator::Custom(op), logical_expr::Expr::Placeholder(it)) if op == OPERATOR => {
                let missing = || plan_datafusion_err!("there is no value for {}", it.id);
                let value = self.0.get(&it.id[1..]).ok_or_else(missing)?;
                Ok(PlannerResult::Planned(lit(value.clone())))
            }
            (BinaryOperator::Plus | BinaryOperator::Minus, _) => {
                widen_date(&mut expr.left, &expr.right, schema);
                widen_date(&mut expr.right, &expr.left, schema);
                Ok(PlannerResult::Original(expr))
            }
            _ => Ok(PlannerResult::Original(expr)),
        }
    }
}

/// DataFusion adds a duration to a timestamp but not to a date, so this makes the date a timestamp.
fn widen_date(date: &mut logical_expr::Expr, other: &logical_expr::Expr, schema: &DFSchema) {
    if let Some(DataType::Duration(_)) = other.as_literal().map(ScalarValue::data_type)
        && let Ok(DataType::Date32 | DataType::Date64) = date.get_type(schema)
    {
        *date = cast(date.clone(), DataType::Timestamp(TimeUnit::Microsecond, None));
    }
}
