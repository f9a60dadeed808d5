//! `GpuWindowExec` and `GpuGroupSortExec`. Both sort all of their input into segments, so they
//! need no repartition or sort below them, and differ only in their [`Query`].

mod compile;
mod functions;
mod on_cpu;
mod query;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::projection::{
    EmbeddedProjection, ProjectionExec, try_embed_projection,
};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, StatisticsArgs,
};

use self::compile::{Compiled, compile};
use self::on_cpu::on_cpu;
use self::query::Output;
pub use self::query::{Call, Callee, Query, Shape};
use super::chunks::{BatchStream, Destination, passes_chunks, to_host};
use super::operator::Operator;
use super::{EvaluateExec, Expr, Plan, Settings};
use crate::cost::Step;
use crate::error::Error;

#[derive(Clone)]
pub struct SegmentedExec {
    input: Plan,
    query: Query,
    /// The device's columns, and the query over them.
    source: (Plan, Query),
    pub(super) operator: Operator,
    properties: Arc<PlanProperties>,
}

impl SegmentedExec {
    /// An error says why the GPU cannot do this.
    pub fn try_new(query: Query, input: Plan, settings: Settings) -> Result<SegmentedExec, Error> {
        let Compiled { source, query: on_source, plan } = compile(&query, &input)?;
        let properties = properties_of(&query, Arc::clone(&plan.output.schema));
        let name = match query.shape {
            Shape::Window { .. } => "GpuWindowExec",
            Shape::Groups => "GpuGroupSortExec",
        };
        let operator = Operator::new(name, plan, settings);
        Ok(SegmentedExec { input, query, source: (source, on_source), operator, properties })
    }

    pub fn step(&self) -> Step {
        self.operator.plan.step()
    }

    /// As placement has decided, with no need to compile it again.
    pub fn placed(mut self, settings: Settings, promises_order: bool) -> SegmentedExec {
        self.operator.settings = settings;
        (self.query.promises_order, self.source.1.promises_order) =
            (promises_order, promises_order);
        SegmentedExec { properties: properties_of(&self.query, self.schema()), ..self }
    }

    fn with_query(&self, query: Query) -> Result<SegmentedExec, Error> {
        Self::try_new(query, Arc::clone(&self.input), self.operator.settings.clone())
    }

    /// This window without the rows whose output `column` is outside `range`, if that column is like
    /// a rank, its own or that of a window below.
    pub fn keeping(&self, column: usize, range: &RangeInclusive<u64>) -> Option<SegmentedExec> {
        let (mut query, (output, field)) = (self.query.clone(), &self.query.outputs[column]);
        let Shape::Window { keep, .. } = &mut query.shape else { return None };
        let (kept, earlier) = keep.get_or_insert((output.clone(), 0..=u64::MAX));
        if kept != output || field.is_nullable() || *field.data_type() != DataType::UInt64 {
            return None;
        }
        *earlier = *range.start().max(earlier.start())..=*range.end().min(earlier.end());
        self.with_query(query).ok()
    }

    /// If `plan` is such an operator under any projections: one that gives their columns directly,
    /// and reports to the same metrics. What they compute from a window's input is then computed
    /// before that goes up, so that the operator above need not fetch the rows to compute it.
    pub(super) fn fused_with_projections(plan: &Plan) -> Option<SegmentedExec> {
        Self::fused(plan).filter(|fused| fused.operator.plan.can_stay_on_device())
    }

    fn fused(plan: &Plan) -> Option<SegmentedExec> {
        let Some(projection) = plan.downcast_ref::<ProjectionExec>() else {
            return plan.downcast_ref::<SegmentedExec>().cloned();
        };
        let below = Self::fused(projection.input())?;
        let mut outputs = Vec::new();
        for (item, field) in projection.expr().iter().zip(plan.schema().fields()) {
            outputs.push((below.output_for(&item.expr).ok()??, Arc::clone(field)));
        }
        let fused = below.with_outputs(outputs).ok()?;
        let operator = Operator { plan: Arc::clone(&fused.operator.plan), ..below.operator };
        Some(SegmentedExec { operator, ..fused })
    }

    /// This operator giving the columns of `projection`, if that only picks and names them. It
    /// would spend as long on each batch as the link does.
    pub fn renamed(&self, projection: &ProjectionExec) -> Option<SegmentedExec> {
        let schema = projection.schema();
        let outputs = projection.expr().iter().zip(schema.fields()).map(|(item, field)| {
            let column = item.expr.downcast_ref::<Column>()?.index();
            Some((self.query.outputs[column].0.clone(), Arc::clone(field)))
        });
        let outputs: Vec<_> = outputs.collect::<Option<_>>()?;
        // Operators above may rely on knowing that two columns are equal.
        let repeats = |at: usize| outputs[..at].iter().any(|(other, _)| *other == outputs[at].0);
        if (0..outputs.len()).any(repeats) {
            return None;
        }
        self.with_outputs(outputs).ok().filter(|own| own.schema() == schema)
    }

