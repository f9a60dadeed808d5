//! Drives one output partition of a sink:
//!
//! 1. Buffer the input if its size is in doubt; open the devices; wait for admission.
//! 2. Load all input partitions at once, while they are still being produced. Rows that do not
//!    fit are spilled as sorted runs meanwhile, unless the sink takes one range of keys at a time.
//! 3. Do the work, and reserve all that the output needs.
//! 4. Download the rows, or pass them to the next GPU operator.
//!
//! If a device is missing, or too full even for runs, stock operators take over.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::SetOnce;

use super::batch::{Batch, BatchStream, Consumer};
use super::load::Loader;
use super::metrics::GpuMetrics;
use super::partial_stage::{OnCpu, PartialStage};
use super::partition::{Driver, Input, Open, Rescannable};
use super::replay::replay;
use super::runtime_filter::RuntimeFilter;
use super::start::{Admission, start};
use super::survey::{Surveyed, survey};
use super::threads::{step_by_step, stream_steps};
use super::transform::Transform;
use super::trial::{Objection, hold_trial};
use crate::columns::batch_of;
use crate::cost::{Step, Workload};
use crate::exec::{Forecast, Leftover, OutputTarget, SinkOutput, SinkOutputs, SinkPlan, SinkState};
use crate::operators::decision::Decision;
use crate::operators::settings::Settings;
use crate::operators::top_k::TopKFilter;
use crate::operators::{Expr, Plan};
use crate::tasks::{blocking, in_place};

/// What an operator asks of [`Driver::collect`].
pub struct Collect {
    pub plan: Arc<SinkPlan>,
    /// Builds the stock operators that do the same work on the given input.
    pub on_cpu: OnCpu,
    /// The values of the plan's keys, for batches on the host.
    pub keys: Vec<Expr>,
    /// The input's columns that the leading keys are copies of.
    pub key_columns: Vec<usize>,
    pub filter: Option<Arc<TopKFilter>>,
    /// Makes the plan's columns from those of the input.
    pub prepare: Option<Arc<dyn Transform>>,
    pub partial: Option<PartialStage>,
    /// The orders in which each partition has those columns, before any partial stage.
    pub orders: Vec<LexOrdering>,
    pub takes_device_batches: bool,
    /// If this is false, each output partition takes the input's partition of the same number.
    pub takes_all_partitions: bool,
    /// Whether the result is the operator's output, as far as its metrics go.
    pub is_output: bool,
}

impl Collect {
    /// Collects all partitions, whose columns are those of `input`.
    pub fn new(
        plan: &Arc<SinkPlan>,
        input: &Plan,
        on_cpu: impl Fn(Plan) -> Result<Plan> + Send + Sync + 'static,
    ) -> Collect {
        Collect {
            plan: Arc::clone(plan),
            on_cpu: Box::new(on_cpu),
            keys: Vec::new(),
            key_columns: Vec::new(),
            filter: None,
            prepare: None,
            partial: None,
            orders: input.equivalence_properties().oeq_class().to_vec(),
            takes_device_batches: true,
            takes_all_partitions: true,
            is_output: true,
        }
    }
}

