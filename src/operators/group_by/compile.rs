//! Turns a GROUP BY into the columns that it reads, the states that it keeps, and its sink.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;

use super::grouping_sets::GroupingSets;
use crate::algorithms::aggregation::{
    Accumulator, Aggregation, FinalAggregation, Finish, Operation,
};
use crate::algorithms::{Function, Segmented, position_or_push};
use crate::columns::{DeviceSchema, Layout, precision_and_scale};
use crate::corrections::windows::is_builtin;
use crate::device::tuning::HASH_KEY_COLUMNS;
use crate::error::{Error, Result};
use crate::exec::SinkPlan;
use crate::operators::expressions::{Projection, encoding_of};
use crate::operators::segmented::{Call, Meaning, Query, Segments, Shape, meaning};
use crate::operators::settings::declined;
use crate::operators::{Expr, Plan, column_at};

pub struct Work {
    /// Computes the columns that the work reads. The keys come first.
    pub arguments: Arc<Projection>,
    pub sets: Option<GroupingSets>,
    pub method: Method,
}

pub enum Method {
    Hashed(Arc<Hashed>),
    Sorted(Box<Segments>),
}

pub struct Hashed {
    /// The aggregation of one batch, by all keys of any grouping set.
    pub partial: Aggregation,
    /// The keys and states that it gives.
    pub states: Arc<DeviceSchema>,
    pub last: Arc<FinalAggregation>,
    pub plan: Arc<SinkPlan>,
}

/// The expressions that the device's columns hold.
struct Arguments(Vec<Expr>);

impl Arguments {
    /// The column of `expr`, which is added if it is new.
    fn column(&mut self, expr: &Expr) -> usize {
        position_or_push(&mut self.0, Arc::clone(expr))
    }

    /// The projection that computes them, and its columns.
    fn over(self, input: &Plan) -> Result<(Arc<Projection>, SchemaRef)> {
        if let Some(volatile) = self.0.iter().find(|expr| is_volatile(expr)) {
            return Err(Error::Unsupported(format!("{volatile} gives another value each time")));
        }
        // A dictionary may have null values though its field is not nullable, so any computed column is nullable.
        let field = |(i, expr): (usize, &Expr)| {
            let field = expr.return_field(&input.schema()).map_err(declined)?.as_ref().clone();
            let is_nullable = field.is_nullable() || !expr.is::<Column>();
            Ok(field.with_name(format!("column {i}")).with_nullable(is_nullable))
        };
        let fields = self.0.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;
        let schema = Arc::new(Schema::new(fields));
        Ok((Arc::new(Projection::computing(input, self.0, &[], Arc::clone(&schema))?), schema))
    }
}

/// The work by hashing, or `None` if a key cannot be hashed or an aggregate needs its rows.
pub fn by_hashing(stock: &AggregateExec, query: &Query) -> Result<Option<Work>> {
    let (input, keys) = (stock.input().schema(), query.keys.len());
    let is_flat = |key: &Expr| key.data_type(&input).is_ok_and(|it| encoding_of(&it).is_some());
    let takes_rows_as_they_come =
        stock.aggr_expr().iter().all(|call| !call.is_distinct() && call.order_bys().is_empty());
    if !takes_rows_as_they_come || keys >= HASH_KEY_COLUMNS || !query.keys.iter().all(is_flat) {
        return Ok(None);
    }
    let mut compiler = Compiler {
        input: &input,
        arguments: Arguments(query.keys.clone()),
        accumulators: Vec::new(),
    };
    let Some(results) = query.calls.iter().map(|call| compiler.call(call)).collect() else {
        return Ok(None);
    };
    let partial = Aggregation { keys, accumulators: compiler.accumulators };
    let (arguments, columns) = compiler.arguments.over(stock.input())?;
    let states = states_of(&partial, &columns);

    let sets = GroupingSets::of(stock, &states)?;
    let merged = sets.as_ref().map_or(Arc::clone(&states), |sets| Arc::clone(&sets.schema));
    let last = Arc::new(FinalAggregation::new(
        partial.merging(stock.group_expr().num_group_exprs()),
        results,
    ));
    let plan = SinkPlan::new(merged, &[], None)?
        .with_sink(Arc::new(Segmented::Aggregation(Arc::clone(&last))))
        .with_output(DeviceSchema::new(stock.schema())?);
    let hashed = Hashed {
        partial,
        states: Arc::new(DeviceSchema::new(states)?),
        last,
        plan: Arc::new(plan),
    };
    Ok(Some(Work { arguments, sets, method: Method::Hashed(Arc::new(hashed)) }))
}

