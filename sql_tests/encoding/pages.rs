//! The pages, statistics and Bloom filters of the files.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::DataType;
use parquet::basic::{BoundaryOrder, Encoding};

use super::copy;
use crate::support::Session;
use crate::support::random::{Random, flat_types, types};

const SORTED: &str = "SELECT * FROM t ORDER BY id";

fn writable_types() -> Vec<DataType> {
    let mut all = flat_types();
    all.retain(|it| it.to_string() != "Interval(MonthDayNano)");
    all.extend(types(&[
        "Decimal32(2, 0)",
        "Decimal128(1, 0)",
        "Decimal64(7, 2)",
        "Decimal128(15, 2)",
        "Decimal128(20, 2)",
        "Decimal256(9, 2)",
        "Decimal256(40, 2)",
        "Dictionary(Int32, Utf8)",
        "Dictionary(UInt16, Binary)",
        "Dictionary(Int32, Float64)",
    ]));
    all
}

/// The encodings that a user can name for a column of this type.
fn encodings_of(data_type: &DataType) -> &'static [&'static str] {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => encodings_of(values),
        Boolean => &["plain", "rle"],
        Float32 | Float64 => &["plain", "byte_stream_split"],
        Float16 | FixedSizeBinary(_) | Interval(_) | Decimal128(19.., _) | Decimal256(19.., _) => {
            &["plain", "byte_stream_split", "delta_byte_array"]
        }
        text if text.is_string() || text.is_binary() => {
            &["plain", "delta_length_byte_array", "delta_byte_array"]
        }
        _ => &["plain", "byte_stream_split", "delta_binary_packed"],
    }
}

fn session_over(random: &mut Random, table: &RecordBatch) -> Session {
    let session = Session::gpu();
    session.register("t", random.partitions(table));
    session
}

#[tokio::test]
async fn random_types_and_options_give_the_rows_and_true_statistics() {
    let all = writable_types();
    for seed in 0..3 * all.len() {
        let mut random = Random::new(seed as u64);
        let types = [all[seed % all.len()].clone(), random.pick(&all)];
        let rows = random.pick(&[1, 33, 300, 2100]) + random.below(9);
        let table = random.table(&types, rows);
        let (length, has_filters) = (random.pick(&[1, 10, 64]), random.below(3) == 0);
        let codecs = [
            "uncompressed",
            "snappy",
            "zstd(3)",
            "zstd(1)",
            "gzip(2)",
            "brotli(1)",
            "lz4",
            "lz4_raw",
        ];
        let mut options = vec![
            format!("writer_version '{}'", random.pick(&["1.0", "2.0"])),
            format!("compression '{}'", random.pick(&codecs)),
            format!("'compression::c1' '{}'", random.pick(&codecs)),
            format!("dictionary_page_size_limit {}", random.pick(&[0, 100, 1 << 20, 1 << 20])),
            format!("max_row_group_size {}", random.pick(&[rows / 2 + 1, 1024, 1 << 20])),
            format!("data_page_row_count_limit {}", random.pick(&[rows / 5 + 1, 20_000])),
            format!("data_pagesize_limit {}", random.pick(&[2 * rows + 9, 1 << 20, 1 << 20])),
            format!("statistics_truncate_length {length}, column_index_truncate_length {length}"),
        ];
        if seed >= all.len() {
            options.push(format!("'encoding::c0' '{}'", random.pick(encodings_of(&types[0]))));
            options.push(format!("'dictionary_enabled::c0' {}", seed >= 2 * all.len()));
        }
        options.extend(
            has_filters.then(|| "bloom_filter_on_write true, bloom_filter_ndv 3000".into()),
        );
        let (options, session) = (options.join(", "), session_over(&mut random, &table));
        let case = format!("seed {seed}: {types:?} with {options}");

        let (file, ran) = copy(&session, SORTED, &options).await;
        ran.expect_all_encoded_on_gpu();
        file.expect_rows(&table, &case);
        for leaf in 0..table.num_columns() {
            let column = table.project(&[leaf]).unwrap();
            let width = match column.column(0).data_type() {
                DataType::FixedSizeBinary(width) => *width as usize,
                DataType::Interval(_) => 12,
                _ => 0,
            };
            if width > length {
                assert!(file.metadata.row_group(0).column(leaf).statistics().is_none(), "{case}");
            } else {
                file.expect_statistics(leaf, &column, length, &format!("column {leaf} of {case}"));
            }
            if has_filters {
                file.expect_bloom_filters(leaf, &column, 3000, &case);
            }
        }
    }
}

