//! What a column's type and the writer's properties ask of its pages.

use arrow::datatypes::{DataType, IntervalUnit};
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::bloom_filter::Sbbf;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::schema::types::ColumnDescriptor;

use crate::algorithms::compress::Codec;
use crate::columns::{Layout, VIEW_BYTES};
use crate::device::kernels::{LevelLayout, PageEncoding, Storage, ValueOrder};
use crate::error::{Error, Result};

/// DataFusion's default level. The device's Zstandard stands for it, and the host does any other.
const DEFAULT_ZSTD_LEVEL: i32 = 3;
/// The most bytes of a bound that are downloaded.
const LONGEST_BOUND: usize = 1024;
/// A page's size must fit 31 bits in any encoding.
const LARGEST_PAGE: usize = 256 << 20;

#[derive(Clone, Debug)]
pub struct ColumnFormat {
    pub storage: Storage,
    /// The order is undefined if the column has no bounds.
    pub order: ValueOrder,
    /// How many of the first bytes of a bound the statistics need.
    pub bound_bytes: usize,
    pub levels: LevelLayout,
    /// The encoding of a column chunk that gets no dictionary.
    pub encoding: PageEncoding,
    /// The largest dictionary, or zero for none.
    pub dictionary_bytes: usize,
    pub page_rows: usize,
    pub page_bytes: usize,
    /// The size of the Bloom filter, or zero for none.
    pub bloom_blocks: usize,
    /// There is no codec if the device does not compress the pages.
    pub codec: Option<Codec>,
}

impl ColumnFormat {
    /// The format of `leaf`, whose values have this flat `data_type`, or why the device cannot write it.
    pub fn new(
        data_type: &DataType,
        leaf: &ColumnDescriptor,
        properties: &WriterProperties,
    ) -> Result<ColumnFormat> {
        let (path, physical) = (leaf.path(), leaf.physical_type());
        let lacks = |what: String| Error::Unsupported(format!("the GPU writes no {what}"));
        let storage = storage_of(data_type, leaf).ok_or_else(|| lacks(data_type.to_string()))?;
        let is_version_2 = properties.writer_version() == WriterVersion::PARQUET_2_0;
        let named = properties.encoding(path);
        let encoding = encoding_of(physical, named, is_version_2)
            .ok_or_else(|| lacks(format!("{physical} as {}", named.unwrap_or(Encoding::PLAIN))))?;

        let has_statistics = properties.statistics_enabled(path) != EnabledStatistics::None;
        let order =
            if has_statistics { order_of(data_type, physical) } else { ValueOrder::Undefined };
        let bound_bytes = bound_bytes(order, storage, physical, properties);
        if bound_bytes > LONGEST_BOUND {
            return Err(lacks(format!("statistics of over {LONGEST_BOUND} bytes")));
        }
        let takes_dictionary = properties.dictionary_enabled(path)
            && physical != Type::BOOLEAN
            && (physical != Type::FIXED_LEN_BYTE_ARRAY || is_version_2);
        let dictionary_bytes = properties.column_dictionary_page_size_limit(path).min(LARGEST_PAGE);
        let bloom_filter = properties.bloom_filter_properties(path);
        let bloom_filter = bloom_filter.map(|it| Sbbf::new_with_ndv_fpp(it.ndv(), it.fpp()));
        let bloom_filter = bloom_filter.transpose().map_err(|error| Error::Arrow(error.into()))?;
        Ok(ColumnFormat {
            storage,
            order,
            bound_bytes,
            levels: match leaf.max_def_level() {
                0 => LevelLayout::Absent,
                _ if is_version_2 => LevelLayout::Bare,
                _ => LevelLayout::Prefixed,
            },
            encoding,
            dictionary_bytes: if takes_dictionary { dictionary_bytes } else { 0 },
            page_rows: properties.data_page_row_count_limit().max(1),
            page_bytes: properties.column_data_page_size_limit(path).clamp(1, LARGEST_PAGE),
            bloom_blocks: bloom_filter.map_or(0, |filter| filter.num_blocks()),
            codec: match properties.compression(path) {
                Compression::SNAPPY => Some(Codec::Snappy),
                Compression::ZSTD(level) if is_default(level) => Some(Codec::Zstd),
                _ => None,
            },
        })
    }
}

fn is_default(level: ZstdLevel) -> bool {
    level.compression_level() == DEFAULT_ZSTD_LEVEL
}

