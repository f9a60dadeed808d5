//! Turns merged states into the results of aggregates.

use arrow::datatypes::DataType;

use super::Aggregation;
use crate::algorithms::{Selection, SortKey, integer_sums};
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::error::Result;

/// How one aggregate's result comes from the states. Columns count from the first state.
#[derive(Clone)]
pub struct Finish {
    pub state: usize,
    /// The type of the values, if the state is their sum. Any other state is the result itself.
    pub summed: Option<DataType>,
    /// The column of counts, if the result is a mean.
    pub count: Option<usize>,
    pub result_type: DataType,
}

pub struct FinalAggregation {
    pub merge: Aggregation,
    pub results: Vec<Finish>,
    /// The order in which states are spilled, and divided among devices.
    pub order: Vec<SortKey>,
}

impl FinalAggregation {
    pub fn new(merge: Aggregation, results: Vec<Finish>) -> FinalAggregation {
        FinalAggregation {
            order: (0..merge.keys).map(SortKey::ascending).collect(),
            merge,
            results,
        }
    }

    /// The keys and results of the groups of which `states` has all states. Waits for the device.
    pub fn run(&self, stream: &Stream, states: &Table) -> Result<Selection> {
        let mut table = self.merge.run(stream, states)?;
        let states = table.columns.split_off(self.merge.keys);
        for result in &self.results {
            table.columns.push(result.run(stream, &states)?);
        }
        Ok(Selection { table, rows: None })
    }
}

impl Finish {
    fn run(&self, stream: &Stream, states: &[Column]) -> Result<Column> {
        let (state, counts) =
            (&states[self.state], self.count.map(|count| states[count].values.cast()));
        let values = match &self.summed {
            None => state.values.clone(),
            Some(DataType::Float64) => {
                let sums =
                    stream.round_binned([0, 1, 2].map(|part| &states[self.state + part].values))?;
                counts.iter().try_for_each(|counts| stream.float_means(&sums, counts))?;
                sums
            }
            Some(value_type) => integer_sums::finish(
                stream,
                &state.values,
                counts.as_ref(),
                value_type,
                &self.result_type,
            )?,
        };
        Ok(Column { data_type: self.result_type.clone(), values, ..state.clone() })
    }
}
