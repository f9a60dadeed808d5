//! Reads the arguments of `bfs`, and finds the table and columns that they name.

use std::sync::Arc;
use std::thread;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Column, ScalarValue, TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlanBuilder, ident};

use super::Reached;
use crate::algorithms::{Direction, Search};
use crate::exec::starts_for;

const USAGE: &str = "bfs('table', 'source', 'target', start or [starts] [, direction [, depth]])";

pub fn parse(arguments: &[Expr], session: &dyn Session) -> Result<Reached> {
    let values = arguments.iter().map(constant).collect::<Result<Vec<_>>>()?;
    let ([table, source, target, starts, options @ ..], ..=6) = (&values[..], values.len()) else {
        return plan_err!("bfs takes 4 to 6 arguments, not {}: {USAGE}", values.len());
    };
    let direction = options.first().copied().map_or(Ok(Direction::Out), direction)?;
    let max_depth = options.get(1).copied().map_or(Ok(usize::MAX), depth)?;

    let name = text(table, "table's name")?;
    let table = find_table(name, session)?;
    let schema = table.schema();
    let ends = [find_column(source, &schema, name)?, find_column(target, &schema, name)?];
    let search = Search { starts: starts_for(ends, &list(starts)?)?, direction, max_depth };

    let scan =
        LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None)?;
    let ids = |end: &Field| ident(end.name()).cast_to(search.id_type(), scan.schema());
    let ends = [ids(ends[0])?.alias("source"), ids(ends[1])?.alias("target")];
    Ok(Reached { edges: scan.project(ends)?.build()?, search })
}

/// DataFusion has folded whatever it could.
fn constant(argument: &Expr) -> Result<&ScalarValue> {
    match argument {
        Expr::Literal(value, _) => Ok(value),
        other => plan_err!("bfs takes constants, and names in single quotes, not {other}: {USAGE}"),
    }
}

fn text<'a>(value: &'a ScalarValue, what: &str) -> Result<&'a str> {
    let text = value.try_as_str().flatten();
    text.ok_or_else(|| plan_datafusion_err!("bfs: the {what} is a string, not {value}"))
}

fn direction(value: &ScalarValue) -> Result<Direction> {
    match value.to_string().to_lowercase().as_str() {
        "out" => Ok(Direction::Out),
        "in" => Ok(Direction::In),
        "both" => Ok(Direction::Both),
        _ => plan_err!("bfs: the direction is 'out', 'in' or 'both', not '{value}'"),
    }
}

fn depth(value: &ScalarValue) -> Result<usize> {
    let depth = value.to_string().parse().ok().filter(|_| value.data_type().is_integer());
    depth.ok_or_else(|| {
        plan_datafusion_err!("bfs: the greatest depth is an integer from 0 up, not {value}")
    })
}

fn list(value: &ScalarValue) -> Result<ArrayRef> {
    Ok(match value {
        _ if value.is_null() => value.to_array()?,
        ScalarValue::List(list) => list.value(0),
        ScalarValue::LargeList(list) => list.value(0),
        ScalarValue::FixedSizeList(list) => list.value(0),
        one => one.to_array()?,
    })
}

/// By its very name, or else as SQL would read that.
fn find_column<'a>(name: &ScalarValue, schema: &'a Schema, table: &str) -> Result<&'a Field> {
    let name = text(name, "column's name")?;
    let as_in_sql = |_| schema.field_with_name(&Column::from_qualified_name(name).name);
    schema.field_with_name(name).or_else(as_in_sql).map_err(|_| {
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        plan_datafusion_err!("bfs: '{table}' has no column '{name}', only {}", names.join(", "))
    })
}

/// As SQL would read the name, or else as it stands, which is how a catalog knows a file.
fn find_table(name: &str, session: &dyn Session) -> Result<Arc<dyn TableProvider>> {
    let (catalogs, defaults) = (session.catalog_list(), &session.config_options().catalog);
    let found = wait_for(async {
        for reference in [TableReference::parse_str(name), TableReference::bare(name)] {
            let full = reference.resolve(&defaults.default_catalog, &defaults.default_schema);
            let schema = catalogs.catalog(&full.catalog).and_then(|it| it.schema(&full.schema));
            if let Some(schema) = schema
                && let Some(table) = schema.table(&full.table).await?
            {
                return Ok(Some(table));
            }
        }
        Ok(None)
    });
    found?.ok_or_else(|| plan_datafusion_err!("bfs: there is no table or view '{name}'"))
}

/// A table function cannot await, and its thread may be the only one of its runtime.
fn wait_for<T: Send>(lookup: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let run =
        || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(lookup);
    let outcome = thread::scope(|scope| scope.spawn(run).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