/// How the parquet crate's own writer stores `data_type`. A column of nulls counts as 32-bit integers.
fn storage_of(data_type: &DataType, leaf: &ColumnDescriptor) -> Option<Storage> {
    let width = match leaf.physical_type() {
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT => 4,
        Type::INT64 | Type::DOUBLE => 8,
        Type::BYTE_ARRAY => VIEW_BYTES as u32,
        Type::FIXED_LEN_BYTE_ARRAY => {
            u32::try_from(leaf.type_length()).ok().filter(|it| *it > 0)?
        }
        Type::INT96 => return None,
    };
    let arrow_width = match (data_type, Layout::of(data_type)?) {
        (DataType::Interval(IntervalUnit::MonthDayNano), _) => return None,
        (DataType::Null, _) => width,
        (_, Layout::Bits) => 0,
        (_, layout) => layout.decoded_width() as u32,
    };
    let is_decimal = data_type.is_decimal();
    Some(Storage {
        arrow_width,
        width,
        // Parquet's intervals have months before their days and milliseconds.
        shift: if *data_type == DataType::Interval(IntervalUnit::DayTime) { 4 } else { 0 },
        is_signed: (is_decimal || data_type.is_signed_integer()).into(),
        is_big_endian: (is_decimal && leaf.physical_type() == Type::FIXED_LEN_BYTE_ARRAY).into(),
    })
}

fn encoding_of(
    physical: Type,
    named: Option<Encoding>,
    is_version_2: bool,
) -> Option<PageEncoding> {
    use Type::*;
    let usual = match physical {
        BOOLEAN if is_version_2 => Encoding::RLE,
        INT32 | INT64 if is_version_2 => Encoding::DELTA_BINARY_PACKED,
        // The parquet crate does this for values of a fixed length too, which Polars then cannot read.
        BYTE_ARRAY if is_version_2 => Encoding::DELTA_BYTE_ARRAY,
        _ => Encoding::PLAIN,
    };
    Some(match (named.unwrap_or(usual), physical) {
        (Encoding::PLAIN, BOOLEAN) => PageEncoding::PlainBits,
        (Encoding::PLAIN, _) => PageEncoding::Plain,
        (Encoding::RLE, BOOLEAN) => PageEncoding::BitRuns,
        (Encoding::DELTA_BINARY_PACKED, INT32 | INT64) => PageEncoding::Deltas,
        (Encoding::DELTA_LENGTH_BYTE_ARRAY, BYTE_ARRAY) => PageEncoding::DeltaLengths,
        (Encoding::DELTA_BYTE_ARRAY, BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY) => {
            PageEncoding::DeltaStrings
        }
        (Encoding::BYTE_STREAM_SPLIT, INT32 | INT64 | FLOAT | DOUBLE | FIXED_LEN_BYTE_ARRAY) => {
            PageEncoding::Split
        }
        _ => return None,
    })
}

fn order_of(data_type: &DataType, physical: Type) -> ValueOrder {
    match physical {
        _ if matches!(data_type, DataType::Interval(_)) => ValueOrder::Undefined,
        _ if data_type.is_floating() => ValueOrder::Float,
        Type::FIXED_LEN_BYTE_ARRAY if data_type.is_decimal() => ValueOrder::SignedBytes,
        Type::FIXED_LEN_BYTE_ARRAY | Type::BYTE_ARRAY => ValueOrder::Bytes,
        Type::BOOLEAN => ValueOrder::Unsigned,
        _ if data_type.is_unsigned_integer() => ValueOrder::Unsigned,
        _ => ValueOrder::Signed,
    }
}

/// One byte more than the statistics keep shows that a bound is cut short.
fn bound_bytes(
    order: ValueOrder,
    storage: Storage,
    physical: Type,
    properties: &WriterProperties,
) -> usize {
    let kept = [properties.statistics_truncate_length(), properties.column_index_truncate_length()];
    let longest = kept.into_iter().map(|it| it.unwrap_or(usize::MAX)).max().unwrap_or(0);
    match order {
        ValueOrder::Undefined => 0,
        ValueOrder::Bytes if physical == Type::BYTE_ARRAY => longest.saturating_add(1),
        ValueOrder::Bytes => longest.saturating_add(1).min(storage.width as usize),
        _ => storage.width as usize,
    }
}
