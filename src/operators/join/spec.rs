//! What a join computes, whichever of DataFusion's operators it was.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};

use crate::algorithms::Evaluation;
use crate::columns::{ColumnEncoding, DeviceSchema, is_text};
use crate::device::tuning::HASH_KEY_COLUMNS;
use crate::error::{Error, Result};
use crate::operators::expressions::compile_filter;
use crate::operators::{Expr, Plan};

/// The positions of the two sides among the inputs. DataFusion calls them left and right.
pub const BUILD: usize = 0;
pub const PROBE: usize = 1;

#[derive(Clone)]
pub struct Spec {
    pub join_type: JoinType,
    /// The columns of the key on each side. With none, every pair of rows matches.
    pub keys: [Vec<usize>; 2],
    pub null_equality: NullEquality,
    /// Whether this anti join is a `NOT IN`.
    pub is_null_aware: bool,
    /// The condition that a pair must also meet. On the device, it picks the two row numbers that follow
    /// the filter's own columns.
    pub filter: Option<(JoinFilter, Arc<Evaluation>)>,
    pub inputs: [Arc<DeviceSchema>; 2],
    /// The output's columns. The column whose side is `JoinSide::None` is a mark join's mark.
    pub columns: Vec<ColumnIndex>,
    pub output: Arc<DeviceSchema>,
    /// The positions of the output's columns among those of the stock join.
    pub picked: Vec<usize>,
}

impl Spec {
    /// Reads `stock`, a join whose keys are columns. An error says why the GPU cannot run it.
    pub fn of(stock: &Plan) -> Result<Spec> {
        let unsupported = |what: &str| Error::Unsupported(format!("the GPU has no join {what}"));
        let (hash, nested) =
            (stock.downcast_ref::<HashJoinExec>(), stock.downcast_ref::<NestedLoopJoinExec>());
        let join_type =
            hash.map(HashJoinExec::join_type).or(nested.map(NestedLoopJoinExec::join_type));
        let join_type = join_type.copied().unwrap_or(JoinType::Inner);
        let filter =
            hash.and_then(HashJoinExec::filter).or(nested.and_then(NestedLoopJoinExec::filter));
        let projection = hash
            .and_then(|it| it.projection.clone())
            .or(nested.and_then(|it| it.projection().clone()));
        let is_null_aware = hash.is_some_and(|hash| hash.null_aware);
        if stock.fetch().is_some()
            || (is_null_aware && (filter.is_some() || join_type != JoinType::LeftAnti))
        {
            return Err(unsupported("of this kind"));
        }

        let [left, right] = [0, 1].map(|side| stock.children()[side].schema());
        let (_, columns) = build_join_schema(&left, &right, &join_type);
        let on = hash.map_or(&[][..], HashJoinExec::on);
        let index = |key: &Expr| key.downcast_ref().map(Column::index).expect("keys are columns");
        let (build_keys, probe_keys) =
            on.iter().map(|(left, right)| (index(left), index(right))).unzip();
        let compiled = |filter: &JoinFilter| {
            let evaluation = compile(filter)
                .ok_or_else(|| unsupported(&format!("on {}", filter.expression())))?;
            Result::<_>::Ok((filter.clone(), Arc::new(evaluation)))
        };
        let spec = Spec {
            join_type,
            keys: [build_keys, probe_keys],
            null_equality: hash
                .map_or(NullEquality::NullEqualsNothing, HashJoinExec::null_equality),
            is_null_aware,
            filter: filter.map(compiled).transpose()?,
            inputs: [Arc::new(DeviceSchema::new(left)?), Arc::new(DeviceSchema::new(right)?)],
            columns: projection.map_or(columns.clone(), |picked| {
                picked.iter().map(|i| columns[*i].clone()).collect()
            }),
            output: Arc::new(DeviceSchema::new(stock.schema())?),
            picked: (0..stock.schema().fields().len()).collect(),
        };
        spec.objection().map_or(Ok(spec), |what| Err(unsupported(&what)))
    }

    fn objection(&self) -> Option<String> {
        let [build, probe] = [0, 1]
            .map(|side| self.keys[side].iter().map(move |key| &self.inputs[side].columns[*key]));
        let can_compare = |(a, b): (&ColumnEncoding, &ColumnEncoding)| {
            let (x, y) = (a.flat_type(), b.flat_type());
            a.keeps_order()
                && b.keeps_order()
                && x != DataType::Null
                && (x == y || (is_text(&x) && is_text(&y)))
        };
        // The device holds a nested value as bytes, among which a null is not a null.
        let fills_nested =
            self.is_outer() && !self.output.columns.iter().all(ColumnEncoding::keeps_order);
        if self.keys[0].len() > HASH_KEY_COLUMNS || !build.zip(probe).all(can_compare) {
            Some("on keys of these types, or on so many".to_string())
        } else if fills_nested {
            Some("that fills nested columns with nulls".to_string())
        } else {
            None
        }
    }

