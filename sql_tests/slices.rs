//! Windows and groups whose partitions outgrow the device.

use crate::frames::Case;
use crate::groups::random_groups;
use crate::runs::{limited, merged_within};
use crate::support::agrees_with_stock;
use crate::support::emulator::alone;
use crate::support::ledger::ledger;
use crate::support::random::Random;
use crate::windows::{numbers, random_window};

/// Nearly all rows have one key, and some come before it and after.
fn skewed(id: i64) -> i64 {
    if id % 10 > 0 { 50 } else { id / 10 % 100 }
}

/// Most must finish on the GPU. The others have a frame or a list that is larger than a slice.
async fn random_queries(seed: u64, rows: usize, query: fn(&mut Random) -> String) {
    let (mut random, mut on_gpu) = (Random::new(seed), 0);
    for _ in 0..4 {
        let session = limited(numbers(&mut random, rows, &[]).0, 256);
        session.set("gpu.placement", "always");
        let ran = session.check(&query(&mut random)).await;
        println!("{} runs:\n{}", ran.metric("runs"), ran.text());
        on_gpu += usize::from(ran.used_the_gpu() && ran.metric("runs") > 1);
    }
    assert!(on_gpu >= 2, "{on_gpu}");
}

#[test]
fn random_windows_in_little_memory() {
    alone("slices::random_windows_in_little_memory", random_queries(1, 3000, random_window));
}

#[test]
fn random_groups_in_little_memory() {
    alone("slices::random_groups_in_little_memory", random_queries(2, 4000, random_groups));
}

#[test]
fn one_partition_of_twenty_times_the_smallest_limit() {
    alone("slices::one_partition_of_twenty_times_the_smallest_limit", async {
        let session = limited(ledger(3000, 3, 16_000, skewed), 1024);
        for sql in [
            "SELECT id, cume_dist() OVER w, sum(id) OVER w, lead(s) OVER w FROM t
             WINDOW w AS (PARTITION BY k ORDER BY id) ORDER BY k, id",
            "SELECT k, median(id), max(s) FROM t GROUP BY k ORDER BY k",
        ] {
            merged_within(&agrees_with_stock(&session, sql).await, 1024);
        }
    });
}

#[test]
fn month_frames_move_backwards_from_slice_to_slice() {
    alone("slices::month_frames_move_backwards_from_slice_to_slice", async {
        let mut random = Random::new(3);
        for ends in [[Some(-1), Some(0)], [Some(0), Some(1)], [None, Some(-1)], [Some(1), None]] {
            let case = Case::of_months(&mut random, 5000, ends);
            let (session, sql) = (limited(case.session(&mut random), 256), case.sql(1));
            let ran = session.run_on_gpu(&sql).await;
            merged_within(&ran, 256);
            case.check(&ran, &sql);
        }
    });
}

#[test]
fn what_cannot_be_split_finishes_on_the_cpu() {
    alone("slices::what_cannot_be_split_finishes_on_the_cpu", async {
        let session = limited(ledger(12_000, 3, 60, skewed), 256);
        for (sql, reason) in [
            (
                "SELECT k, id, sum(id) OVER (PARTITION BY k ORDER BY id ROWS 9000 PRECEDING) FROM t
                 ORDER BY k, id",
                "of its partition at once",
            ),
            (
                "SELECT k, array_agg(s ORDER BY id) FROM t GROUP BY k ORDER BY k",
                "of its partition at once",
            ),
            (
                "SELECT k, median(id), median(id % 77) FROM t GROUP BY k ORDER BY k",
                "in only one order",
            ),
        ] {
            session.set("gpu.placement", "require");
            let error = session.error(sql).await;
            assert!(error.contains(reason), "{error}");
            session.set("gpu.placement", "always");
            let ran = session.check(sql).await;
            assert!(
                ran.metric("cpu_fallbacks") == 1 && ran.text().contains(reason),
                "{}",
                ran.text()
            );
        }
    });
}

#[test]
fn a_result_may_be_far_wider_than_its_input() {
    alone("slices::a_result_may_be_far_wider_than_its_input", async {
        let session = limited(ledger(12_000, 1, 60, skewed), 256);
        for sql in [
            "SELECT ntile(7) OVER () AS n, count(*) OVER () FROM generate_series(1, 40000) ORDER BY n",
            "SELECT id, max(CASE WHEN id = 9000 THEN repeat('z', 200) END) OVER (ORDER BY id) FROM t
             ORDER BY id",
        ] {
            merged_within(&agrees_with_stock(&session, sql).await, 256);
        }
    });
}
