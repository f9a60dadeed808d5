//! `GpuWindowExec` and `GpuGroupSortExec`. Both sort all of their input into segments, so they
//! need no repartition or sort below them, and differ only in their [`Query`].

mod compile;
mod functions;
mod on_cpu;
mod query;

use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, CardinalityEffect, EmissionType};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{
    DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};

use self::compile::{Compiled, compile};
pub(super) use self::functions::{Meaning, meaning};
use self::on_cpu::on_cpu;
use self::query::Output;
pub use self::query::{Call, Callee, Query, Shape};
use super::driver::{BatchStream, Collect, Driver, Input, Transform};
use super::expressions::Projection;
use super::gpu_exec::{GpuExec, list};
use super::operator::{GpuOperator, Operator, Role};
use super::settings::Settings;
use super::{Expr, Plan, leading_columns};
use crate::error::Error;
use crate::exec::SinkPlan;

/// A window or a GROUP BY.
#[derive(Clone)]
pub struct Segments {
    query: Query,
    /// The projection that computes the keys and arguments, as a stock plan and compiled.
    arguments: (Plan, Arc<Projection>),
    /// The query, rewritten over the columns of `arguments`.
    on_arguments: Query,
    pub plan: Arc<SinkPlan>,
    properties: Arc<PlanProperties>,
}

impl Segments {
    /// Compiles `query`. An error says why the GPU cannot run it.
    pub fn try_new(query: Query, input: &Plan) -> Result<Segments, Error> {
        let Compiled { source, query: on_arguments, plan } = compile(&query, input)?;
        let projection = Projection::of(&source)
            .expect("the plan has shown that the device holds these columns");
        let properties = properties_of(&query, Arc::clone(&plan.output.schema));
        Ok(Segments {
            query,
            arguments: (source, Arc::new(projection)),
            on_arguments,
            plan: Arc::new(plan),
            properties,
        })
    }

    /// Sets whether the operator declares its output order, without compiling the query again.
    pub fn promising_order(mut self, promises_order: bool) -> Segments {
        (self.query.promises_order, self.on_arguments.promises_order) =
            (promises_order, promises_order);
        Segments { properties: properties_of(&self.query, self.schema()), ..self }
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.plan.output.schema)
    }

    fn input(&self) -> &Plan {
        self.arguments.0.children()[0]
    }

    fn with_query(&self, query: Query) -> Result<Segments, Error> {
        Self::try_new(query, self.input())
    }

    /// Returns this window without the rows whose output `column` is outside `range`. The column
    /// must be a non-null UInt64, such as a rank of this window or of a window below.
    pub fn keeping(&self, column: usize, range: &RangeInclusive<u64>) -> Option<Segments> {
        let (mut query, (output, field)) = (self.query.clone(), &self.query.outputs[column]);
        let Shape::Window { keep, .. } = &mut query.shape else { return None };
        let (kept, earlier) = keep.get_or_insert((output.clone(), 0..=u64::MAX));
        if kept != output || field.is_nullable() || *field.data_type() != DataType::UInt64 {
            return None;
        }
        *earlier = *range.start().max(earlier.start())..=*range.end().min(earlier.end());
        self.with_query(query).ok()
    }

    /// If `plan` is projections over this operator, returns one operator that gives their columns
    /// on the device. What they compute from a window's input is then computed before the window,
    /// so that the operator above need not download the rows to compute it.
    pub fn under_projections(plan: &Plan) -> Option<(Segments, &Settings)> {
        let (fused, settings) =
            Self::fused(plan).filter(|(fused, _)| fused.plan.can_stay_on_device())?;
        Some((Segments { properties: Arc::clone(plan.properties()), ..fused }, settings))
    }

    fn fused(plan: &Plan) -> Option<(Segments, &Settings)> {
        let Some(projection) = plan.downcast_ref::<ProjectionExec>() else {
            return GpuExec::parts(plan).map(|(own, settings)| (Segments::clone(own), settings));
        };
        let (below, settings) = Self::fused(projection.input())?;
        let mut outputs = Vec::new();
        for (item, field) in projection.expr().iter().zip(plan.schema().fields()) {
            outputs.push((below.output_for(&item.expr).ok()??, Arc::clone(field)));
        }
        Some((below.with_outputs(outputs).ok()?, settings))
    }

    /// Absorbs `projection` into this operator, if it only selects and renames columns. A separate
    /// projection would spend as long on each batch as the link does.
    pub fn renamed(&self, projection: &ProjectionExec) -> Option<Segments> {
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

    fn with_outputs(&self, outputs: Vec<(Output, FieldRef)>) -> Result<Segments, Error> {
        self.with_query(Query { outputs, ..self.query.clone() })
    }

    /// Makes the sink's columns from those of the input.
    pub(super) fn arguments(&self, driver: &Driver, meant_for_gpu: bool) -> Arc<dyn Transform> {
        self.arguments.1.transform(driver, meant_for_gpu)
    }

    /// The stock operators that do the sink's work on `input`, which has the sink's columns.
    pub(super) fn on_cpu(&self, input: Plan, config: &ConfigOptions) -> Result<Plan> {
        on_cpu(&self.on_arguments, input, config)
    }

    fn computes_on_device(&self) -> bool {
        self.arguments.1.is_for_device() && GpuExec::gives_device_batches(self.input())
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

impl GpuOperator for Segments {
    fn name(&self) -> &'static str {
        match self.query.shape {
            Shape::Window { .. } => "GpuWindowExec",
            Shape::Groups => "GpuGroupSortExec",
        }
    }

    fn role(&self) -> Role<'_> {
        Role::Sink { plan: &self.plan, takes_device_batches: self.arguments.1.is_for_device() }
    }

    fn stock(&self) -> &Plan {
        &self.arguments.0
    }

    fn details(&self, _: DisplayFormatType) -> Vec<String> {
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
            self.arguments.1.summary().filter(|_| self.computes_on_device()),
            self.plan.is_presorted().then(|| "presorted".to_string()),
        ];
        details.into_iter().flatten().collect()
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        let mut segments = Self::try_new(self.query.clone(), &inputs[0])?;
        // The operators above may rely on properties that came from fused projections.
        if segments.schema() == self.schema() {
            segments.properties = Arc::clone(&self.properties);
        }
        Ok(Arc::new(segments))
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        let ((stock, arguments), own) = (&self.arguments, self.clone());
        let config = Arc::clone(driver.context.session_config().options());
        let collect = Collect {
            key_columns: leading_columns(&self.query.keys),
            prepare: Some(self.arguments(&driver, self.computes_on_device())),
            takes_device_batches: arguments.is_for_device(),
            ..Collect::new(&self.plan, stock, move |input| own.on_cpu(input, &config))
        };
        driver.collect(&inputs[0], collect)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Unknown
    }

    fn statistics(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema()).with_num_rows(inputs[0].num_rows.to_inexact()),
        ))
    }

    fn can_drop_columns(&self) -> bool {
        true
    }

    /// Keeps only `columns` of the output, so that the others are neither uploaded nor downloaded.
    fn with_columns(&self, columns: &[usize]) -> Result<Operator> {
        Ok(Arc::new(self.with_outputs(
            columns.iter().map(|column| self.query.outputs[*column].clone()).collect(),
        )?))
    }
}
