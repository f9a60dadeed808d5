//! Semi joins that move below the inner joins whose rows they filter.

use std::sync::Arc;

use super::{Row, batch_of, integers, joined_on_the_gpu, random_rows, register};
use crate::support::random::Random;
use crate::support::{Ran, Session, assert_same};

/// A test of a joined pair of rows against the rows of `c`, as SQL and as a function.
type Test = (&'static str, fn(&Row, &Row, &Row) -> bool);

fn equal(a: Option<i64>, b: Option<i64>) -> bool {
    a.is_some() && a == b
}

const TESTS: [Test; 6] = [
    ("a.v = c.k", |a, _, c| equal(a[2], c[1])),
    ("b.v = c.k", |_, b, c| equal(b[2], c[1])),
    ("b.v = c.v AND b.k = c.k", |_, b, c| equal(b[2], c[2]) && equal(b[1], c[1])),
    ("a.v = c.v AND b.id = c.id", |a, b, c| equal(a[2], c[2]) && equal(b[0], c[0])),
    ("(b.v IS NOT DISTINCT FROM c.v)", |_, b, c| b[2] == c[2]),
    ("b.v = c.k AND a.v < c.v", |a, b, c| equal(b[2], c[1]) && a[2].is_some() && a[2] < c[2]),
];

fn has_moved(ran: &Ran) -> bool {
    let text = ran.text();
    text.find("join_type=Inner").zip(text.find("Semi")).is_some_and(|(inner, semi)| inner < semi)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rows_are_those_of_nested_loops() {
    let (mut random, mut moved) = (Random::new(9), 0);
    for _ in 0..60 {
        let (session, (condition, test)) = (Session::gpu(), random.pick(&TESTS));
        let [a, b, c] = ["a", "b", "c"].map(|name| {
            let mut rows = random_rows(&mut random);
            rows.truncate(60);
            register(&session, name, &rows, &mut random);
            rows
        });
        let pairs = a.iter().flat_map(|a| b.iter().map(move |b| (a, b)));
        let kept = pairs.filter(|(a, b)| equal(a[1], b[1]) && c.iter().any(|c| test(a, b, c)));
        let mut expected = Vec::from_iter(kept.map(|(a, b)| [b[0], a[0]]));
        expected.sort();

        let tables = random.pick(&["a, b", "b, a"]);
        let exists = format!("EXISTS (SELECT 1 FROM c WHERE {condition})");
        let sql = format!("SELECT b.id, a.id AS j FROM {tables} WHERE a.k = b.k AND {exists}");
        let ran = session.run(&sql).await;
        assert_same(&integers(&ran), &expected, &format!("{sql}\n{}", ran.text()));
        assert!(expected.is_empty() || joined_on_the_gpu(&ran), "{sql}\n{}", ran.text());
        moved += usize::from(has_moved(&ran));
    }
    assert!(moved >= 10, "only {moved} have moved");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_largest_relation_is_filtered_last() {
    let session = Session::gpu();
    for (name, rows) in [("sales", 1000), ("items", 100), ("wanted", 3)] {
        let columns = format!("value % 100 AS item, value AS own FROM range({rows})");
        session.run(&format!("CREATE TABLE {name} AS SELECT {columns}")).await;
    }
    let items = "items.own IN (SELECT own FROM wanted)";
    for (test, rows, moves) in [
        (items.to_string(), 30, true),
        (format!("{items} AND items.item IN (SELECT own + 1 FROM wanted)"), 20, true),
        ("sales.own IN (SELECT own FROM wanted)".to_string(), 3, false),
    ] {
        let sql = format!("SELECT count(*) FROM sales JOIN items USING (item) WHERE {test}");
        let ran = session.run_on_gpu(&sql).await;
        assert!(ran.ids() == [rows] && has_moved(&ran) == moves, "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_semi_join_moves_though_only_its_subquery_has_schema_metadata() {
    let session = Session::gpu();
    for (name, rows) in [("a", 50), ("b", 10), ("c", 3)] {
        let batch = batch_of(&Vec::from_iter((0..rows).map(|id| [id, id % 10, 7].map(Some))));
        let metadata = (name == "c").then(|| ("pandas".to_string(), "{}".to_string()));
        let schema = batch.schema().as_ref().clone().with_metadata(metadata.into_iter().collect());
        session.register(name, vec![vec![batch.with_schema(Arc::new(schema)).unwrap()]]);
    }
    for columns in ["a.id, b.id AS j", "b.id, a.id AS j", "a.id, a.v"] {
        let joins = "a JOIN b ON a.k = b.k WHERE b.id IN (SELECT id FROM c)";
        let ran = session.run_on_gpu(&format!("SELECT {columns} FROM {joins}")).await;
        assert!(integers(&ran).len() == 15 && has_moved(&ran), "{}", ran.text());
    }
}
