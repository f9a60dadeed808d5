//! Parquet statistics and Bloom filters that are trusted for more than they say.

mod pruning;
mod versions;

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use datafusion::parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use datafusion::parquet::file::properties::EnabledStatistics;
use datafusion::parquet::file::statistics::Statistics;

use super::check;
use crate::support::files::{encode, footer_start, row_groups_of};

corrected!(
    parquet: bloom_zeros,
    file_order,
    hidden_nans,
    limit_pruning,
    partition_filters,
    unordered_casts,
    volatile_filters,
);

#[test]
fn file_statistics() {
    check("parquet/file_statistics", write_misleading_files);
}

#[test]
fn row_group_statistics() {
    check("parquet/row_group_statistics", write_misleading_files);
}

pub fn write_misleading_files(folder: &Path) {
    let write = |name, values, statistics| {
        std::fs::write(folder.join(name), with_last_statistics(values, statistics)).unwrap();
    };
    let integers = |values: [Option<i64>; 6]| Arc::new(Int64Array::from(values.to_vec()));
    let uncounted = |value| Some(Statistics::int64(Some(value), Some(value), None, None, false));
    let ascending = integers([Some(1), Some(2), Some(3), Some(4), Some(9), None]);
    write("uncounted.parquet", ascending as ArrayRef, uncounted(9));
    let constant = integers([Some(7), Some(7), Some(7), Some(7), None, Some(7)]);
    write("uncounted_constant.parquet", constant, uncounted(7));

    let words = |words: [&str; 6]| Arc::new(StringArray::from(words.to_vec()));
    let unbounded = Statistics::byte_array(None, None, None, Some(0), false);
    write("unbounded.parquet", words(["f", "k", "l", "m", "a", "z"]), Some(unbounded));
    write("bare.parquet", words(["k", "k", "k", "k", "a", "z"]), None);

    let signed = Statistics::byte_array(Some("é".into()), Some("b".into()), None, Some(0), true);
    write("signed.parquet", words(["f", "k", "l", "m", "b", "é"]), Some(signed));
    let floats = Arc::new(Float64Array::from(vec![1.0, 2.0, 3.0, 4.0, f64::NAN, 6.0]));
    let nans = Statistics::double(Some(f64::NAN), Some(f64::NAN), None, Some(0), false);
    write("nan_bounds.parquet", floats, Some(nans));
}

/// A file of the columns `id` and `x` in row groups of two, the last of which has these statistics
/// for `x`.
fn with_last_statistics(values: ArrayRef, statistics: Option<Statistics>) -> Vec<u8> {
    let ids = Arc::new(Int64Array::from_iter_values(0..values.len() as i64)) as ArrayRef;
    let table = RecordBatch::try_from_iter_with_nullable([("id", ids, false), ("x", values, true)]);
    let properties = row_groups_of(2).set_statistics_enabled(EnabledStatistics::Chunk);
    let mut file = encode(&table.unwrap(), properties.set_offset_index_disabled(true));
    let start = footer_start(&file);
    let footer = ParquetMetaDataReader::decode_metadata(&file[start..file.len() - 8]).unwrap();
    let mut footer = footer.into_builder();
    let mut row_groups = footer.take_row_groups();
    let chunk = &mut row_groups.last_mut().unwrap().columns_mut()[1];
    let cleared = chunk.clone().into_builder().clear_statistics();
    *chunk =
        statistics.into_iter().fold(cleared, |it, new| it.set_statistics(new)).build().unwrap();
    file.truncate(start);
    let footer = footer.set_row_groups(row_groups).build();
    ParquetMetaDataWriter::new(&mut file, &footer).finish().unwrap();
    file
}
