//! What the command line and the Python package share: a session in which files, folders, patterns
//! and URLs are tables. It is no part of the public interface, and may change in any release.

mod advice;
mod case;
mod catalogs;
mod names;
mod parameters;
mod process;
mod progress;
mod relations;
mod reset;
mod spills;
mod stores;
mod target;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{self, LogicalPlan, SetVariable};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::dialect_from_str;

pub use self::advice::{THREAD_LIMITS, describe, describe_panic, describe_syntax};
use self::catalogs::Catalogs;
use self::names::ExternalTables;
pub use self::parameters::{Bindings, Parameters, has_placeholders};
pub use self::process::{has_found_a_gpu, on_warning, runtime};
pub use self::progress::rows_read;
use self::stores::Stores;
pub use self::target::copy_to_parquet;
pub use crate::columns::with_valid_null_slots;
use crate::corrections::syntax;
pub use crate::operators::{DeviceColumn, export};
use crate::planner::SessionStateBuilderExt;
pub use crate::planner::{end_on_device, expand_views};
use crate::tables::{self, Definition};
pub use crate::tables::{Producer, StreamedTable, own_metadata};
pub use crate::writer::finish_writes;

/// A session. Its clones share their tables and options.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "a SessionContext has none")]
pub struct Connection {
    /// For all but parsing and planning.
    pub context: SessionContext,
    catalogs: Catalogs,
}

impl Connection {
    /// `memory_limit` is in bytes, for DataFusion's pool on the host.
    pub fn new(config: SessionConfig, memory_limit: Option<usize>) -> Result<Connection> {
        // DataFusion would remember a folder's files for ever.
        let mut environment = RuntimeEnvBuilder::new()
            .with_object_store_registry(Arc::new(Stores::default()))
            .with_object_list_cache_limit(0);
        if let Some(bytes) = memory_limit {
            environment = environment.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
        }
        // A worker's own are set before it starts.
        #[cfg(feature = "cluster")]
        let config = config.with_option_extension(crate::cluster::ClusterOptions::default());
        let mut state = SessionStateBuilder::new()
            .with_config(config.with_information_schema(true))
            .with_runtime_env(spills::with_nameless_files(&environment.build()?)?)
            .with_default_features()
            .with_gpu()
            .build();
        for format in ["ARROW", "CSV", "DELTA", "JSON", "NDJSON", "PARQUET"] {
            state.table_factories_mut().insert(format.to_string(), Arc::new(ExternalTables));
        }
        let catalogs = Catalogs::of(&state)?;
        let context = SessionContext::new_with_state(state);
        context.register_catalog_list(names::with_files(&context));
        Ok(Connection { context, catalogs })
    }

    /// As `SET` does.
    pub async fn set(&self, option: &str, value: &str) -> Result<()> {
        let set = SetVariable { variable: option.to_string(), value: value.to_string() };
        let set = LogicalPlan::Statement(logical_expr::Statement::SetVariable(set));
        self.execute(set).await.map(drop)
    }

    /// Replaces any table of that name, or that SQL would take the name for.
    pub fn register(&self, name: &str, table: Arc<dyn TableProvider>) -> Result<()> {
        let folded = name.to_ascii_lowercase();
        self.catalogs.replace(&self.context, &TableReference::bare(name), Some(&folded), table)
    }

    /// The statements of a script.
    pub fn parse(&self, sql: &str) -> Result<VecDeque<Statement>> {
        let options = self.context.copied_config().options().sql_parser.clone();
        let dialect = dialect_from_str(options.dialect)
            .ok_or_else(|| DataFusionError::Plan("unknown SQL dialect".to_string()))?;
        let parser = DFParserBuilder::new(sql).with_dialect(dialect.as_ref());
        parser.with_recursion_limit(options.recursion_limit.into()).build()?.parse_statements()
    }

    /// Carries out a definition or a setting. Anything else runs when its frame does.
    pub async fn prepare(&self, statement: Statement) -> Result<DataFrame> {
        self.prepare_with(statement, Bindings::default()).await
    }

    /// Like [`Connection::prepare`], with the `bindings` that were made for this `statement`.
    pub async fn prepare_with(
        &self,
        mut statement: Statement,
        bindings: Bindings,
    ) -> Result<DataFrame> {
        target::complete(&mut statement)?;
        let mut state = self.context.state();
        syntax::correct(&mut statement, &state.config_options().sql_parser)?;
        bindings.apply(&mut statement, &mut state)?;
        state.register_catalog_list(self.catalogs.without_files());
        relations::resolve(&mut statement, &mut state).await?;
        self.execute(state.statement_to_plan(statement).await?).await
    }

    async fn execute(&self, plan: LogicalPlan) -> Result<DataFrame> {
        let plan = reset::as_set(plan);
        match plan {
            LogicalPlan::Ddl(ddl) => self.catalogs.define(&self.context, ddl).await,
            LogicalPlan::Statement(_) => {
                let disk = Arc::clone(&self.context.runtime_env().disk_manager);
                let done = self.context.execute_logical_plan(plan).await?;
                // For an option of the disk, DataFusion installs a disk manager of its own.
                let state = self.context.state_ref();
                let mut state = state.write();
                if !Arc::ptr_eq(&disk, &state.runtime_env().disk_manager) {
                    let environment = spills::with_nameless_files(state.runtime_env())?;
                    let builder = SessionStateBuilder::from(state.clone());
                    *state = builder.with_runtime_env(environment).build();
                }
                Ok(done)
            }
            _ => self.context.execute_logical_plan(plan).await,
        }
    }

    /// The files at `locations`, with the `format.` options of `CREATE EXTERNAL TABLE`.
    pub async fn open(
        &self,
        locations: &[String],
        format: Option<&str>,
        options: HashMap<String, String>,
    ) -> Result<Arc<dyn TableProvider>> {
        tables::open(
            &self.context.state(),
            Definition { locations, format, options, statement: None },
        )
        .await
    }
}
