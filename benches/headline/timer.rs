//! Times one query on DataFusion, with or without sortie.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use clap::Parser;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionContext;
use sortie::{SessionStateBuilderExt, Timeline};
use tokio::task::JoinSet;

// As in the command line, and in `datafusion-cli`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    query: String,
    /// Parquet files, or folders of them. The query knows NAME.parquet as NAME.
    tables: Vec<PathBuf>,
    /// Read the tables before the clock starts
    #[arg(long)]
    in_memory: bool,
    /// Use plain DataFusion, without with_gpu()
    #[arg(long)]
    stock: bool,
    /// Options, such as gpu.placement=never
    #[arg(long)]
    set: Vec<String>,
    #[arg(long, default_value_t = 6)]
    runs: usize,
    /// Stop early once the runs have taken this many seconds: after two, or one of twice as long
    #[arg(long, default_value_t = f64::INFINITY)]
    patience: f64,
    /// A folder for the last result, as Arrow streams in the order of their names
    #[arg(long)]
    save: Option<PathBuf>,
    /// An SVG file for the timeline of the last run
    #[arg(long)]
    timeline: Option<PathBuf>,
    /// Run the query this many times at once, and time until the last has ended
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    clients: u16,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let builder = SessionStateBuilder::new().with_default_features();
    let mut state = if arguments.stock { builder } else { builder.with_gpu() }.build();
    for (key, value) in arguments.set.iter().filter_map(|option| option.split_once('=')) {
        state.config_mut().options_mut().set(key, value)?;
    }
    let timeline = Arc::new(Timeline::default());
    if arguments.timeline.is_some() {
        state.config_mut().set_extension(Arc::clone(&timeline));
    }
    let context = SessionContext::new_with_state(state);
    for path in &arguments.tables {
        register(&context, path, arguments.in_memory).await?;
    }

    let mut spent = 0.0;
    for run in 1..=arguments.runs {
        let started = Instant::now();
        let mut clients = JoinSet::new();
        for _ in 0..arguments.clients {
            clients.spawn(query(context.clone(), arguments.query.clone()));
        }
        let results = clients.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
        let seconds = started.elapsed().as_secs_f64();
        println!("seconds {seconds}");
        if let Some((file, svg)) = arguments.timeline.as_ref().zip(timeline.take_svg()?) {
            std::fs::write(file, svg)?;
        }
        spent += seconds;
        if run == arguments.runs || spent > arguments.patience * if run == 1 { 2.0 } else { 1.0 } {
            results.iter().for_each(|(plan, _)| print_gpu_metrics(plan.as_ref()));
            return arguments.save.map_or(Ok(()), |folder| save(&results[0].1, &folder));
        }
        // A warm process has its context, even if this query alone would not have paid for one.
        let never = arguments.set.iter().any(|option| option == "gpu.placement=never");
        if run == 1 && !arguments.stock && !never {
            sortie::compute::Gpu::open(0)?;
        }
    }
    Ok(())
}

async fn register(context: &SessionContext, path: &Path, in_memory: bool) -> Result<()> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    context.register_parquet(&*name, path.to_string_lossy(), Default::default()).await?;
    if in_memory {
        let table = context.table(&*name).await?.cache().await?;
        context.deregister_table(&*name)?;
        context.register_table(&*name, table.into_view())?;
    }
    Ok(())
}

async fn query(
    context: SessionContext,
    sql: String,
) -> Result<(Arc<dyn ExecutionPlan>, Vec<RecordBatch>)> {
    let plan = context.sql(&sql).await?.create_physical_plan().await?;
    Ok((Arc::clone(&plan), collect(plan, context.task_ctx()).await?))
}

fn print_gpu_metrics(plan: &dyn ExecutionPlan) {
    if let Some(metrics) = plan.metrics().filter(|_| plan.name().starts_with("Gpu")) {
        for metric in metrics.aggregate_by_name().timestamps_removed().iter() {
            println!("{} {}", metric.value().name(), metric.value().as_usize());
        }
    }
    plan.children().into_iter().for_each(|child| print_gpu_metrics(child.as_ref()));
}

fn save(batches: &[RecordBatch], folder: &Path) -> Result<()> {
    let write = |number: usize, batches: &[RecordBatch]| {
        let file = BufWriter::new(File::create(folder.join(format!("{number:02}.arrows")))?);
        let mut writer = StreamWriter::try_new(file, &batches[0].schema())?;
        for batch in batches {
            // Stock's batches point into all of their input's strings, which IPC would repeat.
            let columns = batch.columns().iter().map(|column| match column.as_string_view_opt() {
                Some(strings) => Arc::new(strings.gc()) as ArrayRef,
                None => Arc::clone(column),
            });
            writer.write(&RecordBatch::try_new(batch.schema(), columns.collect())?)?;
        }
        Ok(writer.finish()?)
    };
    std::thread::scope(|scope| {
        let parts = batches.chunks(batches.len().div_ceil(16).max(1)).enumerate();
        let writers: Vec<_> = parts.map(|(i, part)| scope.spawn(move || write(i, part))).collect();
        writers.into_iter().try_for_each(|writer| writer.join().expect("a writer panicked"))
    })
}
