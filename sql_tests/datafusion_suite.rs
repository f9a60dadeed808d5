//! DataFusion's own sqllogictest files under `gpu.placement = always`: each query must give what
//! stock gives. `sql_tests/datafusion-suite` fetches the files and starts this.

use std::collections::BTreeMap;

use datafusion::error::DataFusionError;
use futures::future::join_all;
use sqllogictest::{DefaultColumnType, QueryExpect, Record, SortMode, StatementExpect, parse_file};

use crate::slt::cells;
use crate::support::{Ran, Session};

/// What a file must reach, so that the suite cannot pass by failing or by avoiding the GPU.
struct Floor {
    file: &'static str,
    /// The queries that both sessions answer.
    answered: usize,
    /// Those of them whose sorts, windows, groups and joins all run on the GPU.
    on_gpu: usize,
}

const fn floor(file: &'static str, answered: usize, on_gpu: usize) -> Floor {
    Floor { file, answered, on_gpu }
}

const FLOORS: &[Floor] = &[
    floor("window", 282, 265),
    floor("order", 71, 61),
    floor("topk", 10, 10),
    floor("window_topn", 29, 29),
    floor("qualify", 19, 19),
    floor("distinct_on", 26, 26),
    floor("limit", 43, 12),
    floor("array/array_sort", 30, 5),
    floor("window_limits", 30, 30),
    floor("window_topk_pushdown", 2, 2),
    floor("lead_lag_extreme_offsets", 6, 6),
    floor("subquery_sort", 4, 4),
    floor("negative_zero", 22, 2),
    floor("aggregate", 781, 540),
    floor("group_by", 415, 400),
    floor("group", 25, 25),
    floor("grouping", 28, 24),
    floor("array_agg", 56, 54),
    floor("joins", 169, 150),
    floor("join_only", 88, 85),
    floor("subquery", 113, 90),
    floor("null_aware_anti_join", 24, 24),
    floor("join_is_not_distinct_from", 7, 7),
    floor("intersection", 4, 2),
    floor("scalar", 269, 6),
    floor("expr", 372, 12),
    floor("case", 87, 2),
    floor("math", 118, 9),
    floor("decimal", 156, 29),
];

/// Lines of `file:line reason`, for the records whose outcomes differ with good reason.
const EXCEPTIONS: &str = include_str!("datafusion_exceptions.txt");

