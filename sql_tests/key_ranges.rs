//! Sorts and windows over Parquet that do not fit the device, and are worked on a range of keys at a time.
//! The limit on a device is the whole process's, so each test has a process of its own.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, FixedSizeBinaryArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt};
use tempfile::NamedTempFile;

use crate::encoding::copy;
use crate::runs::limited;
use crate::support::emulator::{self, alone, isolated};
use crate::support::files::{Folder, encode, row_groups_of, until, with_file};
use crate::support::ledger::{KEY_SHAPES, ledger_table, scattered, sorts_stably};
use crate::support::profile::profile_of_this_gpu;
use crate::support::random::{Random, types};
use crate::support::{Ran, Session, agrees_with_stock, assert_same};

const CHOSEN: &str = "beyond_memory=[key ranges]";
const ROWS: usize = 12_000;

/// Makes spilling dear, since a scan of a test's few rows is all overhead.
pub fn with_slow_pinning(session: &Session) -> NamedTempFile {
    session.use_profile(profile_of_this_gpu(&[("/host/pin_bandwidth", 1e5)]))
}

/// A session with 1 MiB of device memory whose table `t` is one file, and the files that it needs.
async fn small_device(table: &RecordBatch) -> (Session, (Folder, NamedTempFile)) {
    let (session, folder) = with_file(table, row_groups_of(400)).await;
    let profile = with_slow_pinning(&session);
    (limited(session, 1024), (folder, profile))
}

/// `table` with a column that cannot be packed, so that each range needs a scan.
fn padded(table: &RecordBatch) -> RecordBatch {
    let padding = FixedSizeBinaryArray::new(24, vec![7u8; 24 * table.num_rows()].into(), None);
    let (schema, padding) = (table.schema(), Arc::new(padding) as ArrayRef);
    let fields = schema.fields().iter().zip(table.columns());
    let columns = fields.map(|(it, column)| (&it.name()[..], Arc::clone(column), it.is_nullable()));
    RecordBatch::try_from_iter_with_nullable(columns.chain([("padding", padding, false)])).unwrap()
}

fn expect_ranges_and_no_runs(ran: &Ran) {
    let (plan, counts) = (ran.text(), ["key_ranges", "runs"].map(|name| ran.metric(name)));
    assert!(plan.contains(CHOSEN) && ran.used_the_gpu(), "{plan}");
    assert!(counts[0] > 1 && counts[1] == 0, "{counts:?} in {plan}");
}

#[test]
fn a_sort_is_stable_and_skips_the_row_groups_of_other_ranges() {
    alone("key_ranges::a_sort_is_stable_and_skips_the_row_groups_of_other_ranges", async {
        for (key, is_clustered) in [(KEY_SHAPES[0], false), (KEY_SHAPES[3], true)] {
            let (session, _files) = small_device(&padded(&ledger_table(ROWS, 60, key))).await;
            let descending = "SELECT * FROM t ORDER BY k DESC, id";
            for ran in [sorts_stably(&session).await, agrees_with_stock(&session, descending).await]
            {
                expect_ranges_and_no_runs(&ran);
                let scans = ran.metric("rows_tested_by_join") / ROWS;
                assert_eq!(scans, if is_clustered { 1 } else { ran.metric("key_ranges") });
                assert_eq!(ran.metrics("output_rows")[1], 2 * ROWS, "for the survey and one range");
            }
            emulator::expect_nothing_allocated().await;
        }
    });
}

#[test]
fn rows_that_fit_once_they_are_packed_are_scanned_once() {
    alone("key_ranges::rows_that_fit_once_they_are_packed_are_scanned_once", async {
        for key in [KEY_SHAPES[0], KEY_SHAPES[3]] {
            let (session, _files) = small_device(&ledger_table(ROWS, 60, key)).await;
            let ran = sorts_stably(&session).await;
            expect_ranges_and_no_runs(&ran);
            assert!(ran.metric("packed_bytes") > 0, "{}", ran.text());
            assert_eq!(ran.metrics("output_rows"), [ROWS, ROWS]);
            emulator::expect_nothing_allocated().await;
        }
        // No sort may stand above these, since a consumer on the device would need the memory.
        let (session, _files) = small_device(&ledger_table(ROWS, 60, scattered)).await;
        for sql in [
            "SELECT *, sum(id) OVER (PARTITION BY k ORDER BY id) FROM t",
            "SELECT k, median(id), max(s) FROM t GROUP BY k",
        ] {
            let (ran, expected) = (session.run(sql).await, session.stock().run(sql).await);
            expect_ranges_and_no_runs(&ran);
            assert!(ran.metric("packed_bytes") > 0, "{}", ran.text());
            let [mut found, mut expected] = [ran.rows(), expected.rows()];
            found.sort();
            expected.sort();
            assert_same(&found, &expected, sql);
        }
    });
}

