//! A scan below a top-k reads most of its columns only for the row groups that hold a kept row.
//!
//! A *key pass* reads the columns of the first key and of any filter below the top-k, finds the
//! k-th row by that key, and keeps only the row groups with a row that reaches it. If ties leave
//! many, another pass adds the next key. The scan reads what is left, and the top-k runs as usual.
//!
//! Where statistics single out a few *seed* row groups, a key pass over only those comes first. Its
//! k-th row goes to the dynamic filter, which rules out most others unread.
//!
//! No bound is published for floats, so their values alone decide, and a NaN counts like any other.
//! A row group that the device has not examined is always kept.

mod candidates;
mod key_pass;
mod seeds;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;

use self::key_pass::KeyPass;
use self::seeds::seeds;
use super::listing::RowGroup;
use super::plan::ScanPlan;
use super::scan::ScanState;
use super::scan_size::ScanSize;
use crate::operators::driver::Consumer;
use crate::operators::top_k::TopK;

/// A key pass runs only if it is expected to save this share of the bytes.
const LEAST_SHARE_SAVED: f64 = 0.2;

/// Under `auto` a pass must also save this many bytes, to make up for the link's idle time.
const FEWEST_BYTES_SAVED: f64 = 100e6;

impl TopK {
    /// Returns, for each partition, the row groups that may hold one of the top-k's rows.
    pub(super) async fn narrow(
        &self,
        scan: &Arc<ScanState>,
        plan: &ScanPlan,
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
                scan_size.on_gpu.upload_bytes + scan_size.cpu_column_bytes as f64
            });
            // `hit` is the share of row groups that hold one of k rows scattered at random.
            let hit = 1.0 - (-(self.k as f64) / partitions.iter().flatten().count() as f64).exp();
            if (1.0 - hit) * all - some <= fewest.max(LEAST_SHARE_SAVED * all) {
                break;
            }
            partitions = key_pass.run(scan, &partitions, consumer).await?;
        }
        Ok(partitions)
    }
}
