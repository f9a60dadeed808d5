//! Seeded random sorts, compared with stock DataFusion.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, DictionaryArray, Int8Array, Int64Array, RecordBatch, StringArray,
};
use datafusion::arrow::datatypes::DataType;

use crate::support::random::{Random, encoded_and_nested_types, flat_types, payload_only_types};
use crate::support::{Session, agrees_with_stock, assert_same, rows_of};

/// Sorts `table` by its first `keys` columns after `id`, in random directions, chunks and batches.
async fn check(random: &mut Random, table: &RecordBatch, keys: usize) {
    let session = Session::gpu();
    session.register("t", random.partitions(table));
    let stock = session.stock();
    session.set("gpu.chunk_rows", random.pick(&[0, 0, 97, 1000]));
    let batch_size = random.pick(&[8192, 8192, 300, 31]);
    session.set("datafusion.execution.batch_size", batch_size);

    let rows = table.num_rows();
    let order: Vec<_> = (0..keys).map(|key| format!("c{key} {}", random.direction())).collect();
    let order = order.join(", ");
    let unique = random.pick(&["", ", id"]);
    let (offset, limit) = match random.below(4) {
        0 => (random.below(rows.min(5)), 1 + random.below(10)),
        1 => (random.below(rows), 1 + random.below(rows)),
        _ => (0, i64::MAX as usize),
    };
    let page =
        if limit > rows + 10 { String::new() } else { format!("LIMIT {limit} OFFSET {offset}") };
    let sql = format!("SELECT * FROM t ORDER BY {order}{unique} {page}");
    let case = format!("{sql} over {rows} rows of {}", table.schema());

    // Stock's top-k has faults that its full sort lacks, so the page is cut here.
    let expected = stock.run(&format!("SELECT id FROM t ORDER BY {order}, id")).await.ids();
    let expected: Vec<_> = expected.into_iter().skip(offset).take(limit).collect();
    let ran = session.run_on_gpu(&sql).await;
    assert!(ran.batches.iter().all(|batch| batch.num_rows() <= batch_size), "{case}");
    assert_eq!(ran.plan.schema(), table.schema());

    let ids = ran.ids();
    assert_eq!(HashSet::<_>::from_iter(&ids).len(), ids.len(), "a row is repeated: {case}");
    let lookup = |ids: &[i64], columns: Vec<usize>| {
        let all = rows_of(std::slice::from_ref(table), &columns);
        ids.iter().map(|id| all[*id as usize].clone()).collect::<Vec<_>>()
    };
    assert_same(&ran.rows(), &lookup(&ids, (0..table.num_columns()).collect()), &case);
    let deciding = || (usize::from(unique.is_empty())..=keys).collect();
    assert_same(&lookup(&ids, deciding()), &lookup(&expected, deciding()), &case);
}

