//! Holds the cost model against the clock, on TPC-H data. docs/measurements.md has the command.

mod accuracy;
mod chunks;
mod concurrency;
mod lab;
mod occupancy;
mod placement;
mod tpch;

use std::path::PathBuf;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use datafusion::error::Result;
use sortie::Calibration;

use crate::lab::Lab;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    Accuracy,
    Kernels,
    Chunks,
    Placement,
    Concurrency,
    Tpch,
}

#[derive(Parser)]
struct Arguments {
    /// The TPC-H tables, as Parquet
    tables: PathBuf,
    /// A folder for the profile
    output: PathBuf,
    #[arg(long, value_delimiter = ',', default_values = ["accuracy", "chunks", "placement"])]
    parts: Vec<Part>,
    /// Leave out larger inputs
    #[arg(long, default_value_t = usize::MAX)]
    most_rows: usize,
    /// For `kernels`: concurrent.cu, compiled
    #[arg(long, default_value = "./concurrent")]
    kernels: PathBuf,
    /// For `tpch`: the folder with q1.slt.part to q22.slt.part
    #[arg(long, default_value = ".")]
    queries: PathBuf,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { tables, output, parts, most_rows, kernels, queries, .. } = Arguments::parse();
    let started = Instant::now();
    let calibration = Calibration::run(0, |_| {}).await?;
    println!("{calibration}Calibrated in {:.1} s", started.elapsed().as_secs_f64());
    let profile = calibration.save(Some(&output.join("profile.json")))?;
    let lab = Lab::open(&tables, profile, most_rows).await?;
    for part in parts {
        println!("\n## {part:?}, after {:.0} s\n", started.elapsed().as_secs_f64());
        match part {
            Part::Accuracy => accuracy::run(&lab).await?,
            Part::Kernels => occupancy::run(&lab, &kernels)?,
            Part::Chunks => chunks::run(&lab).await?,
            Part::Placement => placement::run(&lab).await?,
            Part::Concurrency => concurrency::run(&lab).await?,
            Part::Tpch => tpch::run(&lab, &tables, &queries).await?,
        }
    }
    Ok(())
}
