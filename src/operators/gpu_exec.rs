//! The one `ExecutionPlan` for all GPU operators.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, OrderingRequirements};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::projection::{
    EmbeddedProjection, ProjectionExec, try_embed_projection,
};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements,
    PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, TryStreamExt};

use super::driver::{Batch, BatchStream, Consumer, Driver, Input, Rescannable, Status, to_host};
use super::operator::{GpuOperator, Operator, Role};
use super::settings::Settings;
use super::{Expr, Plan};
use crate::cost::Rescan;
use crate::exec::Forecast;

#[derive(Clone)]
pub struct GpuExec {
    operator: Operator,
    pub settings: Settings,
    status: Arc<Status>,
    expands_views: bool,
    /// Whether a streaming operator works on the device for a consumer on the host, with no sink below it.
    ends_its_region: bool,
    /// The scan that a sink repeats for each range of its keys, if its rows do not fit the device.
    rescan: Option<Rescan>,
}

impl GpuExec {
    pub fn plan(operator: impl GpuOperator, settings: Settings) -> Plan {
        Self::of(Arc::new(operator), settings)
    }

    pub fn of(operator: Operator, settings: Settings) -> Plan {
        let (status, expands_views, ends_its_region) = Default::default();
        Arc::new(GpuExec {
            operator,
            settings,
            status,
            expands_views,
            ends_its_region,
            rescan: None,
        })
    }

    /// The operator and the settings of `plan`, if it is a GPU operator of this type.
    pub fn parts<T: GpuOperator>(plan: &Plan) -> Option<(&T, &Settings)> {
        let exec = plan.downcast_ref::<GpuExec>()?;
        Some(((exec.operator.as_ref() as &dyn Any).downcast_ref()?, &exec.settings))
    }

    /// `plan`, if it is a GPU operator that takes all rows of an input before it gives any.
    pub fn sink(plan: &Plan) -> Option<&GpuExec> {
        plan.downcast_ref().filter(|exec: &&GpuExec| exec.is_sink())
    }

    /// Whether `plan` leaves its rows on the device for a consumer that wants them there.
    pub fn gives_device_batches(plan: &Plan) -> bool {
        plan.downcast_ref().is_some_and(|exec: &GpuExec| match exec.role() {
            Role::Streaming | Role::Join => true,
            Role::Sink { plan, .. } => plan.can_stay_on_device(),
            Role::Write | Role::Apart => false,
        })
    }

    fn is_sink(&self) -> bool {
        matches!(self.role(), Role::Sink { .. } | Role::Join | Role::Write)
    }

    pub fn role(&self) -> Role<'_> {
        self.operator.role()
    }

    /// What the cost model says of the last partition that a sink has finished on the GPU.
    pub fn forecast(&self) -> Option<Forecast> {
        self.status.forecast.lock().clone()
    }

    /// This operator, for a consumer that takes batches with offsets where the schema has views.
    #[cfg(feature = "connection")]
    pub(super) fn expanding_views(&self) -> GpuExec {
        GpuExec { expands_views: true, ..self.clone() }
    }

    /// `plan`, which if it is a streaming GPU operator then works on the device for any consumer.
    #[cfg(feature = "cluster")]
    pub fn ending_its_region(plan: Plan) -> Plan {
        let ending = |exec: &GpuExec| Arc::new(GpuExec { ends_its_region: true, ..exec.clone() });
        plan.downcast_ref().map(ending).map_or(plan, |exec| exec)
    }

    /// This sink with key ranges in place of runs. Its input must give the same rows each time.
    pub fn with_key_ranges(&self, rescan: Rescan) -> GpuExec {
        GpuExec { rescan: Some(rescan), ..self.clone() }
    }

    fn with_operator(&self, operator: Operator) -> GpuExec {
        GpuExec { operator, status: Arc::default(), ..self.clone() }
    }

    /// Runs one partition, for a `consumer` on the device or else for the host.
    fn batches(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        mut consumer: Option<Consumer>,
    ) -> Result<BatchStream> {
        let inputs = self.children().into_iter().map(|plan| input(plan, context));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        if let Some(size) = self.rescan {
            let (plan, context) = (Arc::clone(inputs[0].plan), Arc::clone(context));
            let open =
                move |partition, consumer| (input(&plan, &context)?.open)(partition, consumer);
            inputs[0].rescannable = Some(Rescannable { size, open: Arc::new(open) });
        }
        // An operator that gives device batches as it goes must download them if it has no consumer.
        let ends_region = consumer.is_none()
            && match self.role() {
                Role::Streaming if self.ends_its_region => true,
                Role::Streaming => inputs.iter().any(|input| input.is_on_device && input.has_sink),
                role => matches!(role, Role::Join),
            };
        let driver = Driver {
            name: self.operator.name(),
            settings: self.settings.clone(),
            status: Arc::clone(&self.status),
            partition,
            context: Arc::clone(context),
            filters: consumer
                .as_mut()
                .map(|it| std::mem::take(&mut it.filters))
                .unwrap_or_default(),
            consumer: consumer.or_else(|| ends_region.then(Consumer::default)),
            expands_views: self.expands_views,
        };
        let batches = self.operator.execute(driver.clone(), &inputs)?;
        if !ends_region {
            return Ok(batches);
        }
        let expands_views = self.expands_views;
        let laid_out = batches.map_ok(move |batch| match batch {
            Batch::Device(rows) if expands_views => Batch::Device(rows.without_views()),
            other => other,
        });
        Ok(driver.download(laid_out.boxed()).map_ok(Batch::Host).boxed())
    }
}

