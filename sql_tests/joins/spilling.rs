//! Joins whose build side does not fit the device. The limit on a device is the whole process's, so each
//! test has a process of its own.

use std::sync::Arc;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;

use super::{CONDITIONS, Row, has_only_gpu_joins, integers, random_join, register};
use crate::aggregates::agrees_with_the_cpu;
use crate::support::emulator::{self, alone};
use crate::support::ledger::{ledger, scattered};
use crate::support::random::{Random, flat_types, types};
use crate::support::{Ran, Session, assert_same};

/// A session in which joins keep the sides that they were written with.
fn limited(session: Session, limit: &str) -> Session {
    session.set("gpu.placement", "always");
    session.set("gpu.memory_limit", limit);
    session.set("datafusion.optimizer.join_reordering", false);
    session
}

/// The device is nearly full, so the CPU may compute the keys of a batch, but it joins no rows.
fn joined_on_the_gpu(ran: &Ran) -> bool {
    has_only_gpu_joins(ran) && ran.metric("cpu_fallbacks") == 0
}

/// Most keys have a few rows. Nulls are so rare that some tables have none.
fn many_rows(random: &mut Random) -> Vec<Row> {
    let row = |id| {
        let key = (random.below(1500) > 0).then(|| random.below(1000) as i64);
        [Some(id), key, Some(random.below(9) as i64)]
    };
    (0..1500).map(row).collect()
}

#[test]
fn every_type_agrees_with_nested_loops() {
    alone("joins::spilling::every_type_agrees_with_nested_loops", async {
        let mut random = Random::new(5);
        for _ in 0..30 {
            let session = limited(Session::gpu(), "96K");
            let [a, b] = [(); 2].map(|()| many_rows(&mut random));
            register(&session, "a", &a, &mut random);
            register(&session, "b", &b, &mut random);
            let (sql, expected) = random_join(&mut random, &CONDITIONS[..5], &a, &b);
            let ran = session.run(&sql).await;
            assert_same(&integers(&ran), &expected, &format!("{sql}\n{}", ran.text()));
            let has_passes = ran.metric("passes") > 1 || expected.is_empty();
            assert!(ran.metric("cpu_fallbacks") == 0 && has_passes, "{sql}\n{}", ran.text());
        }
        emulator::expect_nothing_allocated().await;
    });
}

#[test]
fn every_flat_type_goes_to_the_host_and_back() {
    alone("joins::spilling::every_flat_type_goes_to_the_host_and_back", async {
        let mut random = Random::new(6);
        let others = types(&["Dictionary(Int32, Utf8)", "List(Int32)"]);
        for data_type in flat_types().into_iter().chain(others) {
            let session = limited(Session::gpu(), "128K");
            let table = random.table(std::slice::from_ref(&data_type), 3000);
            session.register("t", random.partitions(&table));
            let sql = "SELECT a.id, a.c0, b.c0 AS c FROM t a JOIN t b ON a.id = b.id + 1";
            let ran = agrees_with_the_cpu(&session, sql).await;
            assert!(ran.metric("passes") > 1, "{data_type}:\n{}", ran.text());
        }
    });
}

#[test]
fn both_sides_may_exceed_the_smallest_limit_and_the_memory_pool() {
    alone("joins::spilling::both_sides_may_exceed_the_smallest_limit_and_the_memory_pool", async {
        let roomy = ledger(3000, 3, 8000, scattered);
        let pool = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(6 << 20)));
        let session = limited(roomy.with_runtime(pool), "1M");
        let sql = "SELECT count(*), sum(a.id * b.k), max(b.s) FROM t a JOIN t b ON a.s = b.s";
        let ran = session.run_on_gpu(sql).await;
        assert_same(&ran.rows(), &roomy.stock().run(sql).await.rows(), sql);
        assert!(ran.metric("passes") > 20 && ran.metric("spilled_bytes") > 12 << 20);
    });
}

#[test]
fn buckets_that_do_not_fit_are_split_again() {
    alone("joins::spilling::buckets_that_do_not_fit_are_split_again", async {
        // One key's rows fit a pass, but those of two in a bucket do not. This type of join cannot take a
        // bucket in parts.
        let session = limited(ledger(3600, 2, 540, |id| id % 60), "128K");
        let sql = "SELECT b.value, a.id, a.s FROM t a RIGHT JOIN range(70) b ON a.k = b.value";
        let ran = agrees_with_the_cpu(&session, sql).await;
        assert_eq!([ran.metric("passes"), ran.metric("cpu_fallbacks")], [60, 0], "{}", ran.text());
    });
}

#[test]
fn the_rows_of_one_key_are_joined_some_at_a_time() {
    alone("joins::spilling::the_rows_of_one_key_are_joined_some_at_a_time", async {
        let key = |id| if id % 50 > 0 { 500 } else { id };
        let session = limited(ledger(6000, 2, 30, key), "256K");
        let few = "(SELECT id * 250 AS k FROM t WHERE id < 4) b";
        for sql in [
            format!("SELECT a.id, a.s, b.k FROM t a LEFT JOIN {few} ON a.k = b.k"),
            format!("SELECT a.id, a.s, b.k FROM t a JOIN {few} ON a.id < b.k"),
            format!("SELECT count(*) FROM t a, {few}"),
            format!("SELECT b.k FROM t a RIGHT SEMI JOIN {few} ON a.k = b.k"),
            format!("SELECT b.k FROM t a RIGHT ANTI JOIN {few} ON a.k = b.k"),
            format!("SELECT a.id, b.k FROM t a FULL JOIN {few} ON nullif(a.k, 500) = b.k"),
        ] {
            let ran = agrees_with_the_cpu(&session, &sql).await;
            assert!(joined_on_the_gpu(&ran) && ran.metric("passes") > 1, "{sql}\n{}", ran.text());
            // The count's join reads no column, and so has nothing to upload.
            assert!(ran.metric("bytes_uploaded") > 0 || sql.contains("count(*)"), "{sql}");
        }
        // The CPU takes that key if the join must know whether any of its rows has matched.
        let sql = format!("SELECT a.id, b.k FROM t a RIGHT JOIN {few} ON a.k = b.k ORDER BY 2, 1");
        let ran = session.check(&sql).await;
        assert!(ran.metric("passes") > 0 && ran.metric("cpu_fallbacks") == 1, "{}", ran.text());
    });
}
