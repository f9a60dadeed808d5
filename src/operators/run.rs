//! One output partition of a GPU operator:
//!
//! 1. Hold a trial if the input's size is in doubt; open the devices; wait for a turn at them.
//! 2. Load all input partitions at once, while they are still being produced. Rows that do not
//!    fit are sorted into runs meanwhile.
//! 3. Do the work, and reserve all that the output needs.
//! 4. Download the rows, or hand them to the next GPU operator.
//!
//! If a device is missing, or too full even for runs, stock operators take over.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::SetOnce;

use super::chunks::{self, Batch, BatchStream, Consumer, Destination};
use super::fallback::replay;
use super::load::Loader;
use super::metrics::GpuMetrics;
use super::operator::Operator;
use super::start::{Lead, Stay, start};
use super::tasks::stream_steps;
use super::trial::{Outcome, hold_trial};
use super::{Decision, Plan, Settings, note_lost_speedup};
use crate::columns::batch_of;
use crate::cost::Workload;
use crate::exec::{Leftover, OutputTarget, SinkOutput, SinkOutputs, SinkState, Work};
use crate::tasks::blocking;

/// Builds the stock operators that do the same work on the given input.
pub type OnCpu = Arc<dyn Fn(Plan) -> Result<Plan> + Send + Sync>;

#[derive(Clone)]
pub struct Run {
    operator: Operator,
    partition: usize,
    context: Arc<TaskContext>,
    target: OutputTarget,
    metrics: GpuMetrics,
    /// Of its input.
    consumer: Consumer,
    on_cpu: OnCpu,
}

impl Operator {
    pub fn run(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        destination: Destination,
        on_cpu: OnCpu,
    ) -> Run {
        let on_device =
            self.plan.can_stay_on_device() && matches!(destination, Destination::Device(_));
        Run {
            operator: self.clone(),
            partition,
            context: Arc::clone(context),
            target: OutputTarget { on_device, batch_rows: context.session_config().batch_size() },
            metrics: GpuMetrics::new(&self.metrics, partition),
            consumer: Consumer::default(),
            on_cpu,
        }
    }
}

impl Run {
    /// The result for these partitions of `input`. Nothing happens until it is polled.
    pub fn start(self, input: &Plan, partitions: Range<usize>) -> Result<BatchStream> {
        let wanted = |source| match self.operator.takes_chunks {
            true => Destination::Device(self.consumer.of_source(source)),
            false => Destination::Host,
        };
        let inputs = partitions.enumerate().map(|(source, partition)| {
            chunks::execute(input, partition, &self.context, wanted(source))
        });
        let inputs = inputs.collect::<Result<_>>()?;

        let lead = Lead::over(input)?;
        let orders = input.equivalence_properties().oeq_class().to_vec();
        let metrics = self.metrics.clone();
        let output = stream::once(self.process(inputs, orders, lead)).try_flatten();
        let counted = output.inspect_ok(move |chunk| match chunk {
            Batch::Host(batch) => metrics.record_batch(batch),
            Batch::Device(rows) => metrics.baseline.record_output(rows.rows()),
        });
        Ok(counted.boxed())
    }

    /// Each of the `inputs` is in all the `orders`.
    async fn process(
        self,
        mut inputs: Vec<BatchStream>,
        orders: Vec<LexOrdering>,
        lead: Lead,
    ) -> Result<BatchStream> {
        let Operator { name, settings, keys, filter, .. } = self.operator.clone();
        let memory = MemoryConsumer::new(name).register(self.context.memory_pool());
        let began = Instant::now();
        if let Some(decision) = &settings.decision {
            let outcome;
            (outcome, inputs) = hold_trial(inputs, decision, &memory).await?;
            if let (Outcome::Only { rows }, Decision::Trial { chain, .. }) = (outcome, decision) {
                note_lost_speedup(&settings, &chain.with_rows(rows as f64))?;
            }
            if let Some(reason) = outcome.against_gpu() {
                let _ = self.operator.fell_back.set(reason); // Another partition may have.
                if orders.is_empty() && outcome.fits(self.context.session_config().batch_size()) {
                    inputs = vec![stream::iter(inputs).flatten().boxed()];
                }
                return self.all_on_cpu(inputs, orders);
            }
        }
        let workload = self.expected_workload(inputs.len());
        let started = start(&self.operator, self.partition, &self.context, workload, lead, began);
        let (sink, stay) = match started.await? {
            Ok(started) => started,
            Err(reason) if reason.allows_fallback() => {
                self.operator.leave_gpu(&reason, &self.metrics)?;
                return self.all_on_cpu(inputs, orders);
            }
            Err(error) => return Err(error.into()),
        };
        self.consumer.announce(&sink.shares);
        let loader = Arc::new(Loader {
            sink,
            keys,
            filter,
            metrics: self.metrics.clone(),
            obstacle: SetOnce::new(),
        });
        let unread = loader.load(inputs, &memory).await?;

        if !loader.obstacle.initialized() {
            // With no keys, no rows are a group too; and a search has its starts.
            let makes_rows = matches!(self.operator.plan.work, Work::Groups(_) | Work::Search(_));
            if makes_rows && !loader.sink.has_rows() {
                return self.finish_on_cpu(Vec::new(), unread);
            }
            let (run, sink) = (self.clone(), Arc::clone(&loader.sink));
            if let Some(output) =
                loader.note(blocking(move || run.finish(sink, stay, began)).await?)?
            {
                loader.filter.as_ref().inspect(|filter| filter.shared.mark_complete());
                let forecast = loader.sink.forecast.get();
                return Ok(self.deliver(output, forecast.map_or(1, |it| it.pace.packs.wrappers)));
            }
        }
        let reason = loader.obstacle.get().expect("only an obstacle leads here");
        self.operator.leave_gpu(reason, &self.metrics)?;
        let (sink, batch_rows) = (Arc::clone(&loader.sink), self.target.batch_rows);
        self.finish_on_cpu(blocking(move || sink.drain_to_host(batch_rows)).await??, unread)
    }

