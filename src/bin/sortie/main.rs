//! The `sortie` command line: SQL over files, on the GPU.

mod calibrate;
mod completion;
mod memory;
mod output;
mod picture;
mod script;
mod session;
mod shell;
mod signals;
#[cfg(feature = "cluster")]
mod worker;

use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use sortie::connection;

use crate::calibrate::Calibrate;
use crate::memory::Memory;
use crate::output::{Format, Printer, tell};
use crate::picture::Picture;
use crate::session::{Cancelled, Session};

// A scan allocates and frees a few megabytes for every batch, which glibc hands back to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Runs SQL over Parquet, CSV and JSON files with Apache DataFusion, on an NVIDIA GPU if there is one.
///
/// With neither -c nor -f, it opens a shell, or reads statements from a pipe.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    tool: Option<Tool>,

    /// Run these statements, then exit; may be repeated
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,

    /// Run the statements in these files, after any -c, then exit
    #[arg(short, long, num_args = 1..)]
    file: Vec<PathBuf>,

    /// How to print results
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// The most rows that a table shows, or 'inf'
    #[arg(long, value_name = "ROWS", default_value = "40", value_parser = parse_rows)]
    maxrows: usize,

    #[command(flatten)]
    memory: Memory,

    /// Draw the uploads, kernels and downloads of the last statement that used the GPU
    #[arg(long, value_name = "FILE.svg")]
    timeline: Option<PathBuf>,

    /// Print only results and errors
    #[arg(short, long)]
    quiet: bool,

    #[cfg(feature = "cluster")]
    #[command(flatten)]
    workers: worker::Workers,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// Measure this machine for the cost model, and save its profile
    Calibrate(Calibrate),
    /// List the GPUs, or say why there is none
    Devices,
    /// Run a share of the queries of `sortie --workers`
    #[cfg(feature = "cluster")]
    Worker(worker::Serve),
}

fn parse_rows(text: &str) -> std::result::Result<usize, std::num::ParseIntError> {
    if text == "inf" { Ok(usize::MAX) } else { text.parse() }
}

fn cannot_start(error: io::Error) -> String {
    format!("cannot start threads: {error}. {}.", connection::THREAD_LIMITS)
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let runtime = match connection::runtime() {
        Ok(runtime) => runtime,
        Err(error) => {
            eprintln!("Error: {}", cannot_start(error));
            return ExitCode::FAILURE;
        }
    };
    let outcome = runtime.block_on(run(arguments));
    runtime.block_on(connection::finish_writes());
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(error.as_ref()) => ExitCode::SUCCESS,
        Err(error) => {
            tell(format_args!("Error: {error}"));
            if error.is::<Cancelled>() {
                std::process::exit(130); // Without waiting for the runtime's threads.
            }
            ExitCode::FAILURE
        }
    }
}

/// Fails unless some GPU can be used.
fn list_devices() -> Result<()> {
    let devices = sortie::devices()?;
    devices.iter().try_for_each(|device| writeln!(io::stdout(), "{device}"))?;
    let has_usable = devices.iter().any(|device| device.objection.is_none());
    if has_usable { Ok(()) } else { Err("no usable GPU".into()) }
}

async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { tool, command, file, format, maxrows, memory, timeline, quiet, .. } = arguments;
    if !quiet {
        connection::on_warning(|warning| tell(format_args!("Note: {warning}.")));
    }
    match tool {
        Some(Tool::Calibrate(calibrate)) => return calibrate.run().await,
        Some(Tool::Devices) => return list_devices(),
        #[cfg(feature = "cluster")]
        Some(Tool::Worker(worker)) => return worker.run().await,
        None => {}
    }
    signals::handle_termination().map_err(cannot_start)?;
    let printer = Printer { format, most_rows: maxrows, quiet };
    let session = Session::new(memory.limit, timeline.map(Picture::new), printer)?;
    #[cfg(feature = "cluster")]
    arguments.workers.attach(&session.connection.context)?;
    if command.is_empty() && file.is_empty() {
        if io::stdin().is_terminal() {
            return shell::run(&session).await;
        }
        return session.run(&script::read("standard input", io::stdin())?).await;
    }
    for sql in command {
        session.run(&sql).await?;
    }
    for path in file {
        session.run(&script::read_file(&path)?).await?;
    }
    Ok(())
}
