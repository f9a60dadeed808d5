//! Delta Lake tables. `delta_kernel` replays the log, and the files that it lists are scanned like any
//! other Parquet. Each query reads the latest version.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::config::ConfigFileType;
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err, project_schema};
use datafusion::datasource::listing::{ListingTableUrl, PartitionedFile};
use datafusion::datasource::physical_plan::parquet::transform_schema_to_view;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::object_store::path::Path;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::scan::state::{DvInfo, ScanFile};
use delta_kernel::schema::StructField;
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::{Engine, KernelResult, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use tokio::runtime::Handle;

use super::adapter::Matching;
use super::columns::Columns;
use super::definition::{Definition, format_options};
use super::deletions::{self, relabel};
use super::listing::{DataFile, Locations};
use super::location::Location;
use super::parquet::ParquetReader;
use super::requests::each;
use super::scan::{self, Scan};
use crate::files::names::Ending;
use crate::files::{Store, hive};
use crate::tasks::blocking;

#[derive(Debug)]
pub struct DeltaTable {
    log: Log,
    layout: Layout,
    reader: ParquetReader,
    definition: Option<String>,
}

/// A table's columns under the names that users see, and under those in its files.
#[derive(Debug, PartialEq)]
struct Layout {
    logical: SchemaRef,
    physical: Schema,
    /// The positions of the partition columns, and their fields in the log.
    keys: Vec<(usize, StructField)>,
    matching: Matching,
}

#[derive(Clone)]
struct Log {
    name: String,
    root: ListingTableUrl,
    store: Store,
}

impl DeltaTable {
    /// `None` if the `locations` are not those of a Delta table.
    pub async fn open(
        state: &SessionState,
        locations: &Locations,
        definition: &Definition<'_>,
    ) -> Result<Option<DeltaTable>> {
        let (first, store) = (&locations.all[0], &locations.store);
        let roots = each(locations.all.iter().map(|location| root_around(location, store))).await?;
        let Some((location, root)) =
            locations.all.iter().zip(roots).find_map(|(it, root)| Some((it, root?)))
        else {
            return match definition.format {
                Some("delta") => {
                    plan_err!("'{first}' is no Delta Lake table: it has no _delta_log")
                }
                _ => Ok(None),
            };
        };
        if locations.all.len() > 1 || location.has_pattern() || root != *location.base.prefix() {
            return plan_err!(
                "cannot read '{location}': it is part of a Delta Lake table, whose log says which rows count. Name that table's folder alone"
            );
        }
        if definition
            .statement
            .is_some_and(|it| !it.schema.fields().is_empty() || !it.table_partition_cols.is_empty())
        {
            return plan_err!(
                "'{location}' is a Delta Lake table, whose log gives its columns. Declare none"
            );
        }
        let mut options =
            format_options(state, ConfigFileType::PARQUET, &definition.options)?.parquet;
        options.global.skip_metadata = false;
        let log =
            Log { name: location.to_string(), root: location.base.clone(), store: store.clone() };
        let has_views = options.global.schema_force_view_types;
        let layout = log.read(move |snapshot, _| Layout::of(&snapshot, has_views)).await?;
        let reader = ParquetReader { options, matching: layout.matching };
        let definition = definition.statement.and_then(|it| it.definition.clone());
        Ok(Some(DeltaTable { log, layout, reader, definition }))
    }

    fn keys(&self) -> Result<Schema> {
        let positions = Vec::from_iter(self.layout.keys.iter().map(|(position, _)| *position));
        Ok(self.layout.logical.project(&positions)?)
    }

    /// The files of the latest version.
    async fn list(&self) -> Result<Vec<(PartitionedFile, (DataFile, DvInfo))>> {
        let has_views = self.reader.options.global.schema_force_view_types;
        let list = move |snapshot: SnapshotRef, engine: &dyn Engine| {
            let (layout, mut files) = (Layout::of(&snapshot, has_views)?, Vec::new());
            for batch in snapshot.scan_builder().build()?.scan_metadata(engine)? {
                files = batch?.visit_scan_files(files, Vec::push)?;
            }
            Ok((layout, files))
        };
        let (layout, mut files) = self.log.read(list).await?;
        if layout != self.layout {
            return plan_err!(
                "the columns of '{}' have changed since the table was defined. Define it anew",
                self.log.name
            );
        }
        files.sort_by(|a: &ScanFile, b| {
            (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path))
        });
        files.into_iter().map(|file| self.describe(file)).collect()
    }

    fn describe(&self, file: ScanFile) -> Result<(PartitionedFile, (DataFile, DvInfo))> {
        let name = format!("{} in '{}'", file.path, self.log.name);
        let url =
            self.log.root.get_url().join(&file.path).map_err(|cause| self.log.error(cause))?;
        let url = ListingTableUrl::try_new(url, None)?;
        if url.get_url().authority() != self.log.root.get_url().authority() {
            return plan_err!("cannot read {name}: it is in another store than its table");
        }
        let values = self
            .layout
            .partition_values(&file.partition_values)
            .map_err(|cause| self.log.error(cause))?;
        let mut listed = PartitionedFile::new("", file.size as u64).with_partition_values(values);
        listed.object_meta.location = url.prefix().clone();
        let meta = listed.object_meta.clone();
        Ok((
            listed,
            (
                DataFile {
                    meta,
                    local: None,
                    name,
                    ending: Ending::of(&file.path),
                    partition: Vec::new(),
                },
                file.dv_info,
            ),
        ))
    }
}

/// The folder of the Delta table that `location` is, or is a partition or pattern of.
async fn root_around(location: &Location, store: &Store) -> Result<Option<Path>> {
    if !location.base.is_collection() || store.is_web() {
        return Ok(None);
    }
    Ok(hive::delta_root(store.objects.as_ref(), location.base.prefix()).await)
}

