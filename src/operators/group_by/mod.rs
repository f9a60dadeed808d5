//! `GpuAggregateExec`: GROUP BY, DISTINCT and aggregates with no keys, as the rows arrive.
//!
//! ```text
//!           partial stage, for each batch                                      sink
//! rows -> keys and arguments -> states of its groups -> a copy for each set -> merge, finish
//! ```
//!
//! Grouping sets whose aggregates need their groups' rows take the same way. Their rows are copied
//! for each set, and the sink is that of a `GpuGroupSortExec`.

mod compile;
mod grouping_sets;
mod on_cpu;
mod partial;
mod states;
mod stock_states;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, replace_children_if_necessary,
};

use self::compile::{Method, Work};
use self::partial::Partial;
pub use self::stock_states::as_whole_groups;
use super::Plan;
use super::driver::{BatchStream, Collect, Driver, Input, PartialStage};
use super::gpu_exec::{GpuExec, list};
use super::operator::{GpuOperator, Operator, Role};
use super::segmented::Query;
use super::settings::declined;
use super::stock_plans::{optimized, two_stages};
use crate::cost::Step;
use crate::error::Error;
use crate::exec::SinkPlan;

#[derive(Clone)]
pub struct GroupBy {
    /// The same GROUP BY in one stage.
    stock: Plan,
    work: Arc<Work>,
    properties: Arc<PlanProperties>,
}

impl GroupBy {
    /// The GROUP BY whose stage that reads rows is `first`, and whose keys and calls are those of
    /// `query`. It is `None` if the aggregates need their groups' rows, and there are no grouping
    /// sets: that is for [`Segments`](super::Segments) alone. An error says why the GPU cannot run it.
    pub fn try_new(
        first: &AggregateExec,
        query: &Query,
        input: &Plan,
    ) -> Result<Option<GroupBy>, Error> {
        let (group_by, calls) = (first.group_expr().clone(), first.aggr_expr().to_vec());
        let (filters, schema) = (first.filter_expr().to_vec(), first.input_schema());
        let stock = AggregateExec::try_new(
            AggregateMode::Single,
            group_by,
            calls,
            filters,
            Arc::clone(input),
            schema,
        )
        .map_err(declined)?;
        let work = match compile::by_hashing(&stock, query)? {
            Some(work) => work,
            None if stock.group_expr().has_grouping_set() => compile::by_sorting(&stock, query)?,
            None => return Ok(None),
        };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(stock.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Ok(Some(GroupBy {
            stock: Arc::new(stock),
            work: Arc::new(work),
            properties: Arc::new(properties),
        }))
    }

    pub fn step(&self) -> Step {
        let sets = self.aggregate().group_expr().groups().len().max(1);
        self.plan().step_after_partial_stage(self.work.arguments.output(), sets)
    }

    fn aggregate(&self) -> &AggregateExec {
        self.stock.downcast_ref().expect("it was made as one")
    }

    fn plan(&self) -> &Arc<SinkPlan> {
        match &self.work.method {
            Method::Hashed(hashed) => &hashed.plan,
            Method::Sorted(segments) => &segments.plan,
        }
    }

    fn computes_on_device(&self) -> bool {
        self.work.arguments.is_for_device()
            && GpuExec::gives_device_batches(self.aggregate().input())
    }

    /// The batches of the sink's columns, for one partition of the input.
    fn partial_stage(&self, driver: &Driver, input: BatchStream) -> BatchStream {
        let Work { arguments, sets, method } = self.work.as_ref();
        let arguments =
            driver.transform(input, arguments.transform(driver, self.computes_on_device()));
        let mut batches = driver.upload(arguments, self.work.arguments.output());
        if let Method::Hashed(hashed) = method {
            batches = driver.transform(batches, Arc::new(Partial::new(hashed, driver)));
        }
        if let Some(sets) = sets {
            batches = sets.expand(driver, batches);
        }
        match method {
            Method::Hashed(_) => batches,
            Method::Sorted(segments) => {
                driver.transform(batches, segments.arguments(driver, false))
            }
        }
    }
}

impl GpuOperator for GroupBy {
    fn name(&self) -> &'static str {
        match &self.work.method {
            Method::Hashed(_) => "GpuAggregateExec",
            Method::Sorted(segments) => segments.name(),
        }
    }

    fn role(&self) -> Role<'_> {
        Role::Sink { plan: self.plan(), takes_device_batches: self.work.arguments.is_for_device() }
    }

    fn stock(&self) -> &Plan {
        &self.stock
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        let stock = replace_children_if_necessary(Arc::clone(&self.stock), inputs)?;
        Ok(Arc::new(GroupBy { stock, ..self.clone() }))
    }

    fn details(&self, _: DisplayFormatType) -> Vec<String> {
        let (aggregate, group_by) = (self.aggregate(), self.aggregate().group_expr());
        let details = [
            list("group_by", group_by.input_exprs()),
            group_by
                .has_grouping_set()
                .then(|| format!("grouping_sets={}", group_by.groups().len())),
            list("functions", aggregate.aggr_expr().iter().map(|call| call.fun().name())),
            self.work.arguments.summary().filter(|_| self.computes_on_device()),
        ];
        details.into_iter().flatten().collect()
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        let config = Arc::clone(driver.context.session_config().options());
        let (for_rows, for_batches, whole) = (self.clone(), self.clone(), Arc::clone(&config));
        let partial = PartialStage {
            input: inputs[0].plan.schema(),
            is_on_device: inputs[0].is_on_device,
            keys: self.aggregate().group_expr().input_exprs(),
            step: self.step(),
            apply: Box::new(move |driver, input| for_batches.partial_stage(driver, input)),
            on_cpu: Box::new(move |input| {
                let stock = for_rows.aggregate();
                let (calls, filters) = (stock.aggr_expr().to_vec(), stock.filter_expr().to_vec());
                optimized(two_stages(stock.group_expr().clone(), calls, filters, input)?, &whole)
            }),
        };
        let work = Arc::clone(&self.work);
        let finish_on_cpu = move |input| match &work.method {
            Method::Hashed(hashed) => optimized(on_cpu::merge_and_finish(hashed, input)?, &config),
            Method::Sorted(segments) => segments.on_cpu(input, &config),
        };
        let collect = Collect {
            partial: Some(partial),
            takes_device_batches: self.work.arguments.is_for_device(),
            ..Collect::new(self.plan(), inputs[0].plan, finish_on_cpu)
        };
        driver.collect(&inputs[0], collect)
    }
}