#[test]
fn one_range_is_scanned_ahead_and_all_are_of_one_version() {
    alone("key_ranges::one_range_is_scanned_ahead_and_all_are_of_one_version", async {
        let table = padded(&ledger_table(ROWS, 60, scattered));
        let (session, (folder, _profile)) = small_device(&table).await;
        let sql = "SELECT * FROM t ORDER BY k, id";
        let (expected, plan) = (session.stock().run(sql).await, session.plan(sql).await.unwrap());
        let mut batches = execute_stream(Arc::clone(&plan), session.0.task_ctx()).unwrap();
        let mut ran = Ran { plan, batches: vec![batches.next().await.unwrap().unwrap()] };
        let scanned = || ran.metric("rows_tested_by_join");
        until(|| scanned() >= 2 * ROWS).await;
        tokio::time::sleep(Duration::from_millis(300)).await;
        assert!(scanned() == 2 * ROWS && ran.metric("key_ranges") > 2);

        let changed = padded(&ledger_table(ROWS, 60, |id| id));
        folder.write("t.parquet", &encode(&changed, row_groups_of(400)));
        match batches.try_collect::<Vec<_>>().await {
            Ok(rest) => {
                ran.batches.extend(rest);
                assert_same(&ran.rows(), &expected.rows(), sql);
            }
            Err(error) => assert!(error.to_string().contains("changed"), "{error}"),
        }
    });
}

#[test]
fn the_range_of_a_frequent_key_spills() {
    alone("key_ranges::the_range_of_a_frequent_key_spills", async {
        for (key, ranges) in [(KEY_SHAPES[1], 1), (KEY_SHAPES[4], 3)] {
            let (session, _files) = small_device(&ledger_table(ROWS, 60, key)).await;
            let ran = sorts_stably(&session).await;
            assert_eq!((ran.metric("key_ranges"), ran.metric("packed_bytes")), (ranges, 0));
            assert!(ran.metric("runs") > 1);
        }
    });
}

#[test]
fn bounds_fall_among_nulls_nans_and_ties_in_any_direction() {
    alone("key_ranges::bounds_fall_among_nulls_nans_and_ties_in_any_direction", async {
        let (mut random, mut packed) = (Random::new(1), 0);
        for pair in [
            ["Float64", "Int8"],
            ["Boolean", "Float32"],
            ["Int32", "Date32"],
            ["Date32", "UInt64"],
            ["Int8", "Decimal128(38, 10)"],
            ["FixedSizeBinary(3)", "Timestamp(ms)"],
        ] {
            let table = random.table(&types(&pair), 30_000);
            for table in [padded(&table), table] {
                let (session, _files) = small_device(&table).await;
                let (first, second) = (random.direction(), random.direction());
                let sql = format!("SELECT * FROM t ORDER BY c0 {first}, c1 {second}, id DESC");
                let ran = agrees_with_stock(&session, &sql).await;
                expect_ranges_and_no_runs(&ran);
                packed += usize::from(ran.metric("packed_bytes") > 0);
            }
        }
        assert!((3..=6).contains(&packed), "{packed} of 12 were packed");
    });
}

#[test]
fn no_row_group_is_skipped_for_the_range_that_has_its_nulls() {
    alone("key_ranges::no_row_group_is_skipped_for_the_range_that_has_its_nulls", async {
        let rows =
            "SELECT value AS id, CASE WHEN value % 9 > 0 THEN value END AS k FROM range(30000)";
        let ran = Session::plain().run(&format!("{rows} ORDER BY id")).await;
        let (session, _files) =
            small_device(&padded(&concat_batches(&ran.plan.schema(), &ran.batches).unwrap())).await;
        for order in ["ASC NULLS FIRST", "ASC NULLS LAST", "DESC NULLS FIRST", "DESC NULLS LAST"] {
            let sql = format!("SELECT * FROM t ORDER BY k {order}, id");
            let ran = agrees_with_stock(&session, &sql).await;
            expect_ranges_and_no_runs(&ran);
            assert!(ran.metric("row_groups_pruned_join") > 0, "{order}");
        }
    });
}

#[test]
fn windows_groups_filters_and_computed_keys_go_by_ranges() {
    alone("key_ranges::windows_groups_filters_and_computed_keys_go_by_ranges", async {
        let (session, _files) = small_device(&ledger_table(ROWS, 60, scattered)).await;
        for sql in [
            "SELECT * FROM t ORDER BY s DESC, id",
            "SELECT * FROM t WHERE id % 7 > 0 ORDER BY k % 10, -id",
            "SELECT * FROM (SELECT * FROM t WHERE k < 500 UNION ALL SELECT -id - 1, k, s FROM t) ORDER BY k, id",
            "SELECT *, sum(id) OVER (PARTITION BY k ORDER BY id) FROM t ORDER BY k, id",
            "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY s, k ORDER BY id DESC) = 1 ORDER BY s, k",
            "SELECT k, median(id), max(s) FROM t GROUP BY k ORDER BY k",
        ] {
            expect_ranges_and_no_runs(&agrees_with_stock(&session, sql).await);
        }
    });
}

