//! The definition of a table, and the options of its format.

use std::collections::HashMap;

use datafusion::common::config::{ConfigFileType, TableOptions};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;

/// What a user says about a table.
#[derive(Default)]
pub struct Definition<'a> {
    pub locations: &'a [String],
    /// Without one, the files tell it.
    pub format: Option<&'a str>,
    /// Their names start with `format.`.
    pub options: HashMap<String, String>,
    /// The statement that defines it, which may give its columns.
    pub statement: Option<&'a CreateExternalTable>,
}

/// The session's options for a format, with those that the user has `given`.
pub fn format_options(
    state: &SessionState,
    format: ConfigFileType,
    given: &HashMap<String, String>,
) -> Result<TableOptions> {
    let mut options = state.default_table_options();
    options.set_config_format(format);
    options.alter_with_string_hash_map(given).map(|()| options)
}
