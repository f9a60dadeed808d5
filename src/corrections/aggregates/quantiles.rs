//! DataFusion's `percentile_cont` cuts the weight of its interpolation to six decimal places
//! (<https://github.com/apache/datafusion/issues/25266>), in version 56 too. It gives NaN next to an
//! infinity, both it and `median` overflow between huge floats, and `median` can pick the wrong
//! neighbour of a NaN.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, ListArray, RecordBatch,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Field, FieldRef, Float16Type, Float32Type, Float64Type, Schema,
};
use datafusion::common::{HashMap, ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDF, EmitTo, GroupsAccumulator};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::accumulate::accumulate;
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::nulls::filtered_null_mask;

use super::correction::Correction;
use super::distinct;

#[derive(Debug)]
pub struct Quantiles;

impl Correction for Quantiles {
    fn applies_to(&self, value_type: &DataType) -> bool {
        value_type.is_floating()
    }

    fn accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        let values = Values { values: Vec::new(), quantile: Quantile::new(stock, &args)? };
        Ok(match args.return_type() {
            DataType::Float16 => distinct::if_asked::<Float16Type>(&args, values),
            DataType::Float32 => distinct::if_asked::<Float32Type>(&args, values),
            _ => distinct::if_asked::<Float64Type>(&args, values),
        })
    }

    fn groups_accumulator(
        &self,
        stock: &AggregateUDF,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let quantile = Quantile::new(stock, &args)?;
        Ok(Box::new(Groups { groups: Vec::new(), quantile }))
    }

    fn state_fields(&self, _: &AggregateUDF, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if args.is_distinct {
            return Ok(distinct::state_fields(&args));
        }
        let list = DataType::new_list(DataType::Float64, true);
        Ok(vec![Arc::new(Field::new(format_state_name(args.name, "values"), list, true))])
    }
}

#[derive(Debug)]
struct Quantile {
    /// `None` for a median, which rounds differently from an interpolation.
    fraction: Option<f64>,
    result_type: DataType,
}

impl Quantile {
    fn new(stock: &AggregateUDF, args: &AccumulatorArgs) -> Result<Quantile> {
        // DataFusion checks that the fraction is a constant from 0 to 1.
        stock.accumulator(args.clone())?;
        let is_descending = args.order_bys.first().is_some_and(|key| key.options.descending);
        let fraction = args.exprs.get(1).map(|fraction| {
            let no_rows = RecordBatch::new_empty(Arc::new(Schema::empty()));
            let fraction = doubles(&fraction.evaluate(&no_rows)?.into_array(1)?)?.value(0);
            Result::<_>::Ok(if is_descending { 1.0 - fraction } else { fraction })
        });
        Ok(Quantile { fraction: fraction.transpose()?, result_type: args.return_type().clone() })
    }

    fn of(&self, values: &mut [f64]) -> Option<f64> {
        let place = self.fraction.unwrap_or(0.5) * values.len().checked_sub(1)? as f64;
        let (_, low, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
        if place.fract() == 0.0 {
            return Some(*low);
        }
        let high = above.iter().copied().min_by(f64::total_cmp)?;
        Some(self.between(*low, high, place.fract()))
    }

    /// `kernels/aggregate.cu` takes the same steps, and so gives the same bits.
    fn between(&self, low: f64, high: f64, weight: f64) -> f64 {
        let is_median = self.fraction.is_none();
        let direct = if is_median { (low + high) / 2.0 } else { low + (high - low) * weight };
        let weighted = low * (1.0 - weight) + high * weight;
        match (direct.is_finite(), weighted.is_nan()) {
            (true, _) => direct,
            (false, false) => weighted,
            (false, true) => f64::NAN,
        }
    }
}

fn doubles(floats: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(floats, &DataType::Float64)?.as_primitive().clone())
}

fn item() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Float64, true))
}

fn lists_of(groups: Vec<Vec<f64>>) -> Result<ListArray> {
    if i32::try_from(groups.iter().map(Vec::len).sum::<usize>()).is_err() {
        return exec_err!("one partition has more than {} values for a quantile", i32::MAX);
    }
    let offsets = OffsetBuffer::from_lengths(groups.iter().map(Vec::len));
    let values = match <[_; 1]>::try_from(groups) {
        Ok([only]) => only,
        Err(groups) => groups.concat(),
    };
    Ok(ListArray::new(item(), offsets, Arc::new(Float64Array::from(values)), None))
}

#[derive(Debug)]
struct Values {
    values: Vec<f64>,
    quantile: Quantile,
}

impl Accumulator for Values {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        match doubles(&values[0])? {
            values if values.null_count() == 0 => self.values.extend_from_slice(values.values()),
            values => self.values.extend(values.iter().flatten()),
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut leaving = HashMap::<u64, usize>::new();
        for value in doubles(&values[0])?.iter().flatten() {
            *leaving.entry(value.to_bits()).or_default() += 1;
        }
        let (mut left, mut index) = (leaving.values().sum::<usize>(), 0);
        while left > 0 && index < self.values.len() {
            match leaving.get_mut(&self.values[index].to_bits()) {
                Some(copies @ 1..) => {
                    (*copies, left) = (*copies - 1, left - 1);
                    self.values.swap_remove(index);
                }
                _ => index += 1,
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let list = lists_of(vec![std::mem::take(&mut self.values)])?;
        Ok(vec![ScalarValue::List(Arc::new(list))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|list| self.update_batch(&[list]))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match (ScalarValue::Float64(self.quantile.of(&mut self.values)), &self.quantile.result_type)
        {
            (quantile, DataType::Float64) => Ok(quantile),
            (quantile, narrower) => quantile.cast_to(narrower),
        }
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.values.capacity() * size_of::<f64>()
    }
}

struct Groups {
    groups: Vec<Vec<f64>>,
    quantile: Quantile,
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, Vec::new());
        let values = doubles(&values[0])?;
        accumulate(groups, &values, filter, |group, value| self.groups[group].push(value));
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(lists_of(groups.take_needed(&mut self.groups))?)])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let nulls = filtered_null_mask(filter, &values[0]);
        let values = Float64Array::new(doubles(&values[0])?.into_parts().1, None);
        let offsets = OffsetBuffer::from_repeated_length(1, values.len());
        Ok(vec![Arc::new(ListArray::new(item(), offsets, Arc::new(values), nulls))])
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, Vec::new());
        let lists = states[0].as_list::<i32>();
        let values = lists.values().as_primitive::<Float64Type>().values();
        for (row, ends) in lists.offsets().windows(2).enumerate() {
            if lists.is_valid(row) {
                self.groups[groups[row]].extend(&values[ends[0] as usize..ends[1] as usize]);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let groups = groups.take_needed(&mut self.groups).into_iter();
        let quantiles: Float64Array = groups.map(|mut it| self.quantile.of(&mut it)).collect();
        Ok(cast(&quantiles, &self.quantile.result_type)?)
    }

    fn size(&self) -> usize {
        let values: usize = self.groups.iter().map(Vec::capacity).sum();
        values * size_of::<f64>() + self.groups.capacity() * size_of::<Vec<f64>>()
    }
}
