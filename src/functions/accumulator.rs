//! The functions on the CPU. The arguments of each row are encoded in Arrow's row format, so one
//! accumulator serves every type. A state is a list of such rows, and a list of their copies.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray, ListArray, UInt64Array,
    new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{SortOptions, cast};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use datafusion::arrow::row::{OwnedRow, RowConverter, Rows, SortField};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::tally::{Rule, Tally};

/// The lists have 32-bit offsets, since Arrow Flight garbles a `LargeList` between a cluster's workers.
pub fn state_fields(name: &str) -> Vec<FieldRef> {
    let list = |(part, item)| {
        Arc::new(Field::new(format_state_name(name, part), DataType::new_list(item, true), true))
    };
    [("rows", DataType::LargeBinary), ("copies", DataType::UInt64)].map(list).into()
}

/// A tally for each group.
#[derive(Debug)]
pub struct Groups {
    rule: Rule,
    /// The positions of the arguments that make a row. The last is the value.
    arguments: Vec<usize>,
    converter: RowConverter,
    /// The result of a group in which no row counts.
    null_row: OwnedRow,
    result_type: DataType,
    tallies: Vec<Tally>,
    /// The sum of the tallies' sizes.
    bytes: usize,
}

impl Groups {
    /// Each of `keys` is the position of an argument, and whether it descends.
    pub fn try_new(args: &AccumulatorArgs, rule: Rule, keys: &[(usize, bool)]) -> Result<Groups> {
        let type_of = |position: usize| args.expr_fields[position].data_type();
        let fields = keys.iter().map(|&(position, descending)| {
            let options = SortOptions { descending, nulls_first: !descending };
            SortField::new_with_options(type_of(position).clone(), options)
        });
        let converter = RowConverter::new(fields.collect())?;
        let nulls: Vec<_> = keys.iter().map(|key| new_null_array(type_of(key.0), 1)).collect();
        Ok(Groups {
            rule,
            arguments: keys.iter().map(|key| key.0).collect(),
            null_row: converter.convert_columns(&nulls)?.row(0).owned(),
            converter,
            result_type: args.return_type().clone(),
            tallies: Vec::new(),
            bytes: 0,
        })
    }

    /// Encodes the rows of `values`, and tells which of them count.
    fn encode(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<(Rows, NullBuffer)> {
        let columns: Vec<_> = self.arguments.iter().map(|at| Arc::clone(&values[*at])).collect();
        let nulls = columns.iter().map(|column| column.logical_nulls());
        let passed = filter.into_iter().flat_map(|filter| {
            [filter.nulls().cloned(), Some(NullBuffer::new(filter.values().clone()))]
        });
        let counted = nulls
            .chain(passed)
            .fold(None, |all, next| NullBuffer::union(all.as_ref(), next.as_ref()));
        let rows = self.converter.convert_columns(&columns)?;
        let counted = counted.unwrap_or_else(|| NullBuffer::new_valid(rows.num_rows()));
        Ok((rows, counted))
    }

    fn edit(&mut self, group: usize, edit: impl FnOnce(&mut Tally, Rule)) {
        let tally = &mut self.tallies[group];
        self.bytes -= tally.size();
        edit(tally, self.rule);
        self.bytes += tally.size();
    }

    fn emit(&mut self, groups: EmitTo) -> Vec<Tally> {
        let tallies = groups.take_needed(&mut self.tallies);
        self.bytes -= tallies.iter().map(Tally::size).sum::<usize>();
        tallies
    }

    fn results(&self, tallies: &[Tally]) -> Result<ArrayRef> {
        let parser = self.converter.parser();
        let picked = tallies.iter().map(|tally| {
            tally.pick(self.rule).map_or(self.null_row.row(), |row| parser.parse(row))
        });
        let columns = self.converter.convert_rows(picked)?;
        // Dictionaries within a nested type come back as their values.
        Ok(cast(&columns[columns.len() - 1], &self.result_type)?)
    }
}

/// The states that have these `lengths`, and hold `rows` in turn.
fn states<'a>(
    lengths: impl Iterator<Item = usize>,
    rows: impl Iterator<Item = (&'a [u8], usize)>,
) -> Result<Vec<ArrayRef>> {
    let (rows, copies): (Vec<_>, Vec<_>) = rows.map(|(row, copies)| (row, copies as u64)).unzip();
    if i32::try_from(rows.len()).is_err() {
        return exec_err!("one partition has more than {} distinct values to pick from", i32::MAX);
    }
    let offsets = OffsetBuffer::from_lengths(lengths);
    let list = |items: ArrayRef| {
        let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        Arc::new(ListArray::new(item, offsets.clone(), items, None)) as ArrayRef
    };
    Ok(vec![
        list(Arc::new(LargeBinaryArray::from_vec(rows))),
        list(Arc::new(UInt64Array::from(copies))),
    ])
}

fn states_of(tallies: &[Tally]) -> Result<Vec<ArrayRef>> {
    states(tallies.iter().map(|tally| tally.rows().count()), tallies.iter().flat_map(Tally::rows))
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.tallies.resize_with(group_count, Tally::default);
        let (rows, counted) = self.encode(values, filter)?;
        for row in counted.valid_indices() {
            self.edit(groups[row], |tally, rule| tally.add(rows.row(row).data(), 1, rule));
        }
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        states_of(&self.emit(groups))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (rows, counted) = self.encode(values, filter)?;
        let rows = counted.valid_indices().map(|row| (rows.row(row).data(), 1));
        states(counted.iter().map(usize::from), rows)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.tallies.resize_with(group_count, Tally::default);
        let [rows, copies] = [0, 1].map(|part| states[part].as_list::<i32>());
        let all_rows = rows.values().as_binary::<i64>();
        let all_copies = copies.values().as_primitive::<UInt64Type>();
        for (state, group) in groups.iter().enumerate() {
            let [rows, copies] = [rows, copies]
                .map(|list| list.offsets()[state] as usize..list.offsets()[state + 1] as usize);
            for (row, copies) in rows.zip(copies) {
                let (row, copies) = (all_rows.value(row), all_copies.value(copies) as usize);
                self.edit(*group, |tally, rule| tally.add(row, copies, rule));
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let tallies = self.emit(groups);
        self.results(&tallies)
    }

    fn size(&self) -> usize {
        self.bytes + self.tallies.capacity() * size_of::<Tally>() + self.converter.size()
    }
}

/// The accumulator of a window's frame, or of an aggregate with no GROUP BY.
#[derive(Debug)]
pub struct OneGroup {
    groups: Groups,
    retracts: bool,
}

impl OneGroup {
    pub fn new(groups: Groups, retracts: bool) -> OneGroup {
        OneGroup { groups: Groups { tallies: vec![Tally::default()], ..groups }, retracts }
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.groups.update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn supports_retract_batch(&self) -> bool {
        self.retracts
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (rows, counted) = self.groups.encode(values, None)?;
        for row in counted.valid_indices() {
            self.groups.edit(0, |tally, _| tally.retract(rows.row(row).data()));
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let parts = states_of(&self.groups.tallies)?;
        parts.iter().map(|part| ScalarValue::try_from_array(part, 0)).collect()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.groups.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.groups.results(&self.groups.tallies)?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.groups.size()
    }
}
