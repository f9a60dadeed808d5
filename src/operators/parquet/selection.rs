//! The rows that a table selects within a file, with a `ParquetAccessPlan` or a `ParquetRowSelection`.

use std::sync::Arc;

use datafusion::arrow::array::BooleanBufferBuilder;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::common::exec_err;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{
    ParquetAccessPlan, ParquetRowSelection, RowGroupAccess,
};
use datafusion::error::Result;
use datafusion::parquet::file::metadata::RowGroupMetaData;

use crate::algorithms::parquet::Conjunct;
use crate::device::Stream;

/// What the table wants of each of the `row_groups` of `listed`.
pub fn access_plan(
    listed: &PartitionedFile,
    row_groups: &[RowGroupMetaData],
) -> Result<ParquetAccessPlan> {
    let (path, count) = (listed.path(), row_groups.len());
    let plan = match (listed.extensions.get::<ParquetAccessPlan>(), listed.extensions.get()) {
        (None, None) => ParquetAccessPlan::new_all(count),
        (None, Some(selection)) => {
            let selection = ParquetRowSelection::selection(selection).clone();
            ParquetAccessPlan::try_new_from_overall_row_selection(selection, row_groups)?
        }
        (Some(plan), None) if plan.len() == count => plan.clone(),
        (Some(plan), None) => {
            return exec_err!(
                "{path} has {count} row groups, but its access plan has {}",
                plan.len()
            );
        }
        (Some(_), Some(_)) => {
            return exec_err!("{path} has both an access plan and a row selection");
        }
    };
    // This checks that each selection is as long as its row group.
    plan.clone().into_overall_row_selection(row_groups).map(|_| plan)
}

/// A bit for each row of a row group, unless this `access` is to all of them or to none.
pub fn mask_of(access: &RowGroupAccess) -> Option<BooleanBuffer> {
    let RowGroupAccess::Selection(selection) = access else { return None };
    let mut mask = BooleanBufferBuilder::new(0);
    selection.iter().for_each(|run| mask.append_n(run.row_count, !run.skip));
    Some(mask.finish())
}

/// The test that keeps the selected rows of some row groups, given as their rows and their masks. There is
/// none if all are selected.
pub fn conjunct_of<'a>(
    row_groups: impl Iterator<Item = (usize, Option<&'a BooleanBuffer>)> + Clone,
) -> Option<Conjunct> {
    row_groups.clone().find_map(|(_, mask)| mask)?;
    let mut all = BooleanBufferBuilder::new(0);
    for (rows, mask) in row_groups {
        match mask {
            Some(mask) => all.append_buffer(mask),
            None => all.append_n(rows, true),
        }
    }
    let words: Vec<u64> = all.finish().bit_chunks().iter_padded().collect();
    let test = move |stream: &Stream, _| Ok(Some(stream.write(words.clone())?.cast()));
    Some(Conjunct { columns: Vec::new(), test: Arc::new(test) })
}
