//! `GpuSortExec`: ORDER BY, with or without a LIMIT.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_expr::{LexOrdering, PhysicalExpr};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, StatisticsArgs, apply_expression_roots,
};

use super::chunks::{BatchStream, Destination, to_host, yields_chunks};
use super::operator::Operator;
use super::top_k_filter::TopKFilter;
use super::{EvaluateExec, Settings, TopK};
use crate::corrections::correct_cpu_sorts;
use crate::cost::Step;
use crate::error::Error;
use crate::exec::{KeySource, SinkPlan};

/// What to sort by, and how much of the result is wanted.
#[derive(Clone, Debug)]
struct Sort {
    keys: LexOrdering,
    fetch: Option<usize>,
    /// Whether all input partitions make one result, or each its own.
    merged: bool,
    dynamic_filter: Option<Arc<DynamicFilterPhysicalExpr>>,
}

impl Sort {
    /// The stock operators that do the same.
    fn on_cpu(&self, input: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let needs_merge = self.merged && input.output_partitioning().partition_count() > 1;
        let mut sort = SortExec::new(self.keys.clone(), input)
            .with_preserve_partitioning(needs_merge || !self.merged)
            .with_fetch(self.fetch);
        if let Some(filter) = &self.dynamic_filter {
            sort = sort.with_dynamic_filter_expr(Arc::clone(filter))?;
        }
        if !needs_merge {
            return correct_cpu_sorts(Arc::new(sort));
        }
        let merge = SortPreservingMergeExec::new(self.keys.clone(), Arc::new(sort));
        correct_cpu_sorts(Arc::new(merge.with_fetch(self.fetch)))
    }
}

/// Stands for a `SortExec`, and for the merge of its partitions if there is one.
#[derive(Clone)]
pub struct GpuSortExec {
    input: Arc<dyn ExecutionPlan>,
    /// Adds the computed keys to the input's device chunks.
    with_keys: Option<EvaluateExec>,
    sort: Sort,
    pub(super) operator: Operator,
    properties: Arc<PlanProperties>,
}

impl GpuSortExec {
    /// The inner error says why the GPU cannot do this sort.
    pub fn replacing(stock: &SortExec, settings: Settings) -> Result<Result<GpuSortExec, Error>> {
        let input = Arc::clone(stock.input());
        let schema = input.schema();
        let keys = stock.expr().iter().map(|key| {
            let column = key.expr.downcast_ref().map(Column::index);
            Ok(KeySource { column, data_type: key.expr.data_type(&schema)?, options: key.options })
        });
        let plan = match SinkPlan::new(
            input.schema(),
            &keys.collect::<Result<Vec<_>>>()?,
            stock.fetch(),
        ) {
            Ok(plan) => plan,
            Err(reason) => return Ok(Err(reason)),
        };
        let dynamic_filter = stock.dynamic_expressions_produced().pop();
        let sort = Sort {
            keys: stock.expr().clone(),
            fetch: stock.fetch(),
            merged: !stock.preserve_partitioning(),
            dynamic_filter: dynamic_filter.and_then(|filter| Arc::downcast(filter).ok()),
        };
        Self::new(input, sort, settings, plan).map(Ok)
    }

    /// This sort with its partitions merged into the first `fetch` rows, unless each partition's
    /// own limit would show in that.
    pub fn merged(&self, fetch: Option<usize>) -> Result<Option<GpuSortExec>> {
        if fetch.unwrap_or(usize::MAX) > self.sort.fetch.unwrap_or(usize::MAX) {
            return Ok(None);
        }
        self.rebuild(Arc::clone(&self.input), Sort { fetch, merged: true, ..self.sort.clone() })
            .map(Some)
    }

    pub fn step(&self) -> Step {
        self.operator.plan.step()
    }

    pub fn with_settings(self, settings: Settings) -> GpuSortExec {
        GpuSortExec { operator: Operator { settings, ..self.operator }, ..self }
    }

    fn rebuild(&self, input: Arc<dyn ExecutionPlan>, sort: Sort) -> Result<GpuSortExec> {
        let plan = self.operator.plan.with_limit(sort.fetch);
        Self::new(input, sort, self.operator.settings.clone(), plan)
    }

