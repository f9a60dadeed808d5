//! Ordered dictionaries, whose categories a sqllogictest file cannot show.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::datatypes::{DataType, Field, Int8Type, Schema};
use datafusion::prelude::col;
use sortie::compute::{Gpu, SortKey};

use crate::support::emulator::alone;
use crate::support::{Session, assert_same};

/// Neither sorted nor in the order of their first rows. No row has the first.
const SIZES: [&str; 4] = ["tiny", "small", "medium", "large"];
const REVERSED: [&str; 4] = ["large", "medium", "small", "tiny"];

/// Batches of 100 rows, each with a dictionary of its own that has the same `categories`.
fn batches(categories: [&str; 4], count: i64) -> Vec<RecordBatch> {
    let batch = |first: i64| {
        let ids = first * 100..first * 100 + 100;
        let keys = ids.clone().map(|id| (id % 11 > 0).then_some(3 - (id % 3) as i8)).collect();
        let values = Arc::new(StringArray::from(categories.to_vec()));
        let sizes = DictionaryArray::<Int8Type>::new(keys, values);
        let size = Field::new("size", sizes.data_type().clone(), true).with_dict_is_ordered(true);
        let schema = Schema::new(vec![Field::new("id", DataType::Int64, false), size]);
        let columns: Vec<ArrayRef> = vec![Arc::new(ids.collect::<Int64Array>()), Arc::new(sizes)];
        RecordBatch::try_new(Arc::new(schema), columns).unwrap()
    };
    (0..count).map(batch).collect()
}

fn with_tables(session: Session) -> Session {
    session.register("t", batches(SIZES, 6).chunks(3).map(Vec::from).collect());
    session.register("u", vec![batches(REVERSED, 2)]);
    session
}

/// Whether the dictionaries of each batch have the `expected` categories, in turn.
fn have(batches: &[RecordBatch], expected: &[[&str; 4]]) -> bool {
    let matches = |batch: &RecordBatch| {
        let dictionaries = batch.columns().iter().filter_map(|it| it.as_any_dictionary_opt());
        let found = dictionaries.map(|dictionary| dictionary.values().to_data());
        let expected = expected.iter().map(|it| StringArray::from(it.to_vec()).into_data());
        found.eq(expected)
    };
    !batches.is_empty() && batches.iter().all(matches)
}

const QUERIES: [(&str, &[[&str; 4]]); 7] = [
    ("SELECT * FROM t ORDER BY -id", &[SIZES]),
    ("SELECT size AS s, id FROM t WHERE id % 7 > 0 ORDER BY size, id", &[SIZES]),
    ("SELECT * FROM t ORDER BY id % 100, id LIMIT 4", &[SIZES]),
    ("SELECT *, rank() OVER (PARTITION BY size ORDER BY id) FROM t ORDER BY id", &[SIZES]),
    (
        "SELECT id, size, lag(size) OVER (ORDER BY -id) FROM t WHERE id % 6 = 1 ORDER BY id",
        &[SIZES, SIZES],
    ),
    ("SELECT u.size, t.size, t.id FROM t JOIN u ON t.id = u.id ORDER BY 3", &[REVERSED, SIZES]),
    ("SELECT * FROM t WHERE id < 9 UNION ALL SELECT * FROM t WHERE id > 500 ORDER BY 1", &[SIZES]),
];

#[tokio::test(flavor = "multi_thread")]
async fn every_operator_keeps_them_wherever_it_runs() {
    let (gpu, mut stock_misses) = (with_tables(Session::gpu()), 0);
    for partitions in [1, 4] {
        gpu.set("datafusion.execution.target_partitions", partitions);
        for (sql, expected) in QUERIES {
            let stock = gpu.stock().run(sql).await;
            stock_misses += usize::from(!have(&stock.batches, expected));
            for ran in [gpu.run_on_gpu(sql).await, gpu.cpu().run(sql).await] {
                assert!(have(&ran.batches, expected), "{sql}\n{}{:?}", ran.text(), ran.batches[0]);
                assert_same(&ran.rows(), &stock.rows(), sql);
            }
        }
    }
    assert!(stock_misses > 0, "plain DataFusion keeps them, so the correction can be deleted");

    let frame = gpu.0.table("t").await.unwrap().sort_by(vec![-col("id")]).unwrap();
    assert!(have(&frame.collect().await.unwrap(), &[SIZES]));
    assert!(!gpu.run("SELECT id FROM t ORDER BY size").await.text().contains("Categories"));
}

#[test]
fn runs_keep_them() {
    alone("corrections::categories::runs_keep_them", async {
        let session = Session::with(&[("gpu.placement", "require"), ("gpu.memory_limit", "64K")]);
        session.register("t", vec![batches(SIZES, 30)]);
        let ran = session.run_on_gpu(QUERIES[0].0).await;
        assert!(ran.metric("runs") > 1 && have(&ran.batches, &[SIZES]));
    });
}

#[test]
fn the_sorts_of_compute_keep_them() {
    let (gpu, input) = (Gpu::open(0).unwrap(), batches(SIZES, 3));
    let keys = [SortKey::new(1, Default::default())];
    let reader = RecordBatchIterator::new(input.iter().cloned().map(Ok), input[0].schema());
    let mut sorted: Vec<_> = gpu.sort_stream(reader, &keys, None).unwrap().flatten().collect();
    sorted.push(gpu.sort(&input[0], &keys, Some(5)).unwrap());
    sorted.push(gpu.sort_segments(&input[0], &keys, &[0, 40, 100]).unwrap());
    assert!(sorted.len() == 3 && have(&sorted, &[SIZES]));
}
