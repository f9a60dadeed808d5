//! The states that an aggregation keeps of each group, and how a table's rows are added to them.

use arrow::datatypes::DataType;

use crate::algorithms::fold::width_of;
use crate::algorithms::gather::take_or_null;
use crate::algorithms::limbs::value_limbs;
use crate::columns::{Column, Table};
use crate::device::kernels::{self, Accumulation, Conditions, Numbers, Operand, Words};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Each operation skips nulls, and has the type of its states. But for a count, a state is null if
/// no row has counted.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Count,
    /// Adds integers, or the digits of decimals, in a type that is too wide to wrap.
    Sum(DataType),
    /// Adds doubles into three columns, which `kernels/binned.cuh` explains.
    SumFloats,
    /// Adds the states of `SumFloats`.
    SumBinned,
    Min(DataType),
    Max(DataType),
    BitAnd(DataType),
    BitOr(DataType),
    BitXor(DataType),
}

impl Operation {
    pub fn state_types(&self) -> Vec<DataType> {
        use Operation::*;
        match self {
            Count => vec![DataType::Int64],
            SumFloats | SumBinned => {
                vec![DataType::UInt32, DataType::Decimal128(38, 0), DataType::Decimal128(38, 0)]
            }
            Sum(state) | Min(state) | Max(state) | BitAnd(state) | BitOr(state) | BitXor(state) => {
                vec![state.clone()]
            }
        }
    }

