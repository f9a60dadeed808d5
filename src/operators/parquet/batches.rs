//! Cuts a list of row groups into the batches that are decoded at once.

use super::file::Origin;
use super::listing::RowGroup;
use super::scan_size::ScanSize;

/// A value counts as at least this many bytes, since it may be far larger decoded than in the file.
const LEAST_BYTES_PER_VALUE: usize = 1;

/// A byte that the CPU decodes counts as this many, since one thread decodes all those of a batch.
const CPU_BYTE_WEIGHT: usize = 8;

/// About the most that one batch may hold.
#[derive(Clone, Copy)]
pub struct BatchSize {
    pub bytes: usize,
    pub rows: usize,
}

impl BatchSize {
    /// The share of a batch that these `columns` of `row_group` fill.
    fn share(self, row_group: &RowGroup, columns: &[usize]) -> f64 {
        let ScanSize { rows, on_gpu, cpu_column_bytes } = ScanSize::of([row_group], columns);
        let gpu_bytes = on_gpu.upload_bytes.max(on_gpu.uncompressed_bytes / 4.0) as usize;
        let bytes = (gpu_bytes + cpu_column_bytes * CPU_BYTE_WEIGHT)
            .max(rows * columns.len() * LEAST_BYTES_PER_VALUE);
        (bytes as f64 / self.bytes.max(1) as f64).max(rows as f64 / self.rows as f64).min(1.0)
    }
}

pub struct RowGroupBatch {
    pub row_groups: Vec<RowGroup>,
    /// Whether the GPU decodes each of the columns that are read.
    pub on_gpu: Vec<bool>,
}

/// Cuts `row_groups`, in order, into even batches of at most about this `size`.
pub fn cut(row_groups: &[RowGroup], columns: &[usize], size: BatchSize) -> Vec<RowGroupBatch> {
    let shares: Vec<_> = row_groups.iter().map(|it| size.share(it, columns)).collect();
    let numbers = even_parts(&shares, shares.iter().sum::<f64>().ceil() as usize);
    let (mut batches, mut current) = (Vec::<RowGroupBatch>::new(), 0);
    for (row_group, number) in row_groups.iter().zip(numbers) {
        let is_on_gpu = |column: &usize| {
            matches!(row_group.file.columns[*column], Origin::Gpu(_)) && row_group.is_whole()
        };
        let on_gpu: Vec<_> = columns.iter().map(is_on_gpu).collect();
        match batches.last_mut() {
            Some(last) if number == current && last.on_gpu == on_gpu => {
                last.row_groups.push(row_group.clone());
            }
            _ => batches.push(RowGroupBatch { row_groups: vec![row_group.clone()], on_gpu }),
        }
        current = number;
    }
    batches
}

/// Moves the row groups of `partitions`, in their order, to as few of those as keeps the batches full. Each
/// batch costs every operator above it some calls to the driver, however few its rows.
pub fn consolidate(
    partitions: &[Vec<RowGroup>],
    columns: &[usize],
    size: BatchSize,
) -> Vec<Vec<RowGroup>> {
    let shares: Vec<_> = partitions.iter().flatten().map(|it| size.share(it, columns)).collect();
    let batches = (shares.iter().sum::<f64>().ceil() as usize).max(1);
    let busy = batches.div_ceil(batches.div_ceil(partitions.len()));
    let mut consolidated = vec![Vec::new(); partitions.len()];
    for (row_group, number) in partitions.iter().flatten().zip(even_parts(&shares, busy)) {
        // The busy partitions lie evenly among the others, since each device takes a range of them.
        consolidated[number * partitions.len() / busy].push(row_group.clone());
    }
    consolidated
}

/// Lays `shares` end to end, cuts that into `count` even parts, and gives the part in which each one's midpoint lies.
fn even_parts(shares: &[f64], count: usize) -> impl Iterator<Item = usize> {
    let part = shares.iter().sum::<f64>() / count as f64;
    shares.iter().scan(0.0, move |end, share| {
        *end += share;
        Some((((*end - share / 2.0) / part) as usize).min(count.saturating_sub(1)))
    })
}
