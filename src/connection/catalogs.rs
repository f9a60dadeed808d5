//! Tables that can be replaced in one step. DataFusion removes the old table before it computes the
//! new one, so other threads find none meanwhile, or create one that is then in the way.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    SchemaProvider, TableProvider,
};
use datafusion::common::{TableReference, exec_err, internal_datafusion_err, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::{DataFrame, SessionContext};
use parking_lot::RwLock;

type Table = Arc<dyn TableProvider>;

/// A session's catalogs, without the files that stand behind them. Each schema is a [`Tables`].
#[derive(Clone)]
pub struct Catalogs(Arc<dyn CatalogProviderList>);

impl Catalogs {
    pub fn of(state: &SessionState) -> Result<Catalogs> {
        let catalogs = Catalogs(Arc::clone(state.catalog_list()));
        catalogs.adopt_new_schemas().map(|()| catalogs)
    }

    pub fn without_files(&self) -> Arc<dyn CatalogProviderList> {
        Arc::clone(&self.0)
    }

    fn adopt_new_schemas(&self) -> Result<()> {
        for catalog in self.0.catalog_names().iter().filter_map(|name| self.0.catalog(name)) {
            for name in catalog.schema_names() {
                if catalog.schema(&name).is_some_and(|schema| !schema.is::<Tables>()) {
                    catalog.register_schema(&name, Arc::new(Tables::default()))?;
                }
            }
        }
        Ok(())
    }

    /// Carries out a definition in `context`, whose catalogs these are.
    pub async fn define(&self, context: &SessionContext, ddl: DdlStatement) -> Result<DataFrame> {
        let execute = |ddl| context.execute_logical_plan(LogicalPlan::Ddl(ddl));
        let (name, or_replace, if_not_exists) = match &ddl {
            DdlStatement::CreateMemoryTable(it) => (&it.name, it.or_replace, it.if_not_exists),
            DdlStatement::CreateExternalTable(it) => (&it.name, it.or_replace, it.if_not_exists),
            DdlStatement::CreateView(it) => (&it.name, it.or_replace, false),
            _ => {
                return execute(ddl).await.and_then(|done| self.adopt_new_schemas().map(|()| done));
            }
        };
        if or_replace && !if_not_exists {
            let aside = with_empty_schema(context.state(), name)?;
            let done = aside.execute_logical_plan(LogicalPlan::Ddl(ddl.clone())).await?;
            // This also makes DataFusion forget what it has cached for a table of that name.
            let table = aside.deregister_table(name.clone())?;
            let table = table.ok_or_else(|| internal_datafusion_err!("{name} was not created"))?;
            return self.replace(context, name, None, table).map(|()| done);
        }
        match execute(ddl.clone()).await {
            // Another thread was first, and so the statement now has nothing to do.
            Err(_) if if_not_exists && context.table_exist(name.clone())? => execute(ddl).await,
            outcome => outcome,
        }
    }

    /// Puts `table` in the place of any that has its `name`, or the name `twin` in the same schema.
    pub fn replace(
        &self,
        context: &SessionContext,
        name: &TableReference,
        twin: Option<&str>,
        table: Table,
    ) -> Result<()> {
        let (catalog, schema) = place_of(&context.state_ref().read(), name);
        let found = self.0.catalog(&catalog).and_then(|catalog| catalog.schema(&schema));
        let tables = found.as_ref().and_then(|schema| schema.downcast_ref::<Tables>());
        let missing = || plan_datafusion_err!("there is no schema {catalog}.{schema}");
        let mut tables = tables.ok_or_else(missing)?.0.write();
        let old =
            [twin.and_then(|it| tables.remove(it)), tables.insert(name.table().into(), table)];
        // Freeing a table may wait for the library that lent its buffers.
        drop(tables);
        drop(old);
        Ok(())
    }
}

/// The names of the catalog and the schema that `table` is in.
fn place_of(state: &SessionState, table: &TableReference) -> (Arc<str>, Arc<str>) {
    let options = &state.config_options().catalog;
    let table = table.clone().resolve(&options.default_catalog, &options.default_schema);
    (table.catalog, table.schema)
}

/// A session like `state` whose only schema is an empty one, in which `table` can be created.
fn with_empty_schema(mut state: SessionState, table: &TableReference) -> Result<SessionContext> {
    let (catalog_name, schema_name) = place_of(&state, table);
    let (catalogs, catalog) = (MemoryCatalogProviderList::new(), MemoryCatalogProvider::new());
    catalog.register_schema(&schema_name, Arc::new(Tables::default()))?;
    catalogs.register_catalog(catalog_name.to_string(), Arc::new(catalog));
    state.register_catalog_list(Arc::new(catalogs));
    Ok(SessionContext::new_with_state(state))
}

#[derive(Debug, Default)]
struct Tables(RwLock<HashMap<String, Table>>);

#[async_trait]
impl SchemaProvider for Tables {
    fn table_names(&self) -> Vec<String> {
        self.0.read().keys().cloned().collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Table>> {
        Ok(self.0.read().get(name).cloned())
    }

    fn register_table(&self, name: String, table: Table) -> Result<Option<Table>> {
        match self.0.write().entry(name) {
            Entry::Occupied(entry) => return exec_err!("Table '{}' already exists", entry.key()),
            Entry::Vacant(entry) => _ = entry.insert(table),
        }
        Ok(None)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Table>> {
        Ok(self.0.write().remove(name))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.0.read().contains_key(name)
    }
}