/// A tile has 2,048 values of runs, 8,192 deltas, or 256 strings.
#[tokio::test]
async fn pages_of_lengths_around_each_tile_read_back() {
    let mut random = Random::new(1);
    let mut table = random.table(&types(&["Boolean", "Int32", "Int64", "Utf8"]), 8200);
    let in_runs =
        (0..8200).map(|row| (row % 1500 > 100).then_some(row / 700 + row % 2 * (row / 1100 % 2)));
    let in_runs: ArrayRef = Arc::new(Int64Array::from_iter(in_runs));
    let long =
        (0..8200).map(|row| format!("{row}").repeat(if row % 97 == 0 { row / 40 } else { 1 }));
    let long: ArrayRef = Arc::new(StringArray::from_iter_values(long));
    let names = table.schema().fields().iter().map(|it| it.name().clone()).collect::<Vec<_>>();
    let columns = names.into_iter().zip(table.columns().to_vec());
    table = RecordBatch::try_from_iter(
        columns.chain([("runs".into(), in_runs), ("long".into(), long)]),
    )
    .unwrap();
    for rows in [127, 128, 129, 130, 256, 257, 2047, 2048, 2049, 8192, 8193, 8194] {
        let table = table.slice(0, rows);
        let session = session_over(&mut random, &table);
        for options in ["writer_version '1.0'", "writer_version '2.0', dictionary_enabled false"] {
            let (file, ran) =
                copy(&session, SORTED, &format!("compression uncompressed, {options}")).await;
            ran.expect_all_encoded_on_gpu();
            file.expect_rows(&table, &format!("{rows} rows with {options}"));
        }
    }
}

#[tokio::test]
async fn pages_keep_to_their_limits_and_a_dictionary_to_its_own() {
    let query = "SELECT value AS id, value % 5 AS few, value % 400 AS many,
                   repeat('x', CASE WHEN value = 777 THEN 9000 ELSE value % 30 END) || value AS text
                 FROM range(3000) ORDER BY id DESC";
    let options =
        "data_pagesize_limit 4000, data_page_row_count_limit 1000, dictionary_page_size_limit 3000";
    let (file, ran) = copy(&Session::gpu(), query, options).await;
    ran.expect_all_encoded_on_gpu();
    let chunks = file.metadata.row_group(0).columns();
    let has_dictionary =
        chunks.iter().map(|it| it.encodings().any(|it| it == Encoding::RLE_DICTIONARY));
    assert_eq!(Vec::from_iter(has_dictionary), [false, true, false, false]);
    assert!(file.pages(0, 0).iter().all(|page| page.len() == 500));
    assert!(file.pages(0, 1).iter().all(|page| page.len() == 1000));
    let text_bytes =
        file.metadata.offset_index().unwrap()[0][3].unencoded_byte_array_data_bytes().unwrap();
    for (page, bytes) in file.pages(0, 3).into_iter().zip(text_bytes) {
        assert!(
            4 * page.len() + *bytes as usize <= 4000 || page == (2222..2223),
            "{page:?} has {bytes}"
        );
    }
    assert!(text_bytes.len() < 80, "{} pages", text_bytes.len());
    let orders =
        file.metadata.column_index().unwrap()[0].iter().map(|it| it.get_boundary_order().unwrap());
    use BoundaryOrder::*;
    assert_eq!(Vec::from_iter(orders), [DESCENDING, ASCENDING, ASCENDING, UNORDERED]);
    assert!(file.metadata.row_group(0).sorting_columns().unwrap()[0].descending);
}

#[tokio::test]
async fn the_boundary_order_follows_each_types_own() {
    for value in [
        "value - 50",
        "(value - 50) / 4.0",
        "(value - 50)::DECIMAL(30, 2)",
        "arrow_cast(value * 4e7, 'UInt32')",
    ] {
        let query = format!("SELECT {value} AS x FROM range(100) ORDER BY x");
        let (file, ran) = copy(&Session::gpu(), &query, "data_page_row_count_limit 7").await;
        ran.expect_all_encoded_on_gpu();
        let order = file.metadata.column_index().unwrap()[0][0].get_boundary_order();
        assert_eq!(order, Some(BoundaryOrder::ASCENDING), "{value}");
        file.expect_statistics(0, &file.table(), 64, value);
    }
}

#[tokio::test]
async fn statistics_are_written_only_as_far_as_they_are_wanted() {
    for (wanted, expected) in
        [("none", (false, false)), ("chunk", (true, false)), ("page", (true, true))]
    {
        let options = format!("statistics_enabled {wanted}");
        let (file, ran) = copy(&Session::gpu(), "SELECT value FROM range(9)", &options).await;
        ran.expect_all_encoded_on_gpu();
        let chunk = file.metadata.row_group(0).column(0);
        assert_eq!((chunk.statistics().is_some(), chunk.column_index_offset().is_some()), expected);
    }
}

#[tokio::test]
async fn the_same_rows_give_the_same_bytes_however_they_arrive() {
    let mut random = Random::new(5);
    let table =
        random.table(&types(&["Int16", "Utf8View", "Float64", "Dictionary(Int32, Utf8)"]), 3000);
    let (first, _) =
        copy(&session_over(&mut random, &table), SORTED, "max_row_group_size 1100").await;
    let (again, _) =
        copy(&session_over(&mut random, &table), SORTED, "max_row_group_size 1100").await;
    let from_host = Session::gpu();
    from_host.register("t", vec![vec![table]]);
    let (uploaded, ran) = copy(&from_host, "SELECT * FROM t", "max_row_group_size 1100").await;
    ran.expect_all_encoded_on_gpu();
    assert!(first.bytes == again.bytes);
    // Only the footers differ, in the order that they declare.
    let (start, length) = first.metadata.row_group(2).column(4).byte_range();
    assert!(
        first.bytes[..(start + length) as usize] == uploaded.bytes[..(start + length) as usize]
    );
}
