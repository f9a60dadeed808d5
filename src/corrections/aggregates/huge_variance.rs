//! DataFusion's variance of values beyond 1e154 is NaN even if they are all equal. To merge a partial
//! result into an empty one, it squares the difference of their means, and multiplies that infinity
//! by a count of zero.
//!
//! Here an empty state takes the other as it is. The states are DataFusion's. The same accumulator
//! serves DISTINCT, which DataFusion refuses for a standard deviation.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, UInt64Array};
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type, UInt64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, EmitTo, GroupsAccumulator};

use super::correction::Correction;
use super::{distinct, lone_variance};

/// Which of the four functions is computed: a variance or deviation, of a sample or a population.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub is_sample: bool,
    /// Whether the result is the standard deviation.
    pub is_root: bool,
}

impl Spread {
    fn of(self, Moments { count, squares, .. }: Moments) -> Option<f64> {
        let divisor = count.checked_sub(self.is_sample.into()).filter(|divisor| *divisor > 0)?;
        let variance = squares / divisor as f64;
        Some(if self.is_root { variance.sqrt() } else { variance })
    }
}

impl Correction for Spread {
    fn applies_to(&self, value_type: &DataType) -> bool {
        *value_type == DataType::Float64
    }

    fn accumulator(&self, _: &AggregateUDF, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(distinct::if_asked::<Float64Type>(&args, Variance(*self, Moments::default())))
    }

    fn sliding_accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        lone_variance::accumulator(stock, args)
    }

    fn groups_accumulator(
        &self,
        _: &AggregateUDF,
        _: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Variances(*self, Vec::new())))
    }

    fn state_fields(&self, stock: &AggregateUDF, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if args.is_distinct { Ok(distinct::state_fields(&args)) } else { stock.state_fields(args) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    count: u64,
    mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
}

impl Moments {
    /// Adds a value by Welford's method.
    fn add(&mut self, value: f64) {
        let distance = value - self.mean;
        self.count += 1;
        self.mean += distance / self.count as f64;
        self.squares += distance * (value - self.mean);
    }

    fn merge(&mut self, other: Moments) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            let (distance, count) = (other.mean - self.mean, self.count + other.count);
            let share = other.count as f64 / count as f64;
            self.squares += other.squares + distance * distance * self.count as f64 * share;
            (self.count, self.mean) = (count, self.mean + distance * share);
        }
    }
}

fn from_states(states: &[ArrayRef]) -> impl Iterator<Item = Moments> {
    let floats = |state: usize| states[state].as_primitive::<Float64Type>().values();
    let rows = states[0].as_primitive::<UInt64Type>().values().iter().zip(floats(1)).zip(floats(2));
    rows.map(|((&count, &mean), &squares)| Moments { count, mean, squares })
}

fn to_states(groups: &[Moments]) -> Vec<ArrayRef> {
    vec![
        Arc::new(UInt64Array::from_iter_values(groups.iter().map(|group| group.count))),
        Arc::new(Float64Array::from_iter_values(groups.iter().map(|group| group.mean))),
        Arc::new(Float64Array::from_iter_values(groups.iter().map(|group| group.squares))),
    ]
}

#[derive(Debug)]
struct Variance(Spread, Moments);

impl Accumulator for Variance {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        values[0].as_primitive::<Float64Type>().iter().flatten().for_each(|it| self.1.add(it));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.1.count.into(), self.1.mean.into(), self.1.squares.into()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        from_states(states).for_each(|other| self.1.merge(other));
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.of(self.1).into())
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

/// The variances of many groups.
struct Variances(Spread, Vec<Moments>);

/// Adds each value that passes the `filter` to the group that `group_of` gives for its row.
fn add_rows(
    groups: &mut [Moments],
    values: &ArrayRef,
    filter: Option<&BooleanArray>,
    group_of: impl Fn(usize) -> usize,
) {
    for (row, value) in values.as_primitive::<Float64Type>().iter().enumerate() {
        if let Some(value) = value
            && filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
        {
            groups[group_of(row)].add(value);
        }
    }
}

impl GroupsAccumulator for Variances {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.1.resize(group_count, Moments::default());
        add_rows(&mut self.1, &values[0], filter, |row| groups[row]);
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(to_states(&groups.take_needed(&mut self.1)))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut rows = vec![Moments::default(); values[0].len()];
        add_rows(&mut rows, &values[0], filter, |row| row);
        Ok(to_states(&rows))
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.1.resize(group_count, Moments::default());
        from_states(states).zip(groups).for_each(|(other, group)| self.1[*group].merge(other));
        Ok(())
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let results = groups.take_needed(&mut self.1).into_iter().map(|group| self.0.of(group));
        Ok(Arc::new(results.collect::<Float64Array>()))
    }

    fn size(&self) -> usize {
        self.1.capacity() * size_of::<Moments>()
    }
}
