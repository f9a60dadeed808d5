//! The pairs of Parquet and Arrow types that the device decodes: those of the parquet crate's reader.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use parquet::basic::{Compression, Type};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;

use crate::columns::Layout;
use crate::device::kernels::{Cast, Conversion};

const MILLISECONDS_A_DAY: u32 = 86_400_000;

/// How a column chunk's values become those of an Arrow type.
#[derive(Clone)]
pub struct Leaf {
    pub(super) data_type: DataType,
    pub(super) cast: Cast,
}

impl Leaf {
    /// `data_type` is what the parquet crate's Arrow reader gives for the column, hints applied.
    /// `None` if the device cannot decode the chunk to it.
    pub fn new(chunk: &ColumnChunkMetaData, data_type: &DataType) -> Option<Leaf> {
        let column = chunk.column_descr();
        let is_flat = column.path().parts().len() == 1 && column.max_rep_level() == 0;
        let width = Layout::of(data_type)?.decoded_width();
        if !is_flat || width == 0 || chunk.compression() == Compression::LZO {
            return None;
        }
        let stored_width = stored_width(column);
        let (conversion, scale) =
            conversion(column.physical_type(), stored_width, data_type, width)?;
        Some(Leaf {
            data_type: data_type.clone(),
            cast: Cast { conversion, stored_width, width, scale },
        })
    }
}

/// The bytes of a stored value, or zero if each has its own length. A boolean counts as a byte.
pub fn stored_width(column: &ColumnDescriptor) -> usize {
    match column.physical_type() {
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT => 4,
        Type::INT64 | Type::DOUBLE => 8,
        Type::INT96 => 12,
        Type::BYTE_ARRAY => 0,
        Type::FIXED_LEN_BYTE_ARRAY => column.type_length().max(0) as usize,
    }
}

fn conversion(
    physical: Type,
    stored_width: usize,
    data_type: &DataType,
    width: usize,
) -> Option<(Conversion, u32)> {
    use DataType::*;
    let conversion = match (physical, data_type) {
        (Type::INT32, Date64) => return Some((Conversion::Integer, MILLISECONDS_A_DAY)),
        (Type::INT96, Timestamp(unit, _)) => {
            return Some((Conversion::Int96, nanoseconds_in(*unit)));
        }
        (
            Type::INT32,
            Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 | Date32 | Time32(_) | Decimal32(..),
        )
        | (Type::INT64, Int64 | UInt64 | Date64 | Time64(_) | Duration(_))
        | (
            Type::INT32 | Type::INT64,
            Timestamp(..) | Decimal64(..) | Decimal128(..) | Decimal256(..),
        )
        | (Type::FLOAT, Float32)
        | (Type::DOUBLE, Float64) => Conversion::Integer,
        (Type::BOOLEAN, Boolean) => Conversion::FirstBytes,
        (Type::BYTE_ARRAY, Utf8 | LargeUtf8 | Utf8View) => Conversion::Utf8,
        (Type::BYTE_ARRAY, Binary | LargeBinary | BinaryView) => Conversion::Binary,
        (Type::BYTE_ARRAY, Decimal128(..) | Decimal256(..)) => Conversion::BigEndian,
        (Type::FIXED_LEN_BYTE_ARRAY, _) => match data_type {
            FixedSizeBinary(_) | Float16 if stored_width == width => Conversion::FirstBytes,
            // Months, days and milliseconds, 4 bytes each.
            Interval(IntervalUnit::YearMonth) if stored_width == 12 => Conversion::FirstBytes,
            Interval(IntervalUnit::DayTime) if stored_width == 12 => Conversion::LastBytes,
            _ if data_type.is_decimal() && (1..=width).contains(&stored_width) => {
                Conversion::BigEndian
            }
            _ => return None,
        },
        _ => return None,
    };
    Some((conversion, 1))
}

fn nanoseconds_in(unit: TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}
