//! Which writes the GPU takes, and what it leaves to the host.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;

use super::copy;
use crate::support::emulator::{self, OUT_OF_MEMORY, isolated};
use crate::support::files::{Folder, row_groups_of, with_file};
use crate::support::ledger::{ledger, scattered};
use crate::support::random::{Random, types};
use crate::support::{Ran, Session, assert_same, rows_of};

fn table_of(ran: &Ran) -> RecordBatch {
    concat_batches(&ran.plan.schema(), &ran.batches).unwrap()
}

fn sorted_rows(table: RecordBatch) -> Vec<Vec<u8>> {
    let all = Vec::from_iter(0..table.num_columns());
    let mut rows = rows_of(&[table], &all);
    rows.sort();
    rows
}

#[tokio::test]
async fn any_region_ends_in_pages_and_none_of_its_rows_come_down() {
    let table = Random::new(2).table(&types(&["Int16", "Utf8"]), 900);
    let (session, _folder) = with_file(&table, row_groups_of(200)).await;
    for query in [
        "SELECT * FROM t",
        "SELECT id + 1 AS next, c1 FROM t WHERE id % 3 > 0",
        "SELECT * FROM t ORDER BY c1, id",
        "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY c0 ORDER BY id DESC) = 1",
        "SELECT c0, count(*) AS n, max(c1) AS last FROM t GROUP BY c0",
        "SELECT a.id, b.c1 FROM t a LEFT JOIN t b ON a.id = b.id * 2",
        "SELECT id FROM t UNION ALL SELECT c0 FROM t",
    ] {
        let (file, ran) = copy(&session, query, "max_row_group_size 333").await;
        ran.expect_all_encoded_on_gpu();
        let plan = ran.text();
        assert!(plan.lines().all(|line| line.trim_start().starts_with("Gpu")), "{plan}");
        assert_eq!(ran.metric("rows_written"), file.table().num_rows());
        assert_same(
            &sorted_rows(file.table()),
            &sorted_rows(table_of(&session.stock().run(query).await)),
            query,
        );
    }
}

#[tokio::test]
async fn the_gpu_scan_reads_what_the_gpu_wrote() {
    let mut random = Random::new(3);
    let table =
        random.table(&types(&["Int32", "Utf8", "Boolean", "Decimal128(38, 10)", "Float32"]), 2500);
    for options in [
        "compression snappy",
        "writer_version '2.0'",
        "writer_version '2.0', dictionary_enabled false",
    ] {
        let (writer, reader, folder) = (Session::gpu(), Session::gpu(), Folder::new());
        writer.register("t", random.partitions(&table));
        folder.write("t.parquet", &copy(&writer, "SELECT * FROM t", options).await.0.bytes);
        reader.register_files(&folder.path()).await;
        let sorted = "SELECT * FROM t ORDER BY -id";
        let ran = reader.check_scan(sorted, 6, 0).await;
        assert_eq!(ran.ids(), Vec::from_iter((0..2500).rev()));
    }
}

#[tokio::test]
async fn nested_columns_join_the_same_row_groups_from_the_host() {
    let mut random = Random::new(4);
    let table = random
        .table(&types(&["List(Int32)", "Utf8", "Struct(\"a\": Int8, \"b\": Utf8)", "Int8"]), 700);
    let session = Session::gpu();
    session.register("t", random.partitions(&table));
    let options = "max_row_group_size 250, bloom_filter_on_write true, bloom_filter_ndv 100";
    let (file, ran) = copy(&session, "SELECT * FROM t ORDER BY id", options).await;
    assert_eq!(ran.encoded_chunks(), (9, 9));
    assert!(
        ran.text().contains("on_cpu=[c0: the GPU writes no nested type, c2: "),
        "{}",
        ran.text()
    );
    file.expect_rows(&table, "nested");
    file.expect_bloom_filters(5, &table.project(&[4]).unwrap(), 100, "nested");
}

#[tokio::test]
async fn a_write_that_stays_on_the_cpu_says_why() {
    let numbers = "SELECT value FROM range(9)";
    for (placement, query, options, reason) in [
        ("require", numbers, "max_row_group_bytes 1000", "max_row_group_bytes is set"),
        (
            "require",
            numbers,
            "allow_single_file_parallelism false",
            "allow_single_file_parallelism is off",
        ),
        (
            "require",
            "SELECT 'a' AS a",
            "statistics_truncate_length 5000",
            "statistics of over 1024 bytes",
        ),
        ("require", "SELECT [1] AS a", "", "the GPU writes no nested type"),
        ("auto", numbers, "", "the CPU"),
    ] {
        let (file, ran) =
            copy(&Session::with(&[("gpu.placement", placement)]), query, options).await;
        let plan = ran.text();
        assert!(
            plan.starts_with("OnCpuExec") && plan.lines().next().unwrap().contains(reason),
            "{plan}"
        );
        assert!(file.table().num_rows() > 0);
    }
}

#[test]
fn a_sort_beyond_the_device_is_written_whole_and_in_order() {
    let test = "encoding::plans::a_sort_beyond_the_device_is_written_whole_and_in_order";
    isolated(test, &[], async {
        for (limit, group_rows, is_on_gpu) in
            [("1M", 100, true), ("1M", 1 << 20, false), ("128K", 3000, false)]
        {
            let session = ledger(20_000, 2, 1000, scattered);
            let query = "SELECT * FROM t ORDER BY k, id";
            let expected = table_of(&session.cpu().run(query).await);
            session.set("gpu.memory_limit", limit);
            let options = format!("max_row_group_size {group_rows}, compression lz4_raw");
            let (file, ran) = copy(&session, query, &options).await;
            assert!(ran.metric("runs") > 1 && ran.used_the_gpu(), "{}", ran.text());
            assert!(!is_on_gpu || ran.encoded_chunks().1 == 0, "{:?}", ran.encoded_chunks());
            assert_eq!(file.metadata.num_row_groups(), 20_000usize.div_ceil(group_rows));
            file.expect_rows(&expected, limit);
        }
    });
}