async fn check_each_as_key(types: Vec<DataType>, seed: u64) {
    let mut random = Random::new(seed);
    for data_type in types {
        for rows in [1, 40, 70, 300, 700] {
            let table = random.table(std::slice::from_ref(&data_type), rows);
            check(&mut random, &table, 1).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_flat_type_is_a_key() {
    check_each_as_key(flat_types(), 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_encoded_and_nested_type_is_a_key() {
    check_each_as_key(encoded_and_nested_types(), 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn several_keys_of_mixed_types() {
    let mut random = Random::new(3);
    let all = [flat_types(), flat_types(), encoded_and_nested_types()].concat();
    for _ in 0..60 {
        let keys = 2 + random.below(4);
        let types: Vec<_> = (0..=keys).map(|_| random.pick(&all)).collect();
        let rows = random.pick(&[2, 33, 257, 900, 900, 5000]);
        let table = random.table(&types, rows);
        check(&mut random, &table, keys).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_type_is_a_payload() {
    let mut random = Random::new(4);
    let types =
        [vec![DataType::Int16], flat_types(), encoded_and_nested_types(), payload_only_types()]
            .concat();
    for rows in [1, 500, 3000] {
        let table = random.table(&types, rows);
        check(&mut random, &table, 1).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn more_keys_than_a_word_has_fields() {
    let mut random = Random::new(5);
    for _ in 0..3 {
        let table = random.table(&vec![DataType::Boolean; 40], 2000);
        check(&mut random, &table, 40).await;
    }
}

/// Each shape ends in the comparison sort by another way, with segments that need its merges.
#[tokio::test(flavor = "multi_thread")]
async fn strings_that_words_cannot_tell_apart() {
    type Shape = fn(&mut Random) -> String;
    let shapes: [(usize, Shape); 3] = [
        // A shared prefix longer than is ever packed.
        (4500, |random| format!("{}{}", "x".repeat(1030), random.below(3000))),
        // Every round splits off a few.
        (600, |random| format!("{}b", "a".repeat(random.below(400)))),
        // Few ties after the first word.
        (3000, |random| {
            format!("{:08x}{}", random.below(100_000) * 40_009, "é".repeat(random.below(9)))
        }),
    ];
    let mut random = Random::new(6);
    for (rows, shape) in shapes {
        let strings: StringArray =
            (0..rows).map(|row| (row % 50 != 0).then(|| shape(&mut random))).collect();
        let columns: [(_, ArrayRef); 3] = [
            ("id", Arc::new(Int64Array::from_iter_values(0..rows as i64))),
            ("c0", Arc::new(strings)),
            ("c1", random.array(&DataType::Float64, rows)),
        ];
        let table = RecordBatch::try_from_iter(columns).unwrap();
        for _ in 0..2 {
            check(&mut random, &table, 2).await;
        }
    }
}

async fn numbers() -> Session {
    let session = Session::gpu();
    let sql = "CREATE TABLE t AS SELECT n AS id, n * 7919 % 101 AS a, 'row number ' || (n * 31 % 1000) AS s
               FROM range(3000) AS r(n)";
    session.run(sql).await;
    session
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_around_sorts_agree_with_stock() {
    let session = numbers().await;
    for sql in [
        "SELECT id FROM t ORDER BY a % 7 DESC, reverse(s), nullif(a, 3) * 0.5, id",
        "SELECT upper(s) AS u, id + 1 FROM t WHERE a > 50 ORDER BY u DESC, id LIMIT 70 OFFSET 9",
        "SELECT a, count(*) AS n FROM t GROUP BY a ORDER BY n DESC, a",
        "SELECT id, 1 AS side FROM t UNION ALL SELECT a, 2 FROM t ORDER BY side DESC, id",
        "SELECT * FROM (SELECT id FROM t ORDER BY s, id LIMIT 500) x
           JOIN (SELECT id FROM t ORDER BY a, id LIMIT 500) y USING (id) ORDER BY id",
        "SELECT id FROM t ORDER BY a - (SELECT avg(a) FROM t), id LIMIT 20",
        "WITH RECURSIVE r(n) AS (SELECT CAST(0 AS BIGINT) UNION ALL
           (SELECT id FROM t, r WHERE id > n AND id < 5 ORDER BY id LIMIT 1)) SELECT n FROM r ORDER BY n",
    ] {
        agrees_with_stock(&session, sql).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_partition_is_sorted_for_a_merge_join() {
    let session = numbers().await;
    session.set("datafusion.optimizer.prefer_hash_join", false);
    session.set("datafusion.execution.batch_size", 100);
    let sql = "SELECT x.id, y.id FROM t x JOIN t y ON x.s = y.s ORDER BY 1, 2";
    let ran = agrees_with_stock(&session, sql).await;
    assert!(ran.text().contains("preserve_partitioning=[true]"), "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn no_rows_and_no_columns() {
    let session = numbers().await;
    let ran = session.run("SELECT * FROM t WHERE a * a < 0 ORDER BY s").await;
    assert!(ran.text().contains("GpuSortExec") && ran.batches.is_empty());

    let ran = session
        .run_on_gpu(
            "SELECT count(*) FROM (SELECT 1 FROM t WHERE a >= 0 ORDER BY random() LIMIT 17)",
        )
        .await;
    assert!(ran.text().contains("ProjectionExec: expr=[]"), "{}", ran.text());
    assert_eq!(ran.ids(), [17]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chunk_of_rows_may_be_less_than_a_byte() {
    let session = Session::gpu();
    session.run("CREATE TABLE t AS SELECT n % 3 = 0 AS b FROM range(30) AS r(n)").await;
    session.set("gpu.chunk_rows", 4);
    for sql in ["SELECT b FROM t ORDER BY b", "SELECT count(*) OVER () FROM t"] {
        let ran = session.check(sql).await;
        assert!(ran.text().contains("Gpu") && ran.metric("cpu_fallbacks") == 0, "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn batches_hold_and_report_only_their_own_bytes() {
    let session = numbers().await;
    session.set("datafusion.execution.batch_size", 256);
    let sql = "SELECT id, arrow_cast(s || ' of the table', 'Utf8View') AS s FROM t ORDER BY s, id";
    let (ran, expected) = (session.run_on_gpu(sql).await, session.stock().run(sql).await);
    drop(session);
    for batch in &ran.batches {
        let bytes: usize =
            batch.columns().iter().map(|column| column.get_buffer_memory_size()).sum();
        assert!(bytes <= batch.num_rows() * (8 + 16 + "row number 999 of the table".len()));
    }
    assert_same(&ran.rows(), &expected.rows(), sql);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_null_among_the_values_of_a_dictionary_that_is_not_nullable() {
    let values = Arc::new(StringArray::from(vec![Some("b"), None]));
    let dictionary = DictionaryArray::new(Int8Array::from(vec![1, 0, 1]), values);
    let columns: [(_, ArrayRef, _); 2] = [
        ("id", Arc::new(Int64Array::from(vec![3, 1, 2])), false),
        ("d", Arc::new(dictionary), false),
    ];
    let session = Session::gpu();
    session.register("t", vec![vec![RecordBatch::try_from_iter_with_nullable(columns).unwrap()]]);
    let sql = "SELECT * FROM t ORDER BY id";
    agrees_with_stock(&session, sql).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn unions_that_the_row_format_gets_wrong_stay_on_the_cpu() {
    for (ids, key, reason) in
        [([5, 9], "id % 3", "takes no column of Union"), ([0, 1], "c0", "two orders")]
    {
        let union = format!("Union(Sparse, {}: (\"n\": Int32), {}: (\"s\": Utf8))", ids[0], ids[1]);
        let session = Session::gpu();
        session.register("t", vec![vec![Random::new(1).table(&[union.parse().unwrap()], 9)]]);
        let error = session.error(&format!("SELECT * FROM t ORDER BY {key}")).await;
        assert!(error.contains(reason), "{error}");
    }
}