impl Driver {
    /// The result of a sink over `input`. Nothing happens until it is polled.
    pub fn collect(self, input: &Input, collect: Collect) -> Result<BatchStream> {
        let partitions = match collect.takes_all_partitions {
            true => 0..input.plan.output_partitioning().partition_count(),
            false => self.partition..self.partition + 1,
        };
        let on_device = self.consumer.is_some() && collect.plan.can_stay_on_device();
        let is_output = collect.is_output;
        let expands_views = is_output && self.expands_views;
        let is_streamed = self.consumer.as_ref().is_some_and(|consumer| !consumer.is_sink);
        let target =
            OutputTarget { on_device, is_streamed, batch_rows: self.batch_rows(), expands_views };
        let metrics = GpuMetrics::new(&self.status.metrics, self.partition);
        let collecting = Collecting {
            driver: self,
            as_consumer: Consumer::new(collect.takes_all_partitions),
            orders: collect.orders.clone(),
            collect: Arc::new(collect),
            partitions,
            rescannable: input.rescannable.clone(),
            earlier: None,
            target,
            metrics: metrics.clone(),
            partial_rows: Arc::default(),
        };
        let inputs = collecting.open(&*input.open, &[])?;
        let output =
            stream::once(Arc::new(collecting).process(inputs, input.has_sink)).try_flatten();
        let counted = output.inspect_ok(move |batch| match batch {
            _ if !is_output => {}
            Batch::Host(batch) => metrics.record_batch(batch),
            Batch::Device(rows) => metrics.baseline.record_output(rows.rows()),
        });
        Ok(counted.boxed())
    }
}

/// A key range whose result is being output. The next range is loaded meanwhile, but sorted only after its `end`.
pub(super) struct EarlierRange {
    pub weight: usize,
    pub end: SetOnce<()>,
}

#[derive(Clone)]
pub(super) struct Collecting {
    pub driver: Driver,
    pub collect: Arc<Collect>,
    /// The input's partitions that the sink takes.
    pub partitions: Range<usize>,
    /// Those of the input's orders that the sink's rows still have. A key range's rows have none.
    pub orders: Vec<LexOrdering>,
    pub rescannable: Option<Rescannable>,
    /// The key range before this sink's, if its result is still on the device.
    pub earlier: Option<Arc<EarlierRange>>,
    pub target: OutputTarget,
    pub metrics: GpuMetrics,
    /// Tells the inputs whether, and on which device, this operator wants rows.
    pub as_consumer: Consumer,
    /// The rows that have entered the partial stage.
    pub partial_rows: Arc<AtomicUsize>,
}

impl Collecting {
    /// Opens the input's partitions, with the sink's columns. They may drop rows by the `filters`.
    pub fn open(&self, open: &Open, filters: &[RuntimeFilter]) -> Result<Vec<BatchStream>> {
        let Collect { prepare, takes_device_batches, .. } = &*self.collect;
        let open = |(source, partition)| {
            let consumer = self.as_consumer.of_source(source).with_filters(filters.to_vec());
            let batches = open(partition, takes_device_batches.then_some(consumer))?;
            Ok(prepare.iter().fold(batches, |it, step| self.driver.transform(it, Arc::clone(step))))
        };
        self.partitions.clone().enumerate().map(open).collect()
    }

