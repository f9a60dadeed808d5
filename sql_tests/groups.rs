//! Seeded random medians, ordered aggregates, DISTINCT ON and `array_sort`, against stock.

use datafusion::arrow::datatypes::DataType;

use crate::support::agrees_with_stock;
use crate::support::random::{Random, flat_types};
use crate::windows::numbers;

pub fn random_groups(random: &mut Random) -> String {
    // Stock cuts the weights of a percentile to six digits, which is all that these have.
    let sorting = [
        "median(n)",
        "median(n::REAL / 7::REAL)",
        "median(n::DECIMAL(9, 1) / 3)",
        "median((n + 1)::DECIMAL(50, 0))",
        "median(n) FILTER (WHERE k > 0)",
        "percentile_cont(0.375) WITHIN GROUP (ORDER BY n / 7.0)",
        "percentile_cont(0.875) WITHIN GROUP (ORDER BY n DESC)",
        "percentile_cont(n::REAL, 0.015625)",
        "array_agg(n ORDER BY k @, id)",
        "array_agg(n ORDER BY id DESC) FILTER (WHERE k > 5)",
        "array_agg(n ORDER BY id) IGNORE NULLS",
        "first_value(n ORDER BY k @, id)",
        "last_value(n ORDER BY k @, id) IGNORE NULLS",
        "last_value(k ORDER BY id DESC) FILTER (WHERE n > 0)",
        "nth_value(n, 2 ORDER BY id)",
        "nth_value(n, -3 ORDER BY id DESC)",
        "string_agg('number ' || n, ', ' ORDER BY id DESC)",
        "string_agg('' || n, '' ORDER BY id)",
    ];
    let plain = [
        "count(*)",
        "count(n)",
        "sum(n)",
        "avg(n)",
        "avg((n + 1)::DECIMAL(9, 2))",
        "min('' || n)",
        "max(k)",
    ];
    let columns = [random.pick(&sorting), random.pick(&sorting), random.pick(&plain)];
    let columns = columns
        .iter()
        .enumerate()
        .map(|(i, call)| format!("{} AS f{i}", call.replace('@', random.direction())));
    let columns = columns.collect::<Vec<_>>().join(", ");
    match random.pick(&["", "p", "p", "p % 3, 'k' || (k % 2)", "(p % 2 - 0.5) * (k % 2)"]) {
        "" => format!("SELECT {columns} FROM t"),
        keys => format!("SELECT {keys}, {columns} FROM t GROUP BY {keys} ORDER BY {keys}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn quantiles_and_ordered_aggregates_beside_plain_ones() {
    let mut random = Random::new(1);
    for _ in 0..60 {
        let rows = random.pick(&[1, 30, 300, 300, 2500]);
        let (session, _) = numbers(&mut random, rows, &[]);
        agrees_with_stock(&session, &random_groups(&mut random)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_type_is_collected_picked_and_sorted_in_lists() {
    let mut random = Random::new(2);
    let more = ["Dictionary(Int32, Utf8)", "List(Int32)", "Struct(\"a\": Utf8)"]
        .map(|name| name.parse().unwrap());
    for data_type in flat_types().into_iter().chain(more) {
        let list = random.pick(&[DataType::new_list as fn(_, _) -> _, DataType::new_large_list])(
            data_type.clone(),
            true,
        );
        let (session, _) = numbers(&mut random, 150, &[data_type.clone(), list]);
        agrees_with_stock(
            &session,
            "SELECT p, array_agg(c0 ORDER BY id DESC) FROM t GROUP BY p ORDER BY p",
        )
        .await;
        agrees_with_stock(&session, "SELECT DISTINCT ON (p) p, c0 FROM t ORDER BY p, k DESC, id")
            .await;
        if !data_type.is_nested() && data_type != DataType::Null {
            let options =
                random.pick(&["", ", 'desc'", ", 'ASC', 'NULLS LAST'", ", 'DESC', 'NULLS LAST'"]);
            let sql = format!("SELECT id, array_sort(c1{options}) FROM t ORDER BY id");
            let ran = agrees_with_stock(&session, &sql).await;
            assert!(ran.text().contains("GpuArraySortExec"), "{sql} of {data_type}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_rows_make_one_group_only_without_keys() {
    let (session, _) = numbers(&mut Random::new(3), 10, &[]);
    for (group_by, rows) in [("", 1), ("GROUP BY p", 0)] {
        let sql = format!("SELECT count(*), median(n) FROM t WHERE id * id < 0 {group_by}");
        let ran = session.run(&sql).await;
        assert!(ran.text().contains("GpuGroupSortExec"));
        assert_eq!(
            (ran.ids(), ran.rows()),
            (vec![0; rows], session.stock().run(&sql).await.rows())
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_aggregate_with_no_order_sees_rows_as_they_arrive() {
    let (session, _) = numbers(&mut Random::new(4), 100, &[]);
    session.set("datafusion.execution.target_partitions", 1);
    let rows = "(SELECT * FROM t ORDER BY id DESC LIMIT 90)";
    let sql = format!(
        "SELECT p, array_agg(n), first_value(n), median(n) FROM {rows} GROUP BY p ORDER BY p"
    );
    agrees_with_stock(&session, &sql).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_keys_a_filter_guards_its_arguments() {
    let (session, _) = numbers(&mut Random::new(5), 100, &[]);
    for call in [
        "median(1000 / (id - 7))",
        "percentile_cont(1000 % (id - 7), 0.25)",
        "sum(CAST(replace('' || (id - 7), '0', 'x') AS INT))",
    ] {
        let sql = format!("SELECT {call} FILTER (WHERE id % 10 <> 7 AND id > 7), median(n) FROM t");
        agrees_with_stock(&session, &sql).await;
    }
}
