//! Filters, projections and keys that the device evaluates, against stock DataFusion.

mod choices;
mod dates;
mod guarded;
mod math;
mod strings;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;

use crate::support::random::{Random, flat_types, types};
use crate::support::{Ran, Session, assert_same};

/// The rows of `t`, on the device. No filter moves below the limit, nor a projection that widens.
const ON_DEVICE: &str = "(SELECT * FROM t ORDER BY id % 7, id LIMIT 100000)";
const ROWS: usize = 300;

const NUMBERS: [&str; 14] = [
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "Float32",
    "Float64",
    "Decimal32(9, 2)",
    "Decimal64(18, 4)",
    "Decimal128(15, 2)",
    "Decimal128(38, 10)",
];
const COMPARISONS: [&str; 8] =
    ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"];

fn session(random: &mut Random, types: &[DataType]) -> Session {
    let session = Session::gpu();
    session.register("t", vec![vec![random.table(types, ROWS)]]);
    session
}

fn projecting(expression: &str) -> String {
    format!("SELECT {expression} AS v, * FROM {ON_DEVICE} ORDER BY v, id DESC")
}

fn filtering(predicate: &str) -> String {
    format!("SELECT * FROM {ON_DEVICE} WHERE {predicate} ORDER BY id DESC")
}

/// Checks that `sql` gives what the CPU gives, and returns that unless it is an error.
async fn check(session: &Session, sql: &str) -> Option<Ran> {
    let (cpu, ran) = (session.cpu(), session.try_run(sql).await);
    let mut expected = cpu.try_run(sql).await;
    if ran.is_ok() && expected.is_err() {
        // Only a row at a time does DataFusion skip every needless right side of AND and OR.
        cpu.set("datafusion.execution.batch_size", 1);
        expected = cpu.try_run(sql).await;
    }
    match (ran, expected) {
        (Ok(ran), Ok(cpu)) => {
            assert_same(&ran.rows(), &cpu.rows(), sql);
            Some(ran)
        }
        (ran, cpu) => {
            let [ran, cpu] = [ran, cpu].map(|outcome| outcome.err().map(|error| error.to_string()));
            assert_eq!(ran, cpu, "{sql}");
            None
        }
    }
}

fn was_on_device(ran: &Ran) -> bool {
    ran.metric("rows_evaluated_on_gpu") >= ROWS && ran.metric("rows_evaluated_on_cpu") == 0
}

async fn check_on_device(session: &Session, sql: &str) -> Ran {
    let ran = check(session, sql).await.unwrap_or_else(|| panic!("{sql} failed"));
    assert!(was_on_device(&ran), "{sql}\n{}", ran.text());
    ran
}

/// Checks each query, and that the device alone evaluated at least `percent` of them.
async fn check_most(cases: impl IntoIterator<Item = (Session, String)>, percent: usize) {
    let (mut all, mut on_device) = (0, 0);
    for (session, sql) in cases {
        all += 1;
        on_device += check(&session, &sql).await.iter().filter(|ran| was_on_device(ran)).count();
    }
    assert!(100 * on_device >= percent * all, "{on_device} of {all} ran on the device");
}

