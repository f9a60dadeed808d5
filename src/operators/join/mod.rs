//! `GpuHashJoinExec`: joins of every type. It has the partitions of its probe side, which streams past a
//! hash table of the build side. A join with no keys, which pairs all rows, is a `GpuNestedLoopJoinExec`.

mod execution;
mod grace;
mod on_cpu;
mod on_gpu;
mod output;
mod pass;
mod publisher;
mod replicas;
mod spec;
mod spill;
mod swap;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::error::Result;
use datafusion::physical_expr::projection::ProjectionMapping;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayFormatType, ExecutionPlanProperties, Partitioning, PlanProperties, StatisticsArgs,
    replace_children_if_necessary,
};
use parking_lot::Mutex;

use self::execution::Execution;
pub use self::spec::is_stock_join;
use self::spec::{PROBE, Spec};
use super::driver::{BatchStream, Collect, Consumer, Driver, Input, RuntimeFilter};
use super::gpu_exec::list;
use super::operator::{GpuOperator, Operator, Role};
use super::{Plan, column_at};
use crate::corrections::{Forget, ForgetExec};
use crate::cost::{Kind, Step};
use crate::error::Error;
use crate::exec::{JoinBuild, SinkPlan};

pub struct Join {
    stock: Plan,
    spec: Arc<Spec>,
    build: Arc<SinkPlan>,
    properties: Arc<PlanProperties>,
    /// The execution that is starting, and the partitions that have yet to take part in it.
    starting: Mutex<Option<(Execution, HashSet<usize>)>>,
}

impl Join {
    /// `stock` is a join whose keys are columns. An error says why the GPU cannot run it.
    pub fn replacing(stock: &Plan) -> Result<Join, Error> {
        let spec = Spec::of(stock)?;
        let sink = Arc::new(JoinBuild { keys: spec.keys[0].clone() });
        let build = SinkPlan::new(Arc::clone(&spec.inputs[0].schema), &[], None)?.with_sink(sink);
        Ok(Join::new(Arc::clone(stock), Arc::new(spec), Arc::new(build)))
    }

    fn new(stock: Plan, spec: Arc<Spec>, build: Arc<SinkPlan>) -> Join {
        // An aggregate above may have been planned with the stock join's equal and constant columns. Where
        // an outer join fills in nulls, only the equal columns of each side still hold.
        let mut equivalences = match spec.is_outer() {
            true => {
                let forget = |it| ForgetExec::over(Arc::clone(it), Forget::AllButEqualColumns);
                let inputs = stock.children().into_iter().map(forget).collect();
                let join = replace_children_if_necessary(Arc::clone(&stock), inputs);
                join.expect("the inputs have the same columns").equivalence_properties().clone()
            }
            false => stock.equivalence_properties().clone(),
        };
        equivalences.clear_orderings();
        equivalences.clear_per_partition_constants();
        let picked = ProjectionMapping::from_indices(&spec.picked, &stock.schema());
        let picked = picked.expect("the stock join has these columns");
        let properties = PlanProperties::new(
            equivalences.project(&picked, Arc::clone(&spec.output.schema)),
            Partitioning::UnknownPartitioning(
                stock.children()[1].output_partitioning().partition_count(),
            ),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        Join { stock, spec, build, properties: Arc::new(properties), starting: Mutex::default() }
    }

    fn with(&self, stock: Plan, spec: Arc<Spec>) -> Operator {
        Arc::new(Join::new(stock, spec, Arc::clone(&self.build)))
    }

    /// The work on the build side and on the probe side, as the cost model sees it.
    pub fn steps(&self) -> [Step; 2] {
        let build = self.build.step();
        let (input, output) = (self.spec.inputs[1].width(), self.spec.output.width());
        [build, Step { kind: Kind::Probe, input, output, ..build }]
    }

    /// The execution that the `driver`'s partition is part of. The operator keeps nothing of it once all
    /// partitions have it.
    fn execution(&self, driver: &Driver, build_side: &Input) -> Result<Execution> {
        let mut starting = self.starting.lock();
        let started = starting.take().filter(|(_, waiting)| waiting.contains(&driver.partition));
        let (execution, mut waiting) = match started {
            Some(started) => started,
            None => {
                let on_cpu = |rows| Ok(Arc::new(CoalescePartitionsExec::new(rows)) as Plan);
                let collect = Collect {
                    is_output: false,
                    ..Collect::new(&self.build, build_side.plan, on_cpu)
                };
                let to_device = Driver { consumer: Some(Consumer::default()), ..driver.clone() };
                let partitions = self.properties.partitioning.partition_count();
                let build_side = to_device.collect(build_side, collect)?;
                (
                    Execution::new(&self.spec, driver, build_side, self.stock.children()[PROBE]),
                    (0..partitions).collect(),
                )
            }
        };
        waiting.remove(&driver.partition);
        *starting = (!waiting.is_empty()).then(|| (execution.clone(), waiting));
        Ok(execution)
    }
}

impl GpuOperator for Join {
    fn name(&self) -> &'static str {
        if self.spec.keys[0].is_empty() { "GpuNestedLoopJoinExec" } else { "GpuHashJoinExec" }
    }

    fn role(&self) -> Role<'_> {
        Role::Join
    }

    fn stock(&self) -> &Plan {
        &self.stock
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        Ok(self.with(
            replace_children_if_necessary(Arc::clone(&self.stock), inputs)?,
            Arc::clone(&self.spec),
        ))
    }

    fn reset(&self) -> Result<Option<Operator>> {
        Ok(Some(self.with(Arc::clone(&self.stock), Arc::clone(&self.spec))))
    }

    fn can_drop_columns(&self) -> bool {
        true
    }

    fn with_columns(&self, columns: &[usize]) -> Result<Operator> {
        Ok(self.with(Arc::clone(&self.stock), Arc::new(self.spec.with_columns(columns)?)))
    }

    fn statistics(
        &self,
        inputs: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = self.stock.statistics_from_inputs(inputs, arguments)?.num_rows.to_inexact();
        Ok(Arc::new(Statistics::new_unknown(&self.spec.output.schema).with_num_rows(rows)))
    }

    fn details(&self, _: DisplayFormatType) -> Vec<String> {
        let Spec { join_type, keys, inputs, filter, is_null_aware, output, .. } =
            self.spec.as_ref();
        let key = |side: usize, i: usize| column_at(&inputs[side].schema, keys[side][i]);
        let details = [
            Some(format!("join_type={join_type}")),
            list("on", (0..keys[0].len()).map(|i| format!("({}, {})", key(0, i), key(1, i)))),
            filter.as_ref().map(|(filter, _)| format!("filter={}", filter.expression())),
            list("columns", output.schema.fields().iter().map(|field| field.name())),
            self.spec.nulls_match().then(|| "nulls_match".to_string()),
            is_null_aware.then(|| "null_aware".to_string()),
        ];
        details.into_iter().flatten().collect()
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        let execution = self.execution(&driver, &inputs[0])?;
        let mut filters = RuntimeFilter::below(&driver.filters, |it| self.spec.probe_source(it));
        let columns = self.spec.keys[1].clone();
        filters.extend(execution.keys.clone().map(|keys| RuntimeFilter { columns, keys }));
        let consumer = Some(execution.consumer.of_source(driver.partition).with_filters(filters));
        let probe_side = (inputs[1].open)(driver.partition, consumer.clone())?;
        let probe_side =
            Driver { consumer, ..driver.clone() }.upload(probe_side, &self.spec.inputs[1]);
        Ok(driver.count_rows(execution.probe(driver.clone(), probe_side)))
    }
}