pub fn input<'a>(plan: &'a Plan, context: &'a Arc<TaskContext>) -> Result<Input<'a>> {
    let open = move |partition, consumer| match plan.downcast_ref::<GpuExec>() {
        Some(exec) if GpuExec::gives_device_batches(plan) && Option::is_some(&consumer) => {
            exec.batches(partition, context, consumer)
        }
        _ => Ok(plan.execute(partition, Arc::clone(context))?.map_ok(Batch::Host).boxed()),
    };
    let has_sink = plan.exists(|below| Ok(GpuExec::sink(below).is_some()))?;
    let is_on_device = GpuExec::gives_device_batches(plan);
    Ok(Input { plan, is_on_device, has_sink, open: Box::new(open), rescannable: None })
}

impl fmt::Debug for GpuExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(self.operator.stock()).finish()
    }
}

impl DisplayAs for GpuExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let mut details = self.operator.details(format);
        details.extend(self.rescan.map(|_| "beyond_memory=[key ranges]".to_string()));
        let decision = self.settings.decision.as_ref().filter(|_| self.is_sink());
        details.extend(decision.map(ToString::to_string));
        details.extend(
            self.status.moved_to_cpu.get().map(|reason| format!("moved_to_cpu=[{reason}]")),
        );
        write_line(self.name(), &details, format, f)
    }
}

/// One of an operator's details in EXPLAIN, unless it has no `items`.
pub fn list<T: ToString>(label: &str, items: impl IntoIterator<Item = T>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| format!("{label}=[{}]", items.join(", ")))
}

/// Writes an operator's line of EXPLAIN.
pub fn write_line(
    name: &str,
    details: &[String],
    format: DisplayFormatType,
    f: &mut fmt::Formatter,
) -> fmt::Result {
    match format {
        DisplayFormatType::TreeRender => writeln!(f, "{}", details.join("\n")),
        _ if details.is_empty() => f.write_str(name),
        _ => write!(f, "{name}: {}", details.join(", ")),
    }
}

impl EmbeddedProjection for GpuExec {
    fn with_projection(&self, columns: Option<Vec<usize>>) -> Result<GpuExec> {
        let Some(columns) = columns else { return Ok(self.clone()) };
        Ok(self.with_operator(self.operator.with_columns(&columns)?))
    }
}

impl ExecutionPlan for GpuExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.operator.stock().children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        // Another input might not give the same rows each time.
        let rescan = self.rescan.filter(|_| Arc::ptr_eq(self.children()[0], &children[0]));
        Ok(Arc::new(GpuExec { rescan, ..self.with_operator(self.operator.with_inputs(children)?) }))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        let operator = self.operator.reset()?.unwrap_or_else(|| Arc::clone(&self.operator));
        Ok(Arc::new(self.with_operator(operator)))
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        match self.role() {
            Role::Sink { .. } | Role::Join => vec![false; self.children().len()],
            _ => self.operator.stock().maintains_input_order(),
        }
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        match self.role() {
            Role::Write => self.operator.stock().required_input_ordering(),
            _ => vec![None; self.children().len()],
        }
    }

    /// An order that spans the rows needs them in one partition.
    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let needed = |order: Option<_>| {
            order.map_or(Distribution::UnspecifiedDistribution, |_| Distribution::SinglePartition)
        };
        InputDistributionRequirements::new(
            self.required_input_ordering().into_iter().map(needed).collect(),
        )
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![matches!(self.role(), Role::Apart); self.children().len()]
    }

    fn fetch(&self) -> Option<usize> {
        self.operator.stock().fetch()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.operator.cardinality_effect()
    }

    fn dynamic_expressions_produced(&self) -> Vec<Expr> {
        self.operator.stock().dynamic_expressions_produced()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.operator.stock().apply_expressions(visit)
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        if self.operator.can_drop_columns() {
            try_embed_projection(projection, self)
        } else {
            Ok(None)
        }
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        Ok(to_host(self.batches(partition, &context, None)?, self.schema(), &context))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = self.status.metrics.clone_inner();
        self.operator.metrics().iter().for_each(|metric| all.push(Arc::clone(metric)));
        Some(all)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        let merges = self.properties().partitioning.partition_count() == 1;
        self.operator.stock().child_stats_requests(partition.filter(|_| !merges))
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.operator.statistics(inputs, arguments)
    }
}
