//! `CASE` and its relatives, lists, and the constants of one execution.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};

use super::guarded::{Comparison, table_of};
use super::{ROWS, check, check_on_device, filtering, projecting, session};
use crate::support::random::{Random, flat_types, types};

#[tokio::test(flavor = "multi_thread")]
async fn choices_of_every_flat_type() {
    let (mut random, mut comparison) = (Random::new(11), Comparison::default());
    let dictionaries = types(&["Dictionary(Int32, Utf8)"]);
    for data_type in flat_types().into_iter().skip(1).chain(dictionaries) {
        let values = random.array(&data_type, ROWS + 2);
        let columns = [0, 1, 2].map(|start| values.slice(start, ROWS));
        let table = table_of(columns.into_iter().chain([random.array(&DataType::Boolean, ROWS)]));
        let mut expressions = vec![
            "CASE WHEN c3 THEN c0 WHEN id % 3 = 0 THEN c1 WHEN c0 < c1 THEN NULL ELSE c2 END",
            "CASE WHEN NOT c3 THEN c0 END",
            "coalesce(c0, c1, c2)",
            "greatest(c0, c1, c2)",
            "least(c0, c1)",
        ];
        if data_type != DataType::Float16 {
            expressions.extend([
                "CASE c0 WHEN c1 THEN 'a' WHEN c2 THEN 'another string' END",
                "nullif(c0, c1)",
            ]);
        }
        comparison.check_all(&table, &expressions).await;
    }
    comparison.finish(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_branch_that_is_taken_can_fail() {
    let session = session(&mut Random::new(12), &types(&["Utf8"]));
    for (value, error) in [
        ("1000 / id", "Divide by zero"),
        ("upper(substr('a few letters', 2, id - 1)) || 'x'", "negative count"),
        ("CAST(7 AS DECIMAL(50, 2)) / CAST(id AS DECIMAL(50, 2)) * 2", "Divide by zero"),
    ] {
        check_on_device(&session, &projecting(&format!("CASE WHEN id > 0 THEN {value} END"))).await;
        let test = format!("id = 0 OR ({value}) IS NULL");
        check_on_device(&session, &projecting(&test)).await;
        let failing =
            session.error(&projecting(&format!("CASE WHEN id < 9 THEN {value} END"))).await;
        assert!(failing.contains(error), "{failing}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_branch_that_does_not_suit_its_type_fails_as_on_the_cpu() {
    let session = session(&mut Random::new(17), &types(&["Time64(ns)"]));
    for expression in [
        "CASE WHEN id < 0 THEN 0 ELSE date_part('year', c0) END",
        "CASE WHEN id < 0 THEN 0 WHEN date_part('month', c0) = 1 THEN 1 END",
    ] {
        assert!(check(&session, &projecting(expression)).await.is_none(), "{expression}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn long_lists() {
    let session = session(&mut Random::new(13), &[]);
    let list =
        |count: usize, item: fn(usize) -> String| Vec::from_iter((0..count).map(item)).join(", ");
    for (subject, items, found) in [
        ("id", list(5000, |i| (3 * i).to_string()), 100),
        ("id - 150", list(40, |i| format!("-{}", 2 * i)) + ", NULL, id - 149", 40),
        ("id / 4.0", list(600, |i| format!("{i}.5")), 75),
        ("CAST(id AS DECIMAL(60, 1))", list(30, |i| (10 * i).to_string()), 30),
        ("'item number ' || id", list(900, |i| format!("'item number {}'", 2 * i + 1)), 150),
    ] {
        let ran = check_on_device(&session, &filtering(&format!("({subject}) IN ({items})"))).await;
        assert_eq!(ran.ids().len(), found, "{subject}");
        check_on_device(&session, &projecting(&format!("({subject}) NOT IN ({items})"))).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn scalar_subqueries_are_constants() {
    let session = session(&mut Random::new(14), &[]);
    for (predicate, found) in [
        ("id > (SELECT max(id) FROM t) * 2 / 3", 100),
        ("id < 5 OR id > (SELECT id FROM t WHERE id < 0)", 5),
        ("CAST(id AS VARCHAR) LIKE (SELECT min(id) || '%' FROM t WHERE id > 28)", 11),
    ] {
        assert_eq!(check_on_device(&session, &filtering(predicate)).await.ids().len(), found);
    }
    let error = session.error(&filtering("id > 1 / (SELECT min(id) FROM t)")).await;
    assert!(error.contains("Divide by zero"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_users_function_is_not_the_stock_one_of_its_name() {
    let session = session(&mut Random::new(15), &[]);
    let identity = Arc::new(|arguments: &[ColumnarValue]| Ok(arguments[0].clone()));
    let number = DataType::Int64;
    session.0.register_udf(create_udf(
        "abs",
        vec![number.clone()],
        number,
        Volatility::Immutable,
        identity,
    ));
    let ran = check(&session, &filtering("abs(id - 100) < 0")).await.unwrap();
    assert_eq!((ran.ids().len(), ran.metric("rows_evaluated_on_gpu")), (100, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn huge_expressions_stay_on_the_cpu() {
    let session = session(&mut Random::new(16), &[]);
    let numbers = Vec::from_iter((0..3000).map(|i| (i % 200).to_string())).join(", ");
    let ran = check(&session, &filtering(&format!("greatest(id, {numbers}) = 199"))).await.unwrap();
    assert_eq!((ran.ids().len(), ran.metric("rows_evaluated_on_gpu")), (200, 0));

    let arms = String::from_iter((0..100).map(|i| format!(" WHEN id < {} THEN 'arm {i}'", 3 * i)));
    check_on_device(&session, &projecting(&format!("CASE {arms} END"))).await;
}