    pub async fn process(
        self: Arc<Self>,
        mut inputs: Vec<BatchStream>,
        has_sink_below: bool,
    ) -> Result<BatchStream> {
        let Driver { name, settings, context, .. } = &self.driver;
        let (keys, filter, orders) =
            (self.collect.keys.clone(), self.collect.filter.clone(), self.orders.clone());
        let memory = MemoryConsumer::new(*name).register(context.memory_pool());
        let began = Instant::now();
        let trial = hold_trial(&mut inputs, settings, self.collect.partial.as_ref(), &memory);
        if let Some(Objection { reason, rows }) = trial.await? {
            let _ = self.driver.status.moved_to_cpu.set(reason); // Another partition may have.
            // Rows that fit one batch are sorted sooner than tasks for their partitions start.
            if orders.is_empty() && rows.is_some_and(|rows| rows <= self.target.batch_rows) {
                inputs = vec![stream::iter(inputs).flatten().boxed()];
            }
            return self.all_on_cpu(inputs, orders);
        }
        let workload = self.expected_workload(inputs.len());
        let started = start(&self.driver, &self.collect.plan, workload, has_sink_below, began);
        let Some((sink, admission)) = self.driver.unless_for_cpu(started.await?)? else {
            return self.all_on_cpu(inputs, orders);
        };
        self.as_consumer.announce(&sink.shares);
        let (plan, limit) = (&self.collect.plan, sink.memory_limit() as f64);
        if let Some(input) = self.rescannable.clone()
            && sink.sizing.machine.prefers_key_ranges(&input.size, &plan.step(), limit)
        {
            inputs = match survey(inputs, plan, &keys, limit, self.target.on_device).await? {
                Surveyed::Kept(inputs) => inputs,
                Surveyed::Ranges(ranges, packed) => {
                    return Ok(self.by_key_ranges(input, ranges, packed, sink, admission));
                }
            };
        }
        self.earlier.iter().for_each(|earlier| sink.promise(earlier.weight));
        let inputs = self.through_partial_stage(inputs);
        let loader = Arc::new(Loader {
            sink,
            keys,
            filter,
            metrics: self.metrics.clone(),
            obstacle: SetOnce::new(),
        });
        let unread = loader.load(inputs, &memory).await?;
        if let Some(earlier) = &self.earlier {
            earlier.end.wait().await;
        }

        if !loader.obstacle.initialized() {
            if self.collect.plan.sink.has_result_for_no_rows() && !loader.sink.has_rows() {
                return self.all_on_cpu(unread, Vec::new());
            }
            let (collecting, sink) = (Arc::clone(&self), Arc::clone(&loader.sink));
            if let Some(output) =
                loader.note(in_place(move || collecting.finish(sink, admission, began)).await?)?
            {
                loader.filter.as_ref().inspect(|filter| filter.shared.mark_complete());
                let forecast = loader.sink.forecast.get();
                return Ok(self.deliver(output, forecast.map_or(1, |it| it.pace.packs.wrappers)));
            }
        }
        let reason = loader.obstacle.get().expect("only an obstacle leads here");
        self.driver.leave_gpu(reason)?;
        let (sink, batch_rows) = (Arc::clone(&loader.sink), self.target.batch_rows);
        let taken = blocking(move || sink.drain_to_host(batch_rows)).await??;
        self.finish_on_cpu(self.collect.plan.limit, taken, unread)
    }

    fn through_partial_stage(&self, inputs: Vec<BatchStream>) -> Vec<BatchStream> {
        let Some(partial) = &self.collect.partial else { return inputs };
        let apply = |(source, input): (usize, BatchStream)| {
            let driver = Driver {
                consumer: Some(self.as_consumer.of_source(source)),
                ..self.driver.clone()
            };
            let rows = Arc::clone(&self.partial_rows);
            let counted = input.inspect_ok(move |batch| _ = rows.fetch_add(batch.rows(), Relaxed));
            (partial.apply)(&driver, counted.boxed())
        };
        inputs.into_iter().enumerate().map(apply).collect()
    }

    /// The cost model's view of what `sink` has done, and of any partial stage before it.
    fn forecast(&self, sink: &SinkState) -> Option<Forecast> {
        let forecast = sink.forecast.get()?;
        let Some(partial) = &self.collect.partial else { return Some(forecast.clone()) };
        let rows = self.partial_rows.load(Relaxed) as f64;
        let steps = vec![Step { kept: forecast.workload.result().0 / rows, ..partial.step }];
        let starts_on_device = partial.is_on_device;
        Some(sink.sizing.forecast(Workload { rows, steps, starts_on_device, ..forecast.workload }))
    }