    fn new(
        input: Arc<dyn ExecutionPlan>,
        sort: Sort,
        settings: Settings,
        plan: SinkPlan,
    ) -> Result<GpuSortExec> {
        let properties = Arc::clone(sort.on_cpu(Arc::clone(&input))?.properties());
        // One partition's bound says nothing of what another needs.
        let has_one_result = properties.partitioning.partition_count() == 1;
        let filter = sort.dynamic_filter.clone().filter(|_| has_one_result);
        let filter = filter
            .map(|shared| Arc::new(TopKFilter::new(shared, sort.keys.clone(), input.schema())));
        let keys: Vec<_> = sort.keys.iter().map(|key| Arc::clone(&key.expr)).collect();
        let extra: Vec<_> = plan.extra_keys().map(|key| Arc::clone(&keys[key])).collect();
        let operator = Operator { keys, filter, ..Operator::new("GpuSortExec", plan, settings) };
        let with_keys = EvaluateExec::appending(&input, &extra, &operator.metrics);
        let operator =
            Operator { takes_chunks: extra.is_empty() || with_keys.is_some(), ..operator };
        Ok(GpuSortExec { input, with_keys, sort, operator, properties })
    }

    /// Which rows of its input it keeps, if it is a top-k of all of them.
    pub fn top_k(&self) -> Option<TopK> {
        let k = self
            .sort
            .fetch
            .filter(|k| *k > 0 && self.properties.partitioning.partition_count() == 1)?;
        let (keys, filter) = (self.sort.keys.to_vec(), self.operator.filter.clone());
        Some(TopK { k, keys, conditions: Vec::new(), filter })
    }

    pub(super) fn takes_chunks(&self) -> bool {
        self.operator.takes_chunks
    }

    /// The step that computes its keys, if they are computed on the device.
    fn device_keys(&self) -> Option<&EvaluateExec> {
        self.with_keys.as_ref().filter(|_| yields_chunks(&self.input))
    }

    pub(super) fn execute_chunks(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        destination: Destination,
    ) -> Result<BatchStream> {
        if self.sort.fetch == Some(0) {
            return Ok(Box::pin(futures::stream::empty()));
        }
        let sources = match self.sort.merged {
            true => 0..self.input.output_partitioning().partition_count(),
            false => partition..partition + 1,
        };
        let (sort, filter) = (self.sort.clone(), self.operator.filter.clone());
        let on_cpu = Arc::new(move |input| {
            let untouched = filter.as_ref().filter(|filter| filter.is_untouched());
            let dynamic_filter = untouched.map(|filter| Arc::clone(&filter.shared));
            Sort { merged: true, dynamic_filter, ..sort.clone() }.on_cpu(input)
        });
        let input =
            self.device_keys().map_or(Arc::clone(&self.input), |keys| Arc::new(keys.clone()));
        self.operator.run(partition, context, destination, on_cpu).start(&input, sources)
    }
}

impl fmt::Debug for GpuSortExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GpuSortExec").field("sort", &self.sort).field("input", &self.input).finish()
    }
}

impl DisplayAs for GpuSortExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let details = [
            Some(format!("expr=[{}]", self.sort.keys)),
            self.sort.fetch.map(|fetch| format!("fetch={fetch}")),
            self.device_keys().map(EvaluateExec::summary),
            (!self.sort.merged).then(|| "preserve_partitioning=[true]".to_string()),
        ];
        self.operator.describe(details, format, f)
    }
}

impl ExecutionPlan for GpuSortExec {
    fn name(&self) -> &str {
        self.operator.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn fetch(&self) -> Option<usize> {
        self.sort.fetch
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        match self.sort.fetch {
            Some(_) => CardinalityEffect::LowerEqual,
            None => CardinalityEffect::Equal,
        }
    }

    fn dynamic_expressions_produced(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.sort.dynamic_filter.iter().map(|filter| Arc::clone(filter) as _).collect()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let filter = self.dynamic_expressions_produced();
        apply_expression_roots(self.sort.keys.iter().map(|key| &key.expr).chain(&filter), f)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(self.rebuild(children.swap_remove(0), self.sort.clone())?))
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        // The scans keep the old filter, so it must let the next run's rows through.
        if let Some(filter) = &self.sort.dynamic_filter {
            filter.update(lit(true))?;
        }
        let sort = Sort { dynamic_filter: None, ..self.sort.clone() };
        Ok(Arc::new(self.rebuild(Arc::clone(&self.input), sort)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let chunks = self.execute_chunks(partition, &context, Destination::Host)?;
        Ok(to_host(chunks, self.schema(), &context))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.operator.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition.filter(|_| !self.sort.merged))]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::clone(&inputs[0]).with_fetch(self.sort.fetch, 0, 1)?))
    }
}
