//! Many queries at once, and a short one beside a long one.

use std::time::Instant;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use futures::future::try_join_all;
use sortie::Placement;

use crate::lab::{Lab, Run, hashes, milliseconds, percentile, query, race};

/// No two rows tie in their keys, so each has one right result.
const QUERIES: [&str; 4] = [
    "SELECT l_partkey, l_orderkey FROM lineitem ORDER BY l_partkey, l_orderkey",
    "SELECT l_comment, l_orderkey FROM lineitem ORDER BY l_comment, l_orderkey",
    "SELECT l_orderkey, rank() OVER (PARTITION BY l_partkey ORDER BY l_shipdate) FROM lineitem",
    "SELECT sum(l_extendedprice) OVER (PARTITION BY l_suppkey ORDER BY l_shipdate) FROM lineitem",
];

pub async fn run(lab: &Lab) -> Result<()> {
    println!("| rows | gpu.memory_limit | 16 in turn, ms | at once | gain |");
    for rows in lab.sizes(&[30_000, 1_000_000]) {
        sixteen(lab, rows, "auto").await?;
    }
    for rows in lab.sizes(&[1_000_000]) {
        sixteen(lab, rows, "400M").await?;
    }
    for rows in lab.sizes(&[10_000_000]) {
        short_beside_long(lab, rows).await?;
    }
    Ok(())
}

async fn sixteen(lab: &Lab, rows: usize, memory_limit: &str) -> Result<()> {
    let config = lab.config(Placement::Require, 0).set_str("gpu.memory_limit", memory_limit);
    let (gpu, stock) =
        (lab.session(config, rows)?, lab.session(lab.config(Placement::Never, 0), rows)?);
    let start = |client: usize| {
        let gpu = gpu.clone();
        SpawnedTask::spawn(async move { Run::of(&gpu, QUERIES[client % 4]).await })
    };
    let finish = async |task: SpawnedTask<_>| task.await.expect("no query panics");
    let (mut in_turn, mut at_once, mut results) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..7 {
        results.clear();
        let started = Instant::now();
        for client in 0..16 {
            results.push(finish(start(client)).await?);
        }
        in_turn.push(milliseconds(started));
        results.clear();
        let started = Instant::now();
        results = try_join_all((0..16).map(start).map(finish)).await?;
        at_once.push(milliseconds(started));
    }
    for (number, sql) in QUERIES.iter().enumerate() {
        let digest = |batches| {
            let hashes = hashes(batches)?.into_iter();
            let place = |(place, hash): (usize, u64)| match sql.contains("OVER") {
                true => hash,
                false => hash.wrapping_mul(2 * place as u64 + 1),
            };
            Result::<_>::Ok(hashes.enumerate().map(place).fold(0, u64::wrapping_add))
        };
        let (_, expected) = Run::of(&stock, sql).await?;
        let expected = digest(&expected)?;
        for (_, batches) in results.iter().skip(number).step_by(4) {
            assert_eq!(digest(batches)?, expected, "{sql}");
        }
    }
    let (in_turn, at_once) = (percentile(&in_turn, 50), percentile(&at_once, 50));
    println!(
        "| {rows} | {memory_limit} | {in_turn:.1} | {at_once:.1} | {:.2} |",
        in_turn / at_once
    );
    Ok(())
}

async fn short_beside_long(lab: &Lab, rows: usize) -> Result<()> {
    let session = |rows| lab.session(lab.config(Placement::Require, 0), rows);
    let (short, long) = (session(30_000)?, session(rows)?);
    let short_alone = race(&[&short], QUERIES[0], 100.0).await?[0].total();
    let long_alone = race(&[&long], query("sort_wide"), 0.0).await?[0].total();

    let running =
        SpawnedTask::spawn(async move { race(&[&long], query("sort_wide"), 1000.0).await });
    let (mut running, mut beside) = (std::pin::pin!(running), Vec::new());
    while futures::poll!(&mut running).is_pending() {
        beside.push(Run::of(&short, QUERIES[0]).await?.0.total());
    }
    let [median, high] = [50, 99].map(|percent| percentile(&beside, percent));
    println!(
        "\nA sort of {short_alone:.1} ms beside one of {long_alone:.0} ms: {median:.1} ms at the \
         median of {}, {high:.1} ms at the 99th percentile",
        beside.len()
    );
    Ok(())
}
