//! `GpuSortExec`: ORDER BY, with or without a LIMIT.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{
    DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::StreamExt;

use super::driver::{BatchStream, Collect, Driver, Input};
use super::expressions::Projection;
use super::gpu_exec::GpuExec;
use super::operator::{GpuOperator, Operator, Role};
use super::top_k::{TopK, TopKFilter};
use super::{Expr, Plan, leading_columns};
use crate::corrections::correct_cpu_sorts;
use crate::error::Error;
use crate::exec::{KeySource, SinkPlan};

/// What to sort by, and how much of the result is wanted.
#[derive(Clone)]
struct Order {
    keys: LexOrdering,
    fetch: Option<usize>,
    /// Whether all input partitions make one result, or each its own.
    is_merged: bool,
    dynamic_filter: Option<Arc<DynamicFilterPhysicalExpr>>,
}

impl Order {
    fn stock_sort(&self, input: Plan, keeps_partitions: bool) -> Result<Plan> {
        let mut sort = SortExec::new(self.keys.clone(), input)
            .with_preserve_partitioning(keeps_partitions)
            .with_fetch(self.fetch);
        if let Some(filter) = &self.dynamic_filter {
            sort = sort.with_dynamic_filter_expr(Arc::clone(filter))?;
        }
        Ok(Arc::new(sort))
    }

    /// The stock operators that do the same.
    fn on_cpu(&self, input: Plan) -> Result<Plan> {
        if !self.is_merged || input.output_partitioning().partition_count() == 1 {
            return correct_cpu_sorts(self.stock_sort(input, !self.is_merged)?);
        }
        let merge = SortPreservingMergeExec::new(self.keys.clone(), self.stock_sort(input, true)?);
        correct_cpu_sorts(Arc::new(merge.with_fetch(self.fetch)))
    }
}

/// Stands for a `SortExec`, and for the merge of its partitions if there is one.
pub struct Sort {
    stock: Plan,
    order: Order,
    pub plan: Arc<SinkPlan>,
    /// Adds the keys that are no columns to the input's device batches.
    computed_keys: Option<Arc<Projection>>,
    filter: Option<Arc<TopKFilter>>,
    properties: Arc<PlanProperties>,
}

impl Sort {
    /// The sort of `input` that `stock` would do. The inner error says why the GPU cannot.
    pub fn replacing(stock: &SortExec, input: &Plan) -> Result<Result<Sort, Error>> {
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
        let order = Order {
            keys: stock.expr().clone(),
            fetch: stock.fetch(),
            is_merged: !stock.preserve_partitioning(),
            dynamic_filter: dynamic_filter.and_then(|filter| Arc::downcast(filter).ok()),
        };
        Self::new(input, order, &plan).map(Ok)
    }

    fn new(input: &Plan, order: Order, plan: &SinkPlan) -> Result<Sort> {
        let properties = Arc::clone(order.on_cpu(Arc::clone(input))?.properties());
        // One partition's bound says nothing of what another needs.
        let filter =
            order.dynamic_filter.clone().filter(|_| properties.partitioning.partition_count() == 1);
        let extra = Vec::from_iter(plan.extra_keys().map(|key| Arc::clone(&order.keys[key].expr)));
        Ok(Sort {
            stock: order.stock_sort(Arc::clone(input), !order.is_merged)?,
            plan: Arc::new(plan.with_limit(order.fetch)),
            computed_keys: (!extra.is_empty())
                .then(|| Projection::appending(input, &extra))
                .flatten()
                .map(Arc::new),
            filter: filter.map(|shared| {
                Arc::new(TopKFilter::new(shared, order.keys.clone(), input.schema()))
            }),
            order,
            properties,
        })
    }

    /// This sort with its partitions merged into the first `fetch` rows, unless each partition's
    /// own limit would show in that.
    pub fn merged(&self, fetch: Option<usize>) -> Result<Option<Sort>> {
        let order = Order { fetch, is_merged: true, ..self.order.clone() };
        let keeps_enough = fetch.unwrap_or(usize::MAX) <= self.order.fetch.unwrap_or(usize::MAX);
        keeps_enough.then(|| Self::new(self.input(), order, &self.plan)).transpose()
    }

    /// Which rows of its input it keeps, if it is a top-k of all of them.
    pub fn top_k(&self) -> Option<TopK> {
        let k = self
            .order
            .fetch
            .filter(|k| *k > 0 && self.properties.partitioning.partition_count() == 1)?;
        Some(TopK {
            k,
            keys: self.order.keys.to_vec(),
            conditions: Vec::new(),
            filter: self.filter.clone(),
        })
    }

    fn input(&self) -> &Plan {
        self.stock.children()[0]
    }

    fn takes_device_batches(&self) -> bool {
        self.computed_keys.is_some() || self.plan.extra_keys().next().is_none()
    }

    fn keys_on_device(&self) -> Option<&Arc<Projection>> {
        self.computed_keys.as_ref().filter(|_| GpuExec::gives_device_batches(self.input()))
    }
}

impl GpuOperator for Sort {
    fn name(&self) -> &'static str {
        "GpuSortExec"
    }

    fn role(&self) -> Role<'_> {
        Role::Sink { plan: &self.plan, takes_device_batches: self.takes_device_batches() }
    }

    fn stock(&self) -> &Plan {
        &self.stock
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        Ok(Arc::new(Self::new(&inputs[0], self.order.clone(), &self.plan)?))
    }

    fn reset(&self) -> Result<Option<Operator>> {
        // The scans keep the old filter, so it must let the next run's rows through.
        self.order.dynamic_filter.iter().try_for_each(|filter| filter.update(lit(true)))?;
        let order = Order { dynamic_filter: None, ..self.order.clone() };
        Ok(Some(Arc::new(Self::new(self.input(), order, &self.plan)?)))
    }

    fn details(&self, _: DisplayFormatType) -> Vec<String> {
        let details = [
            Some(format!("expr=[{}]", self.order.keys)),
            self.order.fetch.map(|fetch| format!("fetch={fetch}")),
            self.keys_on_device().and_then(|keys| keys.summary()),
            (!self.order.is_merged).then(|| "preserve_partitioning=[true]".to_string()),
        ];
        details.into_iter().flatten().collect()
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        if self.order.fetch == Some(0) {
            return Ok(futures::stream::empty().boxed());
        }
        let (order, filter) = (self.order.clone(), self.filter.clone());
        let on_cpu = move |input| {
            let untouched = filter.as_ref().filter(|filter| filter.is_untouched());
            let dynamic_filter = untouched.map(|filter| Arc::clone(&filter.shared));
            Order { is_merged: true, dynamic_filter, ..order.clone() }.on_cpu(input)
        };
        let collect = Collect {
            keys: self.order.keys.iter().map(|key| Expr::clone(&key.expr)).collect(),
            key_columns: leading_columns(self.order.keys.iter().map(|key| &key.expr)),
            filter: self.filter.clone(),
            prepare: self.keys_on_device().map(|keys| keys.transform(&driver, true)),
            takes_device_batches: self.takes_device_batches(),
            takes_all_partitions: self.order.is_merged,
            ..Collect::new(&self.plan, self.input(), on_cpu)
        };
        driver.collect(&inputs[0], collect)
    }
}
