//! Evaluates an expression on the device for all the rows on which it does not fail.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::{CastOptions, cast_with_options, concat_batches};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::common::DFSchema;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use super::ON_DEVICE;
use crate::support::Session;

/// A table of `id`, `c0`, `c1` and so on.
pub fn table_of(columns: impl IntoIterator<Item = ArrayRef>) -> RecordBatch {
    let columns =
        Vec::from_iter(columns.into_iter().enumerate().map(|(i, it)| (format!("c{i}"), it)));
    let id: ArrayRef = Arc::new(Int64Array::from_iter_values(0..columns[0].1.len() as i64));
    let columns = [("id".to_string(), id)].into_iter().chain(columns);
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true))).unwrap()
}

/// Casts `array`, and puts nulls where that fails.
pub fn as_type(array: ArrayRef, data_type: &str) -> ArrayRef {
    cast_with_options(&array, &data_type.parse().unwrap(), &CastOptions::default()).unwrap()
}

/// Whether DataFusion computes `expression` for each row by itself.
fn rows_that_succeed(table: &RecordBatch, expression: &str) -> BooleanArray {
    let (context, schema) = (Session::plain().0, DFSchema::try_from(table.schema()).unwrap());
    let simplifier = SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build();
    let simplifier = ExprSimplifier::new(simplifier);
    let expr = context.parse_sql_expr(expression, &schema).and_then(|expr| {
        context
            .create_physical_expr(simplifier.simplify(simplifier.coerce(expr, &schema)?)?, &schema)
    });
    let expr = expr.unwrap_or_else(|error| panic!("{expression}: {error}"));
    // Some of Arrow's kernels wrap in a release build, and panic in this one.
    let succeeds = |rows: RecordBatch| {
        catch_unwind(AssertUnwindSafe(|| expr.evaluate(&rows).is_ok())).unwrap_or(false)
    };
    let all_succeed = succeeds(table.clone());
    (0..table.num_rows()).map(|row| Some(all_succeed || succeeds(table.slice(row, 1)))).collect()
}

/// Compares expressions with the CPU's, and gathers what went wrong.
#[derive(Default)]
pub struct Comparison {
    checked: usize,
    on_host: Vec<String>,
    failures: Vec<String>,
}

impl Comparison {
    /// The rows that would fail do not take the branch that holds `expression`. Returns the values.
    pub async fn check(&mut self, table: &RecordBatch, expression: &str) -> ArrayRef {
        let succeeds = rows_that_succeed(table, expression);
        let columns = table.columns()[1..].iter().cloned().chain([Arc::new(succeeds.clone()) as _]);
        let (session, guard) = (Session::gpu(), table.num_columns() - 1);
        session.register("t", vec![vec![table_of(columns)]]);
        let value = match succeeds.false_count() {
            0 => expression.to_string(),
            _ => format!("CASE WHEN c{guard} THEN {expression} END"),
        };
        let sql = format!("SELECT {value} AS v, * FROM {ON_DEVICE} ORDER BY id");
        let (ran, expected) = (session.run(&sql).await, session.cpu().run(&sql).await);
        let [found, wanted] =
            [&ran, &expected].map(|it| concat_batches(&it.plan.schema(), &it.batches).unwrap());
        assert_eq!(found.num_rows(), table.num_rows(), "{sql}");

        let types =
            Vec::from_iter(table.columns()[1..].iter().map(|it| it.data_type().to_string()));
        let case = format!("{expression} of {}", types.join(", "));
        self.checked += 1;
        if let Some(row) = ran.rows().iter().zip(expected.rows()).position(|(a, b)| *a != b) {
            let rows = pretty_format_batches(&[found.slice(row, 1), wanted.slice(row, 1)]);
            self.failures.push(format!("{case} differs from the second row:\n{}", rows.unwrap()));
        } else if ran.metric("rows_evaluated_on_cpu") > 0 {
            self.on_host.push(format!("{case} was in doubt"));
        } else if ran.metric("rows_evaluated_on_gpu") < table.num_rows() {
            self.failures.push(format!("{case} was not planned for the device"));
        }
        Arc::clone(found.column(0))
    }

    pub async fn check_all(&mut self, table: &RecordBatch, expressions: &[impl AsRef<str>]) {
        for expression in expressions {
            self.check(table, expression.as_ref()).await;
        }
    }

    /// Asserts that all agreed, and that the device left at most `percent` of them to the host.
    pub fn finish(self, percent: usize) {
        let Comparison { checked, on_host, mut failures } = self;
        if 100 * on_host.len() > percent * checked {
            failures.extend(on_host);
        }
        assert!(failures.is_empty(), "of {checked}:\n{}", failures.join("\n"));
    }
}
