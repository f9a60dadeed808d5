//! DataFusion's own sqllogictest files under `gpu.placement = always`: each query must give what
//! stock gives. `sql_tests/datafusion-suite` fetches the files and starts this.

use std::collections::BTreeMap;

use sqllogictest::{DefaultColumnType, Record, SortMode};

use crate::slt::cells;
use crate::support::{Ran, Session};

const FILES: [&str; 13] = [
    "window",
    "order",
    "topk",
    "window_topn",
    "qualify",
    "distinct_on",
    "limit",
    "array/array_sort",
    "window_limits",
    "window_topk_pushdown",
    "lead_lag_extreme_offsets",
    "subquery_sort",
    "negative_zero",
];

/// Lines of `file:line reason`, for the queries whose results differ with good reason.
const EXCEPTIONS: &str = include_str!("datafusion_exceptions.txt");

#[derive(Default)]
struct Tally {
    queries: usize,
    sorting: usize,
    on_gpu: usize,
    /// Those that fail on stock too, most of them by design.
    both_fail: usize,
    excepted: usize,
    /// Why those that sort did not all run on the GPU.
    reasons: Vec<String>,
    failures: Vec<String>,
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs DataFusion's test files: run sql_tests/datafusion-suite"]
async fn agrees_with_stock() {
    std::env::set_current_dir(std::env::var("DATAFUSION_SUITE").unwrap()).unwrap();
    println!(
        "| file | queries | that sort | all on the GPU | fail on stock too | excepted |\n|---|--:|--:|--:|--:|--:|"
    );
    let (mut failures, mut on_cpu) = (Vec::new(), BTreeMap::new());
    for file in FILES {
        let Tally { queries, sorting, on_gpu, both_fail, excepted, reasons, failures: more } =
            run_file(file).await;
        println!("| {file} | {queries} | {sorting} | {on_gpu} | {both_fail} | {excepted} |");
        failures.extend(more);
        reasons.into_iter().for_each(|reason| *on_cpu.entry(reason).or_insert(0) += 1);
        if matches!(file, "window" | "order") && on_gpu * 10 <= sorting * 9 {
            failures.push(format!("{file}: too few queries ran on the GPU"));
        }
    }
    on_cpu.iter().for_each(|(reason, count)| println!("{count} on the CPU: {reason}"));
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

async fn run_file(file: &str) -> Tally {
    let (session, mut tally) = (Session::with(&[("gpu.placement", "always")]), Tally::default());
    for record in
        sqllogictest::parse_file::<DefaultColumnType>(format!("test_files/{file}.slt")).unwrap()
    {
        let (sql, line, sort_mode) = match record {
            Record::Statement { sql, .. } => {
                let _ = session.try_run(&sql).await; // Some are meant to fail.
                continue;
            }
            Record::Query {
                sql,
                loc,
                expected: sqllogictest::QueryExpect::Results { sort_mode, .. },
                ..
            } => (sql, loc.line(), sort_mode),
            Record::Query { sql, loc, .. } => (sql, loc.line(), None),
            _ => continue,
        };
        let text = sql.trim_start().to_uppercase();
        if ["EXPLAIN", "INSERT", "COPY", "CREATE", "SHOW"].iter().any(|word| text.starts_with(word))
        {
            if !text.starts_with("EXPLAIN") {
                let _ = session.try_run(&sql).await;
            }
            continue;
        }
        let place = format!("{file}:{line} ");
        let is_excepted = EXCEPTIONS.lines().any(|exception| exception.starts_with(&place));
        match tally.compare(&session, &sql, sort_mode).await {
            Err(_) if is_excepted => tally.excepted += 1,
            Err(difference) => tally.failures.push(format!("{place}{sql}\n{difference}")),
            Ok(()) => {}
        }
    }
    tally
}

impl Tally {
    async fn compare(
        &mut self,
        session: &Session,
        sql: &str,
        sort_mode: Option<SortMode>,
    ) -> Result<(), String> {
        let (found, expected) =
            match (session.try_run(sql).await, session.stock().try_run(sql).await) {
                (Ok(found), Ok(expected)) => (found, expected),
                (Err(_), Err(_)) => {
                    self.both_fail += 1;
                    return Ok(());
                }
                (Err(error), _) => return Err(format!("fails: {error}")),
                (_, Err(error)) => return Err(format!("succeeds where stock says: {error}")),
            };
        let plan = found.text();
        self.queries += 1;
        if plan.contains("Gpu") || plan.contains("OnCpuExec") {
            self.sorting += 1;
            let notes = plan.lines().filter_map(|line| line.split_once("OnCpuExec: "));
            self.reasons.extend(notes.take(1).map(|(_, reason)| reason.to_string()));
            self.on_gpu +=
                usize::from(!plan.contains("OnCpuExec") && found.metric("cpu_fallbacks") == 0);
        }
        let rows =
            |ran: &Ran| -> Vec<_> { ran.batches.iter().flat_map(cells).map(rounded).collect() };
        let (mut rows, mut expected_rows) = (rows(&found), rows(&expected));
        if rows == expected_rows {
            return Ok(());
        }
        let difference = format!("gives {rows:?}\n  not {expected_rows:?}");
        rows.sort();
        expected_rows.sort();
        let may_reorder = sort_mode.is_some_and(|mode| mode != SortMode::NoSort);
        if may_reorder && rows == expected_rows { Ok(()) } else { Err(difference) }
    }
}

/// Floats to 12 significant digits, about as DataFusion's own runner has them.
fn rounded(row: Vec<String>) -> Vec<String> {
    let round = |cell: String| match cell.parse::<f64>() {
        Ok(number) if cell.contains('.') => format!("{number:.11e}"),
        _ => cell,
    };
    row.into_iter().map(round).collect()
}
