//! The two ways in which SQL names files: in `FROM`, and in `CREATE EXTERNAL TABLE`.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProviderList, DynamicFileCatalog, Session, TableProvider, TableProviderFactory,
    UrlTableFactory,
};
use datafusion::common::TableReference;
use datafusion::datasource::provider::DefaultTableFactory;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use datafusion::prelude::SessionContext;
use parking_lot::RwLock;

use super::location::{Location, WILDCARDS};
use super::table::FileTable;

/// Which names are looked for among files, if no table has them.
#[derive(Clone, Copy, Debug)]
pub enum Lookup {
    /// Those with a dot, a slash or a wildcard. So a folder `trips` is not in the way of a new table.
    Paths,
    /// Plain words too.
    AnyName,
}

impl Lookup {
    /// The catalog of `context`, and behind it the files.
    pub fn over(self, context: &SessionContext) -> Arc<dyn CatalogProviderList> {
        let tables = Arc::clone(context.state_ref().read().catalog_list());
        let files = Files { lookup: self, state: context.state_weak_ref() };
        Arc::new(DynamicFileCatalog::new(tables, Arc::new(files)))
    }
}

#[derive(Debug)]
struct Files {
    lookup: Lookup,
    state: Weak<RwLock<SessionState>>,
}

#[async_trait]
impl UrlTableFactory for Files {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(state) = self.state.upgrade() else { return Ok(None) };
        let state = state.read().clone();
        // A statement whose names count as they are written may still mean a folded table.
        if let Lookup::AnyName = self.lookup
            && let folded = name.to_ascii_lowercase()
            && let schema = state.schema_for_ref(TableReference::bare(name))?
            && schema.table_exist(&folded)
        {
            return schema.table(&folded).await;
        }
        let open = async {
            let table =
                FileTable::open(&state, Location::parse(name)?, None, HashMap::new()).await?;
            Ok(Arc::new(table) as Arc<dyn TableProvider>)
        };
        match self.lookup {
            _ if name.contains(['.', '/']) || name.contains(WILDCARDS) => open.await.map(Some),
            // The planner also asks for the names of new tables, and of table functions.
            Lookup::AnyName if !name.is_empty() => Ok(open.await.ok()),
            _ => Ok(None),
        }
    }
}

/// Treats a bare `LOCATION` with `OPTIONS` as `FROM` would, and leaves the rest to DataFusion.
#[derive(Debug)]
pub struct ExternalTables;

#[async_trait]
impl TableProviderFactory for ExternalTables {
    async fn create(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let is_bare = command.schema.fields().is_empty()
            && command.table_partition_cols.is_empty()
            && command.order_exprs.is_empty()
            && !command.unbounded;
        let state = session.as_any().downcast_ref::<SessionState>().filter(|_| is_bare);
        let (Some(state), [location]) = (state, &command.locations[..]) else {
            return DefaultTableFactory::new().create(session, command).await;
        };
        let (location, format) = (Location::parse(location)?, command.file_type.to_lowercase());
        let table =
            FileTable::open(state, location, Some(&format), command.options.clone()).await?;
        Ok(Arc::new(table.with_definition(command.definition.clone())))
    }
}
