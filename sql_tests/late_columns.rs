//! Below a top-k, a scan reads all columns only of the row groups that hold a kept row.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use rand::Rng;

use crate::support::emulator::{self, OUT_OF_MEMORY, isolated};
use crate::support::files::{Folder, row_groups_of, with_file};
use crate::support::random::{Random, flat_types};
use crate::support::{Ran, Session, assert_same};

const GROUP_ROWS: usize = 25;
const GROUPS: usize = 24;

/// `t` has an `id` that counts the rows, the `columns` over it, and a long `text`.
async fn with_columns(columns: &str) -> (Session, Folder) {
    let rows = GROUPS * GROUP_ROWS;
    let source = Session::with(&[("datafusion.execution.target_partitions", "1")]);
    let text = "md5(id::TEXT) || md5((-id)::TEXT) || md5((id / 2.0)::TEXT) AS text";
    let table = source.run(&format!("SELECT id, {columns}, {text} FROM range({rows}) r(id)")).await;
    // Field ids, as Iceberg writes them, make the file's fields differ from the table's.
    let (schema, columns, _) = table.batches[0].clone().into_parts();
    let fields = schema.fields().iter().zip(1..).map(|(field, id): (_, i32)| {
        let metadata = [(PARQUET_FIELD_ID_META_KEY.to_string(), id.to_string())];
        Field::clone(field).with_nullable(true).with_metadata(metadata.into())
    });
    let table = RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns);
    with_file(&table.unwrap(), row_groups_of(GROUP_ROWS)).await
}

/// Compares with the start of stock's full sort, since its top-k loses NaNs.
async fn check(session: &Session, sql: &str, k: usize) -> Ran {
    let ran = session.run(&format!("{sql} LIMIT {k}")).await;
    let mut expected = session.stock().run(sql).await.rows();
    expected.truncate(k);
    assert_same(&ran.rows(), &expected, &format!("{sql} LIMIT {k}"));
    ran
}

fn groups_read(ran: &Ran) -> usize {
    assert!(ran.used_the_gpu(), "{}", ran.text());
    groups_read_with_any_help(ran)
}

fn groups_read_with_any_help(ran: &Ran) -> usize {
    assert!(ran.text().contains("only_for=[first"), "{}", ran.text());
    GROUPS - ran.metric("row_groups_pruned_top_k")
}

