//! Turns a query into the columns that go to the device, and the work to do on them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, LargeBinaryArray, new_null_array};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::physical_expr::expressions::{Column, Literal, is_not_null};
use datafusion::physical_expr::{PhysicalSortExpr, conjunction_opt};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::functions::{Meaning, meaning};
use super::query::{Call, Output, Query, Shape};
use crate::algorithms::{
    Aggregate, Function, Groups, Segmented, SortKey, Window, WindowFunction, WindowOutput,
    position_or_push, takes_frame,
};
use crate::columns::{ColumnEncoding, DeviceSchema};
use crate::corrections::windows::{edges_of, frame_of_shift, is_builtin};
use crate::error::{Error, Result};
use crate::exec::SinkPlan;
use crate::operators::Expr;
use crate::operators::settings::declined;

pub struct Compiled {
    /// Computes the device's columns from the input.
    pub source: Arc<dyn ExecutionPlan>,
    /// The query, rewritten over the columns of `source`.
    pub query: Query,
    pub plan: SinkPlan,
}

/// Compiles `query` for the device. Any error is a reason to stay on the CPU.
pub fn compile(query: &Query, input: &Arc<dyn ExecutionPlan>) -> Result<Compiled> {
    let mut compiler = Compiler { query, schema: &input.schema(), columns: Vec::new() };
    let work = match query.shape {
        Shape::Window { .. } => {
            let presorted = input.output_partitioning().partition_count() == 1
                && input
                    .equivalence_properties()
                    .ordering_satisfy(query.ordering())
                    .map_err(declined)?;
            Segmented::Window(Arc::new(compiler.window(presorted)?))
        }
        Shape::Groups => Segmented::Groups(Arc::new(compiler.groups()?)),
    };
    let encodings = query.outputs.iter().map(|(output, field)| match *output {
        Output::Call(call) => result_encoding(&query.calls[call]),
        Output::Input(_) => ColumnEncoding::payload(field.data_type()),
    });
    let fields: Vec<_> = query.outputs.iter().map(|(_, field)| Arc::clone(field)).collect();
    let schema = Arc::new(Schema::new_with_metadata(fields, input.schema().metadata().clone()));
    let output = DeviceSchema { columns: encodings.collect::<Result<_>>()?, schema };

    let name = |column| format!("column {column}");
    let on_columns = |expr: &Expr| {
        Ok(compiler.column(expr).map(|i| Arc::new(Column::new(&name(i), i)))? as Expr)
    };
    let query = query.map_exprs(on_columns).map_err(declined)?;
    let columns = compiler.columns.into_iter().enumerate().map(|(i, expr)| (expr, name(i)));
    let source = Arc::new(ProjectionExec::try_new(columns, Arc::clone(input)).map_err(declined)?);
    let plan =
        SinkPlan::new(source.schema(), &[], None)?.with_sink(Arc::new(work)).with_output(output);
    Ok(Compiled { source, query, plan })
}

fn result_encoding(call: &Call) -> Result<ColumnEncoding> {
    match call.result.data_type() {
        DataType::List(item) if call.callee.name() == "array_agg" => {
            Ok(ColumnEncoding::Elements(Box::new(ColumnEncoding::payload(item.data_type())?)))
        }
        other => ColumnEncoding::payload(other),
    }
}

struct Compiler<'a> {
    query: &'a Query,
    schema: &'a Schema,
    columns: Vec<Expr>,
}

