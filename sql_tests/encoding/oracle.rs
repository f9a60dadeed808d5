//! Checks a file that the GPU has encoded against what the parquet crate writes of the same rows.

use std::ops::Range;

use bytes::Bytes;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{BoundaryOrder, Compression};
use parquet::bloom_filter::Sbbf;
use parquet::data_type::AsBytes;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::statistics::Statistics;

use crate::support::files::encode;
use crate::support::{assert_same, rows_of};

pub struct File {
    pub bytes: Bytes,
    pub metadata: ParquetMetaData,
}

fn reader(bytes: &Bytes) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    ParquetRecordBatchReaderBuilder::try_new_with_options(bytes.clone(), options).unwrap()
}

impl File {
    pub fn new(bytes: Vec<u8>) -> File {
        let bytes = Bytes::from(bytes);
        File { metadata: reader(&bytes).metadata().as_ref().clone(), bytes }
    }

    fn by_the_crate(rows: &RecordBatch, properties: WriterPropertiesBuilder) -> File {
        let properties = properties.set_compression(Compression::UNCOMPRESSED);
        File::new(encode(rows, properties.set_statistics_truncate_length(None)))
    }

    pub fn table(&self) -> RecordBatch {
        let reader = reader(&self.bytes).with_batch_size(usize::MAX);
        let schema = reader.schema().clone();
        concat_batches(&schema, &Vec::from_iter(reader.build().unwrap().map(Result::unwrap)))
            .unwrap()
    }

    pub fn expect_rows(&self, table: &RecordBatch, case: &str) {
        let expected = File::by_the_crate(table, WriterProperties::builder()).table();
        let (found, all) = (self.table(), Vec::from_iter(0..table.num_columns()));
        assert_eq!(found.schema().fields(), expected.schema().fields(), "{case}");
        assert_same(&rows_of(&[found], &all), &rows_of(&[expected], &all), case);
    }

    /// The rows of each row group.
    fn row_groups(&self) -> impl Iterator<Item = Range<usize>> {
        self.metadata.row_groups().iter().scan(0, |end, group| {
            let start = std::mem::replace(end, *end + group.num_rows() as usize);
            Some(start..*end)
        })
    }

    /// The rows of each page of a column chunk, counted from the start of its row group.
    pub fn pages(&self, group: usize, leaf: usize) -> Vec<Range<usize>> {
        let locations = self.metadata.offset_index().unwrap()[group][leaf].page_locations();
        let starts = locations.iter().map(|page| page.first_row_index as usize);
        let edges =
            Vec::from_iter(starts.chain([self.metadata.row_group(group).num_rows() as usize]));
        edges.windows(2).map(|edges| edges[0]..edges[1]).collect()
    }

    /// The statistics and the column index of this `leaf` are true of `column`, and are cut to `length`.
    pub fn expect_statistics(&self, leaf: usize, column: &RecordBatch, length: usize, case: &str) {
        for (group, rows) in self.row_groups().enumerate() {
            let (chunk, rows) =
                (self.metadata.row_group(group).column(leaf), column.slice(rows.start, rows.len()));
            let (found, truth) = (chunk.statistics().unwrap(), Truth::of(&rows));
            assert_eq!(found.null_count_opt(), truth.statistics.null_count_opt(), "{case}");
            assert_eq!(
                chunk.unencoded_byte_array_data_bytes().unwrap_or(0),
                truth.text_bytes,
                "{case}"
            );
            truth.expect(found.min_bytes_opt().zip(found.max_bytes_opt()), length, case);
            if let Some((min, max)) = truth.bounds().filter(|_| found.min_bytes_opt().is_some()) {
                assert_eq!(found.min_is_exact(), found.min_bytes_opt() == Some(min), "{case}");
                assert_eq!(found.max_is_exact(), found.max_bytes_opt() == Some(max), "{case}");
            }

            let pages = self.pages(group, leaf).into_iter();
            let truths =
                Vec::from_iter(pages.map(|page| Truth::of(&rows.slice(page.start, page.len()))));
            match self.metadata.column_index().map(|indexes| &indexes[group][leaf]) {
                None | Some(ColumnIndexMetaData::NONE) => {
                    assert!(
                        truths.iter().any(|it| it.has_values && it.may_lack_bounds(length)),
                        "{case}"
                    )
                }
                Some(index) => expect_index(index, &truths, length, case),
            }
        }
    }

