//! Gives our sink to `COPY`, and to `INSERT` into a `ListingTable`.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{
    SchemaExt, TableReference, config_datafusion_err, config_err, internal_err,
};
use datafusion::datasource::file_format::{FileFormat, file_type_to_format};
use datafusion::datasource::listing::{ListingTable, ListingTableUrl};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::dml::{CopyTo, InsertOp};
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, TableType, WriteOp};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::SessionContext;

use super::encoder::Encoding;
use super::local::on_disk;
use super::sink::FileSink;
use super::target::{Existing, Target, forget_listings};
use crate::query_planner::{InnerPlanner, wrap_planner};

type Plan = Arc<dyn ExecutionPlan>;

pub fn install(builder: &mut SessionStateBuilder) {
    wrap_planner(builder, Planner);
}

/// Wraps the planner that was there, and hands it each write as an insert into a [`Destination`].
#[derive(Debug)]
struct Planner(InnerPlanner);

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Plan> {
        let redirect = |node: LogicalPlan| {
            let write = match &node {
                LogicalPlan::Copy(copy) => redirect_copy(copy, state)?,
                LogicalPlan::Dml(change) => redirect_insert(change, state),
                _ => None,
            };
            Ok(write.map_or(Transformed::no(node), |it| Transformed::yes(LogicalPlan::Dml(it))))
        };
        let plan = plan.clone().transform_down(redirect)?.data;
        self.0.create_physical_plan(&plan, state).await
    }
}

fn redirect_copy(copy: &CopyTo, state: &dyn Session) -> Result<Option<DmlStatement>> {
    let mut options = Options(copy.options.clone());
    let (overwrite, append) = (options.flag("overwrite")?, options.flag("append")?);
    let (is_single, file_bytes) =
        (options.flag("single_file_output")?, options.bytes("file_size_bytes")?);
    let stores_keys = options.flag("execution.keep_partition_by_columns")?;
    let format = file_type_to_format(&copy.file_type)?.create(state, &options.0)?;
    let Some(encoding) = Encoding::of(format.as_ref(), state.config_options()) else {
        return Ok(None);
    };

    let url = url_of(&copy.output_url)?;
    let local = on_disk(state.runtime_env().object_store(&url)?.as_ref(), url.prefix());
    let names_a_file = !url.is_collection()
        && (url.file_extension().is_some() || local.is_some_and(|it| it.exists()));
    let is_folder = !copy.partition_by.is_empty() || !is_single.unwrap_or(names_a_file);
    let existing = match (overwrite == Some(true), append == Some(true)) {
        (true, true) => return config_err!("a COPY can overwrite or append, but not both"),
        (true, false) => Existing::Overwrite,
        (false, true) => Existing::Append,
        (false, false) => Existing::Refuse,
    };
    if !is_folder
        && (existing == Existing::Append || file_bytes.is_some() || overwrite == Some(false))
    {
        return config_err!(
            "'{}' names one file, which a COPY replaces. Its options need a folder, whose name ends in /",
            copy.output_url
        );
    }
    let stores_keys =
        stores_keys.unwrap_or(state.config_options().execution.keep_partition_by_columns);
    let (ending, keys) = (ending_of(format.as_ref()), copy.partition_by.clone());
    let target = Target { url, is_folder, ending, keys, stores_keys, file_bytes, existing };
    let schema = Arc::clone(copy.input.schema().inner());
    let destination =
        provider_as_source(Arc::new(Destination { schema, target, encoding, table: None }));
    let (name, insert) =
        (TableReference::bare(copy.output_url.as_str()), WriteOp::Insert(InsertOp::Append));
    Ok(Some(DmlStatement::new(name, destination, insert, Arc::clone(&copy.input))))
}

