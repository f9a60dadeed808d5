//! Files as a table. Its columns are settled when it is defined, and each query lists its files anew.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{
    Constraints, SchemaExt, not_impl_err, plan_datafusion_err, plan_err, project_schema,
};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::wrap_partition_type_in_dict;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    CreateExternalTable, Expr, SortExpr, TableProviderFilterPushDown, TableType, ident,
};
use datafusion::physical_expr::{LexOrdering, create_lex_ordering};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;

use super::columns::Columns;
use super::definition::Definition;
use super::listing::{DataFile, Locations, named_format};
use super::partitions::Partitions;
use super::reader::Reader;
use super::scan::{self, Scan};
use super::schema::{find_name, names};
use crate::files::names::Format;
use crate::writer::{Existing, FileSink, Target};

const NAME_THE_FORMAT: &str = "If it is not Parquet, name one: in SQL with \
    CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '...', in Python with register(..., format='csv')";

#[derive(Debug)]
pub struct FileTable {
    locations: Locations,
    format: Format,
    /// Whether the user named the format, and so chose among the files of a folder.
    is_format_chosen: bool,
    reader: Reader,
    schema: TableSchema,
    columns: Columns,
    partitions: Partitions,
    orderings: Vec<LexOrdering>,
    definition: Option<String>,
    constraints: Constraints,
    defaults: HashMap<String, Expr>,
}

impl FileTable {
    pub async fn open(
        state: &SessionState,
        locations: Locations,
        definition: Definition<'_>,
    ) -> Result<FileTable> {
        let Definition { format, options, statement, .. } = definition;
        let unknown = |name| {
            plan_datafusion_err!("a format is parquet, csv, json, arrow or delta, not {name}")
        };
        let chosen =
            format.map(|name| Format::named(name).ok_or_else(|| unknown(name))).transpose()?;
        let declared = statement.map(|it| it.schema.inner()).filter(|it| !it.fields().is_empty());
        let files =
            if declared.is_some() { Vec::new() } else { locations.list(chosen, false).await? };
        let named = if chosen.is_some() { chosen } else { named_format(&files)? };
        let format = named.unwrap_or(Format::Parquet);
        let reader = Reader::new(state, format, options)?;

        let keys = statement.map_or(&[][..], |it| &it.table_partition_cols);
        let (stored, partitions, columns) = match declared {
            Some(schema) => {
                let keys = keys
                    .iter()
                    .map(|key| field_named(key, schema.fields()))
                    .collect::<Result<_>>()?;
                (Schema::clone(schema), Partitions::declared(keys), Columns::Declared)
            }
            None => {
                let stored = reader.infer(state, &locations.store, &files).await.map_err(
                    |cause| match named {
                        Some(_) => cause,
                        None => plan_datafusion_err!(
                            "{}. Its name tells of no format. {NAME_THE_FORMAT}",
                            cause.message()
                        ),
                    },
                )?;
                let text = |key: &String| {
                    Field::new(key, wrap_partition_type_in_dict(DataType::Utf8), true)
                };
                let partitions = match keys {
                    [] => Partitions::infer(&files)?,
                    keys => Partitions::declared(keys.iter().map(text).collect()),
                };
                (stored, partitions, Columns::Inferred)
            }
        };
        // Some writers keep a partition's columns in its files too.
        let fields = stored.fields().iter().filter(|field| !partitions.has(field.name())).cloned();
        let stored = Arc::new(Schema::new_with_metadata(
            Vec::from_iter(fields),
            super::schema::own_metadata(&stored),
        ));
        let schema = TableSchema::builder(stored)
            .with_table_partition_cols(partitions.fields.clone())
            .build();
        Ok(FileTable {
            orderings: statement
                .map_or(Ok(Vec::new()), |it| orderings(state, it, schema.table_schema()))?,
            definition: statement.and_then(|it| it.definition.clone()),
            constraints: statement.map(|it| it.constraints.clone()).unwrap_or_default(),
            defaults: statement.map(|it| it.column_defaults.clone()).unwrap_or_default(),
            is_format_chosen: chosen.is_some(),
            locations,
            format,
            reader,
            schema,
            columns,
            partitions,
        })
    }

