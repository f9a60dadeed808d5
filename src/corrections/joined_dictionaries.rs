//! DataFusion's joins concatenate their build batches, and their results. That fails if the batches have
//! more dictionary values between them than the key type can number. It may fail with fewer, since Arrow
//! does not find every value that repeats.
//!
//! Here such columns are joined with 32-bit keys, and come out in as many batches as their own need.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalExprRef};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec,
};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, PlanProperties, replace_children_if_necessary,
};

use super::cast_keys::{CastKeysExec, narrow_in_pieces, widened};
use super::rules::Plan;

/// Corrects the joins of a finished plan. The GPU's join does not have the fault, so this comes after
/// placement, and after a fallback to the CPU.
pub fn correct_cpu_joins(plan: Plan) -> Result<Plan> {
    let visit = |plan: Plan| {
        let Some(input) = wide_join(&plan)? else { return Ok(Transformed::no(plan)) };
        let properties = Arc::clone(plan.properties());
        Ok(Transformed::yes(Arc::new(CastKeysExec { input, properties }) as Plan))
    };
    plan.transform_up(visit).data()
}

/// The same join over wide keys, if `plan` is a join that reads narrow ones.
fn wide_join(plan: &Plan) -> Result<Option<Plan>> {
    let [left, right] = plan.children()[..] else { return Ok(None) };
    if !has_narrow_keys(&left.schema()) && !has_narrow_keys(&right.schema()) {
        return Ok(None);
    }
    let (probe_schema, left, right) = (right.schema(), widen(left)?, widen(right)?);
    // DataFusion's planner computes a join's keys below it. Any other expression expects the old types.
    let are_columns = |on: &[(PhysicalExprRef, PhysicalExprRef)]| {
        on.iter().all(|(left, right)| left.is::<Column>() && right.is::<Column>())
    };
    Ok(Some(if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        if !are_columns(join.on()) {
            return Ok(None);
        }
        let mut on = join.on().to_vec();
        // A dynamic filter makes a struct of several keys, with the join's types, from a scan's columns.
        if on.len() > 1 && !join.dynamic_expressions_produced().is_empty() {
            for (_, key) in &mut on {
                *key = wide_key(key, &probe_schema)?;
            }
        }
        let builder = join.builder().with_new_children(vec![left, right])?;
        builder.with_on(on).with_filter(join.filter().map(wide_filter)).build_exec()?
    } else if let Some(join) = plan.downcast_ref::<SortMergeJoinExec>() {
        if !are_columns(join.on()) {
            return Ok(None);
        }
        Arc::new(SortMergeJoinExec::try_new(
            left,
            right,
            join.on().to_vec(),
            join.filter().as_ref().map(wide_filter),
            join.join_type(),
            join.sort_options().to_vec(),
            join.null_equality(),
        )?)
    } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
        let (filter, projection) = (join.filter().map(wide_filter), join.projection().as_deref());
        let projection = projection.map(<[usize]>::to_vec);
        Arc::new(NestedLoopJoinExec::try_new(left, right, filter, join.join_type(), projection)?)
    } else if plan.is::<CrossJoinExec>() {
        Arc::new(CrossJoinExec::new(left, right))
    } else {
        return Ok(None);
    }))
}

fn has_narrow_keys(schema: &Schema) -> bool {
    schema.fields().iter().any(|field| widened(field.data_type()).is_some())
}

fn wide_schema(schema: &Schema) -> SchemaRef {
    let wide = |field: &FieldRef| match widened(field.data_type()) {
        Some(data_type) => Arc::new(Field::clone(field).with_data_type(data_type)),
        None => Arc::clone(field),
    };
    let fields: Vec<_> = schema.fields().iter().map(wide).collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

fn wide_key(key: &PhysicalExprRef, schema: &Schema) -> Result<PhysicalExprRef> {
    Ok(match widened(&key.data_type(schema)?) {
        Some(data_type) => Arc::new(CastExpr::new(Arc::clone(key), data_type, None)),
        None => Arc::clone(key),
    })
}

/// `input` with wide keys, in the same partitions and the same order.
fn widen(input: &Plan) -> Result<Plan> {
    let (schema, known) = (input.schema(), input.equivalence_properties());
    if !has_narrow_keys(&schema) {
        return Ok(Arc::clone(input));
    }
    // The exchange that partitions a join's input concatenates batches too.
    if let Some(exchange) = input.downcast_ref::<RepartitionExec>() {
        return replace_children_if_necessary(Arc::clone(input), vec![widen(exchange.input())?]);
    }
    let orderings = known.oeq_class().iter().cloned();
    let mut wide = EquivalenceProperties::new_with_orderings(wide_schema(&schema), orderings);
    wide.add_equivalence_group(known.eq_group().clone())?;
    // Rows that are partitioned by a column are also partitioned by its cast.
    for (index, field) in schema.fields().iter().enumerate() {
        if widened(field.data_type()).is_some() {
            let column: PhysicalExprRef = Arc::new(Column::new(field.name(), index));
            wide.add_equal_conditions(Arc::clone(&column), wide_key(&column, &schema)?)?;
        }
    }
    let properties = Arc::new(PlanProperties::clone(input.properties()).with_eq_properties(wide));
    Ok(Arc::new(CastKeysExec { input: Arc::clone(input), properties }))
}

fn wide_filter(filter: &JoinFilter) -> JoinFilter {
    if !has_narrow_keys(filter.schema()) {
        return filter.clone();
    }
    let (condition, schema) = (Arc::clone(filter.expression()), Arc::clone(filter.schema()));
    let wide = wide_schema(&schema);
    JoinFilter::new(Arc::new(Narrowed(condition, schema)), filter.column_indices().to_vec(), wide)
}

/// Evaluates a condition for a batch with wide keys, in pieces of the schema that it was planned for.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Narrowed<E = PhysicalExprRef>(E, SchemaRef);

impl fmt::Display for Narrowed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl PhysicalExpr for Narrowed {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        self.0.data_type(&self.1)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        self.0.nullable(&self.1)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let evaluate = |piece: Result<RecordBatch>| {
            piece.and_then(|piece| self.0.evaluate(&piece)?.into_array(piece.num_rows()))
        };
        let pieces = narrow_in_pieces(batch, &self.1).into_iter().map(evaluate);
        let pieces: Vec<ArrayRef> = pieces.collect::<Result<_>>()?;
        Ok(ColumnarValue::Array(concat(&Vec::from_iter(pieces.iter().map(Arc::as_ref)))?))
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.0]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        Ok(Arc::new(Narrowed(children.swap_remove(0), Arc::clone(&self.1))))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_sql(f)
    }
}