#[tokio::test(flavor = "multi_thread")]
async fn comparisons_of_every_flat_type() {
    let mut random = Random::new(1);
    let dictionaries = types(&["Dictionary(Int32, Utf8)", "Dictionary(Int8, Int64)"]);
    for data_type in flat_types().into_iter().skip(1).chain(dictionaries) {
        // One array, so that both columns have the same style of values, and often the same value.
        let table = random.table(std::slice::from_ref(&data_type), ROWS + 1);
        let (id, values) = (table.column(0), table.column(1));
        let columns = [("id", id, 0), ("a", values, 0), ("b", values, 1)];
        let columns = columns.map(|(name, array, start)| (name, array.slice(start, ROWS), true));
        let session = Session::gpu();
        let table = RecordBatch::try_from_iter_with_nullable(columns);
        session.register("t", vec![vec![table.unwrap()]]);

        let tests = COMPARISONS.map(|comparison| format!("(a {comparison} b)"));
        let tests = format!("{}, a IS NULL, b IS NOT NULL, a IN (b, a)", tests.join(", "));
        let names = (1..=COMPARISONS.len() + 3).map(|column| column.to_string());
        let order = names.collect::<Vec<_>>().join(", ");
        let sql = format!("SELECT {tests}, id FROM {ON_DEVICE} ORDER BY {order}, id");
        check_on_device(&session, &sql).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_and_prefixes() {
    let mut random = Random::new(2);
    for text in ["Utf8", "LargeUtf8", "Utf8View", "Dictionary(Int32, Utf8)"].repeat(2) {
        let session = session(&mut random, &types(&[text, "Int32", "Float64", "Null", "Date32"]));
        for predicate in [
            "c0 = 'a' OR c0 > 'aaaaaaaaaaaaab' OR c3 IS NOT NULL",
            "c0 LIKE 'a%' AND c0 NOT LIKE 'aaaaaaaaaaaaa%' OR starts_with(c0, '\u{ff}_')",
            "c0 IN ('', 'a', 'b', 'ab', 'aaaaaaaab', NULL)",
            "c0 NOT IN ('', 'a', 'b', 'aaaaaaaaaaab') AND c1 NOT IN (0, 1, -1, 32, 3)",
            "(c1 NOT IN (0, 1, -1, 32, NULL)) IS NULL",
            "c2 IN (0.0, 1.0, 2.0, 'NaN'::DOUBLE, 'inf'::DOUBLE) OR c2 BETWEEN -1.0 AND -0.0",
            "c4 BETWEEN DATE '1969-12-31' AND DATE '1970-02-02'",
        ] {
            check_on_device(&session, &filtering(predicate)).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn casts_between_all_numbers() {
    let (mut random, mut cases) = (Random::new(3), Vec::new());
    for from in types(&NUMBERS) {
        // Arrow panics where it narrows a decimal that exceeds its declared precision.
        for to in NUMBERS.map(|to| to.replace("(18, 4)", "(12, 3)")) {
            let session = session(&mut random, std::slice::from_ref(&from));
            let cast = random.pick(&["arrow_cast", "arrow_try_cast"]);
            cases.push((session, projecting(&format!("{cast}(c0, '{to}')"))));
        }
    }
    check_most(cases, 70).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn arithmetic_in_every_type() {
    let (mut random, mut cases) = (Random::new(4), Vec::new());
    for name in NUMBERS.repeat(2) {
        for expression in ["c0 + c1", "c0 - c1", "c0 * c1", "c0 / nonzero", "c0 % nonzero", "-c0"] {
            let session = session(&mut random, &types(&[name, name]));
            let divisor = random.pick(&["c1".to_string(), format!("arrow_cast(7, '{name}')")]);
            cases.push((session, projecting(&expression.replace("nonzero", &divisor))));
        }
    }
    check_most(cases, 70).await;
}

fn number(random: &mut Random, depth: usize) -> String {
    let mut part = || number(random, depth.saturating_sub(1));
    let [a, b] = if depth == 0 { Default::default() } else { [part(), part()] };
    match if depth == 0 { random.below(3) } else { random.below(10) } {
        0 | 1 => format!("c{}", random.below(3)),
        2 => {
            random.pick(&["0", "-1", "3", "100", "0.5", "2.50::DECIMAL(4, 2)", "NULL"]).to_string()
        }
        3 => format!("TRY_CAST({a} AS {})", random.pick(&["INT", "DOUBLE", "DECIMAL(20, 1)"])),
        _ => format!("({a} {} {b})", random.pick(&["+", "+", "-", "-", "*", "*", "/", "%"])),
    }
}

fn predicate(random: &mut Random, depth: usize) -> String {
    let (column, value) = (format!("c{}", random.below(3)), number(random, 1));
    match random.below(if depth == 0 { 4 } else { 9 }) {
        0 | 1 => format!("({column} {} {value})", random.pick(&COMPARISONS)),
        2 => format!("({value} IS NULL)"),
        3 => "c3".to_string(),
        4 => format!("(NOT {})", predicate(random, depth - 1)),
        _ => {
            let (a, b) = (predicate(random, depth - 1), predicate(random, depth - 1));
            format!("({a} {} {b})", random.pick(&["AND", "OR"]))
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn random_expressions() {
    let mut random = Random::new(5);
    let case = |round| {
        let [a, b, c] = [(); 3].map(|()| random.pick(&NUMBERS).replace("Decimal64", "Decimal128"));
        let session = session(&mut random, &types(&[&a, &b, &c, "Boolean", "Utf8View"]));
        let sql = match round % 3 {
            0 => projecting(&format!("c0 + {}", number(&mut random, 2))),
            1 => projecting(&predicate(&mut random, 3)),
            _ => filtering(&predicate(&mut random, 3)),
        };
        (session, sql)
    };
    check_most((0..150).map(case), 60).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_expressions_of_analysts() {
    let session = session(&mut Random::new(9), &[]);
    let columns =
        "id, DATE '1994-11-20' + CAST(id AS INT) AS day, CAST(id * 9.5 AS DECIMAL(15, 2)) AS price,
        CAST(id % 11 / 100.0 AS DECIMAL(15, 2)) AS discount, CAST(id AS DECIMAL(38, 4)) AS total,
        arrow_cast(id || ' Special PROMO requests', 'Utf8View') AS note";
    let orders = session.cpu().run(&format!("SELECT {columns} FROM t")).await.batches;
    session.0.deregister_table("t").unwrap();
    session.register("t", vec![orders]);
    for expression in [
        "date_trunc('month', day)",
        "extract(year FROM day) * 100 + extract(month FROM day)",
        "CASE WHEN day > DATE '1995-01-01' + INTERVAL '3' MONTH THEN day + INTERVAL '90 days' END",
        "price * (1 - discount) * (1 + discount) - coalesce(price, 0)",
        "CASE WHEN note LIKE '1%PROMO%' THEN price * (1 - discount) ELSE 0 END",
        "100.00 * total / (total + 1) > 0.2 * price",
        "CAST(total / (price + 1) AS DECIMAL(12, 2))",
        "note NOT LIKE '%Special%requests%' OR lower(note) LIKE '%7 special%'",
        "substring(note FROM 1 FOR 2) IN ('13', '31', '23', '29', '30', '18', '17')",
    ] {
        check_on_device(&session, &projecting(expression)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_host_decides_whether_a_doubtful_row_fails() {
    let session = session(&mut Random::new(6), &[]);
    let error = session.error(&filtering("1000 / id > 5")).await;
    assert!(error.contains("Divide by zero"), "{error}");

    let guarded = check_on_device(&session, &filtering("id > 0 AND 1000 / id < 5")).await;
    assert_eq!(guarded.ids().len(), 99);

    // Which NaN this gives is up to the host's library.
    let unsure = check(&session, &projecting("1.5 % CAST(id AS DOUBLE)")).await.unwrap();
    assert_eq!(unsure.metric("rows_evaluated_on_cpu"), ROWS);
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_stay_on_the_device_through_keys_and_arguments() {
    let session = session(&mut Random::new(7), &types(&["Decimal128(15, 2)", "Int32", "Utf8"]));
    let window =
        "max(CAST(c0 AS DOUBLE)) FILTER (WHERE c1 > 0) OVER (PARTITION BY c1 % 3 ORDER BY id)";
    for sql in [
        format!("SELECT * FROM {ON_DEVICE} ORDER BY c1 * 2, c2, -id"),
        format!("SELECT id, {window} FROM {ON_DEVICE} ORDER BY id"),
        format!("SELECT c1 % 5 AS k, median(c1 * 2) FROM {ON_DEVICE} GROUP BY k ORDER BY k"),
        "SELECT * FROM (SELECT id, lag(c1) OVER (ORDER BY c2, id) AS v FROM t) WHERE id < 9 OR v > 0 ORDER BY id".to_string(),
    ] {
        let ran = check_on_device(&session, &sql).await;
        let lowest = *ran.metrics("bytes_downloaded").last().unwrap();
        assert!(lowest < 1000, "{lowest} bytes came down from the first operator of {sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_shows_what_the_device_evaluates() {
    let session = session(&mut Random::new(8), &types(&["Int64", "Utf8"]));
    let sql = format!("SELECT c0 + 1 AS v FROM {ON_DEVICE} WHERE id < 50 ORDER BY v, id * 2");
    let ran = check_on_device(&session, &sql).await;
    assert_eq!(ran.metrics("rows_evaluated_on_gpu"), [50, 50, ROWS]);
    insta::assert_snapshot!(ran.text(), @r"
    ProjectionExec: expr=[v@0 as v]
      GpuSortExec: expr=[v@0 ASC NULLS LAST, id@1 * 2 ASC NULLS LAST], computes=[id@1 * 2]
        GpuProjectionExec: expr=[c0@1 + 1 as v, id@0 as id]
          GpuFilterExec: id@0 < 50
            GpuSortExec: expr=[id@0 % 7 ASC NULLS LAST, id@0 ASC NULLS LAST], fetch=100000
              DataSourceExec: partitions=1, partition_sizes=[1]
    ");

    let ran = check(&session, &filtering("reverse(c1) = 'A'")).await.unwrap();
    assert!(ran.text().contains(" FilterExec") && ran.metric("rows_evaluated_on_gpu") == 0);
}