    async fn list(&self) -> Result<Vec<DataFile>> {
        let chosen = self.is_format_chosen.then_some(self.format);
        let files = self.locations.list(chosen, true).await?;
        let is_foreign = |file: &&DataFile| file.ending.format.is_some_and(|it| it != self.format);
        match files.iter().find(is_foreign).filter(|_| chosen.is_none()) {
            Some(file) => {
                Err(file
                    .error(format!("it is of another kind than the table's {} files", self.format)))
            }
            None => Ok(files),
        }
    }

    fn keys(&self) -> Schema {
        Schema::new(self.partitions.fields.clone())
    }
}

fn field_named(name: &str, fields: &Fields) -> Result<FieldRef> {
    let index = find_name(name.trim_matches('"'), names(fields).into_iter());
    index
        .map(|index| Arc::clone(&fields[index]))
        .ok_or_else(|| plan_datafusion_err!("the table has no column {name}"))
}

/// What `WITH ORDER` declares.
fn orderings(
    state: &SessionState,
    statement: &CreateExternalTable,
    schema: &SchemaRef,
) -> Result<Vec<LexOrdering>> {
    let respell = |expr: Expr| match &expr {
        Expr::Column(column) => {
            Ok(Transformed::yes(ident(field_named(&column.name, schema.fields())?.name())))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let key = |key: &SortExpr| Ok(key.with_expr(key.expr.clone().transform_up(respell)?.data));
    let orders = statement.order_exprs.iter().map(|order| order.iter().map(key).collect());
    create_lex_ordering(schema, &orders.collect::<Result<Vec<_>>>()?, state.execution_props())
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.schema.table_schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn constraints(&self) -> Option<&Constraints> {
        Some(&self.constraints)
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.definition.as_deref()
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(scan::pushdown(filters, &self.keys()))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let with_values = |file: DataFile| {
            let listed = PartitionedFile::from(file.meta.clone());
            Ok((listed.with_partition_values(self.partitions.values(&file)?), file))
        };
        let files = self.list().await?.into_iter().map(with_values).collect::<Result<_>>()?;
        let files = scan::prune(files, filters, &self.keys())?;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?)));
        }
        let (store, orderings) = (&self.locations.store, self.orderings.clone());
        let scan = Scan {
            state,
            store: &store.url,
            schema: &self.schema,
            projection: projection.cloned(),
            limit,
            orderings,
        };
        self.reader.scan(scan, store, files, self.columns).await
    }

    async fn insert_into(
        &self,
        state: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let folder = &self.locations.all[0];
        if folder.has_pattern() {
            return plan_err!("cannot insert into the pattern '{folder}'; name its folder");
        } else if !folder.base.is_collection() {
            return plan_err!(
                "cannot insert into the single file '{folder}'; a folder's name ends in /"
            );
        }
        self.schema().logically_equivalent_names_and_types(&input.schema())?;
        let (files, keys) = (self.list().await?, names(&self.partitions.fields));
        let differs = |file: &&DataFile| file.partition.len() != keys.len();
        if let Some(file) = files.iter().find(differs).filter(|_| operation == InsertOp::Append) {
            return plan_err!(
                "cannot insert into '{folder}': {} lies under other partition columns than {keys:?}",
                file.name
            );
        }
        let (encoding, ending) = self.reader.encoding(&self.locations.store, files.first()).await?;
        let replaced = match operation {
            InsertOp::Append => Vec::new(),
            InsertOp::Overwrite => files.into_iter().map(|file| file.meta.location).collect(),
            InsertOp::Replace => return not_impl_err!("rows in files cannot be replaced"),
        };
        let target = Target {
            url: folder.base.clone(),
            is_folder: true,
            ending,
            keys: keys.into_iter().map(String::from).collect(),
            stores_keys: state.config_options().execution.keep_partition_by_columns,
            file_bytes: None,
            existing: Existing::Replace(replaced),
        };
        FileSink::plan(input, self.schema(), self.orderings.first().cloned(), target, encoding)
    }
}