    fn output_for(&self, expr: &Expr) -> Result<Option<Output>> {
        let output_of = |expr: &Expr| {
            expr.downcast_ref().map(|column: &Column| &self.query.outputs[column.index()].0)
        };
        if let Some(output) = output_of(expr) {
            return Ok(Some(output.clone()));
        }
        // On rows that are not kept, the expression might fail.
        let keeps_all = matches!(self.query.shape, Shape::Window { keep: None, .. });
        if !keeps_all || expr.exists(|part| Ok(matches!(output_of(part), Some(Output::Call(_)))))? {
            return Ok(None);
        }
        let substitute = |part: Expr| match output_of(&part) {
            Some(Output::Input(source)) => Ok(Transformed::yes(Arc::clone(source))),
            _ => Ok(Transformed::no(part)),
        };
        Ok(Some(Output::Input(Arc::clone(expr).transform_up(substitute).data()?)))
    }

    fn with_outputs(&self, outputs: Vec<(Output, FieldRef)>) -> Result<SegmentedExec, Error> {
        self.with_query(Query { outputs, ..self.query.clone() })
    }

    pub(super) fn takes_chunks(&self) -> bool {
        passes_chunks(&self.source.0)
    }

    /// The step that computes its arguments and keys, if any are computed on the device.
    fn device_source(&self) -> Option<EvaluateExec> {
        EvaluateExec::replacing(&self.source.0, &self.operator.metrics)
    }

    pub(super) fn execute_chunks(
        &self,
        context: &Arc<TaskContext>,
        destination: Destination,
    ) -> Result<BatchStream> {
        let ((source, query), config) =
            (self.source.clone(), Arc::clone(context.session_config().options()));
        let source = self.device_source().map_or(source, |source| Arc::new(source));
        let run = self.operator.run(
            0,
            context,
            destination,
            Arc::new(move |input| on_cpu(&query, input, &config)),
        );
        run.start(&source, 0..source.output_partitioning().partition_count())
    }
}

fn properties_of(query: &Query, schema: SchemaRef) -> Arc<PlanProperties> {
    let ordering = query
        .promised_ordering()
        .into_iter()
        .map_while(|key| Some(PhysicalSortExpr { expr: query.over_outputs(&key.expr)?, ..key }));
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new_with_orderings(schema, [ordering]),
        Partitioning::UnknownPartitioning(1),
        EmissionType::Final,
        Boundedness::Bounded,
    ))
}

/// So that only the columns in use go up and come down.
impl EmbeddedProjection for SegmentedExec {
    fn with_projection(&self, columns: Option<Vec<usize>>) -> Result<Self> {
        let Some(columns) = columns else { return Ok(self.clone()) };
        Ok(self.with_outputs(
            columns.iter().map(|column| self.query.outputs[*column].clone()).collect(),
        )?)
    }
}

impl fmt::Debug for SegmentedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(self.name()).field("query", &self.query).field("input", &self.input).finish()
    }
}

impl DisplayAs for SegmentedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fn list<T: ToString>(label: &str, items: impl IntoIterator<Item = T>) -> Option<String> {
            let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
            (!items.is_empty()).then(|| format!("{label}=[{}]", items.join(", ")))
        }
        let Query { shape, keys, calls, .. } = &self.query;
        let keep = self.query.keep().map(|(output, range)| match output {
            Output::Call(call) => format!("{} in {range:?}", calls[*call].callee.name()),
            Output::Input(expr) => format!("{expr} in {range:?}"),
        });
        let details = [
            list(if let Shape::Groups = shape { "group_by" } else { "partition_by" }, keys),
            list("order_by", self.query.window_order()),
            list("functions", calls.iter().map(|call| call.callee.name())),
            list("keep", keep),
            self.device_source().as_ref().map(EvaluateExec::summary),
            self.operator.plan.is_presorted().then(|| "presorted".to_string()),
        ];
        self.operator.describe(details, format, f)
    }
}

impl ExecutionPlan for SegmentedExec {
    fn name(&self) -> &str {
        self.operator.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.source.0.apply_expressions(f)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::try_new(
            self.query.clone(),
            children.swap_remove(0),
            self.operator.settings.clone(),
        )?))
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        try_embed_projection(projection, self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(to_host(self.execute_chunks(&context, Destination::Host)?, self.schema(), &context))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.operator.metrics.clone_inner())
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = inputs[0].num_rows.to_inexact();
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}