/// The work for grouping sets by sorting, where a set's id is one more key.
pub fn by_sorting(stock: &AggregateExec, query: &Query) -> Result<Work> {
    // A set makes some keys null, so an aggregate of a key needs a column of its own.
    let (mut values, keys) = (Arguments(Vec::new()), stock.group_expr().num_group_exprs());
    let calls = Query::new(Shape::Groups, Vec::new(), query.calls.clone(), Vec::new())
        .map_exprs(|expr| {
            let index = keys + values.column(expr);
            Ok(Arc::new(Column::new(&format!("column {index}"), index)))
        })
        .map_err(declined)?;
    let (arguments, columns) =
        Arguments([query.keys.clone(), values.0].concat()).over(stock.input())?;
    let sets = GroupingSets::of(stock, &columns)?.expect("the caller has checked");

    let key_columns: Vec<_> = (0..keys).map(|index| column_at(&sets.schema, index)).collect();
    let passed = key_columns.iter().cloned().zip(stock.schema().fields().iter().cloned()).collect();
    let expanded: Plan = Arc::new(EmptyExec::new(Arc::clone(&sets.schema)).with_partitions(2));
    let segments =
        Segments::try_new(Query::new(Shape::Groups, key_columns, calls.calls, passed), &expanded)?;
    Ok(Work {
        arguments,
        sets: Some(sets),
        method: Method::Sorted(Box::new(segments.promising_order(false))),
    })
}

fn states_of(partial: &Aggregation, arguments: &Schema) -> SchemaRef {
    let types = partial.accumulators.iter().flat_map(|it| it.operation.state_types());
    let states =
        types.enumerate().map(|(i, it)| Arc::new(Field::new(format!("state {i}"), it, true)));
    let keys = arguments.fields()[..partial.keys].iter().cloned();
    Arc::new(Schema::new(keys.chain(states).collect::<Vec<FieldRef>>()))
}

struct Compiler<'a> {
    input: &'a Schema,
    arguments: Arguments,
    accumulators: Vec<Accumulator>,
}

impl Compiler<'_> {
    /// Adds the states that `call` needs, unless it needs its groups' rows.
    fn call(&mut self, call: &Call) -> Option<Finish> {
        let [value] = &call.arguments[..] else { return None };
        if !is_builtin(&call.callee) {
            return None;
        }
        let (value_type, result_type) =
            (value.data_type(self.input).ok()?, call.result.data_type().clone());
        let Meaning::Aggregate { function, .. } = meaning(call, &value_type)? else { return None };
        let flat_type = encoding_of(&value_type)?.flat_type();
        if flat_type == DataType::Null {
            return None;
        }
        let is_wide = matches!(Layout::of_flat(&flat_type), Layout::Fixed { width: 33.. });
        let operation = match function {
            Function::Count => Operation::Count,
            Function::Sum | Function::Mean if value_type == DataType::Float64 => {
                Operation::SumFloats
            }
            Function::Sum | Function::Mean => Operation::Sum(sum_type(&value_type)?),
            _ if value_type != result_type || value_type != flat_type || is_wide => return None,
            Function::Min => Operation::Min(flat_type),
            Function::Max => Operation::Max(flat_type),
            Function::BitAnd => Operation::BitAnd(flat_type),
            Function::BitOr => Operation::BitOr(flat_type),
            Function::BitXor => Operation::BitXor(flat_type),
            _ => return None,
        };
        Some(Finish {
            state: self.state(operation, call),
            summed: matches!(function, Function::Sum | Function::Mean).then_some(value_type),
            count: matches!(function, Function::Mean).then(|| self.state(Operation::Count, call)),
            result_type,
        })
    }

    /// The first column of the state of `operation` over the rows of `call`, which calls may share.
    fn state(&mut self, operation: Operation, call: &Call) -> usize {
        let value = &call.arguments[0];
        let is_never_null = match value.downcast_ref::<Literal>() {
            Some(literal) => !literal.value().is_null(),
            None => value.downcast_ref::<Column>().is_some_and(|column| {
                let field = self.input.field(column.index());
                !field.is_nullable() && !matches!(field.data_type(), DataType::Dictionary(..))
            }),
        };
        let counts_rows = operation == Operation::Count && is_never_null;
        let accumulator = Accumulator {
            value: (!counts_rows).then(|| self.arguments.column(value)),
            mask: call.filter.as_ref().map(|filter| self.arguments.column(filter)),
            operation,
        };
        let number = position_or_push(&mut self.accumulators, accumulator);
        self.accumulators[..number].iter().map(|it| it.operation.state_types().len()).sum()
    }
}

/// A type with 13 digits to spare for a sum of these values, and for a mean's further digits.
fn sum_type(value_type: &DataType) -> Option<DataType> {
    match precision_and_scale(value_type) {
        None | Some((..=25, _)) => Some(DataType::Decimal128(38, 0)),
        Some((..=59, _)) => Some(DataType::Decimal256(76, 0)),
        Some(_) => None,
    }
}
