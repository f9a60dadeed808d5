//! Turns each batch of rows into the states of its groups.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::physical_plan::metrics::Count;

use super::compile::Hashed;
use super::states::states_of_rows;
use crate::algorithms::CACHED_ROWS;
use crate::columns::{Table, batch_of};
use crate::device::Stream;
use crate::exec::DeviceBatch;
use crate::operators::driver::{Batch, Driver, HostBatches, Transform, just};

/// A batch that does not fit the device's memory is not halved below this many rows.
const FEWEST_ROWS: usize = 256;

pub struct Partial {
    hashed: Arc<Hashed>,
    rows_on_gpu: Count,
    rows_on_cpu: Count,
}

impl Partial {
    pub fn new(hashed: &Arc<Hashed>, driver: &Driver) -> Partial {
        Partial {
            hashed: Arc::clone(hashed),
            rows_on_gpu: driver.counter("rows_aggregated_on_gpu"),
            rows_on_cpu: driver.counter("rows_aggregated_on_cpu"),
        }
    }

    /// Adds the states of these `rows` of `table` to `output`, in halves if they are too many for the
    /// device's cache or its memory.
    fn aggregate(
        &self,
        stream: &Stream,
        table: &Table,
        rows: Range<usize>,
        output: &mut Vec<Batch>,
    ) -> crate::Result<()> {
        let Hashed { partial, states, .. } = self.hashed.as_ref();
        if rows.len() <= CACHED_ROWS || partial.keys == 0 {
            match partial.run(stream, &table.slice(rows.clone())) {
                Err(error) if error.is_over_limit() && rows.len() > FEWEST_ROWS => {}
                groups => {
                    output.push(Batch::Device(DeviceBatch::new(
                        stream,
                        Arc::clone(states),
                        groups?,
                    )?));
                    return Ok(());
                }
            }
        }
        let middle = rows.start + (rows.len() / 2).next_multiple_of(Table::CUT_ROWS);
        self.aggregate(stream, table, rows.start..middle, output)?;
        self.aggregate(stream, table, middle..rows.end, output)
    }
}

impl Transform for Partial {
    fn on_gpu(&self, input: &[Batch]) -> crate::Result<Option<Vec<Batch>>> {
        let [Batch::Device(rows)] = input else { return Ok(None) };
        let (stream, mut output) = (rows.side_stream()?, Vec::new());
        if rows.rows() > 0 {
            self.aggregate(&stream, &rows.table_on(&stream)?, 0..rows.rows(), &mut output)?;
        }
        self.rows_on_gpu.add(rows.rows());
        Ok(Some(output))
    }

    /// Each row becomes a group of its own, which the sink then merges with the others.
    fn on_cpu(&self, rows: RecordBatch) -> Result<HostBatches> {
        let Hashed { partial, states, .. } = self.hashed.as_ref();
        self.rows_on_cpu.add(rows.num_rows());
        let mut columns = rows.columns()[..partial.keys].to_vec();
        for accumulator in &partial.accumulators {
            columns.extend(states_of_rows(accumulator, &rows)?);
        }
        Ok(just(batch_of(&states.schema, rows.num_rows(), columns)?))
    }
}