    pub(super) fn merging(&self) -> Operation {
        match self {
            Operation::Count => Operation::Sum(DataType::Int64),
            Operation::SumFloats => Operation::SumBinned,
            other => other.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Accumulator {
    pub operation: Operation,
    /// The column to aggregate, or the first of several. Only a count may have none.
    pub value: Option<usize>,
    /// A boolean column. Only the rows in which it is true count.
    pub mask: Option<usize>,
}

/// The kernel's accumulators for one table.
pub(super) struct Accumulators<'a> {
    stream: &'a Stream,
    table: &'a Table,
    groups: usize,
    all: Vec<kernels::Accumulator>,
    /// The counts so far, each with the column whose nulls it skips and its mask.
    counts: Vec<([Option<usize>; 2], Buffer<u8>)>,
}

/// Where the kernel leaves the states of one accumulator.
struct Pending {
    states: Vec<Buffer<u8>>,
    /// The counts that tell which states are null, if any can be.
    counts: Option<Buffer<u8>>,
}

impl<'a> Accumulators<'a> {
    pub fn new(stream: &'a Stream, table: &'a Table, groups: usize) -> Self {
        Accumulators { stream, table, groups, all: Vec::new(), counts: Vec::new() }
    }

    /// The columns of the states of all that are `wanted`.
    pub fn run(
        mut self,
        wanted: &[Accumulator],
        group_of: Option<&Buffer<u32>>,
    ) -> Result<Vec<Column>> {
        let pending = wanted.iter().map(|it| self.add(it)).collect::<Result<Vec<_>>>()?;
        self.stream.accumulate(&self.all, self.table.rows, group_of, self.groups)?;
        let columns = wanted.iter().zip(pending).map(|(it, pending)| self.columns(it, pending));
        Ok(columns.collect::<Result<Vec<_>>>()?.concat())
    }

    fn add(&mut self, accumulator: &Accumulator) -> Result<Pending> {
        let Some(value) = accumulator.value.filter(|_| accumulator.operation != Operation::Count)
        else {
            return Ok(Pending { states: vec![self.count(accumulator)?], counts: None });
        };
        let (Self { stream, table, groups, .. }, conditions) =
            (&*self, self.conditions(accumulator));
        let column = &table.columns[value];
        let numbers = || Operand::Numbers(column.values.clone(), width_of(&column.data_type));
        let one = |operation, operand, width: usize| {
            let accumulator =
                stream.accumulator(operation, operand, conditions.clone(), (*groups, width.max(4)));
            accumulator.map(|it| vec![it])
        };
        let binned =
            |operand| stream.binned_accumulators(&operand, &conditions, *groups).map(Vec::from);
        let first = |descending| {
            one(Accumulation::First, Operand::Order(value_limbs(column, descending)), 4)
        };
        let added = match &accumulator.operation {
            Operation::Sum(state) if column.data_type == DataType::UInt64 => {
                one(Accumulation::SumUnsigned, numbers(), width_of(state))
            }
            Operation::Sum(state) => one(Accumulation::SumSigned, numbers(), width_of(state)),
            Operation::SumFloats => binned(numbers()),
            Operation::SumBinned => binned(Operand::Binned(
                [0, 1, 2].map(|part| table.columns[value + part].values.clone()),
            )),
            Operation::Min(_) => first(false),
            Operation::Max(_) => first(true),
            Operation::BitAnd(state) => one(Accumulation::BitAnd, numbers(), width_of(state)),
            Operation::BitOr(state) => one(Accumulation::BitOr, numbers(), width_of(state)),
            Operation::BitXor(state) => one(Accumulation::BitXor, numbers(), width_of(state)),
            Operation::Count => unreachable!("a count reads no values"),
        }?;
        let states = added.iter().map(|it| it.states.clone()).collect();
        self.all.extend(added);
        let picks_a_row = matches!(accumulator.operation, Operation::Min(_) | Operation::Max(_));
        let needs_counts = !picks_a_row && conditions.iter().any(Option::is_some);
        Ok(Pending { states, counts: needs_counts.then(|| self.count(accumulator)).transpose()? })
    }

    fn conditions(&self, accumulator: &Accumulator) -> Conditions {
        let [value, mask] =
            [accumulator.value, accumulator.mask].map(|index| Some(&self.table.columns[index?]));
        let validity = |column: Option<&Column>| column?.validity.clone();
        [validity(value), validity(mask), mask.map(|mask| mask.values.cast())]
    }

    /// The number of each group's rows that `accumulator` takes. Columns with no nulls share one.
    fn count(&mut self, accumulator: &Accumulator) -> Result<Buffer<u8>> {
        let conditions = self.conditions(accumulator);
        let skipped = [accumulator.value.filter(|_| conditions[0].is_some()), accumulator.mask];
        if let Some((_, counts)) = self.counts.iter().find(|(known, _)| *known == skipped) {
            return Ok(counts.clone());
        }
        let count = self.stream.accumulator(
            Accumulation::Count,
            Operand::None,
            conditions,
            (self.groups, 8),
        )?;
        let counts = count.states.clone();
        self.all.push(count);
        self.counts.push((skipped, counts.clone()));
        Ok(counts)
    }

    fn columns(
        &self,
        accumulator: &Accumulator,
        Pending { states, counts }: Pending,
    ) -> Result<Vec<Column>> {
        let (stream, types) = (self.stream, accumulator.operation.state_types());
        if let Operation::Min(_) | Operation::Max(_) = accumulator.operation {
            let values = self.table.project(accumulator.value);
            let can_be_null = self.conditions(accumulator).iter().any(Option::is_some);
            let mut extremes = take_or_null(stream, &values, &states[0].cast())?.columns;
            extremes[0].validity.take_if(|_| !can_be_null);
            return Ok(extremes);
        }
        let columns = types.into_iter().zip(states).map(|(data_type, states)| {
            let width = width_of(&data_type);
            if width >= 4 {
                return Ok(Column::plain(data_type, states));
            }
            let narrow = stream.alloc(self.groups * width)?;
            let (from, to) =
                (Numbers { bytes: &states, width: 4 }, Numbers { bytes: &narrow, width });
            stream.resize_integers(from, None, false, to).map(|()| Column::plain(data_type, narrow))
        });
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let validity = counts.map(|counts| stream.mark_between(&Words::wide(counts), 1..=u64::MAX));
        columns[0].validity = validity.transpose()?;
        Ok(columns)
    }
}
