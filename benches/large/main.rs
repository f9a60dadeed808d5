//! Sorts and windows that outgrow the device, the host's memory and one GPU, with their results
//! checked. docs/measurements.md has the command.

mod cases;
mod copy;
mod digest;
mod huge;
#[expect(dead_code, reason = "the rest is for the cost model's benchmark")]
#[path = "../cost/lab.rs"]
mod lab;
mod limits;
mod soak;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};
use sortie::GpuOptions;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// The device's memory capped at a quarter of the input
    Capped,
    /// The memory pool capped too
    Pool,
    /// Several logical devices on one GPU
    Devices,
    /// 32 clients, of whose queries a tenth are cancelled
    Soak,
    /// Over 2 GiB of strings
    Strings,
    /// Over 2^32 rows
    Rows,
    /// COPY of a sorted file
    Copy,
    /// The table of --larger
    Scale,
}

#[derive(Parser)]
struct Arguments {
    /// TPC-H lineitem, as Parquet
    lineitem: PathBuf,
    /// A folder for spills and written files
    scratch: PathBuf,
    #[arg(long, value_delimiter = ',', value_enum, default_values_t = Part::value_variants().to_vec())]
    parts: Vec<Part>,
    /// For `scale`: lineitem at a larger scale factor
    #[arg(long)]
    larger: Option<PathBuf>,
    /// Options, such as gpu.profile=profile.json
    #[arg(long)]
    set: Vec<String>,
    /// Repeat a query, up to five times, until it has taken this many seconds
    #[arg(long, default_value_t = 1.5)]
    patience: f64,
    /// Stop a part after this many seconds
    #[arg(long, default_value_t = 600)]
    deadline: u64,
    /// For `rows`
    #[arg(long, default_value_t = (1 << 32) + (1 << 20))]
    rows: usize,
    /// For `soak`
    #[arg(long, default_value_t = 1000)]
    queries: usize,
    /// For `soak`: the rows of its table
    #[arg(long, default_value_t = 300_000)]
    soak_rows: usize,
    /// Run this part in this process
    #[arg(long, hide = true)]
    only: Option<Part>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Arguments {
    /// Under `require`, unless `options` say otherwise.
    fn config(&self, options: &[(&str, &str)]) -> Result<SessionConfig> {
        let mut config = SessionConfig::new().with_option_extension(GpuOptions::default());
        let given = self.set.iter().filter_map(|option| option.split_once('='));
        let options = given.chain(options.iter().copied());
        for (key, value) in [("gpu.placement", "require")].into_iter().chain(options) {
            config.options_mut().set(key, value)?;
        }
        Ok(config)
    }

    async fn session(&self, lineitem: &Path, options: &[(&str, &str)]) -> Result<SessionContext> {
        with_lineitem(lab::session(self.config(options)?), lineitem).await
    }

    async fn stock(&self, lineitem: &Path) -> Result<SessionContext> {
        with_lineitem(SessionContext::new_with_config(self.config(&[])?), lineitem).await
    }
}

async fn with_lineitem(session: SessionContext, lineitem: &Path) -> Result<SessionContext> {
    session.register_parquet("lineitem", lineitem.to_string_lossy(), Default::default()).await?;
    Ok(session)
}

#[tokio::main]
async fn run(part: Part, arguments: &Arguments) -> Result<()> {
    match part {
        Part::Capped => limits::capped(arguments).await,
        Part::Pool => limits::pool(arguments).await,
        Part::Devices => limits::devices(arguments).await,
        Part::Soak => soak::run(arguments).await,
        Part::Strings => huge::strings(arguments).await,
        Part::Rows => huge::rows(arguments).await,
        Part::Copy => copy::run(arguments).await,
        Part::Scale => huge::scale(arguments).await,
    }
}

/// In a process of its own, so that its memory is its own and its failure stops no other part.
fn run_apart(part: Part, deadline: Duration) -> Result<bool> {
    let (started, only) = (Instant::now(), format!("--only={part:?}").to_lowercase());
    let mut command = Command::new(std::env::current_exe()?);
    let mut child = command.args(std::env::args_os().skip(1)).arg(only).spawn()?;
    while child.try_wait()?.is_none() && started.elapsed() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill()?;
    let status = child.wait()?;
    println!("\n{part:?} took {:.1} s; {status}", started.elapsed().as_secs_f64());
    Ok(status.success())
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    if let Some(part) = arguments.only {
        return run(part, &arguments).map(|()| ExitCode::SUCCESS);
    }
    std::fs::create_dir_all(&arguments.scratch)?;
    let mut all_passed = true;
    for part in &arguments.parts {
        println!("\n## {part:?}\n");
        all_passed &= run_apart(*part, Duration::from_secs(arguments.deadline))?;
    }
    Ok(if all_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A line of /proc/self/status, such as `VmRSS`, in MB.
fn resident(name: &str) -> Result<usize> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let kibibytes = line.split_whitespace().find_map(|word| word.parse::<usize>().ok());
    Ok(kibibytes.unwrap_or(0) * 1024 / 1_000_000)
}