    /// Does the work, and waits for the devices.
    fn finish(
        &self,
        sink: Arc<SinkState>,
        mut admission: Admission,
        began: Instant,
    ) -> crate::Result<SinkOutputs> {
        let metrics = self.metrics.clone();
        sink.shards.iter().try_for_each(|shard| shard.stream.synchronize())?;
        metrics.upload_time.add_elapsed(began);
        admission.permits.extend(
            sink.shards[admission.permits.len()..]
                .iter()
                .map(|shard| shard.take_permit(self.driver.query())),
        );
        let mut output =
            metrics.measure_all(&metrics.device_time, &sink, || sink.finish(self.target))?;
        metrics.count_sink(&sink);
        if let Some(forecast) = self.forecast(&sink) {
            metrics.predict(forecast.stages.iter().sum());
            let follows_input = forecast.workload.starts_on_device;
            admission.track.as_ref().inspect(|track| track.predict(forecast.stages, follows_input));
            *self.driver.status.forecast.lock() = Some(forecast);
        }
        Ok(Box::new(std::iter::from_fn(move || {
            let _until_the_end = &admission;
            metrics.measure_all(&metrics.download_time, &sink, || output.next())
        })))
    }

    fn deliver(self: Arc<Self>, output: SinkOutputs, wrappers: usize) -> BatchStream {
        // Rows that ran ahead on the device would take the consumer's memory.
        let outputs = match self.target.on_device {
            true => step_by_step(output.map(|output| output?.into_batches())).boxed(),
            false => stream_steps(output, wrappers, SinkOutput::into_batches).boxed(),
        };
        let batches = outputs.map(move |output| match output? {
            SinkOutput::Pending => Ok(stream::empty().boxed()),
            SinkOutput::Host(batches) => Ok(stream::iter(batches).map(Batch::Host).map(Ok).boxed()),
            SinkOutput::Device(rows) => Ok(stream::iter([Ok(Batch::Device(rows))]).boxed()),
            SinkOutput::Remainder { reason, rows, wanted } => {
                self.driver.leave_gpu(&reason)?;
                self.finish_on_cpu(wanted, rows, vec![stream::empty().boxed()])
            }
        });
        batches.try_flatten().boxed()
    }

    fn expected_workload(&self, sources: usize) -> Workload {
        let Settings { expected_rows, decision, .. } = &self.driver.settings;
        let proven = match decision {
            Some(Decision::Trial { break_even, .. }) => break_even.rows,
            _ => 0.0,
        };
        let config = self.driver.context.session_config();
        Workload {
            batch_rows: config.batch_size() as f64,
            sources: sources as f64,
            partitions: config.target_partitions() as f64,
            ends_on_device: self.target.on_device,
            ..Workload::of(vec![self.collect.plan.step()], proven.max(*expected_rows as f64))
        }
    }

    /// No row has left its place, so a window over sorted rows still needs no sort.
    fn all_on_cpu(
        &self,
        inputs: Vec<BatchStream>,
        orders: Vec<LexOrdering>,
    ) -> Result<BatchStream> {
        let Collect { plan, on_cpu, partial, .. } = &*self.collect;
        let (schema, on_cpu) =
            partial.as_ref().map_or((&plan.payload.schema, on_cpu), |it| (&it.input, &it.on_cpu));
        self.run_on_cpu(on_cpu(replay(Arc::clone(schema), Vec::new(), inputs, orders)?)?)
    }

    /// The first `wanted` rows of what stock operators make of these, which have the sink's columns.
    fn finish_on_cpu(
        &self,
        wanted: usize,
        taken: Vec<Leftover>,
        unread: Vec<BatchStream>,
    ) -> Result<BatchStream> {
        let Collect { plan, on_cpu, .. } = &*self.collect;
        let stock = on_cpu(replay(Arc::clone(&plan.payload.schema), taken, unread, Vec::new())?)?;
        self.run_on_cpu(if wanted < plan.limit {
            Arc::new(LocalLimitExec::new(stock, wanted))
        } else {
            stock
        })
    }

    fn run_on_cpu(&self, stock: Plan) -> Result<BatchStream> {
        self.as_consumer.end();
        let plan = Arc::clone(&self.collect.plan);
        let batches = execute_stream(stock, Arc::clone(&self.driver.context))?.map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            Ok(Batch::Host(batch_of(&plan.output.schema, rows, columns)?))
        });
        Ok(batches.boxed())
    }
}
