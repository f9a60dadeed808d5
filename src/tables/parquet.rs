//! The columns of Parquet files, and their scan.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::error::Result;
use datafusion::parquet::file::metadata::PageIndexPolicy;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;

use super::adapter::Matching;
use super::columns::{Columns, check_kinship, outgrown};
use super::listing::DataFile;
use super::requests::each;
use super::scan::Scan;
use super::schema::{Union, conflict, may_round, names, widen};
use crate::files::{Store, StoredFile, arrow_schema, sort_order};

/// A double holds every integer up to this size.
const EXACT_IN_A_DOUBLE: i128 = 1 << 53;

#[derive(Debug)]
pub struct ParquetReader {
    pub options: TableParquetOptions,
    pub matching: Matching,
}

/// What a footer says about its file, apart from the statistics.
struct Contents {
    schema: SchemaRef,
    order: Vec<PhysicalSortExpr>,
}

impl ParquetReader {
    async fn contents(&self, file: &StoredFile) -> Result<Arc<Contents>> {
        let options = &self.options.global;
        let read = async {
            let footer = file.footer(options.metadata_size_hint, PageIndexPolicy::Skip).await?;
            let schema = Arc::new(arrow_schema(&footer, options)?);
            let (order, bytes) = (sort_order::proven(&footer, &schema), schema.fields().size());
            Ok((Contents { schema, order }, bytes))
        };
        let types =
            (options.skip_metadata, options.binary_as_string, options.schema_force_view_types);
        let topic =
            format!("columns {types:?} {:?} {:?}", options.coerce_int96, options.coerce_int96_tz);
        file.cached(&topic, read).await
    }

    pub async fn infer(&self, store: &Store, files: &[DataFile]) -> Result<Schema> {
        let read = async |file: &DataFile| {
            let stored = file.pin(store).await?;
            Ok((self.contents(&stored).await.map_err(|cause| file.blame(cause))?, stored))
        };
        let (all, mut union) = (each(files.iter().map(read)).await?, Union::default());
        for (file, (contents, _)) in files.iter().zip(&all) {
            union.add(contents.schema.fields(), &file.name).map_err(|cause| file.error(cause))?;
        }
        let schema = Schema::new_with_metadata(union.fields, all[0].0.schema.metadata().clone());
        for (file, (contents, stored)) in files.iter().zip(&all) {
            if let Some((own, index)) = self.misfit(stored, &contents.schema, &schema).await? {
                return Err(file.error(conflict(&own, schema.field(index), &union.origins[index])));
            }
        }
        Ok(schema)
    }

    /// The first of a file's columns whose values the `table`'s cannot hold, and that one's position.
    async fn misfit(
        &self,
        file: &StoredFile,
        own: &SchemaRef,
        table: &Schema,
    ) -> Result<Option<(Field, usize)>> {
        let pairs = self.matching.positions(own, table).into_iter().enumerate();
        for (column, index) in pairs.filter_map(|(column, index)| Some((column, index?))) {
            let (field, wanted) = (own.field(column), table.field(index));
            let (from, to) = (field.data_type(), wanted.data_type());
            let mut fits =
                widen(to, from).as_ref() == Some(to) || from.is_string() && holds_text(to);
            let gains_nulls = field.is_nullable() && !wanted.is_nullable();
            let gets_finer = matches!((from, to), (DataType::Timestamp(own, _), DataType::Timestamp(unit, _)) if own < unit);
            if fits && (may_round(from, to) || gains_nulls || gets_finer) {
                let summary = file.summary(own, self.options.global.metadata_size_hint).await?;
                let statistics = &summary.statistics.column_statistics[column];
                fits = (!gains_nulls || statistics.null_count.get_value() == Some(&0))
                    && (!may_round(from, to) || is_exact_in_a_double(statistics))
                    && (!gets_finer
                        || [&statistics.min_value, &statistics.max_value]
                            .iter()
                            .filter_map(|it| it.get_value())
                            .all(|bound| bound.cast_to(to).is_ok()));
            }
            if !fits {
                return Ok(Some((field.clone(), index)));
            }
        }
        Ok(None)
    }

