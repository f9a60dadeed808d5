//! Tables with their own readers, selections of rows, and filters within their scans.

use std::cell::Cell;
use std::io::Cursor;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{BooleanArray, Int64Array, ListArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::catalog::{self, TableProvider};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, ParquetRowSelection};
use datafusion::datasource::physical_plan::{
    FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::parquet::arrow::arrow_reader::RowSelection;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

use crate::support::emulator::isolated;
use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::random::Random;
use crate::support::{Session, assert_same};

const ROWS: usize = 600;
const ROW_GROUP: usize = 100;

/// The bytes that the table's readers give for a file, whatever its name.
struct Contents(Arc<[u8]>);

#[derive(Debug)]
struct Readers;

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        _: usize,
        file: PartitionedFile,
        _: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(Cursor::new(Arc::clone(&file.extensions.get::<Contents>().unwrap().0))))
    }
}

#[derive(Debug)]
struct Table {
    files: Vec<PartitionedFile>,
    source: ParquetSource,
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        rows(0).schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn catalog::Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let source = Arc::new(self.source.clone());
        let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source)
            .with_file_group(self.files.clone().into())
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

/// `id` ascends from `first`. `s` is a number as text, unless `id` is a multiple of seven.
fn rows(first: i64) -> RecordBatch {
    let ids = first..first + ROWS as i64;
    let texts = ids.clone().map(|id| if id % 7 > 0 { (id % 5).to_string() } else { "none".into() });
    let lists = ids.clone().map(|id| Some([Some(id)]));
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(ids)) as _),
        ("s", Arc::new(StringArray::from_iter_values(texts)) as _),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)) as _),
    ])
    .unwrap()
}

/// A file that only [`Readers`] can read. All have the same name.
fn unlisted(first: i64) -> PartitionedFile {
    let bytes = encode(&rows(first), row_groups_of(ROW_GROUP));
    PartitionedFile::new("nowhere.parquet", bytes.len() as u64)
        .with_extension(Contents(bytes.into()))
}

fn selection(mask: &[bool]) -> RowSelection {
    RowSelection::from_filters(&[BooleanArray::from(mask.to_vec())])
}

fn session(files: Vec<PartitionedFile>, has_own_reader: bool, filters_rows: bool) -> Session {
    let mut source = ParquetSource::new(rows(0).schema()).with_pushdown_filters(filters_rows);
    if has_own_reader {
        source = source.with_parquet_file_reader_factory(Arc::new(Readers));
    }
    let session = Session::gpu();
    session.set("datafusion.optimizer.repartition_file_min_size", 1);
    session.0.register_table("t", Arc::new(Table { files, source })).unwrap();
    session
}

