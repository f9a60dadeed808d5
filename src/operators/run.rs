//! One output partition of a GPU operator:
//!
//! 1. Hold a trial if the input's size is in doubt; open the device; wait for a turn at its memory.
//! 2. Load all input partitions at once, while they are still being produced.
//! 3. Do the work, and reserve all that the output needs.
//! 4. Download the rows, or hand them to the next GPU operator.
//!
//! If the device is missing or full at any point before step 4, stock operators take over.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::chunks::{self, Chunk, Chunks, Demand, Destination};
use super::fallback::replay;
use super::load::{Loader, reserve};
use super::metrics::GpuMetrics;
use super::start::{Lead, start};
use super::tasks::{blocking, stream_batches};
use super::top_k_filter::TopKFilter;
use super::trial::{Outcome, hold_trial};
use super::{Expr, GpuSortExec, Plan, SegmentedExec, Settings, Verdict, forgo, refusal};
use crate::columns::batch_of;
use crate::cost::Task;
use crate::error::Error;
use crate::pipeline::{Forecast, Handover, Job, JobPlan, Ticket, Work};

/// Builds the stock operators that do the same work on the given input.
pub type OnCpu = Box<dyn FnOnce(Plan) -> Result<Plan> + Send + Sync>;

/// What all GPU operators have in common. Clones share the metrics.
#[derive(Clone)]
pub struct Operator {
    pub name: &'static str,
    pub plan: Arc<JobPlan>,
    pub settings: Settings,
    /// The values of the plan's keys.
    pub keys: Vec<Expr>,
    pub filter: Option<Arc<TopKFilter>>,
    /// Whether the device can make the plan's columns from those of the input.
    pub takes_chunks: bool,
    pub metrics: ExecutionPlanMetricsSet,
    /// Why it moved to the CPU while it ran.
    pub fell_back: Arc<OnceLock<String>>,
    /// For the last job that it finished.
    pub forecast: Arc<Mutex<Option<Forecast>>>,
}

fn operator_of(plan: &Plan) -> Option<&Operator> {
    let sort = plan.downcast_ref().map(|sort: &GpuSortExec| &sort.operator);
    sort.or(plan.downcast_ref().map(|segmented: &SegmentedExec| &segmented.operator))
}

/// `None` unless `plan` is a GPU sort, window or GROUP BY.
pub fn settings_of(plan: &Plan) -> Option<&Settings> {
    operator_of(plan).map(|operator| &operator.settings)
}

/// `None` unless `plan` is a GPU sort, window or GROUP BY that has run there.
pub fn forecast_of(plan: &Plan) -> Option<Forecast> {
    operator_of(plan)?.forecast.lock().clone()
}

impl Operator {
    pub fn new(name: &'static str, plan: JobPlan, settings: Settings) -> Operator {
        let (metrics, fell_back, forecast) = Default::default();
        Operator {
            name,
            plan: Arc::new(plan),
            settings,
            keys: Vec::new(),
            filter: None,
            takes_chunks: true,
            metrics,
            fell_back,
            forecast,
        }
    }

    /// Writes the operator's line of EXPLAIN.
    pub fn describe(
        &self,
        details: impl IntoIterator<Item = Option<String>>,
        format: DisplayFormatType,
        f: &mut fmt::Formatter,
    ) -> fmt::Result {
        let fell_back = self.fell_back.get().map(|reason| format!("moved_to_cpu=[{reason}]"));
        let verdict = self.settings.verdict.as_ref().map(Verdict::to_string);
        let details: Vec<_> = details.into_iter().chain([verdict, fell_back]).flatten().collect();
        match format {
            DisplayFormatType::TreeRender => writeln!(f, "{}", details.join("\n")),
            _ => write!(f, "{}: {}", self.name, details.join(", ")),
        }
    }

    /// Reports a move to the CPU, or refuses it if the GPU is required.
    pub fn leave_gpu(&self, reason: &Error, metrics: &GpuMetrics) -> Result<()> {
        if self.settings.required {
            return Err(refusal(self.name, reason));
        }
        metrics.cpu_fallbacks.add(1);
        if self.fell_back.set(reason.to_string()).is_ok() {
            log::warn!("{} moved to the CPU: {reason}", self.name);
        }
        Ok(())
    }

    pub fn run(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        destination: Destination,
        on_cpu: OnCpu,
    ) -> Run {
        Run {
            operator: self.clone(),
            context: Arc::clone(context),
            destination: if self.plan.hands_over() { destination } else { Destination::Host },
            metrics: GpuMetrics::new(&self.metrics, partition),
            demand: Demand::default(),
            on_cpu,
        }
    }
}

pub struct Run {
    operator: Operator,
    context: Arc<TaskContext>,
    destination: Destination,
    metrics: GpuMetrics,
    /// Of its input.
    demand: Demand,
    on_cpu: OnCpu,
}

impl Run {
    /// The result for these partitions of `input`. Nothing happens until it is polled.
    pub fn start(self, input: &Plan, partitions: Range<usize>) -> Result<Chunks> {
        let wanted = if self.operator.takes_chunks {
            Destination::Device(self.demand.clone())
        } else {
            Destination::Host
        };
        let inputs = partitions
            .map(|partition| chunks::execute(input, partition, &self.context, wanted.clone()));
        let inputs = inputs.collect::<Result<_>>()?;

        let lead = Lead::over(input)?;
        let metrics = self.metrics.clone();
        let output = stream::once(self.process(inputs, lead)).try_flatten();
        let counted = output.inspect_ok(move |chunk| match chunk {
            Chunk::Host(batch) => metrics.record_batch(batch),
            Chunk::Device(rows) => metrics.baseline.record_output(rows.rows()),
        });
        Ok(counted.boxed())
    }

