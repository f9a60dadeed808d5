//! Publishes a build side's keys as a runtime filter.
//!
//! Their extremes cost a scan nothing, and are published at once. A test of each row costs a second probe,
//! so the hash table is published only when the join has seen that few probe rows match.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::algorithms::JoinTable;
use crate::algorithms::parquet::RowTest;
use crate::columns::Table;
use crate::device::Stream;
use crate::device::kernels::Matches;
use crate::error::Result;
use crate::operators::driver::BuildKeys;

/// The test is worth its cost if at most this part of the rows pass it.
const PASSING_PART: usize = 4;

pub struct Publisher {
    pub keys: Arc<BuildKeys>,
    test: Arc<RowTest>,
    probes: AtomicUsize,
}

impl Publisher {
    pub fn new(keys: Arc<BuildKeys>, table: &Arc<JoinTable>, nulls_match: bool) -> Publisher {
        if !nulls_match {
            keys.ranges.get_or_init(|| table.extremes.clone());
        }
        let table = Arc::clone(table);
        let test = move |stream: &Stream, rows: Table| {
            Ok(Some(table.probe(stream, &rows, nulls_match)?.bits))
        };
        Publisher { keys, test: Arc::new(test), probes: AtomicUsize::new(0) }
    }

    /// Learns from a probe. Counting its matches waits for the device, so ever fewer probes are counted.
    pub fn observe(&self, stream: &Stream, matches: &Matches) -> Result<()> {
        let is_counted = (self.probes.fetch_add(1, Relaxed) + 1).is_power_of_two();
        if is_counted && self.keys.test_on(stream.device()).is_none() {
            let matched = stream.index_bits(&matches.bits)?.positions.len();
            if matched <= matches.leaders.len() / PASSING_PART {
                self.keys.publish_test(stream.device(), &self.test);
            }
        }
        Ok(())
    }
}
