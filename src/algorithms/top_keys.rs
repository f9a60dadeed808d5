//! The keys and places of the rows of a table that a filter and a top-k would keep.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, UInt32Type};

use super::expressions::{Evaluated, Evaluation};
use super::gather::take;
use super::sort::{SortKey, sorted_rows};
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::error::Result;

pub struct KeySelection {
    /// The steps are applied in turn to the table, with a `UInt32` column of positions appended.
    /// The last one outputs the keys and then the positions.
    pub steps: Vec<Evaluation>,
    pub keys: Vec<SortKey>,
    pub k: usize,
}

/// The keys and positions of at most k rows, in stable order.
pub struct TopKeys {
    pub keys: Vec<ArrayRef>,
    pub positions: Vec<u32>,
}

impl KeySelection {
    /// Selects the top k rows of `table`. Waits for the device.
    pub fn run(&self, stream: &Stream, mut table: Table) -> Result<Evaluated<TopKeys>> {
        let positions = stream.alloc(table.rows)?;
        stream.number_rows(None, &positions)?;
        table.columns.push(Column::plain(DataType::UInt32, positions.cast()));
        for step in &self.steps {
            table = match step.run(stream, || Ok(table))? {
                Evaluated::Done(Some(table)) => table,
                Evaluated::Done(None) => return Ok(Evaluated::Done(None)),
                Evaluated::NeedsHost => return Ok(Evaluated::NeedsHost),
            };
        }
        let first = take(stream, &table, &sorted_rows(stream, &table, &self.keys, self.k)?)?;
        let (rows, mut keys) = first.read(stream, 0..first.rows)?;
        if rows < first.rows {
            return Ok(Evaluated::NeedsHost); // Their strings do not fit one batch.
        }
        let positions = keys.pop().expect("the steps keep them");
        let positions = positions.as_primitive::<UInt32Type>().values().to_vec();
        Ok(Evaluated::Done(Some(TopKeys { keys, positions })))
    }
}
