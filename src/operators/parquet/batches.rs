//! Cuts a list of row groups into the batches that are decoded at once.

use super::file::Origin;
use super::listing::RowGroup;
use super::survey::Survey;

/// A value may take many times its bytes in the file once it is decoded, so it weighs at least this.
const LEAST_BYTES_PER_VALUE: usize = 1;

pub struct Batch {
    pub row_groups: Vec<RowGroup>,
    /// Whether the GPU decodes each of the columns that are read.
    pub on_gpu: Vec<bool>,
}

/// Batches of equal weight, in order. Each has at most about `most_bytes` and `most_rows`.
pub fn cut(
    row_groups: &[RowGroup],
    columns: &[usize],
    most_bytes: usize,
    most_rows: usize,
) -> Vec<Batch> {
    let weigh = |row_group| {
        let survey = Survey::of([row_group], columns);
        let bytes = (survey.upload_bytes.max(survey.uncompressed_bytes / 4)
            + survey.cpu_column_bytes)
            .max(survey.rows * columns.len() * LEAST_BYTES_PER_VALUE);
        (bytes as f64 / most_bytes.max(1) as f64)
            .max(survey.rows as f64 / most_rows as f64)
            .min(1.0)
    };
    let weights: Vec<_> = row_groups.iter().map(weigh).collect();
    let total: f64 = weights.iter().sum();
    let share = total / total.ceil();

    let (mut batches, mut before, mut current) = (Vec::<Batch>::new(), 0.0, 0);
    for (row_group, weight) in row_groups.iter().zip(weights) {
        let is_on_gpu = |column: &usize| {
            matches!(row_group.file.columns[*column], Origin::Gpu(_)) && row_group.is_whole()
        };
        let on_gpu: Vec<_> = columns.iter().map(is_on_gpu).collect();
        // A row group belongs to the share in which its middle lies.
        let number = ((before + weight / 2.0) / share) as usize;
        match batches.last_mut() {
            Some(last) if number == current && last.on_gpu == on_gpu => {
                last.row_groups.push(row_group.clone());
            }
            _ => batches.push(Batch { row_groups: vec![row_group.clone()], on_gpu }),
        }
        (before, current) = (before + weight, number);
    }
    batches
}
