//! `unnest(string_to_array(...))` on the device.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::DataType;
use rand::prelude::*;

use crate::support::emulator::{self, OUT_OF_MEMORY, alone, isolated};
use crate::support::files::{row_groups_of, with_file};
use crate::support::{Ran, agrees_with_stock, assert_same};

const DELIMITERS: [&str; 5] = [" ", "aa", "é", ", ", "a delimiter of over 16 bytes"];

/// Nulls, empty strings, and parts on both sides of the 12 bytes that fit a view.
fn texts(rows: usize) -> Vec<Option<String>> {
    let mut random = StdRng::seed_from_u64(1);
    let pieces = [&DELIMITERS[..], &["a", "B", "\0", "elevenbytes", "Größe"]].concat();
    let mut text = || {
        let length = random.random_range(0..10);
        let text: String = (0..length).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        random.random_ratio(9, 10).then_some(text)
    };
    (0..rows).map(|_| text()).collect()
}

fn table_of(texts: &[Option<String>]) -> RecordBatch {
    let columns: [(_, ArrayRef); 2] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..texts.len() as i64))),
        ("s", Arc::new(StringArray::from_iter(texts))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn parts_of(texts: &[Option<String>], delimiter: &str) -> Vec<(i64, String)> {
    let filled = (0..).zip(texts).filter_map(|(id, text)| Some((id, text.as_ref()?)));
    let filled = filled.filter(|(_, text)| !text.is_empty());
    filled
        .flat_map(|(id, text)| text.split(delimiter).map(move |it| (id, it.to_string())))
        .collect()
}

fn found(ran: &Ran) -> Vec<(i64, String)> {
    let all = concat_batches(&ran.plan.schema(), &ran.batches).unwrap();
    let parts = cast(all.column(1), &DataType::Utf8).unwrap();
    let parts = parts.as_string::<i32>().iter().map(|part| part.unwrap().to_string());
    ran.ids().into_iter().zip(parts).collect()
}

fn query(text: &str, delimiter: &str, filter: &str) -> String {
    let parts = format!("unnest(string_to_array({text}, '{delimiter}'))");
    format!("SELECT id, {parts} AS part FROM t {filter} ORDER BY id, part")
}

#[tokio::test(flavor = "multi_thread")]
async fn strings_are_split_as_rust_splits_them() {
    let texts = texts(700);
    let (session, _folder) = with_file(&table_of(&texts), row_groups_of(300)).await;
    for (delimiter, layout) in
        DELIMITERS.iter().zip(["Utf8View", "Utf8", "LargeUtf8"].iter().cycle())
    {
        let mut expected = parts_of(&texts, delimiter);
        expected.sort();
        for filter in ["", "WHERE id % 1000 >= 0"] {
            let sql = query(&format!("arrow_cast(s, '{layout}')"), delimiter, filter);
            let ran = session.run_on_gpu(&sql).await;
            assert!(ran.text().contains("GpuUnnestExec"), "{}", ran.text());
            assert_same(&found(&ran), &expected, &sql);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_parts_feed_filters_groups_and_joins() {
    let (session, _folder) = with_file(&table_of(&texts(700)), row_groups_of(300)).await;
    let words = "(SELECT id, s, unnest(string_to_array(lower(s), ' ')) AS word FROM t)";
    for sql in [
        format!("SELECT word, count(*) FROM {words} WHERE length(word) > 3 GROUP BY 1 ORDER BY 1"),
        format!("SELECT s, word FROM {words} ORDER BY id DESC, word LIMIT 50"),
        format!(
            "SELECT w.id, t.id FROM {words} w JOIN t ON t.s = w.word AND t.id < 50 ORDER BY 1, 2"
        ),
        query("s", " ", "WHERE s = '' OR s IS NULL"),
    ] {
        let ran = session.check(&sql).await;
        assert!(ran.used_the_gpu() && ran.text().contains("GpuUnnestExec"), "{}", ran.text());
    }
}

#[test]
fn the_parts_share_the_text_that_is_passed_along() {
    alone("unnest::the_parts_share_the_text_that_is_passed_along", async {
        let texts = vec![Some("word ".repeat(1000) + "end"); 4];
        let (session, _folder) = with_file(&table_of(&texts), row_groups_of(300)).await;
        // A copy of its text for each part would take 20 MB.
        session.set("gpu.memory_limit", "4M");
        let words = "(SELECT id, s, unnest(string_to_array(s, ' ')) AS word FROM t)";
        let sql = format!("SELECT id, s FROM {words} WHERE word = 'end' ORDER BY id");
        let ran = agrees_with_stock(&session, &sql).await;
        assert!(ran.text().contains("GpuUnnestExec") && ran.ids() == [0, 1, 2, 3]);
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn other_calls_stay_on_the_cpu() {
    let (session, _folder) = with_file(&table_of(&texts(100)), row_groups_of(300)).await;
    for arguments in ["s, ''", "s, NULL", "s, ' ', 'a'", "s, left(s, 1)"] {
        let sql = format!("SELECT id, unnest(string_to_array({arguments})) FROM t ORDER BY 1, 2");
        let plan = session.check(&sql).await.text();
        assert!(plan.contains("which has no UnnestExec"), "{plan}");
    }
}

#[test]
fn the_cpu_splits_a_batch_that_the_device_has_no_memory_for() {
    isolated("unnest::the_cpu_splits_a_batch_that_the_device_has_no_memory_for", &[], async {
        const ALLOCATE: &str = "cuMemAllocFromPoolAsync";
        let texts = texts(200);
        let (session, _folder) = with_file(&table_of(&texts), row_groups_of(300)).await;
        session.set("gpu.placement", "always");
        session.set("gpu.memory_limit", "4M");
        session.set("datafusion.execution.batch_size", 150);
        let (sql, mut expected) = (query("s", " ", ""), parts_of(&texts, " "));
        expected.sort();
        let before = emulator::calls(ALLOCATE);
        session.run_on_gpu(&sql).await;
        let mut rows_on_cpu = 0;
        for nth in 1..=emulator::calls(ALLOCATE) - before {
            emulator::inject(ALLOCATE, nth, OUT_OF_MEMORY);
            let ran = session.run(&sql).await;
            assert_same(&found(&ran), &expected, &format!("allocation {nth}"));
            rows_on_cpu += ran.metric("rows_evaluated_on_cpu");
        }
        assert!(rows_on_cpu > 0);
    });
}