impl Compiler<'_> {
    /// Returns the index of the device column that holds `expr`, which is added if it is new.
    fn column(&mut self, expr: &Expr) -> Result<usize> {
        if is_volatile(expr) {
            return Err(Error::Unsupported(format!("{expr} gives another value each time")));
        }
        Ok(position_or_push(&mut self.columns, Arc::clone(expr)))
    }

    fn type_of(&self, expr: &Expr) -> Result<DataType> {
        expr.data_type(self.schema).map_err(declined)
    }

    /// Compiles sort keys. Grouping needs only equality, but the declared output order needs more.
    fn keys(&mut self, keys: &[PhysicalSortExpr]) -> Result<Vec<SortKey>> {
        let key = |PhysicalSortExpr { expr, options }: &PhysicalSortExpr| {
            let data_type = self.type_of(expr)?;
            if !ColumnEncoding::payload(&data_type)?.keeps_order() {
                return Err(Error::Unsupported(format!("only ORDER BY takes keys of {data_type}")));
            }
            Ok(SortKey { column: self.column(expr)?, options: *options })
        };
        keys.iter().map(key).collect()
    }

    fn window(&mut self, presorted: bool) -> Result<Window> {
        let query = self.query;
        let mut partition_by = self.keys(&query.ordering())?;
        let order_by = partition_by.split_off(query.keys.len());
        let functions =
            query.calls.iter().map(|call| self.window_function(call)).collect::<Result<_>>()?;
        let outputs = query
            .outputs
            .iter()
            .map(|(output, _)| self.window_output(output))
            .collect::<Result<_>>()?;
        let keep = query.keep().map(|(output, range)| {
            self.window_output(output).map(|output| (output, range.clone()))
        });
        Ok(Window {
            partition_by,
            order_by,
            presorted,
            functions,
            keep: keep.transpose()?,
            outputs,
        })
    }

    fn window_output(&mut self, output: &Output) -> Result<WindowOutput> {
        match output {
            Output::Input(expr) => self.column(expr).map(WindowOutput::Input),
            Output::Call(call) => Ok(WindowOutput::Function(*call)),
        }
    }

    fn window_function(&mut self, call: &Call) -> Result<WindowFunction> {
        let ([start, end], aggregate) = match self.meaning(call)? {
            Meaning::Ranking(ranking) => return Ok(WindowFunction::Ranking(ranking)),
            Meaning::Shift { ahead, default } => {
                let ((edges, n), skips_nulls) =
                    (frame_of_shift(ahead), call.ignore_nulls && ahead != 0);
                (edges, self.aggregate(call, Function::Nth(n), skips_nulls, false, default)?)
            }
            Meaning::Aggregate { function, skips_nulls, is_distinct } => {
                let frame = call.frame.as_ref().expect("a window's calls have frames");
                let (order_by, schema) = (self.query.window_order(), self.schema);
                let edges = edges_of(frame, order_by, schema, |target| Ok(self.column(target)?));
                let edges = edges.map_err(declined)?;
                (edges, self.aggregate(call, function, skips_nulls, is_distinct, None)?)
            }
        };
        if !takes_frame(&aggregate, start, end) {
            let name = call.callee.name();
            return Err(Error::Unsupported(match aggregate.is_distinct {
                true => format!("the GPU has no {name} with DISTINCT in a sliding frame"),
                false => format!("the GPU has {name} only of a whole partition"),
            }));
        }
        Ok(WindowFunction::Framed { start, end, aggregate })
    }

    fn groups(&mut self) -> Result<Groups> {
        let query = self.query;
        let keys = self.keys(&query.ordering())?;
        let aggregates = query.calls.iter().map(|call| {
            let Meaning::Aggregate { function, skips_nulls, is_distinct } = self.meaning(call)?
            else {
                unreachable!("rankings and shifts are window functions");
            };
            let aggregate = self.aggregate(call, function, skips_nulls, is_distinct, None)?;
            let order = match aggregate.function {
                Function::List | Function::Concat { .. } if !call.order_by.is_empty() => {
                    self.keys(&call.order_by)?
                }
                _ if aggregate.is_holistic() => vec![aggregate.by_value()],
                _ => self.keys(&call.order_by)?,
            };
            Ok((order, aggregate))
        });
        let outputs = query.outputs.iter().map(|(output, _)| query.group_column(output));
        Ok(Groups {
            aggregates: aggregates.collect::<Result<_>>()?,
            outputs: outputs.collect(),
            keys,
        })
    }

    fn meaning(&self, call: &Call) -> Result<Meaning> {
        let name = call.callee.name();
        if !is_builtin(&call.callee) {
            return Err(Error::Unsupported(format!("{name} is a user-defined function")));
        }
        let value_type =
            call.arguments.first().map_or(Ok(DataType::Null), |value| self.type_of(value))?;
        meaning(call, &value_type).ok_or_else(|| {
            let place = if call.frame.is_some() { "in a window" } else { "in a group" };
            Error::Unsupported(format!("the GPU has no {name} of {value_type} {place}"))
        })
    }

    fn aggregate(
        &mut self,
        call: &Call,
        function: Function,
        skips_nulls: bool,
        is_distinct: bool,
        default: Option<ScalarValue>,
    ) -> Result<Aggregate> {
        let (value, result_type) = (&call.arguments[0], call.result.data_type());
        let value_type = self.type_of(value)?;
        let is_flat = ColumnEncoding::payload(&value_type)?.keeps_order();
        let keeps_type = matches!(function, Function::Nth(_));
        if (matches!(function, Function::Min | Function::Max) && !is_flat)
            || (keeps_type && value_type != *result_type)
        {
            return Err(Error::Unsupported(format!(
                "the GPU has no {} of {value_type}",
                call.callee.name()
            )));
        }
        let key = matches!(function, Function::MinBy | Function::MaxBy | Function::Bivariate(_))
            .then(|| &call.arguments[1]);
        // `regr_count` counts the rows in which its second argument is not null either.
        let counted = call.arguments.get(1).filter(|_| matches!(function, Function::Count));
        // Null and non-flat types have no validity bitmap on the device, so a mask skips nulls.
        let is_masked = skips_nulls && (!is_flat || value_type == DataType::Null);
        let mut conditions = Vec::from_iter(call.filter.clone());
        for operand in is_masked.then_some(value).into_iter().chain(key).chain(counted) {
            conditions.push(is_not_null(Arc::clone(operand)).map_err(declined)?);
        }
        let mask = conjunction_opt(conditions);
        let is_constant =
            value.downcast_ref().is_some_and(|value: &Literal| !value.value().is_null());
        let counts_rows = matches!(function, Function::Count) && is_constant && !is_distinct;

        let otherwise: ArrayRef = match (&function, default.filter(|default| !default.is_null())) {
            (Function::Count, _) => ScalarValue::new_zero(result_type)
                .and_then(|zero| zero.to_array())
                .map_err(declined)?,
            (Function::List, _) => Arc::new(LargeBinaryArray::new_null(1)),
            (_, Some(default)) => {
                let default = default.cast_to(result_type).and_then(|default| default.to_array());
                result_encoding(call)?.flatten(&default.map_err(declined)?)?
            }
            (_, None) => result_encoding(call)?.flatten(&new_null_array(result_type, 1))?,
        };
        Ok(Aggregate {
            function,
            value: (!counts_rows).then(|| self.column(value)).transpose()?,
            key: key.map(|key| self.column(key)).transpose()?,
            skips_nulls,
            is_distinct,
            mask: mask.map(|mask| self.column(&mask)).transpose()?,
            otherwise,
        })
    }
}
