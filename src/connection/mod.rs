//! What the command line and the Python package share: a session in which files, folders, patterns
//! and URLs are tables. It is no part of the public interface, and may change in any release.

mod advice;
mod case;
mod csv;
mod format;
mod hive;
mod json;
mod location;
mod names;
mod reading;
mod sample;
mod stores;
mod table;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use tokio::runtime::{Builder, Runtime};

pub use self::advice::{describe, describe_panic};
use self::location::Location;
use self::names::{ExternalTables, Lookup};
use self::stores::Stores;
use self::table::FileTable;
use crate::SessionStateBuilderExt;

/// Planning recurses as deep as an expression is long. Untouched stack costs nothing.
const STACK_BYTES: usize = 256 << 20;

/// The threads that run a program's statements.
pub fn runtime() -> std::io::Result<Runtime> {
    // The Parquet reader panics on some damaged files. A statement reports that as its error.
    std::panic::set_hook(Box::new(|panic| log::debug!("{panic}")));
    Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()
}

/// Opens object stores as URLs name them.
pub fn environment() -> RuntimeEnvBuilder {
    // DataFusion would remember a folder's files for ever.
    RuntimeEnvBuilder::new()
        .with_object_store_registry(Arc::new(Stores::default()))
        .with_object_list_cache_limit(0)
}

/// A session. Its clones share their tables and options.
#[derive(Clone)]
pub struct Connection {
    /// For all but parsing and planning.
    pub context: SessionContext,
}

impl Connection {
    /// What to [`new`](Self::new) a connection from.
    pub fn builder(
        config: SessionConfig,
        environment: RuntimeEnvBuilder,
    ) -> Result<SessionStateBuilder> {
        Ok(SessionStateBuilder::new()
            .with_config(config.with_information_schema(true))
            .with_runtime_env(environment.build_arc()?)
            .with_default_features()
            .with_gpu())
    }

    /// Lets the session's statements name files.
    pub fn new(mut state: SessionState) -> Connection {
        for format in ["PARQUET", "CSV", "JSON"] {
            state.table_factories_mut().insert(format.to_string(), Arc::new(ExternalTables));
        }
        let context = SessionContext::new_with_state(state);
        context.register_catalog_list(Lookup::Paths.over(&context));
        Connection { context }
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
        let mut state = self.context.state();
        state.register_catalog_list(Lookup::AnyName.over(&self.context));
        self.context.execute_logical_plan(case::plan(&self.context, state, statement).await?).await
    }

    /// The files at `location`, with the `format.` options of `CREATE EXTERNAL TABLE`.
    pub async fn open(
        &self,
        location: &str,
        format: Option<&str>,
        options: HashMap<String, String>,
    ) -> Result<Arc<dyn TableProvider>> {
        let (state, location) = (self.context.state(), Location::parse(location)?);
        Ok(Arc::new(FileTable::open(&state, location, format, options).await?))
    }
}