    async fn process(self, mut inputs: Vec<Chunks>, lead: Lead) -> Result<Chunks> {
        let Operator { name, settings, keys, filter, .. } = self.operator.clone();
        let memory = MemoryConsumer::new(name).register(self.context.memory_pool());
        let began = Instant::now();
        if let Some(Verdict::Trial { break_even, chain }) = &settings.verdict {
            let outcome;
            (outcome, inputs) = hold_trial(inputs, break_even.rows as usize, &memory).await?;
            if let Outcome::Only { rows } = outcome {
                forgo(&settings, &chain.with_rows(rows as f64))?;
            }
            if let Some(reason) = outcome.against_gpu() {
                let _ = self.operator.fell_back.set(reason); // Another partition may have.
                if outcome.fits(self.context.session_config().batch_size()) {
                    inputs = vec![stream::iter(inputs).flatten().boxed()];
                }
                return self.finish_on_cpu(Vec::new(), inputs);
            }
        }
        let task = self.expected_task(inputs.len());
        let (job, stay) = match start(&self.operator, &self.context, task, lead, began).await? {
            Ok(started) => started,
            Err(reason) if reason.allows_fallback() => {
                self.operator.leave_gpu(&reason, &self.metrics)?;
                return self.finish_on_cpu(Vec::new(), inputs);
            }
            Err(error) => return Err(error.into()),
        };
        let loader = Arc::new(Loader {
            job,
            keys,
            filter,
            metrics: self.metrics.clone(),
            obstacle: SetOnce::new(),
        });
        let unread = loader.load(inputs, &memory).await?;

        if !loader.obstacle.initialized() {
            if matches!(loader.job.plan.work, Work::Groups(_)) && !loader.job.has_rows() {
                return self.finish_on_cpu(Vec::new(), unread); // With no keys, no rows are a group too.
            }
            let (job, metrics) = (Arc::clone(&loader.job), self.metrics.clone());
            let (destination, batch_rows) =
                (self.destination.clone(), self.context.session_config().batch_size());
            let last_forecast = Arc::clone(&self.operator.forecast);
            let finish = move || {
                job.stream.synchronize()?;
                metrics.upload_time.add_elapsed(began);
                let held = (memory, stay.ticket.unwrap_or_else(|| job.take_ticket()));
                let finish = || finish(&job, destination, batch_rows, held, &metrics);
                let output = metrics.measure(&metrics.device_time, &job.stream, finish)?;
                if let Some(forecast) = job.forecast.get() {
                    let seconds = forecast.stages.iter().sum();
                    metrics.predicted_time.add_duration(
                        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX),
                    );
                    stay.track.inspect(|track| *track.predicted.lock() = forecast.stages);
                    *last_forecast.lock() = Some(forecast.clone());
                }
                Ok(output)
            };
            if let Some(output) = loader.note(blocking(finish).await?)? {
                loader.filter.as_ref().inspect(|filter| filter.shared.mark_complete());
                return Ok(output);
            }
        }
        let reason = loader.obstacle.get().expect("only an obstacle leads here");
        self.operator.leave_gpu(reason, &self.metrics)?;
        self.finish_on_cpu(loader.job.evacuate()?, unread)
    }

    fn expected_task(&self, sources: usize) -> Task {
        let Settings { expected_rows, verdict, .. } = &self.operator.settings;
        let proven = match verdict {
            Some(Verdict::Trial { break_even, .. }) => break_even.rows,
            _ => 0.0,
        };
        let config = self.context.session_config();
        Task {
            batch_rows: config.batch_size() as f64,
            sources: sources as f64,
            partitions: config.target_partitions() as f64,
            ends_on_device: matches!(self.destination, Destination::Device(_)),
            ..Task::of(vec![self.operator.plan.step()], proven.max(*expected_rows as f64))
        }
    }

    fn finish_on_cpu(self, on_device: Vec<Handover>, unread: Vec<Chunks>) -> Result<Chunks> {
        self.demand.end();
        let plan = self.operator.plan;
        let stock = (self.on_cpu)(replay(Arc::clone(&plan.payload.schema), on_device, unread)?)?;
        let batches = execute_stream(stock, self.context)?.map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            Ok(Chunk::Host(batch_of(&plan.output.schema, rows, columns)?))
        });
        Ok(batches.boxed())
    }
}

/// Steps 3 and 4. Waits for the device.
fn finish(
    job: &Job,
    destination: Destination,
    batch_rows: usize,
    held: (MemoryReservation, Ticket),
    metrics: &GpuMetrics,
) -> crate::Result<Chunks> {
    if let Destination::Device(_) = destination {
        return Ok(stream::iter(job.finish_on_device()?.map(Chunk::Device).map(Ok)).boxed());
    }
    let Some(mut download) = job.finish_to_host(batch_rows, |bytes| reserve(&held.0, bytes))?
    else {
        return Ok(stream::empty().boxed());
    };
    let (stream, metrics) = (job.stream.clone(), metrics.clone());
    let parcels = std::iter::from_fn(move || {
        let _until_the_end = &held;
        metrics.measure(&metrics.download_time, &stream, || download.next())
    });
    Ok(stream_batches(parcels).map_ok(Chunk::Host).boxed())
}