    pub async fn scan(
        &self,
        mut scan: Scan<'_>,
        store: &Store,
        files: Vec<(PartitionedFile, DataFile)>,
        columns: Columns,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (state, table) = (scan.state, scan.schema.file_schema());
        let prepare = files
            .into_iter()
            .map(|(listed, file)| self.prepare(listed, file, state, store, table, columns));
        let (files, renames): (Vec<_>, Vec<bool>) = each(prepare).await?.into_iter().unzip();
        if scan.orderings.is_empty() {
            let mut orders = files.iter().map(|file| file.ordering.as_deref().unwrap_or_default());
            let mut common = orders.next().unwrap_or_default().to_vec();
            orders.for_each(|order| sort_order::keep_common(&mut common, order));
            scan.orderings.extend(LexOrdering::new(common));
        }
        let format = ParquetFormat::new().with_options(self.options.clone());
        let source = format.file_source(scan.schema.clone());
        // An adapter keeps a scan from a cluster's workers.
        let adapter = renames.contains(&true).then(|| Arc::new(self.matching) as _);
        let config = scan.configure(source, files)?.with_expr_adapter(adapter).build();
        format.create_physical_plan(state, config).await
    }

    /// Gives `listed` its version, statistics and order, and tells whether it needs the adapter.
    async fn prepare(
        &self,
        mut listed: PartitionedFile,
        file: DataFile,
        state: &dyn Session,
        store: &Store,
        table: &SchemaRef,
        columns: Columns,
    ) -> Result<(PartitionedFile, bool)> {
        let stored = file.pin(store).await?;
        let contents = self.contents(&stored).await.map_err(|cause| file.blame(cause))?;
        let own = &contents.schema;
        let differs = own.fields() != table.fields();
        if columns == Columns::Inferred && differs {
            check_kinship(&file, &self.matching.positions(own, table))?;
            if let Some((own, index)) = self.misfit(&stored, own, table).await? {
                return Err(file.error(outgrown(own.name(), own.data_type(), table.field(index))));
            }
        }
        let is_only_in_path =
            |key: &str| table.fields().find(key).is_some() && own.fields().find(key).is_none();
        if let Some((key, _)) = file.partition.iter().find(|(key, _)| is_only_in_path(key)) {
            return Err(file.error(format!(
                "its column {key} is in the name of its folder. Declare it in PARTITIONED BY"
            )));
        }
        stored.pin(&mut listed);
        let renames =
            differs && names(self.matching.renamed(own, table).fields()) != names(own.fields());
        if state.config().collect_statistics() {
            let read = stored.summary(table, self.options.global.metadata_size_hint).await;
            let summary = read.map_err(|cause| file.blame(cause))?;
            let mut statistics = Arc::clone(&summary.statistics);
            if renames {
                statistics =
                    Arc::new(Statistics::new_unknown(table).with_num_rows(statistics.num_rows));
            } else {
                listed.extensions.insert_arc(Arc::clone(&summary.sizes));
            }
            listed = listed.with_statistics(statistics);
            let in_table = |key: &PhysicalSortExpr| {
                let name = key.expr.downcast_ref::<Column>()?.name();
                let column = Column::new_with_schema(name, table).ok().filter(|_| !renames)?;
                let is_same = table.field(column.index()).data_type()
                    == own.field_with_name(name).ok()?.data_type();
                is_same.then(|| PhysicalSortExpr::new(Arc::new(column), key.options))
            };
            listed.ordering = LexOrdering::new(contents.order.iter().map_while(in_table));
        }
        Ok((listed, renames))
    }
}

fn holds_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => values.is_string(),
        other => other.is_string(),
    }
}

fn is_exact_in_a_double(column: &ColumnStatistics) -> bool {
    let is_small = |bound: Option<&ScalarValue>| match bound {
        Some(ScalarValue::Int64(Some(value))) => i128::from(*value).abs() <= EXACT_IN_A_DOUBLE,
        Some(ScalarValue::UInt64(Some(value))) => i128::from(*value) <= EXACT_IN_A_DOUBLE,
        _ => false,
    };
    is_small(column.min_value.get_value()) && is_small(column.max_value.get_value())
}
