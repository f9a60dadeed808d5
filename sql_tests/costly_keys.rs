//! GROUP BY a regular expression, for which the GPU first groups by the strings that it reads.

use datafusion::arrow::array::RecordBatch;

use crate::support::emulator::isolated;
use crate::support::random::Random;
use crate::support::{Session, agrees_with_stock};
use crate::windows::numbers;

const HOST: &str = r"regexp_replace(url, '^https?://([^/]+)/.*$', '\1')";

/// A session whose table `visits` has 2,000 rows, with at most 40 addresses and a null.
async fn visits() -> Session {
    let (session, _) = numbers(&mut Random::new(1), 2000, &[]);
    let sql = "SELECT id, k, n, 'http://site' || (k % 4) || '.example/' || k AS url FROM t";
    let rows: Vec<RecordBatch> = session.stock().run(sql).await.batches;
    session.register("visits", Vec::from_iter(rows.into_iter().map(|batch| vec![batch])));
    session
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cpu_sees_each_distinct_string_once() {
    let session = visits().await;
    let calls = "count(*), count(n), sum(n), avg(n / 4.0), avg(n::DECIMAL(9, 2)), min(url), \
                 bit_xor(n), max(id) FILTER (WHERE n > 0)";
    for partitions in [1, 4] {
        session.set("datafusion.execution.target_partitions", partitions);
        for (keys, most_groups) in [
            (HOST.to_string(), 41),
            (format!("id % 2, {HOST}"), 82),
            (format!("url ~ '[12]$', url, {HOST}"), 41),
        ] {
            let sql = format!("SELECT {keys}, {calls} FROM visits GROUP BY {keys} ORDER BY {keys}");
            let ran = agrees_with_stock(&session, &sql).await;
            assert!(ran.text().contains("group_by=[url@"), "{}", ran.text());
            assert_eq!(ran.metric("rows_aggregated_on_gpu"), 2000);
            let groups = ran.metrics("output_rows").into_iter().filter(|rows| *rows < 2000).max();
            assert!(groups.unwrap() <= most_groups, "{}", ran.text());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn limits_subqueries_and_empty_inputs_keep_their_answers() {
    let session = visits().await;
    for sql in [
        format!("SELECT {HOST}, max(id) FROM visits GROUP BY 1 ORDER BY max(id) DESC LIMIT 3"),
        format!(
            "SELECT host, sum(twice), count(*) FILTER (WHERE twice > 9) \
             FROM (SELECT n * 2 AS twice, {HOST} AS host FROM visits) GROUP BY 1 ORDER BY 1"
        ),
        format!("SELECT DISTINCT {HOST} FROM visits ORDER BY 1 LIMIT 3"),
        format!("SELECT {HOST}, count(*) FROM visits GROUP BY 1 HAVING count(*) > 200 ORDER BY 1"),
        format!("SELECT {HOST}, count(*) FROM visits WHERE id % 2 = 2 GROUP BY 1 ORDER BY 1"),
    ] {
        assert!(session.check(&sql).await.text().contains("group_by=[url@"), "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn other_groupings_are_left_whole() {
    let session = visits().await;
    for sql in [
        format!(
            "SELECT {HOST}, count(DISTINCT n), median(k / 1.0) FROM visits GROUP BY 1 ORDER BY 1"
        ),
        format!("SELECT {HOST}, max({HOST}) FROM visits GROUP BY 1 ORDER BY 1"),
        format!("SELECT {HOST}, count(*) FROM visits GROUP BY ROLLUP ({HOST}) ORDER BY 1, 2"),
        "SELECT n::VARCHAR ~ '[12]$', count(*) FROM visits GROUP BY 1 ORDER BY 1".to_string(),
    ] {
        let text = agrees_with_stock(&session, &sql).await.text();
        assert!(!text.contains("PartialReduce"), "{text}");
    }
}

#[test]
fn a_query_that_would_not_open_the_gpu_groups_once() {
    isolated("costly_keys::a_query_that_would_not_open_the_gpu_groups_once", &[], async {
        let session = visits().await;
        session.set("gpu.placement", "auto");
        let sql = format!("SELECT {HOST}, count(*) FROM visits WHERE n > 0 GROUP BY 1 ORDER BY 1");
        let ran = session.check(&sql).await;
        assert!(!ran.used_the_gpu() && !ran.text().contains("PartialReduce"), "{}", ran.text());
    });
}
