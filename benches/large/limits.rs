//! The same queries with less memory, and with more devices.

use std::sync::Arc;
use std::time::Instant;

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionContext;

use crate::cases::{RUNNING_SUM, SORT_3KEY, SORT_WIDE, report};
use crate::digest::{Digest, Rules};
use crate::lab::{Run, query};
use crate::{Arguments, resident};

/// A quarter of the input, but no less than the smallest limit that must work.
fn quarter_of(input: Digest) -> String {
    format!("{}K", (input.bytes / 4 / 1024).max(1024))
}

pub async fn capped(arguments: &Arguments) -> Result<()> {
    let Arguments { lineitem, patience, .. } = arguments;
    let (stock, free) = (arguments.stock(lineitem).await?, arguments.session(lineitem, &[]).await?);
    for case in [SORT_3KEY, RUNNING_SUM, SORT_WIDE] {
        let (name, input) = (case.name, case.input(&stock).await?);
        let uncapped = case.measure(&free, input, *patience).await?;
        println!("{name}, {} MB, uncapped: {uncapped}", input.bytes / 1_000_000);
        let session =
            arguments.session(lineitem, &[("gpu.memory_limit", &quarter_of(input))]).await?;
        let capped = case.measure(&session, input, *patience).await?;
        println!("{name}, capped at {}: {capped}", quarter_of(input));
        println!("{name}: capped / uncapped = {:.2}\n", capped.seconds / uncapped.seconds);
    }
    Ok(())
}

/// Runs `sql` and checks its rows as they come, holding none.
pub async fn stream(session: &SessionContext, sql: &str, rules: Rules) -> Result<Digest> {
    let started = Instant::now();
    let plan = session.sql(sql).await?.create_physical_plan().await?;
    let found = Digest::of(execute_stream(Arc::clone(&plan), session.task_ctx())?, rules).await?;
    let (seconds, megabytes) = (started.elapsed().as_secs_f64(), found.bytes / 1_000_000);
    println!(
        "{} rows, {megabytes} MB, in order after {seconds:.2} s; {}",
        found.rows,
        report(&*plan)
    );
    Ok(found)
}

/// The device is capped too, or no rows would wait on the host.
pub async fn pool(arguments: &Arguments) -> Result<()> {
    let input = SORT_3KEY.input(&arguments.stock(&arguments.lineitem).await?).await?;
    let options = [("gpu.memory_limit", &*quarter_of(input))];
    let session = arguments.session(&arguments.lineitem, &options).await?;
    Run::of(&session, "SELECT n FROM range(9) r(n) ORDER BY n % 3").await?;
    let (before, scan_peak) = (resident("VmRSS")?, resident("VmHWM")?);

    let runtime = RuntimeEnvBuilder::new().with_temp_file_path(&arguments.scratch);
    let runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(input.bytes / 4)));
    let state = SessionStateBuilder::new_from_existing(session.state());
    let session =
        SessionContext::new_with_state(state.with_runtime_env(runtime.build_arc()?).build());
    stream(&session, query(SORT_3KEY.name), SORT_3KEY.rules).await?.expect(input)?;
    println!(
        "The pool is {} MB. Resident: {before} MB with the context open, {scan_peak} MB at most \
         before the sort, {} MB at most in all",
        input.bytes / 4_000_000,
        resident("VmHWM")?
    );
    Ok(())
}

/// They share one link and one GPU, so `predicted_time` is the only figure for real devices.
pub async fn devices(arguments: &Arguments) -> Result<()> {
    let input = SORT_3KEY.input(&arguments.stock(&arguments.lineitem).await?).await?;
    for count in [1, 2, 4, 8] {
        let options = [("gpu.devices", &*vec!["0"; count].join(","))];
        let session = arguments.session(&arguments.lineitem, &options).await?;
        for case in [SORT_3KEY, RUNNING_SUM] {
            let timing = case.measure(&session, input, arguments.patience / 3.0).await?;
            println!("{} on {count}: {timing}", case.name);
        }
    }
    Ok(())
}
