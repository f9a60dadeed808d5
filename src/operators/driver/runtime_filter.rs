//! What a join's build side tells the scans on its probe side: which of their rows can match.
//!
//! A scan never waits for it. The rows that are read before it is known go to the join unfiltered.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use crate::algorithms::parquet::{Conjunct, RowTest};

/// A row may be dropped unless its `columns` are one of the `keys`.
#[derive(Clone)]
pub struct RuntimeFilter {
    pub columns: Vec<usize>,
    pub keys: Arc<BuildKeys>,
}

#[derive(Default)]
pub struct BuildKeys {
    has_reader: AtomicBool,
    /// The extremes of each column of the key, if those are known and a null matches nothing.
    pub ranges: OnceLock<Vec<Option<RangeInclusive<i64>>>>,
    /// A test of membership for each device that has one. It ends with the join.
    tests: Mutex<Vec<(usize, Weak<RowTest>)>>,
}

impl BuildKeys {
    /// Tells the join that a scan will use what it publishes.
    pub fn subscribe(&self) {
        self.has_reader.store(true, Relaxed);
    }

    pub fn has_reader(&self) -> bool {
        self.has_reader.load(Relaxed)
    }

    pub fn publish_test(&self, device: usize, test: &Arc<RowTest>) {
        self.tests.lock().push((device, Arc::downgrade(test)));
    }

    pub fn test_on(&self, device: usize) -> Option<Arc<RowTest>> {
        self.tests.lock().iter().find(|(own, _)| *own == device)?.1.upgrade()
    }
}

impl RuntimeFilter {
    /// Those of `filters` that hold for an operator's input too. `source` gives the column of the input
    /// that one of the output is a copy of.
    pub fn below(filters: &[Self], source: impl Fn(usize) -> Option<usize>) -> Vec<Self> {
        let below = filters.iter().filter_map(|RuntimeFilter { columns, keys }| {
            let columns = columns.iter().map(|column| source(*column)).collect::<Option<_>>()?;
            Some(RuntimeFilter { columns, keys: Arc::clone(keys) })
        });
        below.collect()
    }

    /// The columns whose values must be within a range, as far as that is known by now.
    pub fn ranges(&self) -> impl Iterator<Item = (usize, &RangeInclusive<i64>)> {
        let ranges = self.columns.iter().zip(self.keys.ranges.get().into_iter().flatten());
        ranges.filter_map(|(column, range)| Some((*column, range.as_ref()?)))
    }

    /// The filter as a test of rows on `device`, once the join has found that worth its cost.
    pub fn conjunct_on(&self, device: usize) -> Option<Conjunct> {
        Some(Conjunct { columns: self.columns.clone(), test: self.keys.test_on(device)? })
    }
}