fn redirect_insert(change: &DmlStatement, state: &dyn Session) -> Option<DmlStatement> {
    let WriteOp::Insert(InsertOp::Append | InsertOp::Overwrite) = change.op else { return None };
    let table = source_as_provider(&change.target).ok()?.downcast_ref::<ListingTable>()?.clone();
    let (url, options) =
        (table.table_paths().first().filter(|it| it.is_collection())?, table.options());
    let encoding = Encoding::of(options.format.as_ref(), state.config_options())?;
    // The table reads only the files that end as it expects.
    let (usual, expected) = (ending_of(options.format.as_ref()), &options.file_extension);
    let target = Target {
        url: url.clone(),
        is_folder: true,
        ending: if usual.ends_with(expected) { usual } else { expected.clone() },
        keys: options.table_partition_cols.iter().map(|(name, _)| name.clone()).collect(),
        stores_keys: state.config_options().execution.keep_partition_by_columns,
        file_bytes: None,
        existing: Existing::Replace(Vec::new()),
    };
    let destination = Destination { schema: table.schema(), target, encoding, table: Some(table) };
    Some(DmlStatement { target: provider_as_source(Arc::new(destination)), ..change.clone() })
}

/// In a target, `*`, `?` and `[` are characters like any other.
fn url_of(target: &str) -> Result<ListingTableUrl> {
    if target.contains("://") {
        return ListingTableUrl::parse(target);
    }
    let path = std::path::absolute(target)?;
    let is_folder = target.ends_with('/') || path.is_dir();
    let url = if is_folder {
        url::Url::from_directory_path(path)
    } else {
        url::Url::from_file_path(path)
    };
    ListingTableUrl::parse(
        url.map_err(|()| config_datafusion_err!("'{target}' is not a valid path"))?,
    )
}

fn ending_of(format: &dyn FileFormat) -> String {
    let compressed =
        format.compression_type().and_then(|it| format.get_ext_with_compression(&it).ok());
    format!(".{}", compressed.unwrap_or_else(|| format.get_ext()))
}

/// The options of a `COPY`, from which the sink's own are taken out.
struct Options(HashMap<String, String>);

impl Options {
    /// SQL's parser takes a bare name for one of the format's.
    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(&format!("format.{name}")).or(self.0.remove(name))
    }

    fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        let parse = |value: String| {
            let flag = value.trim().to_lowercase().parse();
            flag.map_err(|_| config_datafusion_err!("{name} is true or false, not '{value}'"))
        };
        self.take(name).map(parse).transpose()
    }

    fn bytes(&mut self, name: &str) -> Result<Option<usize>> {
        let parse = |value: String| {
            let size = value.trim().to_uppercase();
            let size = size.trim_end_matches('B').trim_end_matches('I').replace(' ', "");
            let bytes =
                size.parse().ok().or(SessionContext::parse_capacity_limit(name, &size).ok());
            bytes.filter(|bytes| *bytes > 0).ok_or_else(|| {
                config_datafusion_err!("{name} is a size such as '256M', not '{value}'")
            })
        };
        self.take(name).map(parse).transpose()
    }
}

#[derive(Debug)]
struct Destination {
    schema: SchemaRef,
    target: Target,
    encoding: Encoding,
    /// `None` for a `COPY`.
    table: Option<ListingTable>,
}

#[async_trait]
impl TableProvider for Destination {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        internal_err!("the destination of a write is never read")
    }

    async fn insert_into(
        &self,
        state: &dyn Session,
        input: Plan,
        operation: InsertOp,
    ) -> Result<Plan> {
        let (mut target, mut order) = (self.target.clone(), input.output_ordering().cloned());
        if let Some(table) = &self.table {
            self.schema.logically_equivalent_names_and_types(&input.schema())?;
            let declared = table.try_create_output_ordering(state.execution_props(), &[])?;
            order = declared.into_iter().next();
            if operation == InsertOp::Overwrite {
                forget_listings(state.runtime_env());
                let groups = table.list_files_for_scan(state, &[], None).await?.file_groups;
                let files = groups.iter().flat_map(|group| group.iter());
                target.existing =
                    Existing::Replace(files.map(|file| file.path().clone()).collect());
            }
        }
        FileSink::plan(input, self.schema(), order, target, self.encoding.clone())
    }
}
