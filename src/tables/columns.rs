//! Where a table's columns come from, and the errors for a file that does not fit them.

use std::fmt::Display;

use datafusion::arrow::datatypes::Field;
use datafusion::error::Result;

use super::listing::DataFile;

/// Where a table's columns come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Columns {
    /// The first files gave them, and later ones must fit them.
    Inferred,
    /// The user or a log gave them, and values are cast to them.
    Declared,
}

/// Refuses a file that has columns, none of which has a position in the table.
pub fn check_kinship(file: &DataFile, positions: &[Option<usize>]) -> Result<()> {
    if positions.is_empty() || positions.iter().any(Option::is_some) {
        return Ok(());
    }
    Err(file.error("it has none of the table's columns. If it does not belong there, choose the files with a pattern"))
}

/// Says that a file's `column` does not fit the `table`'s, which was inferred before the file came.
pub fn outgrown(column: &str, own: impl Display, table: &Field) -> String {
    let constraint = if table.is_nullable() { "" } else { " NOT NULL" };
    format!(
        "its column {column} is of type {own}, but was of {}{constraint} when the table was defined. Define it anew",
        table.data_type()
    )
}