#[test]
fn a_result_is_gathered_a_batch_at_a_time_and_passes_the_host_if_it_must() {
    let test =
        "encoding::plans::a_result_is_gathered_a_batch_at_a_time_and_passes_the_host_if_it_must";
    isolated(test, &[], async {
        const ALLOCATE: &str = "cuMemAllocFromPoolAsync";
        let rows = "SELECT value AS id, nullif(value % 3, 0) = 1 AS b, nullif(value % 50, 7) AS k,
                    repeat('x', nullif(value % 40, 3)) AS s FROM range(3001)";
        let session = Session::with(&[("gpu.placement", "require"), ("gpu.memory_limit", "1M")]);
        let table = table_of(&session.stock().run(rows).await);
        session.register("t", vec![vec![table]]);
        for query in [
            "SELECT * FROM t ORDER BY k DESC, id",
            "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY id) > 1 ORDER BY k, id",
        ] {
            let (file, ran) =
                copy(&session, query, "max_row_group_size 700, compression lz4_raw").await;
            ran.expect_all_encoded_on_gpu();
            assert_eq!(ran.metric("runs"), 0);
            file.expect_rows(&table_of(&session.stock().run(query).await), query);
        }

        // The filter shows how many rows have come to the host.
        session.set("gpu.placement", "always");
        let query = "SELECT *, row_number() OVER (PARTITION BY k ORDER BY id) AS r FROM t
                     QUALIFY r > 1 AND r + id > 9 ORDER BY k, id";
        let (expected, before) = (session.stock().run(query).await, emulator::calls(ALLOCATE));
        assert_same(&session.run_on_gpu(query).await.rows(), &expected.rows(), query);
        let (calls, mut through_host) = (emulator::calls(ALLOCATE) - before, Vec::new());
        for nth in calls - 30..calls {
            emulator::inject(ALLOCATE, nth, OUT_OF_MEMORY);
            let ran = session.run(query).await;
            assert_same(&ran.rows(), &expected.rows(), query);
            if ran.metric("cpu_fallbacks") == 0 && ran.metric("output_batches") > 0 {
                through_host.push(ran.metric("rows_evaluated_on_cpu"));
            }
        }
        assert!(
            !through_host.is_empty() && through_host.iter().all(|rows| *rows <= 512),
            "{through_host:?}"
        );
    });
}

#[tokio::test]
async fn partitions_get_their_rows_in_any_order_of_arrival() {
    let rows = "SELECT value AS id, nullif(value % 7, 3) AS k, 'key ' || (value % 2) AS s, (value % 3 - 1) * 0.0e0 AS zero
                FROM range(1500)";
    for (order, keys) in
        [("k, s, id", "k, s"), ("id DESC", "k"), ("k, id", "s"), ("zero, id", "zero")]
    {
        let read = async |placement: &str| {
            let (session, folder) = (Session::with(&[("gpu.placement", placement)]), Folder::new());
            let target = format!("'{}' STORED AS PARQUET PARTITIONED BY ({keys})", folder.path());
            let copy = format!(
                "COPY ({rows} ORDER BY {order}) TO {target} OPTIONS (max_row_group_size 90)"
            );
            let ran = session.run(&copy).await;
            let files = crate::writing::contents(folder.0.path())
                .into_iter()
                .filter(|(path, _)| path.is_file());
            let files = files.map(|(path, bytes)| {
                let folder =
                    path.parent().unwrap().strip_prefix(folder.0.path()).unwrap().to_owned();
                (folder, super::File::new(bytes).table())
            });
            (Vec::from_iter(files), ran)
        };
        let ((found, ran), (expected, _)) = (read("require").await, read("never").await);
        ran.expect_all_encoded_on_gpu();
        assert_same(&found, &expected, order);
    }
}

#[tokio::test]
async fn an_insert_refuses_nulls_only_where_the_table_does() {
    let (session, folder) = (Session::gpu(), Folder::new());
    let columns = "(id BIGINT NOT NULL, s VARCHAR)";
    session
        .run(&format!(
            "CREATE EXTERNAL TABLE t {columns} STORED AS PARQUET LOCATION '{}'",
            folder.path()
        ))
        .await;
    let insert = |null: i64| {
        format!(
            "INSERT INTO t SELECT max(nullif(value, {null})), max(nullif('a', 'a')) FROM range(99) GROUP BY value"
        )
    };
    assert!(session.error(&insert(50)).await.contains("non-nullable"));
    assert!(crate::writing::contents(folder.0.path()).is_empty());
    session.run(&insert(-1)).await.expect_all_encoded_on_gpu();
    assert_eq!(
        session.stock().run("SELECT id FROM t ORDER BY id").await.ids(),
        Vec::from_iter(0..99)
    );
}

#[tokio::test]
async fn no_rows_leave_a_file_that_has_its_columns() {
    let (file, ran) =
        copy(&Session::gpu(), "SELECT value FROM range(9) WHERE value % 9 > 8 ORDER BY -value", "")
            .await;
    assert!(ran.text().starts_with("GpuWriteExec"), "{}", ran.text());
    assert_eq!((file.table().num_rows(), file.table().num_columns()), (0, 1));
}