#[tokio::test(flavor = "multi_thread")]
async fn only_row_groups_with_a_kept_row_are_read_whole() {
    let floats = "CASE id WHEN 333 THEN 'NaN' WHEN 444 THEN '-NaN' ELSE (id % 400)::TEXT END";
    let columns = format!("id * 7919 % 601 AS a, id % 2 AS tied, CAST({floats} AS DOUBLE) AS x");
    let (session, _folder) = with_columns(&columns).await;
    let all = session.run("SELECT * FROM t ORDER BY a").await.bytes_scanned_up();
    for (rest, k) in [
        ("ORDER BY a DESC, id", 4),
        ("ORDER BY id DESC", 6),
        ("ORDER BY tied, a", 3),
        ("ORDER BY x DESC, id", 1),
        ("ORDER BY x, id", 1),
        ("WHERE tied = 1 AND a > 300 ORDER BY a * 2 + tied", 5),
        ("WHERE a + tied = 17 ORDER BY id", 5),
    ] {
        let ran = check(&session, &format!("SELECT * FROM t {rest}"), k).await;
        let holders: HashSet<_> = ran.ids().iter().map(|id| *id as usize / GROUP_ROWS).collect();
        assert_eq!(groups_read(&ran), holders.len(), "{rest}");
        assert!(ran.bytes_scanned_up() < all * 2 / 3, "{rest}: {}", ran.bytes_scanned_up());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sorted_keys_are_mostly_not_read_at_all() {
    let (session, _folder) = with_columns("id % 2 AS tied").await;
    for (rest, k, most) in [("ORDER BY id DESC", 30, 2), ("WHERE tied = 1 ORDER BY id", 5, 1)] {
        let ran = check(&session, &format!("SELECT id FROM t {rest}"), k).await;
        assert_eq!(ran.metric("row_groups_pruned_dynamic_filter"), GROUPS - most, "{rest}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_scattered_keys_only_the_k_row_groups_with_the_best_are_read() {
    let (session, _folder) = with_columns("id * 7919 % 601 AS a").await;
    for rest in ["ORDER BY a", "ORDER BY a DESC, id"] {
        let ran = check(&session, &format!("SELECT a, id FROM t {rest}"), 5).await;
        assert!(ran.metric("row_groups_pruned_dynamic_filter") >= GROUPS - 5, "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_rows_that_tie_in_every_key_only_k_count() {
    let (session, _folder) = with_columns("id % 2 AS tied").await;
    let ran = session.run("SELECT * FROM t ORDER BY tied DESC LIMIT 5").await;
    assert_eq!((groups_read(&ran), ran.ids()), (1, vec![1, 3, 5, 7, 9]));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_pass_is_made_that_would_save_little() {
    let (session, _folder) = with_columns("id * 7919 % 601 AS a").await;
    for (sql, k) in [("SELECT * FROM t ORDER BY a", 100), ("SELECT a FROM t ORDER BY -a", 1)] {
        assert_eq!(groups_read(&check(&session, sql, k).await), GROUPS, "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn row_groups_that_the_device_cannot_judge_are_read() {
    let (session, _folder) = with_columns("id * 7919 % 601 AS a").await;
    session.set("gpu.chunk_rows", GROUP_ROWS);
    // Arrow gives 0 for the one remainder that the device is in doubt about.
    let doubtful = "(id - 9223372036854775807 - 1) % (2 * id - 1)";
    let ran = check(&session, &format!("SELECT * FROM t ORDER BY {doubtful} DESC, id"), 2).await;
    assert!(ran.metric("rows_evaluated_on_cpu") > 0 && ran.metric("cpu_fallbacks") == 0);
    assert!(groups_read_with_any_help(&ran) < GROUPS);

    let ran = session.run("SELECT * FROM t WHERE cbrt(a) > 2 ORDER BY a LIMIT 2").await;
    assert!(!ran.text().contains("only_for"), "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn random_keys() {
    let (mut random, mut narrowed) = (Random::new(1), 0);
    let mut types: Vec<_> = flat_types().into_iter().step_by(3).collect();
    types.push("Dictionary(Int32, Utf8)".parse().unwrap());
    for key in &types {
        let keys = random.table(&[key.clone(), DataType::Int8, DataType::Boolean], GROUPS * 10);
        let text =
            (0..keys.num_rows()).map(|_| (0..500).map(|_| random.0.random()).collect::<Vec<u8>>());
        let text: ArrayRef = Arc::new(BinaryArray::from_iter_values(text));
        let columns = ["id", "c0", "c1", "c2"].into_iter().zip(keys.columns().to_vec());
        let table = RecordBatch::try_from_iter(columns.chain([("text", text)])).unwrap();
        let (session, _folder) = with_file(&table, row_groups_of(10)).await;
        session.set("gpu.chunk_rows", random.pick(&[0, 0, 30]));
        let (filter, first, second) =
            (random.pick(&["", "WHERE c2"]), random.direction(), random.direction());
        let sql = format!("SELECT * FROM t {filter} ORDER BY c0 {first}, c1 {second}, id DESC");
        let ran = check(&session, &sql, random.pick(&[1, 3, 12])).await;
        narrowed += usize::from(ran.metric("row_groups_pruned_top_k") > 0);
    }
    assert!(2 * narrowed > types.len(), "{narrowed} of {} scans were narrowed", types.len());
}

#[test]
fn allocations_may_fail() {
    isolated("late_columns::allocations_may_fail", &[], async {
        let (session, _folder) = with_columns("id * 7919 % 601 AS a").await;
        session.set("gpu.placement", "always");
        session.set("datafusion.execution.target_partitions", 1);
        for nth in (1..).step_by(3) {
            emulator::inject("cuMemAllocFromPoolAsync", nth, OUT_OF_MEMORY);
            let ran = check(&session, "SELECT * FROM t WHERE id % 3 > 0 ORDER BY a", 2).await;
            emulator::expect_nothing_allocated().await;
            if emulator::fault_is_pending() {
                return assert!(nth > 30 && groups_read(&ran) <= 2);
            }
        }
    });
}
