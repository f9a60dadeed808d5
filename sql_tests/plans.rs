//! What the rule does to plans, and what EXPLAIN says of it.

use std::sync::Arc;

use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::physical_plan::displayable;
use insta::assert_snapshot;

use crate::support::random::Random;
use crate::support::{Session, agrees_with_stock};

fn session(placement: &str) -> Session {
    let session = Session::with(&[("gpu.placement", placement)]);
    let table = Random::new(1).table(&["Int32".parse().unwrap(), "Utf8".parse().unwrap()], 400);
    session.register("t", (0..4).map(|i| vec![table.slice(i * 100, 100)]).collect());
    session
}

/// Estimates depend on what else this process has run.
fn without_figures(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit() || c == '.', "")
}

/// The plan above the scan.
async fn plan(session: &Session, sql: &str) -> String {
    let text = displayable(session.plan(sql).await.unwrap().as_ref()).indent(false).to_string();
    text.lines().filter(|line| !line.contains("DataSourceExec")).collect::<Vec<_>>().join("\n")
}

#[tokio::test]
async fn one_gpu_sort_replaces_the_sorts_and_their_merge() {
    let sql = "SELECT id FROM t ORDER BY c0 DESC, c1 LIMIT 10 OFFSET 5";
    assert_snapshot!(plan(&session("never"), sql).await, @r"
    ProjectionExec: expr=[id@0 as id]
      GlobalLimitExec: skip=5, fetch=10
        SortPreservingMergeExec: [c0@1 DESC, c1@2 ASC NULLS LAST], fetch=15
          SortExec: TopK(fetch=15), expr=[c0@1 DESC, c1@2 ASC NULLS LAST], preserve_partitioning=[true]
    ");
    assert_snapshot!(plan(&session("always"), sql).await, @r"
    ProjectionExec: expr=[id@0 as id]
      GlobalLimitExec: skip=5, fetch=10
        GpuSortExec: expr=[c0@1 DESC, c1@2 ASC NULLS LAST], fetch=15
    ");
}

#[tokio::test]
async fn explain_says_why_work_stays_on_the_cpu() {
    let text = plan(&session("auto"), "SELECT * FROM t ORDER BY c0").await;
    // Another test may or may not have opened it.
    let opening = " (counting  ms to look for a GPU and open it, once a process)";
    assert_snapshot!(without_figures(&text).replace(opening, ""), @r"
    SortPreservingMergeExec: [c@ ASC NULLS LAST]
      OnCpuExec: the GPU would gain nothing on  rows:  ms on the GPU,  ms on the CPU
        SortExec: expr=[c@ ASC NULLS LAST], preserve_partitioning=[true]
    ");
}

#[tokio::test]
async fn unsupported_functions_stay_on_the_cpu_with_their_reason() {
    let session = session("always");
    let impostor = Arc::unwrap_or_clone(sum_udaf()).with_aliases(["total"]);
    session.0.register_udaf(impostor);
    for (sql, reason) in [
        ("SELECT total(c0) OVER (ORDER BY id) FROM t", "sum is a user-defined function"),
        (
            "SELECT approx_distinct(id) OVER (ORDER BY id) FROM t",
            "no approx_distinct of Int64 in a window",
        ),
        ("SELECT avg(DISTINCT c0) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t", "with DISTINCT"),
        ("SELECT mode(c0) OVER (ORDER BY id) FROM t", "only of a whole partition"),
        ("SELECT array_sort([[c0], [id]]) FROM t", "only of flat elements"),
    ] {
        session.set("gpu.placement", "always");
        let text = plan(&session, sql).await;
        assert!(
            text.lines().any(|line| line.contains("OnCpuExec") && line.contains(reason)),
            "{text}"
        );
        session.set("gpu.placement", "require");
        let error = session.error(sql).await;
        assert!(error.contains("cannot run on the GPU") && error.contains(reason), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn stacked_windows_and_a_final_sort_cross_the_link_once() {
    let session = session("require");
    let sql = "SELECT id, rank() OVER (PARTITION BY c1 ORDER BY c0) AS a, sum(c0) OVER (PARTITION BY c1) AS b,
               max(id * 3 % 11) OVER (ORDER BY id ROWS 2 PRECEDING) AS c FROM t ORDER BY a, id";
    let ran = agrees_with_stock(&session, sql).await;
    let text = ran.text();
    assert!(text.matches("presorted").count() == 1 && !text.contains("Repartition"), "{text}");

    let (up, down) = (ran.metrics("bytes_uploaded"), ran.metrics("bytes_downloaded"));
    assert!(up.len() == 4 && up[..3].iter().all(|bytes| *bytes < 1000), "{up:?} bytes up");
    assert!(
        down[0] >= 400 * 32 && down[1..].iter().all(|bytes| *bytes < 1000),
        "{down:?} bytes down"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn top_n_per_group_downloads_only_the_survivors() {
    let session = session("require");
    for (ranking, condition, beside) in [
        ("row_number", "<= 2", ""),
        ("rank", "= 1", ""),
        ("dense_rank", "< 3", ", count(*) OVER (PARTITION BY id % 3)"),
    ] {
        let sql = format!(
            "SELECT id{beside} FROM t QUALIFY {ranking}() OVER (PARTITION BY id % 3 ORDER BY c0, id) {condition}"
        );
        let ran = session.run_on_gpu(&sql).await;
        let (mut found, mut expected) = (ran.ids(), session.stock().run(&sql).await.ids());
        found.sort();
        expected.sort();
        assert_eq!(found, expected);
        assert!(
            !ran.text().contains("FilterExec") && ran.metric("bytes_downloaded") < 600,
            "{}",
            ran.text()
        );
    }
}

#[tokio::test]
async fn the_rule_leaves_its_own_output_as_it_is() {
    for placement in ["auto", "always"] {
        let session = session(placement);
        let state = session.0.state();
        let rule =
            state.physical_optimizers().iter().find(|rule| rule.name() == "GpuSorts").unwrap();
        let once = session.plan("SELECT * FROM t ORDER BY c0").await.unwrap();
        let twice = rule.optimize(Arc::clone(&once), state.config_options()).unwrap();
        let text = |plan| without_figures(&displayable(plan).indent(false).to_string());
        assert_eq!(text(once.as_ref()), text(twice.as_ref()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_gpu_operator_hands_its_rows_to_the_next_on_the_device() {
    let session = session("require");
    let sql = "SELECT c1, id FROM (SELECT * FROM t ORDER BY c0, id LIMIT 300) ORDER BY c1, id DESC";
    let ran = agrees_with_stock(&session, sql).await;
    assert!(ran.text().contains("ProjectionExec"), "{}", ran.text());

    // Only a few counts and pointers cross the link between the two.
    let ([upper_up, lower_up], [upper_down, lower_down]) = (
        ran.metrics("bytes_uploaded").try_into().unwrap(),
        ran.metrics("bytes_downloaded").try_into().unwrap(),
    );
    assert!(upper_up < 500 && lower_up > 400 * 28, "{upper_up} and {lower_up} bytes up");
    assert!(lower_down < 500 && upper_down > 300 * 12, "{upper_down} and {lower_down} bytes down");
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_analyze_shows_bytes_and_stages() {
    let ran = session("require").run("EXPLAIN ANALYZE SELECT * FROM t ORDER BY c0").await;
    let text = pretty_format_batches(&ran.batches).unwrap().to_string();
    let line = text.lines().find(|line| line.contains("GpuSortExec")).unwrap();
    for metric in [
        "output_rows=400",
        "bytes_uploaded=",
        "bytes_downloaded=",
        "upload_time=",
        "device_time=",
        "download_time=",
        "predicted_time=",
    ] {
        assert!(line.contains(metric), "{line}");
    }
}
