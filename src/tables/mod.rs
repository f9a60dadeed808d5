//! Files, folders, patterns and Delta Lake tables as DataFusion's tables.

mod adapter;
mod columns;
mod definition;
mod deletions;
mod delta;
mod folder;
mod listing;
mod location;
mod parquet;
mod partitions;
mod reader;
mod requests;
mod scan;
mod schema;
mod stdin;
mod streamed;
mod table;
mod text;
pub mod web;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::execution::SessionState;

pub use self::definition::Definition;
use self::delta::DeltaTable;
use self::listing::Locations;
pub use self::location::{WILDCARDS, in_home};
pub use self::schema::{find_name, own_metadata};
pub use self::stdin::STDIN;
pub use self::streamed::{Producer, StreamedTable};
use self::table::FileTable;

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