#[test]
fn rows_that_turn_out_to_fit_are_scanned_once() {
    alone("key_ranges::rows_that_turn_out_to_fit_are_scanned_once", async {
        let (session, _files) = small_device(&ledger_table(ROWS, 60, scattered)).await;
        for (remainder, rows) in [(3, ROWS / 10), (10, 0)] {
            let sql = format!("SELECT * FROM t WHERE id % 10 = {remainder} ORDER BY k, id");
            let ran = agrees_with_stock(&session, &sql).await;
            assert!(ran.text().contains(CHOSEN), "{}", ran.text());
            assert_eq!((ran.metric("key_ranges"), ran.metrics("output_rows")[1]), (0, rows));
        }
    });
}

/// The CPU decodes a row group that is too large for the device.
#[test]
fn rows_from_the_host_join_their_ranges_unless_most_come_from_there() {
    alone("key_ranges::rows_from_the_host_join_their_ranges_unless_most_come_from_there", async {
        let table = ledger_table(2 * ROWS, 60, scattered);
        let (session, (folder, _profile)) = small_device(&table.slice(0, 20_000)).await;
        folder.write("u.parquet", &encode(&table.slice(20_000, 4000), row_groups_of(4000)));
        session.set("datafusion.execution.target_partitions", 1);
        session.register_files(&folder.path()).await;
        for sql in ["SELECT * FROM t ORDER BY s NULLS FIRST, id", "SELECT * FROM t ORDER BY -k, id"]
        {
            let ran = session.check(sql).await;
            assert!(ran.metric("key_ranges") > 1 && ran.metric("rows_evaluated_on_cpu") >= 4000);
            assert_eq!((ran.metric("runs"), ran.metric("cpu_fallbacks")), (0, 0));
        }

        let (session, (folder, _profile)) = small_device(&table).await;
        folder.write("t.parquet", &encode(&table, row_groups_of(ROWS)));
        session.register_files(&folder.path()).await;
        let ran = sorts_stably(&session).await;
        assert!(ran.metric("key_ranges") == 1 && ran.metric("runs") > 1, "{}", ran.text());
    });
}

#[test]
fn ranges_are_chosen_only_for_rows_that_are_large_and_the_same_each_time() {
    alone(
        "key_ranges::ranges_are_chosen_only_for_rows_that_are_large_and_the_same_each_time",
        async {
            let (session, _files) = small_device(&ledger_table(ROWS, 60, scattered)).await;
            let is_chosen = async |sql: &str| {
                let plan = session.plan(sql).await.unwrap();
                Ran { plan, batches: Vec::new() }.text().contains(CHOSEN)
            };
            for sql in [
                "SELECT * FROM t ORDER BY random()",
                "SELECT *, random() AS r FROM t ORDER BY r",
                "SELECT * FROM t WHERE random() < 0.9 ORDER BY k",
                "SELECT * FROM t ORDER BY k LIMIT 11000",
                "SELECT * FROM (SELECT * FROM t LIMIT 11000) ORDER BY k",
                "SELECT *, rank() OVER (ORDER BY k) FROM t",
                "SELECT *, rank() OVER (PARTITION BY k * 0.5e0 ORDER BY id) FROM t",
            ] {
                assert!(!is_chosen(sql).await, "{sql}");
            }
            let sort = "SELECT * FROM t ORDER BY k";
            assert!(is_chosen(sort).await);
            session.set("gpu.memory_limit", "16M");
            assert!(!is_chosen(sort).await, "the rows fit");
            session.set("gpu.memory_limit", "1M");
            let _profile = session.use_profile(profile_of_this_gpu(&[]));
            assert!(!is_chosen(sort).await, "spilling is faster");
        },
    );
}

#[test]
fn a_sorted_file_is_the_same_each_time_and_no_row_comes_down() {
    alone("key_ranges::a_sorted_file_is_the_same_each_time_and_no_row_comes_down", async {
        let (session, _files) = small_device(&ledger_table(2 * ROWS, 60, scattered)).await;
        session.set("gpu.memory_limit", "2M");
        let (query, options) =
            ("SELECT * FROM t ORDER BY k", "max_row_group_size 500, compression lz4_raw");
        let (file, ran) = copy(&session, query, options).await;
        expect_ranges_and_no_runs(&ran);
        ran.expect_all_encoded_on_gpu();
        let stable = session.stock().run("SELECT * FROM t ORDER BY k, id").await;
        file.expect_rows(&concat_batches(&stable.plan.schema(), &stable.batches).unwrap(), query);
        assert!(ran.metrics("bytes_downloaded")[1] < 2 * ROWS, "the sort has downloaded rows");
        assert!(file.bytes == copy(&session, query, options).await.0.bytes);
    });
}

#[test]
fn several_devices_share_each_range() {
    isolated("key_ranges::several_devices_share_each_range", &[("EMULATED_GPUS", "2")], async {
        let (session, _files) = small_device(&ledger_table(2 * ROWS, 60, scattered)).await;
        session.set("gpu.devices", "0,1");
        let ran = sorts_stably(&session).await;
        assert!(ran.metric("key_ranges") > 1 && ran.metric("bytes_swapped") > 0, "{}", ran.text());
    });
}