    /// Step 3. Waits for the devices.
    fn finish(
        self,
        sink: Arc<SinkState>,
        mut stay: Stay,
        began: Instant,
    ) -> crate::Result<SinkOutputs> {
        let metrics = self.metrics;
        sink.shards.iter().try_for_each(|shard| shard.stream.synchronize())?;
        metrics.upload_time.add_elapsed(began);
        stay.permits
            .extend(sink.shards[stay.permits.len()..].iter().map(|shard| shard.take_permit()));
        let mut output =
            metrics.measure_all(&metrics.device_time, &sink, || sink.finish(self.target))?;
        metrics.count_sink(&sink);
        if let Some(forecast) = sink.forecast.get() {
            metrics.predict(forecast.stages.iter().sum());
            let follows_input = forecast.workload.starts_on_device;
            stay.track.as_ref().inspect(|track| track.predict(forecast.stages, follows_input));
            *self.operator.forecast.lock() = Some(forecast.clone());
        }
        Ok(Box::new(std::iter::from_fn(move || {
            let _until_the_end = &stay;
            metrics.measure_all(&metrics.download_time, &sink, || output.next())
        })))
    }

    /// Step 4.
    fn deliver(self, output: SinkOutputs, wrappers: usize) -> BatchStream {
        // Rows that ran ahead on the device would take the consumer's memory.
        let tasks = if self.target.on_device { 1 } else { wrappers };
        let portions = stream_steps(output, tasks, SinkOutput::into_batches);
        let chunks = portions.map(move |portion| match portion? {
            SinkOutput::Pending => Ok(stream::empty().boxed()),
            SinkOutput::Host(batches) => Ok(stream::iter(batches).map(Batch::Host).map(Ok).boxed()),
            SinkOutput::Device(rows) => Ok(stream::iter([Ok(Batch::Device(rows))]).boxed()),
            SinkOutput::Remainder { reason, rows, wanted } => {
                self.operator.leave_gpu(&reason, &self.metrics)?;
                self.first_on_cpu(wanted, rows, vec![stream::empty().boxed()], Vec::new())
            }
        });
        chunks.try_flatten().boxed()
    }

    fn expected_workload(&self, sources: usize) -> Workload {
        let Settings { expected_rows, decision, .. } = &self.operator.settings;
        let proven = match decision {
            Some(Decision::Trial { break_even, .. }) => break_even.rows,
            _ => 0.0,
        };
        let config = self.context.session_config();
        Workload {
            batch_rows: config.batch_size() as f64,
            sources: sources as f64,
            partitions: config.target_partitions() as f64,
            ends_on_device: self.target.on_device,
            ..Workload::of(vec![self.operator.plan.step()], proven.max(*expected_rows as f64))
        }
    }

    /// No row has left its place, so a window over sorted rows still needs no sort.
    fn all_on_cpu(
        &self,
        inputs: Vec<BatchStream>,
        orders: Vec<LexOrdering>,
    ) -> Result<BatchStream> {
        self.first_on_cpu(self.operator.plan.limit, Vec::new(), inputs, orders)
    }

    fn finish_on_cpu(&self, taken: Vec<Leftover>, unread: Vec<BatchStream>) -> Result<BatchStream> {
        self.first_on_cpu(self.operator.plan.limit, taken, unread, Vec::new())
    }

    /// The first `wanted` rows of what stock operators make of these.
    fn first_on_cpu(
        &self,
        wanted: usize,
        taken: Vec<Leftover>,
        unread: Vec<BatchStream>,
        orders: Vec<LexOrdering>,
    ) -> Result<BatchStream> {
        self.consumer.end();
        let plan = Arc::clone(&self.operator.plan);
        let input = replay(Arc::clone(&plan.payload.schema), taken, unread, orders)?;
        let mut stock = (self.on_cpu)(input)?;
        if wanted < plan.limit {
            stock = Arc::new(LocalLimitExec::new(stock, wanted));
        }
        let batches = execute_stream(stock, Arc::clone(&self.context))?.map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            Ok(Batch::Host(batch_of(&plan.output.schema, rows, columns)?))
        });
        Ok(batches.boxed())
    }
}
