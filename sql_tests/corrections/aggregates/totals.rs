//! Seeded sums near the limits of BIGINT, against sums of 128 bits.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::prelude::col;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::Session;

const GROUPS: i64 = 5;

/// Registers `values` as the column `n` of `t`, in small batches, with each row's number as `id`.
fn table(session: &Session, values: &[Option<i64>]) {
    let ids = Int64Array::from_iter_values(0..values.len() as i64);
    let columns = [("id", ids), ("n", values.to_vec().into())];
    let all = RecordBatch::try_from_iter(columns.map(|(name, it)| (name, Arc::new(it) as _)));
    let (all, mut partitions) = (all.unwrap(), vec![Vec::new(); 3]);
    for start in (0..values.len()).step_by(7) {
        partitions[start % 3].push(all.slice(start, 7.min(values.len() - start)));
    }
    session.register("t", partitions);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sum_fails_just_if_its_final_value_does_not_fit() {
    let (mut random, mut failures) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..12 {
        // The second half cancels the first, and the last values of each group decide the rest.
        let mut values: Vec<_> = (0..8 * GROUPS)
            .map(|_| random.random_bool(0.9).then(|| random.random_range(-i64::MAX..=i64::MAX)))
            .collect();
        values.extend(values.clone().iter().map(|value| value.map(|value| -value)));
        values.extend((0..2 * GROUPS).map(|_| Some(random.random::<i64>() / 10 * 8)));
        let of_group = |group| values[group as usize..].iter().step_by(GROUPS as usize).flatten();
        let totals =
            (0..GROUPS).map(|group| of_group(group).map(|it| i128::from(*it)).sum::<i128>());
        let expected: Option<Vec<_>> = totals.map(|total| i64::try_from(total).ok()).collect();
        failures += usize::from(expected.is_none());

        let gpu = Session::gpu();
        table(&gpu, &values);
        let (cpu, unaggregated) = (gpu.cpu(), gpu.cpu());
        for option in ["rows_threshold", "ratio_threshold"] {
            unaggregated
                .set(&format!("datafusion.execution.skip_partial_aggregation_probe_{option}"), 0);
        }
        let group = format!("id % {GROUPS}");
        let grouped = format!("SELECT sum(n), median(id) FROM t GROUP BY {group} ORDER BY {group}");
        let streamed = format!(
            "SELECT sum(n) FROM (SELECT {group} AS g, n FROM t ORDER BY g LIMIT 999) GROUP BY g ORDER BY g"
        );
        let window =
            format!("SELECT sum(n) OVER (PARTITION BY {group}) FROM t ORDER BY id LIMIT {GROUPS}");
        for (session, sql) in [
            (&gpu, &grouped),
            (&gpu, &window),
            (&cpu, &grouped),
            (&cpu, &streamed),
            (&cpu, &window),
            (&unaggregated, &grouped),
        ] {
            match &expected {
                Some(expected) => {
                    let ran = session.run(sql).await;
                    assert_eq!(ran.ids(), *expected, "{sql}");
                    assert_eq!(ran.used_the_gpu(), std::ptr::eq(session, &gpu), "{sql}");
                }
                None => assert!(session.error(sql).await.contains("does not fit Int64"), "{sql}"),
            }
        }
    }
    assert!((1..12).contains(&failures), "{failures} of the tables overflow");
}

#[tokio::test]
async fn a_data_frame_gets_the_corrected_sum() {
    let session = Session::with(&[("gpu.placement", "never")]);
    table(&session, &[Some(i64::MAX), Some(1)]);
    let total = session.0.table("t").await.unwrap().aggregate(vec![], vec![sum(col("n"))]);
    let error = total.unwrap().collect().await.unwrap_err();
    assert!(error.to_string().contains("does not fit Int64"), "{error}");
}

#[tokio::test]
async fn sound_shortcuts_are_kept() {
    let session = Session::with(&[("gpu.placement", "never")]);
    table(&session, &[Some(1), None, Some(2)]);
    for (sql, sign) in [
        ("SELECT sum(n::SMALLINT + 1), sum(n::SMALLINT + 2) FROM t", "count("),
        ("SELECT count(DISTINCT id), sum(n) FROM t", "as alias1"),
        ("SELECT id, min(n) AS m FROM t GROUP BY id ORDER BY m LIMIT 1", "lim=[1]"),
    ] {
        let plan = session.check(sql).await.text();
        assert!(plan.contains(sign), "{plan}");
    }
}