    /// The Bloom filters of this `leaf` have the very bits that the crate sets for `column`.
    pub fn expect_bloom_filters(
        &self,
        leaf: usize,
        column: &RecordBatch,
        distinct: u64,
        case: &str,
    ) {
        let bits = |file: &File, group: usize, leaf: usize| {
            let (chunk, mut bits) = (file.metadata.row_group(group).column(leaf), Vec::new());
            let filter = Sbbf::read_from_column_chunk(chunk, &file.bytes).unwrap().unwrap();
            filter.write_bitset(&mut bits).map(|()| bits).unwrap()
        };
        for (group, rows) in self.row_groups().enumerate() {
            let properties = WriterProperties::builder().set_bloom_filter_max_ndv(distinct);
            let expected = File::by_the_crate(&column.slice(rows.start, rows.len()), properties);
            assert_same(&bits(self, group, leaf), &bits(&expected, 0, 0), case);
        }
    }
}

/// What the crate finds in the rows of one column.
struct Truth {
    statistics: Statistics,
    text_bytes: i64,
    has_values: bool,
    has_nan: bool,
    /// Whether its bounds may be cut short.
    is_bytes: bool,
}

impl Truth {
    fn of(rows: &RecordBatch) -> Truth {
        let file = File::by_the_crate(rows, WriterProperties::builder());
        let chunk = file.metadata.row_group(0).column(0);
        let statistics = chunk.statistics().unwrap().clone();
        let flat = match rows.column(0).data_type() {
            DataType::Dictionary(_, values) => values,
            flat => flat,
        };
        let floats = flat.is_floating().then(|| cast(rows.column(0), &DataType::Float64).unwrap());
        Truth {
            has_values: statistics.null_count_opt() != Some(rows.num_rows() as u64),
            has_nan: floats.is_some_and(|it| {
                it.as_primitive::<Float64Type>().iter().flatten().any(f64::is_nan)
            }),
            is_bytes: flat.is_string() || flat.is_binary(),
            text_bytes: chunk.unencoded_byte_array_data_bytes().unwrap_or(0),
            statistics,
        }
    }

    fn bounds(&self) -> Option<(&[u8], &[u8])> {
        self.statistics
            .min_bytes_opt()
            .zip(self.statistics.max_bytes_opt())
            .filter(|_| !self.has_nan)
    }

    /// No short value is above one that begins with the highest bytes, or with part of a character.
    fn may_lack_bounds(&self, length: usize) -> bool {
        self.bounds().is_none_or(|(_, max)| {
            self.is_bytes && max.len() > length && max[..length].iter().all(|byte| *byte >= 0xc0)
        })
    }

    fn expect(&self, found: Option<(&[u8], &[u8])>, length: usize, case: &str) {
        let Some((min, max)) = found else {
            return assert!(self.may_lack_bounds(length), "{case}");
        };
        let (lowest, highest) = self.bounds().unwrap_or_else(|| panic!("{case} has bounds"));
        let is_cut = |value: &[u8]| self.is_bytes && value.len() > length;
        let is_close_below =
            lowest.starts_with(min) && (length.saturating_sub(3)..=length).contains(&min.len());
        assert!(
            if is_cut(lowest) { is_close_below } else { min == lowest },
            "{case}: {min:?} {lowest:?}"
        );
        let is_close_above = || {
            max > highest
                && highest.starts_with(&max[..max.len().saturating_sub(2)])
                && max.len() <= length + 1
        };
        assert!(
            if is_cut(highest) { is_close_above() } else { max == highest },
            "{case}: {max:?} {highest:?}"
        );
    }
}

fn expect_index(index: &ColumnIndexMetaData, truths: &[Truth], length: usize, case: &str) {
    assert_eq!(index.num_pages() as usize, truths.len(), "{case}");
    for (page, truth) in truths.iter().enumerate() {
        macro_rules! bounds {
            ($($kind:ident),*) => {
                match index {
                    $(ColumnIndexMetaData::$kind(it) => {
                        it.min_value(page).map(AsBytes::as_bytes).zip(it.max_value(page).map(AsBytes::as_bytes))
                    })*
                    _ => panic!("{case} has no such index"),
                }
            };
        }
        let bounds =
            bounds!(BOOLEAN, INT32, INT64, FLOAT, DOUBLE, BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY);
        assert_eq!(
            index.null_count(page).map(|it| it as u64),
            truth.statistics.null_count_opt(),
            "{case}"
        );
        assert_eq!(
            (index.is_null_page(page), bounds.is_some()),
            (!truth.has_values, truth.has_values),
            "{case}"
        );
        truth.expect(bounds, length, case);
    }
    if let ColumnIndexMetaData::BYTE_ARRAY(it) = index {
        for bounds in [
            Vec::from_iter(it.min_values_iter().flatten()),
            it.max_values_iter().flatten().collect(),
        ] {
            match index.get_boundary_order().unwrap() {
                BoundaryOrder::ASCENDING => assert!(bounds.is_sorted(), "{case}"),
                BoundaryOrder::DESCENDING => assert!(bounds.iter().rev().is_sorted(), "{case}"),
                BoundaryOrder::UNORDERED => {}
            }
        }
    }
}