#[derive(Default)]
struct Tally {
    answered: usize,
    sorting: usize,
    on_gpu: usize,
    /// The records that should succeed but fail on stock too, for want of a table or a function that
    /// DataFusion's own runner adds.
    unavailable: usize,
    excepted: usize,
    /// Why the queries that sort, group or join did not all run on the GPU.
    reasons: Vec<String>,
    failures: Vec<String>,
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs DataFusion's test files: run sql_tests/datafusion-suite"]
async fn agrees_with_stock() {
    std::env::set_current_dir(std::env::var("DATAFUSION_SUITE").unwrap()).unwrap();
    let chosen = std::env::var("DATAFUSION_FILES").unwrap();
    let files: Vec<_> = match chosen.trim() {
        "" => FLOORS.iter().map(|floor| floor.file).collect(),
        chosen => chosen.split_whitespace().collect(),
    };
    println!(
        "| file | answered | that sort, group or join | all on the GPU | fail on stock too | excepted |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let (mut failures, mut on_cpu) = (Vec::new(), BTreeMap::new());
    let tallies = join_all(files.iter().map(|file| run_file(file))).await;
    for (file, tally) in files.into_iter().zip(tallies) {
        let Tally { answered, sorting, on_gpu, unavailable, excepted, reasons, failures: more } =
            tally;
        println!("| {file} | {answered} | {sorting} | {on_gpu} | {unavailable} | {excepted} |");
        failures.extend(more);
        reasons.into_iter().for_each(|reason| *on_cpu.entry(reason).or_insert(0) += 1);
        let floor = FLOORS.iter().find(|floor| floor.file == file);
        if floor.is_some_and(|floor| answered < floor.answered || on_gpu < floor.on_gpu) {
            failures.push(format!("{file}: too few queries were answered, or ran on the GPU"));
        }
    }
    on_cpu.iter().for_each(|(reason, count)| println!("{count} on the CPU: {reason}"));
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

async fn run_file(file: &str) -> Tally {
    let (session, mut tally) = (Session::with(&[("gpu.placement", "always")]), Tally::default());
    for record in parse_file::<DefaultColumnType>(format!("test_files/{file}.slt")).unwrap() {
        let (sql, line, should_fail, sort_mode) = match record {
            Record::Statement { sql, loc, expected, .. } => {
                (sql, loc.line(), matches!(expected, StatementExpect::Error(_)), None)
            }
            Record::Query {
                sql, loc, expected: QueryExpect::Results { sort_mode, .. }, ..
            } => (sql, loc.line(), false, sort_mode),
            Record::Query { sql, loc, .. } => (sql, loc.line(), true, None),
            _ => continue,
        };
        let text = sql.trim_start().to_uppercase();
        let starts_with = |words: &[&str]| words.iter().any(|word| text.starts_with(word));
        let outcome = if starts_with(&["EXPLAIN", "SHOW"]) {
            continue;
        } else if starts_with(&["SELECT", "WITH", "VALUES", "FROM", "("]) {
            tally.compare(&session, &sql, should_fail, sort_mode).await
        } else {
            tally.execute(&session, &sql, should_fail).await
        };
        let place = format!("{file}:{line} ");
        let is_excepted = EXCEPTIONS.lines().any(|exception| exception.starts_with(&place));
        match outcome {
            Err(_) if is_excepted => tally.excepted += 1,
            Err(difference) => tally.failures.push(format!("{place}{sql}\n{difference}")),
            Ok(()) => {}
        }
    }
    tally
}

impl Tally {
    /// A statement changes the tables that both sessions share, so stock only gets one that failed.
    async fn execute(
        &mut self,
        session: &Session,
        sql: &str,
        should_fail: bool,
    ) -> Result<(), String> {
        match session.try_run(sql).await {
            Err(error) if !should_fail && session.stock().try_run(sql).await.is_ok() => {
                return Err(format!("fails: {error}"));
            }
            Err(_) => self.unavailable += usize::from(!should_fail),
            Ok(_) => {}
        }
        Ok(())
    }

    async fn compare(
        &mut self,
        session: &Session,
        sql: &str,
        should_fail: bool,
        sort_mode: Option<SortMode>,
    ) -> Result<(), String> {
        let (found, expected) =
            match (session.try_run(sql).await, session.stock().try_run(sql).await) {
                (Ok(found), Ok(expected)) => (found, expected),
                (Err(ours), Err(stock)) if is_internal(&ours) && !is_internal(&stock) => {
                    return Err(format!("fails with {ours}\n  not with {stock}"));
                }
                (Err(_), Err(_)) => {
                    self.unavailable += usize::from(!should_fail);
                    return Ok(());
                }
                (Err(error), _) => return Err(format!("fails: {error}")),
                (_, Err(error)) => return Err(format!("succeeds where stock says: {error}")),
            };
        let plan = found.text().replace("OnCpuExec: feeds the GPU", "");
        self.answered += 1;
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
        let reorders = ["GpuAggregateExec", "GpuGroupSortExec", "JoinExec"];
        let may_reorder = sort_mode.is_some_and(|mode| mode != SortMode::NoSort)
            || (reorders.iter().any(|operator| plan.contains(operator)) && !is_ordered(sql));
        if may_reorder && rows == expected_rows { Ok(()) } else { Err(difference) }
    }
}

/// Whether `sql` has an ORDER BY outside all parentheses.
fn is_ordered(sql: &str) -> bool {
    let mut depth = 0;
    let is_outermost = |letter: &char| {
        depth += i32::from(*letter == '(') - i32::from(*letter == ')');
        depth == 0
    };
    String::from_iter(sql.chars().filter(is_outermost)).to_uppercase().contains("ORDER BY")
}

fn is_internal(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::Internal(_))
}

/// Floats to 12 significant digits, about as DataFusion's own runner has them.
fn rounded(row: Vec<String>) -> Vec<String> {
    let round = |cell: String| match cell.parse::<f64>() {
        Ok(number) if cell.contains('.') => format!("{number:.11e}"),
        _ => cell,
    };
    row.into_iter().map(round).collect()
}