impl Log {
    /// Runs `work` on a thread that may block.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Engine, &url::Url) -> KernelResult<T> + Send + 'static,
    ) -> Result<T> {
        let executor = Arc::new(TokioMultiThreadExecutor::new(Handle::current()));
        let engine = DefaultEngineBuilder::new(Arc::clone(&self.store.objects))
            .with_task_executor(executor)
            .build();
        let root = self.root.get_url().clone();
        blocking(move || work(&engine, &root)).await?.map_err(|cause| self.error(cause))
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(SnapshotRef, &dyn Engine) -> KernelResult<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|engine, root| read(Snapshot::builder_for(root).build(engine)?, engine)).await
    }

    fn error(&self, cause: impl std::fmt::Display) -> DataFusionError {
        plan_datafusion_err!("cannot read the Delta Lake table '{}': {cause}", self.name)
    }
}

impl std::fmt::Debug for Log {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}

impl Layout {
    fn of(snapshot: &Snapshot, has_views: bool) -> KernelResult<Layout> {
        let (schema, configuration) = (snapshot.schema(), snapshot.table_configuration());
        let mode = configuration.column_mapping_mode();
        let (mut logical, mut physical, mut keys) =
            (Vec::<Field>::new(), Vec::<Field>::new(), Vec::new());
        for (position, field) in schema.fields().enumerate() {
            let stored = field.make_physical(mode)?;
            logical.push(super::schema::without_metadata(&field.try_into_arrow()?));
            physical.push((&stored).try_into_arrow()?);
            if configuration.metadata().partition_columns().contains(field.name()) {
                keys.push((position, stored));
            }
        }
        let finish = |fields| {
            if has_views {
                transform_schema_to_view(&Schema::new(fields))
            } else {
                Schema::new(fields)
            }
        };
        let matching =
            if mode == ColumnMappingMode::Id { Matching::FieldId } else { Matching::Name };
        Ok(Layout {
            logical: Arc::new(finish(logical)),
            physical: finish(physical),
            keys,
            matching,
        })
    }

    fn partition_values(
        &self,
        values: &HashMap<String, String>,
    ) -> std::result::Result<Vec<ScalarValue>, Box<dyn std::error::Error>> {
        let value = |(position, field): &(usize, StructField)| {
            let data_type = self.logical.field(*position).data_type();
            // The protocol takes an empty string for NULL.
            let text = values.get(field.name()).filter(|text| !text.is_empty());
            Ok(match text.zip(field.data_type().as_primitive_opt()) {
                None => ScalarValue::try_new_null(data_type)?,
                Some((text, primitive)) => {
                    ScalarValue::try_from_array(&primitive.parse_scalar(text)?.to_array(1)?, 0)?
                        .cast_to(data_type)?
                }
            })
        };
        self.keys.iter().map(value).collect()
    }

    /// The positions of the columns in the order of a scan, which has the partition columns last.
    fn scan_order(&self) -> Vec<usize> {
        let keys = self.keys.iter().map(|(position, _)| *position);
        let stored = (0..self.physical.fields().len())
            .filter(|column| !keys.clone().any(|key| key == *column));
        stored.chain(keys.clone()).collect()
    }
}

#[async_trait]
impl TableProvider for DeltaTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.layout.logical)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.definition.as_deref()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(scan::pushdown(filters, &self.keys()?))
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        _: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan_err!("cannot insert into '{}': a Delta Lake table can only be read", self.log.name)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wanted = project_schema(&self.layout.logical, projection)?;
        let files = scan::prune(self.list().await?, filters, &self.keys()?)?;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(wanted)));
        }
        let (mut files, vectors): (Vec<_>, Vec<_>) =
            files.into_iter().map(|(listed, (file, vector))| ((listed, file), vector)).unzip();
        let has_deletions = vectors.iter().any(DvInfo::has_vector);

        let order = self.layout.scan_order();
        let mut stored = self.layout.physical.project(&order)?.fields().to_vec();
        let keys: Vec<FieldRef> = stored.split_off(order.len() - self.layout.keys.len());
        let mut schema = TableSchema::builder(Arc::new(Schema::new(stored)))
            .with_table_partition_cols(keys)
            .build();
        let columns = projection.cloned().unwrap_or_else(|| (0..order.len()).collect());
        let mut scanned = Vec::from_iter(
            columns.iter().filter_map(|column| order.iter().position(|it| it == column)),
        );
        if has_deletions {
            deletions::number_rows(
                &mut schema,
                &mut scanned,
                files.iter_mut().map(|(listed, _)| listed),
            );
        }
        let (store, limit) = (&self.log.store, limit.filter(|_| !has_deletions));
        let scan = Scan {
            state,
            store: &store.url,
            schema: &schema,
            projection: Some(scanned),
            limit,
            orderings: Vec::new(),
        };
        let mut plan = self.reader.scan(scan, store, files, Columns::Declared).await?;
        if has_deletions {
            let read = |vector: DvInfo| {
                self.log.run(move |engine, root| {
                    vector.get_row_indexes(engine, root).map(Option::unwrap_or_default)
                })
            };
            plan = deletions::filter(plan, each(vectors.into_iter().map(read)).await?)?;
        }
        let physical = plan.schema();
        let rename = |(index, field): (usize, &FieldRef)| {
            let column = Arc::new(Column::new(physical.field(index).name(), index));
            (relabel(column, physical.field(index), field), field.name().clone())
        };
        let renamed = wanted.fields().iter().enumerate().map(rename);
        Ok(Arc::new(ProjectionExec::try_new(Vec::from_iter(renamed), plan)?))
    }
}
