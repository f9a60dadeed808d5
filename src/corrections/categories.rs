//! An ordered dictionary keeps its categories, in their order.
//!
//! DataFusion's sorts, joins and groups merge and renumber dictionaries, and drop the values that no
//! row uses, but the column still says that it is ordered. DataFusion 56 ignores that flag too.
//!
//! A plan whose result has such a column gets a node above each scan that the column comes from,
//! which notes the categories, and one at the top, which restores them. Other plans do not change.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
    replace_children_if_necessary,
};
use futures::StreamExt;

use super::rules::{PhysicalRule, Plan, Position};
use crate::columns::{CategorySource, ColumnCategories, is_ordered};

pub fn install(builder: &mut SessionStateBuilder) {
    let rule = PhysicalRule("KeepCategories", |plan, _| keep_categories(plan));
    rule.add(builder, Position::Before("SanityCheckPlan"));
}

fn keep_categories(plan: Plan) -> Result<Plan> {
    if let Some(sink) = plan.downcast_ref::<DataSinkExec>() {
        let rows = keep_categories(Arc::clone(sink.input()))?;
        return replace_children_if_necessary(plan, vec![rows]);
    }
    // A projection drops the flag that says `ordered`, but the column should keep its categories.
    let is_dictionary = |field: &FieldRef| matches!(field.data_type(), DataType::Dictionary(..));
    if plan.is::<CategoriesExec>() || !plan.schema().fields().iter().any(is_dictionary) {
        return Ok(plan);
    }
    Ok(match trace(Arc::clone(&plan))? {
        (_, columns) if columns.is_empty() => plan,
        (input, columns) => Arc::new(CategoriesExec { input, columns, restores: true }),
    })
}

/// Has the scans below `plan` note their categories, and tells which reach each of its columns.
fn trace(plan: Plan) -> Result<(Plan, ColumnCategories)> {
    let schema = plan.schema();
    if plan.children().is_empty() {
        let columns = ColumnCategories::of(&schema);
        if columns.is_empty() {
            return Ok((plan, columns));
        }
        let noting = CategoriesExec { input: plan, columns: columns.clone(), restores: false };
        return Ok((Arc::new(noting), columns));
    }
    let children = plan.children().into_iter().cloned().map(trace);
    let (children, below): (Vec<_>, Vec<_>) = children.collect::<Result<_>>()?;
    let below: Vec<_> = below.into_iter().flat_map(|columns| columns.0).collect();
    let sources = |column| -> Vec<CategorySource> {
        inputs_of(&plan, column).into_iter().flat_map(|input| below[input].clone()).collect()
    };
    let columns = ColumnCategories((0..schema.fields().len()).map(sources).collect());
    Ok((replace_children_if_necessary(plan, children)?, columns))
}

/// The positions, among the columns of all children side by side, of those that `column` may be.
fn inputs_of(plan: &Plan, column: usize) -> Vec<usize> {
    let (schema, children) = (plan.schema(), plan.children());
    let inputs: Vec<_> =
        children.iter().flat_map(|child| child.schema().fields().to_vec()).collect();
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        return projection.expr()[column]
            .expr
            .downcast_ref()
            .map(Column::index)
            .into_iter()
            .collect();
    }
    if plan.is::<UnionExec>() || plan.is::<InterleaveExec>() {
        return (column..inputs.len()).step_by(schema.fields().len()).collect();
    }
    // Most operators keep their inputs' columns in place, and the others keep their names. Only a
    // window function has neither, and it says that it is ordered if its argument does.
    let picked = plan.downcast_ref::<HashJoinExec>().and_then(|join| join.projection.as_ref());
    let picked =
        picked.or_else(|| plan.downcast_ref::<NestedLoopJoinExec>()?.projection().as_ref());
    let position = picked.map_or(column, |picked| picked[column]);
    let is_namesake = |at: &usize| inputs[*at].name() == schema.field(column).name();
    match (0..inputs.len()).filter(is_namesake).collect::<Vec<_>>() {
        namesakes if namesakes.contains(&position) => vec![position],
        namesakes if namesakes.is_empty() && is_ordered(schema.field(column)) => {
            (0..inputs.len()).collect()
        }
        namesakes => namesakes,
    }
}

#[derive(Debug)]
struct CategoriesExec {
    input: Plan,
    columns: ColumnCategories,
    /// Whether the operator restores the categories, or else notes them.
    restores: bool,
}

impl DisplayAs for CategoriesExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.name())
    }
}

impl ExecutionPlan for CategoriesExec {
    fn name(&self) -> &str {
        if self.restores { "RestoreCategoriesExec" } else { "NoteCategoriesExec" }
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (columns, restores) = (self.columns.clone(), self.restores);
        let batches = self.input.execute(partition, context)?.map(move |batch| {
            let batch = batch?;
            Ok(if restores {
                columns.restore(batch)?
            } else {
                columns.note(&batch).map(|()| batch)?
            })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let (input, columns) = (children.swap_remove(0), self.columns.clone());
        Ok(Arc::new(CategoriesExec { input, columns, restores: self.restores }))
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&inputs[0]))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