    pub fn is_outer(&self) -> bool {
        matches!(self.join_type, JoinType::Left | JoinType::Right | JoinType::Full)
    }

    /// Whether the output has a row for each pair that matches.
    pub fn gives_pairs(&self) -> bool {
        self.join_type == JoinType::Inner || self.is_outer()
    }

    /// Whether pairs must be listed. If not, it is enough to know which keys match.
    pub fn lists_pairs(&self) -> bool {
        self.gives_pairs() || self.filter.is_some()
    }

    /// Which rows of this `side` are output alone, without a row of the other.
    pub fn alone(&self, side: JoinSide) -> Option<Alone> {
        use JoinType::*;
        let as_left = if side == JoinSide::Left { self.join_type } else { self.join_type.swap() };
        match as_left {
            Left | Full | LeftAnti => Some(Alone::Unmatched),
            LeftSemi => Some(Alone::Matched),
            LeftMark => Some(Alone::All),
            _ => None,
        }
    }

    /// Whether the result is empty if this `side` is.
    pub fn needs_rows(&self, side: JoinSide) -> bool {
        !matches!(self.alone(side.negate()), Some(Alone::Unmatched | Alone::All))
    }

    /// Whether a probe row whose key is none of the build side's has no effect on the result.
    pub fn needs_matches(&self) -> bool {
        self.needs_rows(JoinSide::Left) && !self.is_null_aware && !self.keys[BUILD].is_empty()
    }

    pub fn nulls_match(&self) -> bool {
        self.null_equality == NullEquality::NullEqualsNull
    }

    /// The probe side's column that this `column` of the output is a copy of, if the only effect of a
    /// probe row is the output rows that have it.
    pub fn probe_source(&self, column: usize) -> Option<usize> {
        let ColumnIndex { index, side } = self.columns[column];
        (side == JoinSide::Right && self.alone(JoinSide::Left).is_none()).then_some(index)
    }

    /// The join with the same output whose sides have changed places. A `NOT IN` has none.
    pub fn swapped(&self) -> Option<Spec> {
        let swap = |columns: &[ColumnIndex]| -> Vec<_> {
            columns.iter().map(|it| ColumnIndex { side: it.side.negate(), ..*it }).collect()
        };
        let filter = self.filter.clone().map(|(filter, evaluation)| {
            let (condition, schema) =
                (Arc::clone(filter.expression()), Arc::clone(filter.schema()));
            (JoinFilter::new(condition, swap(filter.column_indices()), schema), evaluation)
        });
        let (join_type, columns) = (self.join_type.swap(), swap(&self.columns));
        let mut swapped = Spec { join_type, filter, columns, ..self.clone() };
        swapped.keys.reverse();
        swapped.inputs.reverse();
        (!self.is_null_aware).then_some(swapped)
    }

    /// This join with only these of its output's `columns`.
    pub fn with_columns(&self, columns: &[usize]) -> Result<Spec> {
        let output = Arc::new(DeviceSchema::new(Arc::new(self.output.schema.project(columns)?))?);
        Ok(Spec {
            columns: columns.iter().map(|i| self.columns[*i].clone()).collect(),
            output,
            picked: columns.iter().map(|i| self.picked[*i]).collect(),
            ..self.clone()
        })
    }
}

/// Which rows of one side a join outputs without a row of the other side.
#[derive(Clone, Copy, PartialEq)]
pub enum Alone {
    Matched,
    Unmatched,
    /// Every row is output, with a mark that tells whether it has matched.
    All,
}

/// Whether `plan` is a join that [`Spec::of`] reads.
pub fn is_stock_join(plan: &Plan) -> bool {
    plan.is::<HashJoinExec>() || plan.is::<NestedLoopJoinExec>() || plan.is::<CrossJoinExec>()
}

fn compile(filter: &JoinFilter) -> Option<Evaluation> {
    let own = filter.schema().fields();
    let numbers =
        ["build row", "probe row"].map(|name| Arc::new(Field::new(name, DataType::UInt32, false)));
    let schema = Arc::new(Schema::new([&own[..], &numbers].concat()));
    compile_filter(filter.expression(), vec![own.len(), own.len() + 1], &schema)
}
