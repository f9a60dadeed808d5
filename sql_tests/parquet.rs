//! `GpuParquetExec` gives the stock scan's rows, and does all else that the stock scan does.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::object_store::ObjectStoreExt;
use datafusion::object_store::memory::InMemory;
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use datafusion::parquet::file::properties::{WriterPropertiesBuilder, WriterVersion};
use datafusion::physical_plan::metrics::MetricValue;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{ParquetReadOptions, col};

use crate::support::files::{Folder, Gate, encode, row_groups_of, with_file};
use crate::support::random::{Random, encoded_and_nested_types, flat_types, types};
use crate::support::{Ran, Session, assert_same};

const ALL: &str = "SELECT * FROM t ORDER BY id DESC";

/// `id` ascends, `n` is even and in no order, and `s` is text.
fn numbers(rows: i64) -> RecordBatch {
    let n = (0..rows).map(|id| id * 7919 % rows * 2);
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows))),
        ("n", Arc::new(Int64Array::from_iter_values(n.clone()))),
        ("s", Arc::new(StringArray::from_iter_values(n.map(|n| format!("the number {n}"))))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// The files or row groups that the scan has pruned, by the metric of this name.
fn pruned(ran: &Ran, name: &str) -> usize {
    let mut scan: &dyn ExecutionPlan = ran.plan.as_ref();
    while let Some(child) = scan.children().pop() {
        scan = child.as_ref();
    }
    assert_eq!(scan.name(), "GpuParquetExec");
    let metrics = scan.metrics().unwrap();
    match metrics.iter().find(|metric| metric.value().name() == name).unwrap().value() {
        MetricValue::PruningMetrics { pruning_metrics, .. } => pruning_metrics.pruned(),
        other => other.as_usize(),
    }
}

/// Whether the parquet crate can write it and read it back.
pub fn is_writable(data_type: &DataType) -> bool {
    let lacking =
        ["Interval(MonthDayNano)", "Dictionary(Int32, Boolean)", "Dictionary(Int64, Utf8View)"];
    !types(&lacking).contains(data_type)
}

pub fn random_properties(random: &mut Random, table: &RecordBatch) -> WriterPropertiesBuilder {
    let codec = random.pick(&[
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
    ]);
    let id =
        random.pick(&[Encoding::PLAIN, Encoding::DELTA_BINARY_PACKED, Encoding::BYTE_STREAM_SPLIT]);
    row_groups_of(random.pick(&[37, 200, table.num_rows()]))
        .set_compression(codec)
        .set_column_compression("id".into(), random.pick(&[codec, Compression::SNAPPY]))
        .set_column_encoding("id".into(), id)
        .set_writer_version(random.pick(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_dictionary_enabled(random.pick(&[true, false]))
        .set_dictionary_page_size_limit(random.pick(&[100, 1 << 20]))
        .set_write_batch_size(16)
        .set_data_page_row_count_limit(random.pick(&[48, 20_000]))
}

#[tokio::test(flavor = "multi_thread")]
async fn random_files() {
    let all: Vec<_> = [flat_types(), encoded_and_nested_types()].concat();
    let all: Vec<_> = all.into_iter().filter(is_writable).collect();
    for seed in 0..40 {
        let mut random = Random::new(seed);
        // Each type has its turn in the first column.
        let types = [all[seed as usize % all.len()].clone(), random.pick(&all), random.pick(&all)];
        let rows = 1 + random.below(600);
        let table = random.table(&types, rows);
        let (session, _folder) = with_file(&table, random_properties(&mut random, &table)).await;
        session.set("gpu.chunk_rows", random.pick(&[0, 90]));
        session.set("gpu.share_scans", random.pick(&[true, false]));
        println!("seed {seed}: {types:?}");
        let (on_gpu, on_cpu) = session.check(ALL).await.decoded_columns();
        let flat = types.iter().filter(|it| it.is_primitive() || it.is_string()).count();
        assert!(on_gpu > flat && on_gpu + on_cpu == 4, "{on_gpu} and {on_cpu} of {types:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn flat_and_dictionary_columns_are_the_gpus_and_nested_ones_join_them() {
    let mut flat: Vec<_> = flat_types().into_iter().filter(is_writable).skip(1).collect();
    flat.extend(types(&["Dictionary(Int32, Utf8)", "Dictionary(Int32, Float64)"]));
    let nested = types(&["Null", "List(Int32)", "Struct(\"a\": Int8, \"b\": List(Utf8View))"]);
    let table = Random::new(1).table(&[&nested[..2], &flat, &nested[2..]].concat(), 300);
    for views in [true, false] {
        let (session, folder) = with_file(&table, row_groups_of(70)).await;
        session.set("datafusion.execution.parquet.schema_force_view_types", views);
        session.register_files(&folder.path()).await;
        session.check_scan(ALL, 1 + flat.len(), nested.len()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_projected_columns_go_up_and_still_compressed() {
    let (session, folder) = with_file(&numbers(20_000), row_groups_of(5000)).await;
    let ran = session.check_scan("SELECT s, id FROM t ORDER BY id DESC", 2, 0).await;
    let file = std::fs::File::open(folder.0.path().join("t.parquet")).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let chunks = footer.row_groups().iter().flat_map(|group| [group.column(0), group.column(2)]);
    let compressed = chunks.map(|chunk| chunk.compressed_size() as usize).sum::<usize>();
    let uploaded = ran.metric("bytes_uploaded");
    assert!((compressed..compressed * 11 / 10).contains(&uploaded), "{uploaded} for {compressed}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_huge_chunk_is_read_in_parts() {
    let long = |row: u8| {
        (0..600_000u32)
            .map(|i| char::from(b'a' + (i * 7 + u32::from(row)) as u8 % 26))
            .collect::<String>()
    };
    let columns: [(_, ArrayRef); 2] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..30))),
        ("s", Arc::new(StringArray::from_iter_values((0..30).map(long)))),
    ];
    let table = RecordBatch::try_from_iter(columns).unwrap();
    let plain = row_groups_of(30).set_dictionary_enabled(false).set_write_batch_size(2);
    let (session, _folder) =
        with_file(&table, plain.set_compression(Compression::UNCOMPRESSED)).await;
    session.check_scan("SELECT * FROM t ORDER BY id % 7, id LIMIT 8", 2, 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn expressions_in_the_scan() {
    let table = Random::new(2).table(&types(&["Int32", "Utf8", "Struct(\"a\": Int8)"]), 300);
    let (session, _folder) = with_file(&table, row_groups_of(70)).await;
    let sql = "SELECT id, id AS again, CAST(c0 AS DOUBLE) * 2 AS d, reverse(c1) AS u, c2['a'] AS a
               FROM t ORDER BY d, id";
    session.check_scan(sql, 2, 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn statistics_and_bloom_filters_prune() {
    let (session, _folder) =
        with_file(&numbers(1000), row_groups_of(100).set_bloom_filter_enabled(true)).await;
    let ran =
        session.check_scan("SELECT * FROM t WHERE id BETWEEN 250 AND 420 ORDER BY n", 3, 0).await;
    assert_eq!((pruned(&ran, "row_groups_pruned_statistics"), ran.ids().len()), (7, 171));
    assert_eq!(ran.metric("rows_evaluated_on_gpu"), 300);

    let ran = session.check_scan("SELECT * FROM t WHERE n IN (998, 1001) ORDER BY s", 3, 0).await;
    assert_eq!((pruned(&ran, "row_groups_pruned_bloom_filter"), ran.ids().len()), (9, 1));

    let ran = session.check("SELECT * FROM t WHERE id < 0 ORDER BY n").await;
    assert_eq!(
        (pruned(&ran, "files_ranges_pruned_statistics"), ran.metric("bytes_uploaded")),
        (1, 0)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dynamic_filter_prunes_as_it_tightens() {
    let (session, _folder) = with_file(&numbers(6000), row_groups_of(50)).await;
    session.set("gpu.chunk_rows", 50);
    let ran = session.check_scan("SELECT * FROM t ORDER BY id LIMIT 5", 3, 0).await;
    let skipped = pruned(&ran, "row_groups_pruned_dynamic_filter");
    assert!(skipped > 60, "{skipped} of 120 row groups");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_below_a_sink_fills_as_few_partitions_as_its_batches_need() {
    fn busy_partitions(plan: &dyn ExecutionPlan) -> usize {
        if plan.name() != "GpuHashJoinExec" {
            return busy_partitions(plan.children()[0].as_ref());
        }
        let metrics = plan.metrics().unwrap();
        metrics
            .iter()
            .filter(|it| it.value().name() == "output_rows" && it.value().as_usize() > 0)
            .count()
    }
    let (session, folder) = (Session::gpu(), Folder::new());
    folder.write("rows.parquet", &encode(&numbers(1200), row_groups_of(100)));
    session.register_files(&folder.path()).await;
    let join = "SELECT id FROM (VALUES (0), (1)) AS parity(bit) JOIN t ON id % 2 = bit";
    let sorted = format!("{join} ORDER BY -id");
    for (sql, batch_rows, busy) in
        [(join, 1300, 3), (&sorted, 1300, 1), (&sorted, 700, 2), (&sorted, 100, 4)]
    {
        session.set("gpu.chunk_rows", batch_rows);
        let ran = session.run_on_gpu(sql).await;
        let mut ids = ran.ids();
        ids.sort_unstable();
        assert_eq!(ids, Vec::from_iter(0..1200));
        assert_eq!(busy_partitions(ran.plan.as_ref()), busy, "{sql} in batches of {batch_rows}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn hive_partitions_of_files_whose_schemas_differ() {
    let (session, folder, table) = (Session::gpu(), Folder::new(), numbers(900));
    let part = |first, columns: &[usize]| table.slice(first, 300).project(columns).unwrap();
    let narrow = part(600, &[0, 1, 2]);
    let n = cast(narrow.column(1), &DataType::Int32).unwrap();
    let narrow =
        [("id", Arc::clone(narrow.column(0))), ("n", n), ("s", Arc::clone(narrow.column(2)))];
    let files =
        [part(0, &[2, 1, 0]), part(300, &[0, 2]), RecordBatch::try_from_iter(narrow).unwrap()];
    for (day, file) in files.iter().enumerate() {
        folder.write(&format!("day={day}/rows.parquet"), &encode(file, row_groups_of(80)));
        folder.write(
            &format!("day={day}/none.parquet"),
            &encode(&file.slice(0, 0), row_groups_of(1)),
        );
    }
    let create = format!(
        "CREATE EXTERNAL TABLE t (id BIGINT, n BIGINT, s VARCHAR, day INT)
         STORED AS PARQUET PARTITIONED BY (day) LOCATION '{}'",
        folder.path()
    );
    session.run(&create).await;
    // `n` is on the GPU where it is stored as it is, and on the CPU where it is missing or narrow.
    assert_eq!(session.check_scan(ALL, 3, 2).await.ids().len(), 900);
    session.check_scan("SELECT * FROM t WHERE day = 0 ORDER BY n", 3, 1).await;
    session.check_scan("SELECT id FROM t WHERE n IS NULL OR n > 1700 ORDER BY id", 2, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_column_is_required_in_one_file_and_has_nulls_in_the_next() {
    let (required, optional) = (vec![Some(1), Some(2), Some(3)], vec![Some(4), None]);
    for files in [[&required, &optional], [&optional, &required]] {
        let (session, folder) = (Session::gpu(), Folder::new());
        for (number, values) in files.into_iter().enumerate() {
            let column: ArrayRef = Arc::new(Int64Array::from(values.clone()));
            let field = ("n", column, values.contains(&None));
            let file = RecordBatch::try_from_iter_with_nullable([field]).unwrap();
            folder.write(&format!("{number}.parquet"), &encode(&file, row_groups_of(10)));
        }
        session.set("datafusion.execution.target_partitions", 1);
        session.register_files(&folder.path()).await;
        session.check_scan("SELECT n FROM t ORDER BY n", 1, 0).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_may_end_within_a_row_group() {
    let (session, _folder) = with_file(&numbers(1000), row_groups_of(100)).await;
    session.set("datafusion.execution.target_partitions", 1);
    for (limit, on_cpu) in [(200, 0), (250, 3), (5000, 0)] {
        let sql = format!("SELECT * FROM (SELECT * FROM t LIMIT {limit}) ORDER BY n");
        // Any rows would do, and stock takes others.
        let ran = session.run_on_gpu(&sql).await;
        let first = format!("SELECT * FROM t WHERE id < {limit} ORDER BY n");
        assert_same(&ran.rows(), &session.stock().run(&first).await.rows(), &sql);
        assert_eq!(ran.decoded_columns(), (3, on_cpu));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_declared_order_holds_though_some_files_are_decoded_on_the_cpu() {
    let (session, folder, table) = (Session::gpu(), Folder::new(), numbers(1200));
    for number in 0..4 {
        // The table allows no nulls, so the CPU must check every second file for them.
        let id = ("id", table.column(0).slice(number * 300, 300), number % 2 == 1);
        let file = RecordBatch::try_from_iter_with_nullable([id]).unwrap();
        folder.write(&format!("{number}.parquet"), &encode(&file, row_groups_of(40)));
    }
    session.set("datafusion.execution.target_partitions", 1);
    session.set("gpu.chunk_rows", 100);
    let schema = table.project(&[0]).unwrap().schema();
    let options = ParquetReadOptions::default().schema(&schema);
    let options = options.file_sort_order(vec![vec![col("id").sort(true, false)]]);
    session.0.register_parquet("t", folder.path(), options).await.unwrap();
    let sql = "SELECT id, sum(id) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t";
    let ran = session.check_scan(sql, 1, 1).await;
    assert!(ran.text().contains("presorted"), "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plan_runs_again() {
    let (session, _folder) = with_file(&numbers(500), row_groups_of(100)).await;
    let first = session.check_scan(ALL, 3, 0).await;
    let batches = collect(Arc::clone(&first.plan), session.0.task_ctx()).await.unwrap();
    assert_same(&Ran { plan: Arc::clone(&first.plan), batches }.rows(), &first.rows(), ALL);

    let recursive = "WITH RECURSIVE r AS (SELECT 0 AS round, 0 AS id UNION ALL
                       SELECT round + 1, best.id FROM r, (SELECT id FROM t ORDER BY n LIMIT 2) best
                       WHERE round < 3)
                     SELECT * FROM r ORDER BY round, id";
    let ran = session.run_on_gpu(recursive).await;
    assert!(ran.ids().len() == 15 && ran.decoded_columns() == (2, 0), "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_object_store_is_read_in_merged_ranges() {
    let (session, table) = (Session::gpu(), numbers(2000));
    let store = Gate::install(&session, "memory://", InMemory::new());
    let zstd = Compression::ZSTD(Default::default());
    let bytes = encode(&table, row_groups_of(100).set_column_compression("s".into(), zstd));
    store.put(&"t.parquet".into(), bytes.into()).await.unwrap();
    session.register_files("memory:///t.parquet").await;
    session.check_scan(ALL, 3, 0).await;

    let before = store.reads();
    session.run_on_gpu("SELECT id, s FROM t ORDER BY s").await;
    assert!(store.reads() - before <= 4, "each partition's column chunks make one request");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_plan_says_what_is_declined_and_is_left_alone_by_a_second_pass() {
    let (session, _folder) = with_file(&numbers(500), row_groups_of(100)).await;
    for (pushdown, condition, expected) in [
        (false, "n > 100", "GpuParquetExec: file_groups={4 groups"),
        (true, "n > 100", "filter=[n@1 > 100"),
        (true, "to_hex(n) > '5'", "OnCpuExec: the scan filters rows as it decodes them"),
    ] {
        let sql = &format!("SELECT id, n + 1 AS m FROM t WHERE {condition} ORDER BY m");
        session.set("datafusion.execution.parquet.pushdown_filters", pushdown);
        let (once, state) = (session.check(sql).await, session.0.state());
        assert!(once.used_the_gpu() && once.text().contains(expected), "{}", once.text());
        let rule = state.physical_optimizers().iter().find(|rule| rule.name() == "GpuSorts");
        let twice = rule.unwrap().optimize(Arc::clone(&once.plan), state.config_options()).unwrap();
        assert_eq!(displayable(twice.as_ref()).indent(false).to_string(), once.text());
    }
    let unsorted = session.run("SELECT * FROM t").await.text();
    assert!(!unsorted.contains("Gpu"), "{unsorted}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs apache/parquet-testing: run sql_tests/parquet-suite"]
async fn the_files_of_parquet_testing() {
    let files = std::fs::read_dir(std::env::var("PARQUET_TESTING").unwrap()).unwrap();
    let mut paths: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "parquet"));
    paths.sort();
    println!("| file | columns on the GPU | on the CPU |\n|---|--:|--:|");
    let (mut on_gpu, mut on_cpu) = (0, 0);
    for path in &paths {
        let (session, name) = (Session::gpu(), path.file_name().unwrap().display());
        session.set("datafusion.execution.target_partitions", 1);
        // A window with no keys takes columns of any type, and keeps the file's order.
        let sql = format!("SELECT *, row_number() OVER () FROM '{}'", path.display());
        let Ok(expected) = session.stock().try_run(&sql).await else {
            println!("| {name} | stock fails, and so does this: {} | |", session.error(&sql).await);
            continue;
        };
        let ran = session.run(&sql).await;
        assert_same(&ran.rows(), &expected.rows(), &sql);
        let columns = ran.decoded_columns();
        println!("| {name} | {} | {} |", columns.0, columns.1);
        (on_gpu, on_cpu) = (on_gpu + columns.0, on_cpu + columns.1);
    }
    println!("| all {} | {on_gpu} | {on_cpu} |", paths.len());
    assert!(on_gpu > 2 * on_cpu, "too few columns were decoded on the GPU");
}
