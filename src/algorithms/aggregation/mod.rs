//! GROUP BY by hashing, for aggregates whose states are small and can be merged.
//!
//! ```text
//! batch --Aggregation--> states --.
//! batch --Aggregation--> states --+--> FinalAggregation: merge, and then finish --> results
//! ```
//!
//! States are plain columns, after those of their keys. So they are buffered, spilled and sent to
//! other devices like any rows, and merging them is one more aggregation.

mod accumulators;
mod results;
#[cfg(all(test, feature = "datafusion"))]
mod tests;

use self::accumulators::Accumulators;
pub use self::accumulators::{Accumulator, Operation};
pub use self::results::{FinalAggregation, Finish};
use super::gather::take;
use super::hashing::{CACHED_ROWS, group_rows};
use crate::columns::Table;
use crate::device::Stream;
use crate::error::Result;

#[derive(Clone)]
pub struct Aggregation {
    /// The number of keys, which are the first columns.
    pub keys: usize,
    pub accumulators: Vec<Accumulator>,
}

impl Aggregation {
    /// The keys and states of the groups of `table`, which has rows. Waits for the device.
    pub fn run(&self, stream: &Stream, table: &Table) -> Result<Table> {
        self.run_partitioned_above(stream, table, CACHED_ROWS)
    }

    fn run_partitioned_above(&self, stream: &Stream, table: &Table, rows: usize) -> Result<Table> {
        let (table, mut groups, group_of) = if self.keys == 0 {
            (table.clone(), Table { rows: 1, columns: Vec::new() }, None)
        } else {
            let (table, grouping) = group_rows(stream, table, self.keys, rows)?;
            let keys = take(stream, &table.project(0..self.keys), &grouping.leaders.positions)?;
            if self.accumulators.is_empty() {
                return Ok(keys);
            }
            (table, keys, Some(stream.number_groups(grouping)?))
        };
        let accumulators = Accumulators::new(stream, &table, groups.rows);
        groups.columns.extend(accumulators.run(&self.accumulators, group_of.as_ref())?);
        Ok(groups)
    }

    /// The aggregation that merges this one's states, once they stand behind `keys` keys.
    pub fn merging(&self, keys: usize) -> Aggregation {
        let mut next = keys;
        let accumulators = self.accumulators.iter().map(|Accumulator { operation, .. }| {
            let value = Some(next);
            next += operation.state_types().len();
            Accumulator { operation: operation.merging(), value, mask: None }
        });
        Aggregation { keys, accumulators: accumulators.collect() }
    }
}