/// `file` with a random selection of its rows, and which those are.
fn select(file: PartitionedFile, random: &mut Random) -> (PartitionedFile, Vec<bool>) {
    let (mut plan, mut mask) = (ParquetAccessPlan::new_all(ROWS / ROW_GROUP), Vec::new());
    for index in 0..plan.len() {
        let odds = random.pick(&[0, 1, 5, 9, 10]);
        let own = Vec::from_iter((0..ROW_GROUP).map(|_| random.below(10) < odds));
        match (odds, random.below(2)) {
            (0, 0) => plan.skip(index),
            (10, 0) => {}
            _ => plan.scan_selection(index, selection(&own)),
        }
        mask.extend(own);
    }
    match random.below(5) {
        0 => (file, vec![true; ROWS]),
        1 | 2 => (file.with_extension(plan), mask),
        _ => (file.with_extension(ParquetRowSelection::new(selection(&mask))), mask),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_gpu_decodes_the_selected_rows() {
    check_selections(24, "0").await;
}

/// Only files that come from a store are cached, and whole, whatever rows their tables select.
#[test]
fn the_cache_serves_selections_and_no_own_reader() {
    isolated("own_readers::the_cache_serves_selections_and_no_own_reader", &[], async {
        let [from_store, from_own_reader] = check_selections(8, "64M").await;
        assert!(from_store > 0 && from_own_reader == 0, "{from_store} {from_own_reader}");
    });
}

/// Returns the cache's hits for the tables without and with readers of their own.
async fn check_selections(rounds: usize, cache_limit: &str) -> [usize; 2] {
    let (mut random, folder) = (Random::new(1), Folder::new());
    let hits = [Cell::new(0), Cell::new(0)];
    let stored = folder.write("t.parquet", &encode(&rows(0), row_groups_of(ROW_GROUP)));
    for _ in 0..rounds {
        let [has_own_reader, filters_rows] = [(); 2].map(|()| random.pick(&[false, true]));
        let (mut files, mut ids) = (Vec::new(), Vec::new());
        for first in [0, if has_own_reader { 1000 } else { 0 }] {
            let listed = PartitionedFile::from_path(stored.display().to_string()).unwrap();
            let (file, mask) =
                select(if has_own_reader { unlisted(first) } else { listed }, &mut random);
            files.push(file);
            ids.extend(
                (first..).zip(mask).filter(|(_, is_selected)| *is_selected).map(|(id, _)| id),
            );
        }
        let session = session(files, has_own_reader, filters_rows);
        session.set("gpu.cache_limit", cache_limit);
        let (first, limit) = (ids.clone(), 1 + random.below(ids.len()));
        ids.sort_by_key(|id| -id);
        let check = async |sql: &str, expected: Vec<i64>| {
            let ran = session.run_on_gpu(sql).await;
            assert_same(&ran.ids(), &expected, &format!("{sql}\n{}", ran.text()));
            hits[usize::from(has_own_reader)].update(|hits| hits + ran.metric("cache_hits"));
            ran.decoded_columns().0
        };
        assert_eq!(check("SELECT id, s, list FROM t ORDER BY id DESC", ids.clone()).await, 2);
        assert_eq!(check("SELECT id FROM t ORDER BY id DESC LIMIT 3", ids[..3].to_vec()).await, 1);
        let passing = ids.iter().filter(|id| *id % 7 == 0 && **id > 150).map(|id| id * 2);
        let filtered = "SELECT id * 2 FROM t WHERE s = 'none' AND id > 150 ORDER BY 1 DESC";
        assert_eq!(check(filtered, passing.collect()).await, 2);

        session.set("datafusion.execution.target_partitions", 1);
        let ran =
            session.run(&format!("SELECT sum(id) FROM (SELECT id FROM t LIMIT {limit})")).await;
        assert_eq!(ran.ids(), [first[..limit].iter().sum::<i64>()], "{}", ran.text());
        let sevens = first.iter().filter(|id| *id % 7 == 0).take(5).sum::<i64>();
        let limited = "SELECT sum(id) FROM (SELECT id FROM t WHERE s = 'none' LIMIT 5)";
        assert_eq!(check(limited, vec![sevens]).await, 2);
    }
    hits.map(Cell::into_inner)
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_are_left_out_raise_no_error() {
    let mask = Vec::from_iter((0..ROWS).map(|id| id % 7 > 0));
    let file = unlisted(0).with_extension(ParquetRowSelection::new(selection(&mask)));
    let selected = session(vec![file], true, false);
    selected.check("SELECT id, s::INT AS n FROM t ORDER BY id DESC").await;
    selected.check("SELECT id FROM t WHERE 7 / (id % 7) > 1 ORDER BY id DESC").await;

    let filtered = session(vec![unlisted(0)], true, true);
    filtered.check("SELECT id, s::INT AS n FROM t WHERE s <> 'none' ORDER BY id DESC").await;
    let sql = "SELECT id, 7 / (id % 7) AS n FROM t WHERE id % 7 > 0 ORDER BY id DESC";
    filtered.check_scan(sql, 1, 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_selection_that_does_not_suit_its_file_is_an_error() {
    let mut short = ParquetAccessPlan::new_all(6);
    short.scan_selection(2, selection(&[true; 99]));
    let all = || ParquetRowSelection::new(selection(&[true; ROWS]));
    for (file, words) in [
        (unlisted(0).with_extension(ParquetAccessPlan::new_all(5)), "its access plan has 5"),
        (unlisted(0).with_extension(short), "selection only specifies 99 rows"),
        (
            unlisted(0).with_extension(ParquetRowSelection::new(selection(&[true]))),
            "specifies 1 rows",
        ),
        (
            unlisted(0).with_extension(ParquetAccessPlan::new_all(6)).with_extension(all()),
            "has both",
        ),
    ] {
        let error = session(vec![file], true, false).error("SELECT id FROM t ORDER BY -id").await;
        assert!(error.contains(words) && error.contains("nowhere.parquet"), "{error}");
    }
}
