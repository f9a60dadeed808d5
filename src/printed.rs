//! What DataFusion tells only in the text that it prints. Each function here depends on that text,
//! and so must be checked when DataFusion is upgraded.

use std::io::Write;

use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::object_store::ObjectStore;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::windows::WindowUDFExpr;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};

/// What follows the name in an operator's line of EXPLAIN.
pub fn details_of(plan: &dyn ExecutionPlan, format: DisplayFormatType) -> Vec<String> {
    let line = std::fmt::from_fn(|f| plan.fmt_as(format, f)).to_string();
    let details = line.strip_prefix(plan.name()).unwrap_or(&line).trim_start_matches(':').trim();
    Vec::from_iter((!details.is_empty()).then(|| details.to_string()))
}

/// Whether `factory` is DataFusion's or ours, which read from the object store.
pub fn reads_from_store(factory: &dyn ParquetFileReaderFactory) -> bool {
    let mut start = [0; 40];
    let _ = write!(&mut start[..], "{factory:?}"); // This stops short of printing a whole cache.
    ["CheckedReaders {", "CachedParquetFileReaderFactory {", "DefaultParquetFileReaderFactory {"]
        .iter()
        .any(|name| start.starts_with(name.as_bytes()))
}

/// Whether `store` is the file system itself, and not a store that an embedder has put around it.
pub fn is_file_system(store: &dyn ObjectStore) -> bool {
    store.to_string() == "LocalFileSystem(file:///)"
}

/// Whether a window function is reversed, and whether it ignores nulls. These are the last fields of
/// its debug text, so no name or literal can follow them.
pub fn flags_of(call: &WindowUDFExpr) -> Option<(bool, bool)> {
    let text = format!("{call:?}");
    let (_, flags) = text.strip_suffix(" }")?.rsplit_once("is_reversed: ")?;
    let (is_reversed, ignore_nulls) = flags.split_once(", ignore_nulls: ")?;
    Some((is_reversed.parse().ok()?, ignore_nulls.parse().ok()?))
}

/// Whether an aggregate over a window surely has no FILTER, which is the last field of its debug text.
pub fn has_no_filter(function: &dyn WindowExpr) -> bool {
    format!("{function:?}").ends_with("filter: None }")
}

/// The name of the table that `message` says does not exist, with its catalog and schema.
#[cfg(feature = "connection")]
pub fn missing_table(message: &str) -> Option<&str> {
    message.split_once("table '")?.1.strip_suffix("' not found")
}

/// Whether `message` is about a call of a function such as DuckDB's `read_parquet`.
#[cfg(feature = "connection")]
pub fn misses_a_reading_function(message: &str) -> bool {
    message.contains("table function 'read_")
}

/// The parser's message, and the line and column that it names, from 1. It names none at the end of the text.
#[cfg(feature = "connection")]
pub fn syntax_error(
    error: &datafusion::error::DataFusionError,
) -> Option<(&str, Option<(usize, usize)>)> {
    use datafusion::sql::sqlparser::parser::ParserError::{ParserError, TokenizerError};

    let datafusion::error::DataFusionError::SQL(cause, _) = error.find_root() else { return None };
    let (ParserError(message) | TokenizerError(message)) = cause.as_ref() else { return None };
    let place = || {
        let (line, column) = message.rsplit_once(" at Line: ")?.1.split_once(", Column: ")?;
        let number = |text: &str| text.parse().ok().map(std::num::NonZero::<usize>::get);
        Some((number(line)?, number(column)?))
    };
    let place = place();
    (place.is_some() || message.ends_with("EOF")).then_some((message, place))
}

/// The `message` of a failure to serialize a plan, without that plan and any rows that it holds.
#[cfg(feature = "cluster")]
pub fn without_the_plan(message: &str) -> &str {
    message.split(". Plan: ").next().unwrap_or_default()
}
