//! Under GROUP BY, DataFusion's `corr` subtracts sums of squares. Those cancel if the values lie far
//! from zero, as times do, so the result can be anything. And where a value is infinite or huge, all
//! its statistics of pairs depend on the order of the rows.
//!
//! Here those functions keep the [`Comoments`] that sliding frames and the GPU keep.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDF, EmitTo, GroupsAccumulator};

use super::comoments::{Comoments, bivariate_named};
use super::correction::Correction;
use super::distinct_pairs::{self, DistinctPairs};
use crate::device::kernels::Bivariate;

#[derive(Debug)]
pub struct StablePairs;

impl Correction for StablePairs {
    fn applies_to(&self, value_type: &DataType) -> bool {
        *value_type == DataType::Float64
    }

    fn accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        Ok(distinct_pairs::if_asked(args.is_distinct, Box::new(Statistics::new(stock, 1))))
    }

    fn groups_accumulator(
        &self,
        stock: &AggregateUDF,
        _: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Statistics::new(stock, 0)))
    }

    fn state_fields(&self, stock: &AggregateUDF, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if args.is_distinct {
            return DistinctPairs.state_fields(stock, args);
        }
        let field = |part| Field::new(format_state_name(args.name, part), DataType::Float64, true);
        Ok(Comoments::NAMES.map(field).map(Arc::new).into())
    }
}

/// One statistic for each of many groups. As an [`Accumulator`], it has one group.
#[derive(Debug)]
struct Statistics {
    function: Bivariate,
    groups: Vec<Comoments>,
}

impl Statistics {
    fn new(stock: &AggregateUDF, groups: usize) -> Statistics {
        let function = bivariate_named(stock.name()).expect("no other function is corrected so");
        Statistics { function, groups: vec![Comoments::default(); groups] }
    }

    /// Merges each of `states` into the group that `groups` has in its place.
    fn add(&mut self, states: impl Iterator<Item = Comoments>, groups: &[usize], count: usize) {
        self.groups.resize(count, Comoments::default());
        for (state, &group) in states.zip(groups) {
            self.groups[group] = self.groups[group].merged(state);
        }
    }

    fn add_to_only_group(&mut self, states: impl Iterator<Item = Comoments>) {
        self.groups[0] = states.fold(self.groups[0], Comoments::merged);
    }
}

/// The state of each row, which is empty if an argument is null or the row fails the `filter`.
fn of_rows<'a>(
    arguments: &'a [ArrayRef],
    filter: Option<&'a BooleanArray>,
) -> impl Iterator<Item = Comoments> {
    let [ys, xs] = [0, 1].map(|side| arguments[side].as_primitive::<Float64Type>());
    let passes = move |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
    xs.iter().zip(ys).enumerate().map(move |(row, pair)| match pair {
        (Some(x), Some(y)) if passes(row) => Comoments::of(x, y),
        _ => Comoments::default(),
    })
}

fn from_columns(states: &[ArrayRef]) -> impl Iterator<Item = Comoments> {
    let columns = std::array::from_fn(|part| states[part].as_primitive::<Float64Type>().values());
    (0..states[0].len()).map(move |row| Comoments::from_numbers(columns.map(|it| it[row])))
}

fn to_columns(states: &[Comoments]) -> Vec<ArrayRef> {
    let column = |part| Float64Array::from_iter_values(states.iter().map(|it| it.numbers()[part]));
    (0..Comoments::NAMES.len()).map(|part: usize| Arc::new(column(part)) as ArrayRef).collect()
}

impl Accumulator for Statistics {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add_to_only_group(of_rows(values, None));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self.groups[0].numbers().map(ScalarValue::from).into())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add_to_only_group(from_columns(states));
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.groups[0].statistic(self.function).into())
    }

    fn size(&self) -> usize {
        size_of_val(self) + size_of::<Comoments>()
    }
}

impl GroupsAccumulator for Statistics {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.add(of_rows(values, filter), groups, group_count);
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(to_columns(&groups.take_needed(&mut self.groups)))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(to_columns(&Vec::from_iter(of_rows(values, filter))))
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.add(from_columns(states), groups, group_count);
        Ok(())
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let emitted = groups.take_needed(&mut self.groups).into_iter();
        Ok(Arc::new(Float64Array::from_iter(emitted.map(|it| it.statistic(self.function)))))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Comoments>()
    }
}
