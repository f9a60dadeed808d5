//! Joins whose build side turns out larger than their probe side.

use super::{CONDITIONS, Row, batch_of, integers, joined_on_the_gpu, random_join, register};
use crate::support::emulator::isolated;
use crate::support::random::Random;
use crate::support::{Session, assert_same};

fn rows(count: usize, keys: usize, random: &mut Random) -> Vec<Row> {
    let row = |id: usize| {
        let [key, value] = [keys, 10].map(|end| random.below(end) as i64);
        [Some(id as i64), Some(key).filter(|_| random.below(20) > 0), Some(value)]
    };
    (0..count).map(row).collect()
}

/// Joins a table of 1,500 rows and one of `other_rows` in random ways, each time with either on the left. The
/// planner takes the first for a fifth of its rows, and so for the smaller. Returns each query and its swaps.
async fn swaps(other_rows: usize, reorders: bool) -> Vec<(String, usize)> {
    let (mut random, mut outcomes) = (Random::new(7), Vec::new());
    for seed in 0..20 {
        let keys = random.pick(&[300, 3000]);
        let [large, other] = [1500, other_rows].map(|count| rows(count, keys, &mut random));
        let mut outcome = (String::new(), 0);
        for (names, [a, b]) in [(["a", "b"], [&large, &other]), (["b", "a"], [&other, &large])] {
            let session = Session::with(&[("gpu.placement", "always"), ("gpu.memory_limit", "1M")]);
            session.set("datafusion.optimizer.join_reordering", reorders);
            session.register("large", vec![vec![batch_of(&large)]]);
            register(&session, names[1], &other, &mut random);
            let view = "SELECT * FROM large WHERE id * id % 4 < 2";
            session.run(&format!("CREATE VIEW {} AS {view}", names[0])).await;
            let (sql, expected) = random_join(&mut Random::new(seed), &CONDITIONS[..5], a, b);
            let ran = session.run(&format!("{sql} ORDER BY 1")).await;
            assert_same(&integers(&ran), &expected, &format!("{sql}\n{}", ran.text()));
            assert!(joined_on_the_gpu(&ran), "{sql}\n{}", ran.text());
            outcome = (sql, outcome.1 + ran.metric("sides_swapped"));
        }
        outcomes.push(outcome);
    }
    outcomes
}

#[test]
fn the_sides_change_places_only_if_the_probe_side_is_far_smaller() {
    isolated(
        "joins::swapping::the_sides_change_places_only_if_the_probe_side_is_far_smaller",
        &[],
        async {
            for (sql, count) in swaps(400, true).await {
                assert!(count > 0 || sql.contains("NOT IN"), "{sql}");
            }
            for (sql, count) in [swaps(1000, true).await, swaps(400, false).await].concat() {
                assert_eq!(count, 0, "{sql}");
            }
        },
    );
}

#[test]
fn wide_probe_rows_are_not_held_back_until_they_fill_the_device() {
    isolated(
        "joins::swapping::wide_probe_rows_are_not_held_back_until_they_fill_the_device",
        &[],
        async {
            let session = Session::with(&[("gpu.placement", "always"), ("gpu.memory_limit", "4M")]);
            session.set("datafusion.execution.batch_size", 100);
            session.run("CREATE TABLE a AS SELECT value AS id, value AS n FROM range(12000)").await;
            session.run("CREATE TABLE b AS SELECT value AS id, lpad(value::TEXT, 800, '0') AS s FROM range(5000)").await;
            let ran = session
                .run("SELECT max(s)::BIGINT FROM a JOIN b ON a.id = b.id WHERE a.n * a.n % 4 < 2")
                .await;
            assert!(ran.ids() == [4999] && joined_on_the_gpu(&ran), "{}", ran.text());
            assert_eq!([ran.metric("sides_swapped"), ran.metric("passes")], [0, 0]);
        },
    );
}
