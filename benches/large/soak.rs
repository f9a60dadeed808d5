//! Many clients send mixed queries, and cancel every tenth. They compete for a small device.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionContext;
use futures::StreamExt;
use futures::future::try_join_all;

use crate::digest::{Digest, Rules};
use crate::lab::{Run, metrics};
use crate::{Arguments, resident};

const CLIENTS: usize = 32;

/// Each with the columns that ascend. None has rows that depend on the order of ties.
const QUERIES: [(&str, &[usize]); 7] = [
    ("SELECT l_shipdate, l_suppkey, l_extendedprice FROM lineitem ORDER BY 1, 2", &[0, 1]),
    ("SELECT * FROM lineitem ORDER BY l_comment", &[15]),
    (
        "SELECT l_partkey, l_orderkey, l_linenumber FROM lineitem ORDER BY 1, 2, 3 LIMIT 99",
        &[0, 1, 2],
    ),
    (
        "SELECT l_orderkey, rank() OVER (PARTITION BY l_partkey % 999 ORDER BY l_shipdate) FROM lineitem",
        &[],
    ),
    ("SELECT l_orderkey, sum(l_quantity) OVER (ORDER BY l_shipdate) FROM lineitem", &[]),
    ("SELECT l_shipdate, median(l_extendedprice) FROM lineitem GROUP BY 1 ORDER BY 1", &[0]),
    (
        "SELECT l_quantity * 2 AS q, l_comment FROM lineitem WHERE l_discount > 0.04 ORDER BY q",
        &[0],
    ),
];

#[derive(Default)]
struct Soak {
    sessions: Vec<SessionContext>,
    expected: Vec<Digest>,
    begun: AtomicUsize,
    right: AtomicUsize,
    cancelled: AtomicUsize,
    in_runs: AtomicUsize,
    on_cpu: AtomicUsize,
}

pub async fn run(arguments: &Arguments) -> Result<()> {
    let (file, rows) = (arguments.scratch.join("soak.parquet"), arguments.soak_rows);
    let copy = format!(
        "COPY (SELECT * FROM lineitem LIMIT {rows}) TO '{}' OPTIONS (max_row_group_size {})",
        file.display(),
        rows.div_ceil(8)
    );
    Run::of(&arguments.stock(&arguments.lineitem).await?, &copy).await?;

    let (mut soak, stock) = (Soak::default(), arguments.stock(&file).await?);
    for (sql, _) in QUERIES {
        soak.expected.push(Digest::of_query(&stock, sql).await?);
    }
    // About one and a half times the table, so the widest sort never fits.
    let limit = format!("{}K", (rows / 3).max(1024));
    for (devices, limit) in [("0", "auto"), ("0,0", "auto"), ("0", &limit)] {
        let options =
            [("gpu.placement", "always"), ("gpu.devices", devices), ("gpu.memory_limit", limit)];
        soak.sessions.push(arguments.session(&file, &options).await?);
    }

    let (soak, started) = (Arc::new(soak), Instant::now());
    println!("| queries | s | right | cancelled | in runs | on the CPU | resident, MB | device |");
    for tenth in 1..=10 {
        let end = arguments.queries * tenth / 10;
        let clients = (0..CLIENTS).map(|_| SpawnedTask::spawn(Arc::clone(&soak).serve(end)));
        try_join_all(clients.map(async |client| client.await.expect("no query panics"))).await?;
        let counts = [&soak.right, &soak.cancelled, &soak.in_runs, &soak.on_cpu];
        let counts = counts.map(|count| count.load(Relaxed).to_string()).join(" | ");
        let (seconds, resident) = (started.elapsed().as_secs_f64(), resident("VmRSS")?);
        println!("| {end} | {seconds:.1} | {counts} | {resident} | {} |", device_memory());
    }
    Ok(std::fs::remove_file(file)?)
}

impl Soak {
    /// One client's queries, until all together have begun `end`.
    async fn serve(self: Arc<Self>, end: usize) -> Result<()> {
        let draw = |begun| (begun < end).then_some(begun + 1);
        while let Ok(number) = self.begun.fetch_update(Relaxed, Relaxed, draw) {
            let session = &self.sessions[number % self.sessions.len()];
            let (sql, keys) = QUERIES[number % QUERIES.len()];
            let plan = session.sql(sql).await?.create_physical_plan().await?;
            let mut batches = execute_stream(Arc::clone(&plan), session.task_ctx())?;
            if number % 10 == 9 {
                // After 0.1 ms to 0.4 s, or else at the first batch.
                let wait = Duration::from_micros(100 << (number / 10 % 13));
                tokio::time::timeout(wait, batches.next()).await.ok().flatten().transpose()?;
                self.cancelled.fetch_add(1, Relaxed);
                continue;
            }
            let found = Digest::of(batches, Rules { keys, running_sum: false }).await;
            let checked =
                found.and_then(|found| found.expect(self.expected[number % QUERIES.len()]));
            checked.map_err(|error| error.context(format!("query {number}, {sql}")))?;
            let has =
                |name| usize::from(metrics(plan.as_ref(), name).iter().any(|count| *count > 0));
            self.right.fetch_add(1, Relaxed);
            self.in_runs.fetch_add(has("runs"), Relaxed);
            self.on_cpu.fetch_add(has("cpu_fallbacks"), Relaxed);
        }
        Ok(())
    }
}

/// What all processes hold, pools included.
fn device_memory() -> String {
    let query = ["--query-gpu=memory.used", "--format=csv,noheader", "--id=0"];
    let output = Command::new("nvidia-smi").args(query).output();
    output
        .map_or("unknown".to_string(), |it| String::from_utf8_lossy(&it.stdout).trim().to_string())
}
