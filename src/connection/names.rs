//! How DataFusion comes to a connection's files: by a path in place of a table's name, and by
//! `CREATE EXTERNAL TABLE`.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProviderList, DynamicFileCatalog, Session, TableProvider, TableProviderFactory,
    UrlTableFactory,
};
use datafusion::datasource::provider::DefaultTableFactory;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use datafusion::prelude::SessionContext;
use parking_lot::RwLock;

use crate::tables::{self, Definition, WILDCARDS};

/// Whether `name` has a dot, a slash or a wildcard, and so can only be meant as a file's.
pub fn looks_like_path(name: &str) -> bool {
    name.contains(['.', '/']) || name.contains(WILDCARDS)
}

/// The catalog of `context`, and behind it the files whose names look like paths. So a folder `trips`
/// is not in the way of a new table.
pub fn with_files(context: &SessionContext) -> Arc<dyn CatalogProviderList> {
    let tables = Arc::clone(context.state_ref().read().catalog_list());
    Arc::new(DynamicFileCatalog::new(tables, Arc::new(Files(context.state_weak_ref()))))
}

#[derive(Debug)]
struct Files(Weak<RwLock<SessionState>>);

#[async_trait]
impl UrlTableFactory for Files {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(state) = self.0.upgrade().filter(|_| looks_like_path(name)) else {
            return Ok(None);
        };
        let state = state.read().clone();
        tables::open(&state, Definition { locations: &[name.into()], ..Definition::default() })
            .await
            .map(Some)
    }
}

/// Leaves only unbounded tables to DataFusion.
#[derive(Debug)]
pub struct ExternalTables;

#[async_trait]
impl TableProviderFactory for ExternalTables {
    async fn create(
        &self,
        session: &dyn Session,
        statement: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let Some(state) = session.as_any().downcast_ref().filter(|_| !statement.unbounded) else {
            return DefaultTableFactory::new().create(session, statement).await;
        };
        let (locations, options) = (&statement.locations, statement.options.clone());
        let format = statement.file_type.to_lowercase();
        tables::open(
            state,
            Definition { locations, format: Some(&format), options, statement: Some(statement) },
        )
        .await
    }
}
