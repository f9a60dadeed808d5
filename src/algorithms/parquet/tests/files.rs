//! Seeded random files, written value by value so that every physical form can be had.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::concat_batches;
use arrow::datatypes::{Field, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType, Int96};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};
use rand::prelude::*;

/// A physical type, its annotation, and an Arrow type that it is read as.
pub type Form = (&'static str, &'static str, &'static str);

pub const FORMS: &[Form] = &[
    ("boolean", "", "Boolean"),
    ("int32", "(INT_8)", "Int8"),
    ("int32", "(UINT_16)", "UInt16"),
    ("int32", "", "Int32"),
    ("int32", "(UINT_32)", "UInt32"),
    ("int32", "(DATE)", "Date32"),
    ("int32", "(DATE)", "Date64"),
    ("int32", "", "Time32(s)"),
    ("int32", "", "Timestamp(s)"),
    ("int32", "(DECIMAL(9, 2))", "Decimal32(9, 2)"),
    ("int32", "(DECIMAL(9, 2))", "Decimal64(9, 2)"),
    ("int32", "(DECIMAL(9, 2))", "Decimal128(9, 2)"),
    ("int64", "", "Int64"),
    ("int64", "(UINT_64)", "UInt64"),
    ("int64", "", "Date64"),
    ("int64", "", "Duration(ms)"),
    ("int64", "(TIME_MICROS)", "Time64(µs)"),
    ("int64", "(TIMESTAMP_MILLIS)", "Timestamp(ms, \"UTC\")"),
    ("int64", "(DECIMAL(18, 2))", "Decimal128(18, 2)"),
    ("int64", "(DECIMAL(18, 2))", "Decimal256(18, 2)"),
    ("int96", "", "Timestamp(s)"),
    ("int96", "", "Timestamp(ms)"),
    ("int96", "", "Timestamp(µs)"),
    ("int96", "", "Timestamp(ns)"),
    ("float", "", "Float32"),
    ("double", "", "Float64"),
    ("binary", "", "Binary"),
    ("binary", "", "BinaryView"),
    ("binary", "(UTF8)", "Utf8"),
    ("binary", "(UTF8)", "LargeUtf8"),
    ("binary", "(UTF8)", "Utf8View"),
    ("binary", "(DECIMAL(38, 2))", "Decimal128(38, 2)"),
    ("binary", "(DECIMAL(76, 2))", "Decimal256(76, 2)"),
    ("fixed_len_byte_array(2)", "(FLOAT16)", "Float16"),
    ("fixed_len_byte_array(3)", "(DECIMAL(6, 2))", "Decimal32(6, 2)"),
    ("fixed_len_byte_array(7)", "(DECIMAL(15, 2))", "Decimal128(15, 2)"),
    ("fixed_len_byte_array(16)", "(DECIMAL(38, 2))", "Decimal128(38, 2)"),
    ("fixed_len_byte_array(21)", "(DECIMAL(50, 2))", "Decimal256(50, 2)"),
    ("fixed_len_byte_array(12)", "(INTERVAL)", "Interval(YearMonth)"),
    ("fixed_len_byte_array(12)", "(INTERVAL)", "Interval(DayTime)"),
    ("fixed_len_byte_array(1)", "", "FixedSizeBinary(1)"),
    ("fixed_len_byte_array(10)", "", "FixedSizeBinary(10)"),
    ("fixed_len_byte_array(16)", "", "FixedSizeBinary(16)"),
    ("fixed_len_byte_array(21)", "", "FixedSizeBinary(21)"),
];

pub fn codecs() -> [Compression; 7] {
    use Compression::*;
    let (zstd, gzip, brotli) = Default::default();
    [UNCOMPRESSED, SNAPPY, LZ4, LZ4_RAW, ZSTD(zstd), GZIP(gzip), BROTLI(brotli)]
}

pub fn encodings(form: Form) -> Vec<Encoding> {
    use Encoding::*;
    let special: &[_] = match form.0 {
        "boolean" => return vec![PLAIN, RLE],
        "int32" | "int64" => &[DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
        "int96" => &[],
        "float" | "double" => &[BYTE_STREAM_SPLIT],
        "binary" => &[DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY],
        _ => &[DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT],
    };
    [&[PLAIN, RLE_DICTIONARY], special].concat()
}

pub struct File {
    pub bytes: Bytes,
    pub footer: ArrowReaderMetadata,
}

impl File {
    /// The version and the nulls are drawn, and where a dictionary gives way to other pages.
    pub fn write(
        random: &mut StdRng,
        columns: &[(Form, Encoding)],
        codec: Compression,
        row_groups: &[usize],
        page_rows: usize,
    ) -> File {
        let mut properties = WriterProperties::builder()
            .set_compression(codec)
            .set_writer_version(pick(
                random,
                &[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0],
            ))
            .set_statistics_enabled(pick(
                random,
                &[EnabledStatistics::None, EnabledStatistics::Page],
            ))
            .set_write_page_header_statistics(true)
            .set_write_batch_size(page_rows)
            .set_data_page_row_count_limit(page_rows)
            .set_dictionary_page_size_limit(pick(random, &[300, 1 << 20]));
        let (mut message, mut fields) = (String::new(), Vec::new());
        for (index, &((physical, annotation, data_type), encoding)) in columns.iter().enumerate() {
            let (name, is_nullable) = (format!("c{index}"), random.random_bool(0.7));
            let repetition = if is_nullable { "optional" } else { "required" };
            message += &format!("{repetition} {physical} {name} {annotation};");
            if encoding != Encoding::RLE_DICTIONARY {
                properties = properties
                    .set_column_dictionary_enabled(name.as_str().into(), false)
                    .set_column_encoding(name.as_str().into(), encoding);
            }
            fields.push(Field::new(name, data_type.parse().unwrap(), is_nullable));
        }

        let message = Arc::new(parse_message_type(&format!("message m {{ {message} }}")).unwrap());
        let schema = SchemaDescriptor::new(Arc::clone(&message));
        let mut writer =
            SerializedFileWriter::new(Vec::new(), message, properties.build().into()).unwrap();
        for rows in row_groups {
            let mut group = writer.next_row_group().unwrap();
            for column in schema.columns() {
                let mut chunk = group.next_column().unwrap().unwrap();
                write_chunk(random, chunk.untyped(), column, *rows);
                chunk.close().unwrap();
            }
            group.close().unwrap();
        }
        let bytes = Bytes::from(writer.into_inner().unwrap());
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        File { footer: ArrowReaderMetadata::load(&bytes, options).unwrap(), bytes }
    }

    /// What the parquet crate makes of it.
    pub fn read(&self) -> Result<Vec<ArrayRef>> {
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.bytes.clone(),
            self.footer.clone(),
        );
        let batches = reader.build()?.collect::<Result<Vec<_>, _>>()?;
        Ok(concat_batches(self.footer.schema(), &batches)?.columns().to_vec())
    }
}

pub fn pick<T: Copy>(random: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(random).unwrap()
}

/// `count` draws, which come in runs of a drawn mean length.
fn runs<T: Clone>(
    random: &mut StdRng,
    count: usize,
    mut draw: impl FnMut(&mut StdRng) -> T,
) -> Vec<T> {
    let (longest, mut values) = (pick(random, &[1, 1, 20, 700]), Vec::new());
    while values.len() < count {
        let end = count.min(values.len() + random.random_range(1..=longest));
        values.resize(end, draw(random));
    }
    values
}

fn write_chunk(
    random: &mut StdRng,
    writer: &mut ColumnWriter,
    column: &ColumnDescriptor,
    rows: usize,
) {
    let null_share = pick(random, &[0.0, 0.0, 0.01, 0.5, 0.95, 1.0]);
    let levels = (column.max_def_level() > 0)
        .then(|| runs(random, rows, |random| i16::from(!random.random_bool(null_share))));
    let count =
        levels.as_ref().map_or(rows, |levels| levels.iter().filter(|level| **level == 1).count());
    let shift = pick(random, &[0, 31, 50, 61, 63]);
    let numbers = runs(random, count, |random| random.random::<i64>() >> shift);
    let longest = pick(random, &[0, 5, 12, 40, if rows < 1000 { 1500 } else { 300 }]);
    let bytes = |number: i64| ByteArray::from(bytes_of(number, column, longest));

    fn write<T: DataType>(
        writer: &mut ColumnWriterImpl<T>,
        (numbers, levels): (Vec<i64>, Option<Vec<i16>>),
        value: impl Fn(i64) -> T::T,
    ) {
        let values: Vec<_> = numbers.into_iter().map(value).collect();
        writer.write_batch(&values, levels.as_deref(), None).unwrap();
    }
    let int96 =
        |number: i64| Int96::from([5, 21, 0].map(|by| number.rotate_left(by) as u32).to_vec());
    let rows = (numbers, levels);
    match writer {
        ColumnWriter::BoolColumnWriter(writer) => write(writer, rows, |number| number % 2 == 0),
        ColumnWriter::Int32ColumnWriter(writer) => write(writer, rows, |number| number as i32),
        ColumnWriter::Int64ColumnWriter(writer) => write(writer, rows, |number| number),
        ColumnWriter::Int96ColumnWriter(writer) => write(writer, rows, int96),
        ColumnWriter::FloatColumnWriter(writer) => {
            write(writer, rows, |number| f32::from_bits(number as u32))
        }
        ColumnWriter::DoubleColumnWriter(writer) => {
            write(writer, rows, |number| f64::from_bits(number as u64))
        }
        ColumnWriter::ByteArrayColumnWriter(writer) => write(writer, rows, bytes),
        ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
            write(writer, rows, |number| bytes(number).into())
        }
    }
}

/// A value for each number. Few letters make shared prefixes, and zeros look like lengths.
fn bytes_of(number: i64, column: &ColumnDescriptor, longest: usize) -> Vec<u8> {
    let mut random = SmallRng::seed_from_u64(number as u64);
    let length = match (column.physical_type(), column.type_precision()) {
        (Type::FIXED_LEN_BYTE_ARRAY, _) => column.type_length() as usize,
        (_, 38) => random.random_range(1..=16),
        (_, 76) => random.random_range(1..=32),
        _ => {
            let letters = (0..random.random_range(0..=longest)).map(|_| {
                *['a', 'a', 'a', 'b', '\0', '\0', 'é', '€', '𝄞'].choose(&mut random).unwrap()
            });
            return letters.collect::<String>().into_bytes();
        }
    };
    (0..length).map(|_| *[0, 0, 1, 0x7f, 0x80, 0xff].choose(&mut random).unwrap()).collect()
}
