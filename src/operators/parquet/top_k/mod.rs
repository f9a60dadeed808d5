//! A scan below a top-k reads most of its columns only for the row groups that hold a kept row.
//!
//! A *key pass* reads the columns of the first key, and of any filter between, and finds the k-th row by
//! that key. Only row groups with a row that reaches it go on. If ties leave many, another key pass adds
//! the next key. The scan then reads what is left as usual, and the top-k does all of its own work.
//!
//! Where statistics show clear seed row groups, a key pass of just those comes first. Its k-th row goes to
//! the dynamic filter, which rules out most others unread.
//!
//! No bound is published for floats, so there values alone decide, and a NaN counts like any other.
//! A row group that the device has not examined always goes on.

mod candidates;
mod key_pass;
mod seeds;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;

use self::key_pass::KeyPass;
use self::seeds::seeds;
use super::ParquetScan;
use super::listing::RowGroup;
use super::scan::ScanState;
use super::scan_size::ScanSize;
use crate::operators::driver::Consumer;
use crate::operators::top_k::TopK;

/// A key pass is held if it is expected to save this share of the bytes.
const LEAST_SHARE_SAVED: f64 = 0.2;

/// And under `auto` this many, which the link would carry in the time that it idles between passes.
const FEWEST_BYTES_SAVED: f64 = 100e6;

impl TopK {
    /// Those of each partition's row groups that may hold one of its rows.
    pub(super) async fn narrow(
        &self,
        scan: &Arc<ScanState>,
        plan: &ParquetScan,
        mut partitions: Vec<Vec<RowGroup>>,
        consumer: &Consumer,
    ) -> Result<Vec<Vec<RowGroup>>> {
        let (schema, all) = (plan.stock.0.schema(), plan.all_columns());
        let fewest = if plan.policy.weighs { FEWEST_BYTES_SAVED } else { 0.0 };
        if self.filter.is_some()
            && let Some(seeds) = seeds(self, &partitions, &schema)
            && let Some(key_pass) = KeyPass::new(self, 1, &schema)
        {
            key_pass.run(scan, &[seeds], consumer).await?;
            partitions = partitions.iter().map(|row_groups| scan.recheck(row_groups)).collect();
        }
        for key_count in 1..=self.keys.len() {
            let Some(key_pass) = KeyPass::new(self, key_count, &schema) else { break };
            let [some, all] = [&key_pass.columns, &all].map(|columns| {
                let scan_size = ScanSize::of(partitions.iter().flatten(), columns);
                (scan_size.upload_bytes + scan_size.cpu_column_bytes) as f64
            });
            // The share of the row groups that hold one of k rows, if those lie anywhere.
            let hit = 1.0 - (-(self.k as f64) / partitions.iter().flatten().count() as f64).exp();
            if (1.0 - hit) * all - some <= fewest.max(LEAST_SHARE_SAVED * all) {
                break;
            }
            partitions = key_pass.run(scan, &partitions, consumer).await?;
        }
        Ok(partitions)
    }
}
