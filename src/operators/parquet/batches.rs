//! Cuts a list of row groups into the batches that are decoded at once.

use super::file::Origin;
use super::listing::RowGroup;
use super::scan_size::ScanSize;

/// A value counts as at least this many bytes, since it may be far larger decoded than in the file.
const LEAST_BYTES_PER_VALUE: usize = 1;

pub struct RowGroupBatch {
    pub row_groups: Vec<RowGroup>,
    /// Whether the GPU decodes each of the columns that are read.
    pub on_gpu: Vec<bool>,
}

/// Cuts `row_groups`, in order, into even batches of at most about `most_bytes` and `most_rows`.
pub fn cut(
    row_groups: &[RowGroup],
    columns: &[usize],
    most_bytes: usize,
    most_rows: usize,
) -> Vec<RowGroupBatch> {
    let weigh = |row_group| {
        let scan_size = ScanSize::of([row_group], columns);
        let bytes = (scan_size.upload_bytes.max(scan_size.uncompressed_bytes / 4)
            + scan_size.cpu_column_bytes)
            .max(scan_size.rows * columns.len() * LEAST_BYTES_PER_VALUE);
        (bytes as f64 / most_bytes.max(1) as f64)
            .max(scan_size.rows as f64 / most_rows as f64)
            .min(1.0)
    };
    let weights: Vec<_> = row_groups.iter().map(weigh).collect();
    let total: f64 = weights.iter().sum();
    let share = total / total.ceil();

    let (mut batches, mut before, mut current) = (Vec::<RowGroupBatch>::new(), 0.0, 0);
    for (row_group, weight) in row_groups.iter().zip(weights) {
        let is_on_gpu = |column: &usize| {
            matches!(row_group.file.columns[*column], Origin::Gpu(_)) && row_group.is_whole()
        };
        let on_gpu: Vec<_> = columns.iter().map(is_on_gpu).collect();
        // A row group belongs to the batch in which its midpoint lies.
        let number = ((before + weight / 2.0) / share) as usize;
        match batches.last_mut() {
            Some(last) if number == current && last.on_gpu == on_gpu => {
                last.row_groups.push(row_group.clone());
            }
            _ => batches.push(RowGroupBatch { row_groups: vec![row_group.clone()], on_gpu }),
        }
        (before, current) = (before + weight, number);
    }
    batches
}
