//! DataFusion silently drops FILTER and IGNORE NULLS when it serializes a window. So they travel in
//! the first argument: `f(x) IGNORE NULLS FILTER (WHERE p)` is sent as `f(window_mark(x, true, p))`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{ScalarValue, internal_err, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::windows::create_window_expr;

use crate::corrections::windows::stock_window::{self, Called};
use crate::operators::{Callee, Plan};

/// Has the type of its first argument, and is taken out before it would be called.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Mark(Signature);

impl Default for Mark {
    fn default() -> Mark {
        Mark(Signature::variadic_any(Volatility::Immutable))
    }
}

impl ScalarUDFImpl for Mark {
    fn name(&self) -> &str {
        "window_mark"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&call.arg_fields[0]))
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("a window still has its mark")
    }
}

pub fn add(plan: &LogicalPlan) -> Result<LogicalPlan> {
    let visit = |plan: LogicalPlan| {
        let LogicalPlan::Window(_) = plan else { return Ok(Transformed::no(plan)) };
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|call| {
            let name = names.save(&call);
            Ok(call.transform_up(mark)?.update_data(|call| name.restore(call)))
        })
    };
    plan.clone().transform_up_with_subqueries(visit).data()
}

fn mark(mut expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::WindowFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
    let ignores_nulls = call.params.null_treatment == Some(NullTreatment::IgnoreNulls);
    let filter = call.params.filter.take();
    if !ignores_nulls && filter.is_none() {
        return Ok(Transformed::no(expr));
    }
    let Some(value) = call.params.args.first_mut() else {
        return not_impl_err!("{} has FILTER or IGNORE NULLS but no argument", call.fun.name());
    };
    let parts = [value.clone(), lit(ignores_nulls)].into_iter().chain(filter.map(|it| *it));
    *value = ScalarUDF::from(Mark::default()).call(parts.collect());
    Ok(Transformed::yes(expr))
}

/// `None` unless `plan` is a stock window.
pub fn remove(plan: &Plan) -> Result<Option<Plan>> {
    let Some(functions) = stock_window::functions_of(plan) else { return Ok(None) };
    let input = Arc::clone(plan.children()[0]);
    let functions = functions.iter().map(|function| restore(function, &input));
    let functions = functions.collect::<Result<Vec<_>>>()?;
    stock_window::over(input, functions).map(Some)
}

fn restore(function: &Arc<dyn WindowExpr>, input: &Plan) -> Result<Arc<dyn WindowExpr>> {
    let (callee, mut arguments, distinct) = match Called::by(function.as_ref()) {
        Some(Called::Aggregate(call)) => {
            (Callee::from(Arc::new(call.fun().clone())), call.expressions(), call.is_distinct())
        }
        Some(Called::Function(call)) => {
            (Callee::from(Arc::clone(call.fun())), call.args().to_vec(), false)
        }
        None => return internal_err!("an unknown kind of window"),
    };
    let first = arguments.first().map(AsRef::as_ref);
    let Some(mark) = first.and_then(ScalarFunctionExpr::try_downcast_func::<Mark>) else {
        return Ok(Arc::clone(function));
    };
    let parts = mark.args().to_vec();
    let ignores_nulls = parts[1].downcast_ref().map(Literal::value);
    arguments[0] = Arc::clone(&parts[0]);
    create_window_expr(
        &callee,
        function.name().to_string(),
        &arguments,
        function.partition_by(),
        function.order_by(),
        Arc::clone(function.get_window_frame()),
        input.schema(),
        ignores_nulls == Some(&ScalarValue::from(true)),
        distinct,
        parts.get(2).cloned(),
    )
}
