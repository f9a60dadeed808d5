//! `COPY` reads the name of its target as `FROM` would.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::datasource::file_format::format_as_file_type;
use datafusion::datasource::file_format::parquet::ParquetFormatFactory;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::Value;

use crate::files::names::{Ending, Format};
use crate::tables::in_home;

/// Expands `~`, and adds what the ending tells. The statement's own format and options hold.
pub fn complete(statement: &mut Statement) -> Result<()> {
    let copy = match statement {
        Statement::CopyTo(copy) => copy,
        Statement::Explain(explain) => return complete(&mut explain.statement),
        _ => return Ok(()),
    };
    copy.target = expand_home(&copy.target);
    let ending = Ending::of(copy.target.rsplit('/').next().unwrap_or_default());
    let format = copy.stored_as.take().or(ending.format.map(|it| it.to_string()));
    if format.is_none() && Path::new(&copy.target).extension().is_none() {
        let target = &copy.target;
        return plan_err!(
            "the name '{target}' tells of no format. Give one, as in COPY ... TO '{target}' STORED AS PARQUET"
        );
    }
    let named = format.as_deref().and_then(Format::named);
    let is_text = matches!(named, Some(Format::Csv | Format::Json));
    let implied = [
        ("compression", ending.compression.filter(|_| is_text).map(|it| it.to_string())),
        ("delimiter", (ending.has_tabs && named == Some(Format::Csv)).then(|| "\t".to_string())),
    ];
    let implied =
        implied.into_iter().filter_map(|(key, value)| Some((format!("format.{key}"), value?)));
    // Of two values for an option, the later one counts.
    copy.options.splice(..0, implied.map(|(key, value)| (key, Value::SingleQuotedString(value))));
    copy.stored_as = format;
    Ok(())
}

/// The `COPY` of the rows of `frame` to `target`. The names of its `options` start with `format.`.
pub fn copy_to_parquet(
    frame: DataFrame,
    target: &str,
    partition_by: Vec<String>,
    options: HashMap<String, String>,
) -> Result<DataFrame> {
    for key in &partition_by {
        frame.schema().field_with_unqualified_name(key)?;
    }
    let (state, rows) = frame.into_parts();
    let format = format_as_file_type(Arc::new(ParquetFormatFactory::new()));
    let copy =
        LogicalPlanBuilder::copy_to(rows, expand_home(target), format, options, partition_by)?;
    Ok(DataFrame::new(state, copy.build()?))
}

fn expand_home(target: &str) -> String {
    in_home(target).map_or(target.to_string(), |(home, rest)| format!("{}/{rest}", home.display()))
}
