//! Files, folders, patterns and Delta Lake tables as DataFusion's tables.

mod adapter;
mod deletions;
mod delta;
mod listing;
mod location;
mod parquet;
mod partitions;
mod reader;
mod scan;
mod schema;
mod table;
mod text;
pub mod web;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;

use self::delta::DeltaTable;
use self::listing::Locations;
pub use self::location::{WILDCARDS, in_home};
pub use self::schema::{find_name, own_metadata};
use self::table::FileTable;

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

pub async fn open(
    state: &SessionState,
    definition: Definition<'_>,
) -> Result<Arc<dyn TableProvider>> {
    let mut locations = Locations::parse(definition.locations, state.runtime_env())?;
    locations.find_folders().await?;
    Ok(match DeltaTable::open(state, &locations, &definition).await? {
        Some(table) => Arc::new(table),
        None => Arc::new(FileTable::open(state, locations, definition).await?),
    })
}
