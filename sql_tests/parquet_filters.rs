//! Filters within `GpuParquetExec` keep the rows that stock keeps, wherever they are evaluated.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use datafusion::parquet::file::properties::EnabledStatistics;

use crate::parquet::{is_writable, random_properties};
use crate::support::emulator::isolated;
use crate::support::files::{Folder, encode, row_groups_of, with_file};
use crate::support::random::{Random, encoded_and_nested_types, flat_types, types};
use crate::support::{Ran, Session, agrees_with_stock};

/// `id` ascends, `n` is one of 0 to 9, `mode` one of five long strings or null, and `note` is unique.
fn shipments(rows: i64) -> RecordBatch {
    let mode = |id: i64| (id % 6 > 0).then(|| format!("sent by carrier {}", id % 6));
    let note = |id: i64| format!("this is the note of shipment {id}");
    let columns: [(_, ArrayRef); 4] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows))),
        ("n", Arc::new(Int64Array::from_iter_values((0..rows).map(|id| id * 7 % 10)))),
        ("mode", Arc::new(StringArray::from_iter((0..rows).map(mode)))),
        ("note", Arc::new(StringArray::from_iter_values((0..rows).map(note)))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// Checks the rows of `sql`, whose filter the scan has taken in and evaluated on the GPU.
async fn check_filter(session: &Session, sql: &str) -> Ran {
    let ran = agrees_with_stock(session, sql).await;
    let text = ran.text();
    assert!(text.contains(", filter=[") && !text.contains("FilterExec"), "{sql}\n{text}");
    assert!(ran.metrics("rows_evaluated_on_gpu").last() > Some(&0), "{sql}\n{text}");
    ran
}

#[tokio::test(flavor = "multi_thread")]
async fn random_files_and_predicates() {
    let payloads = [flat_types(), encoded_and_nested_types()].concat();
    let payloads: Vec<_> = payloads.into_iter().filter(is_writable).collect();
    let conjuncts = [
        "id % 50 = 3",
        "id % 50 <> 3",
        "id % 2 = 2",
        "id % 2 < 2",
        "c0 > 0",
        "c0 IS NULL OR c0 < 1",
        "c0 IS DISTINCT FROM 0",
        "c0 < id",
        "c1 >= 'ab'",
        "c1 LIKE 'a%'",
        "c1 IS NULL",
        "c1 NOT IN ('', 'a', 'b')",
        "c2",
        "NOT c2 OR c1 < 'b'",
    ];
    let (mut entries, mut rows) = (0, 0);
    for seed in 0..48 {
        let mut random = Random::new(seed);
        let number = random.pick(&["Int8", "Int32", "Int64", "Decimal128(15, 2)"]);
        let text = random.pick(&["Utf8", "Utf8View", "Dictionary(Int32, Utf8)"]);
        let mut types = types(&[number, text, "Boolean"]);
        types.extend([payloads[seed as usize % payloads.len()].clone(), random.pick(&payloads)]);
        let count = 1 + random.below(600);
        let table = random.table(&types, count);
        // With no statistics nothing is pruned, so the device sees every row.
        let properties =
            random_properties(&mut random, &table).set_statistics_enabled(EnabledStatistics::None);
        let (session, _folder) = with_file(&table, properties).await;
        session.set("gpu.chunk_rows", random.pick(&[0, 90]));
        session.set("gpu.share_scans", random.pick(&[true, false]));
        // Each conjunct has its turn, beside at most one that reads other columns.
        let first = conjuncts[seed as usize % conjuncts.len()];
        let predicate =
            format!("({first}){}", random.pick(&["", " AND id % 7 > 0", " AND c0 <> 1"]));
        let columns = random.pick(&["*", "id, c3, c4", "c1, id, c3"]);
        let sql = format!("SELECT {columns} FROM t WHERE {predicate} ORDER BY id DESC");
        println!("seed {seed}: {types:?}");
        let ran = check_filter(&session, &sql).await;
        assert_eq!(ran.metric("rows_evaluated_on_gpu"), count, "{sql}");
        assert_eq!(ran.metric("rows_dropped") + ran.rows().len(), count, "{sql}");
        (entries, rows) = (entries + ran.metric("entries_evaluated"), rows + ran.rows().len());
    }
    assert!(entries > 50 && rows > 2000, "{entries} entries, {rows} rows");
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_shows_the_filter_and_its_projection() {
    let (session, _folder) = with_file(&shipments(100), row_groups_of(50)).await;
    let text = check_filter(&session, "SELECT id FROM t WHERE n > 4 ORDER BY id DESC").await.text();
    assert!(text.contains("filter=[n@1 > 4, projection=[id@0]]"), "{text}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dictionary_is_evaluated_once_for_each_entry() {
    let (session, _folder) = with_file(&shipments(1200), row_groups_of(1200)).await;
    for (predicate, entries) in [
        ("mode = 'sent by carrier 2'", 5 + 1),
        ("mode IS NULL", 5 + 1),
        ("n > 2 AND mode LIKE 'sent by%' AND n < 7", 10 + 5 + 1),
        ("n > 2 AND n < id AND mode <> 'sent by carrier 1'", 5 + 1),
        ("note > 'this is the note of shipment 5'", 0),
    ] {
        let sql = format!("SELECT * FROM t WHERE {predicate} ORDER BY id DESC");
        assert_eq!(
            check_filter(&session, &sql).await.metric("entries_evaluated"),
            entries,
            "{sql}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dictionary_may_give_way_to_plain_pages() {
    let small = row_groups_of(1200).set_dictionary_page_size_limit(60).set_write_batch_size(2);
    let (session, _folder) = with_file(&shipments(1200), small).await;
    let sql = "SELECT * FROM t WHERE mode > 'sent by carrier 2' ORDER BY id DESC";
    let ran = check_filter(&session, sql).await;
    assert_eq!((ran.metric("entries_evaluated"), ran.ids().len()), (0, 600));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_in_doubt_counts_only_if_a_row_has_it() {
    // Every row but the first is 5. The first's index is then made that of 5 too, which leaves 0 unused.
    let n = Int64Array::from_iter_values((0..64).map(|id| if id == 0 { 0 } else { 5 }));
    let table = RecordBatch::try_from_iter([("n", Arc::new(n) as ArrayRef)]).unwrap();
    let mut bytes = encode(&table, row_groups_of(64).set_compression(Compression::UNCOMPRESSED));
    let (session, folder) = (Session::gpu(), Folder::new());
    let sql = "SELECT n FROM t WHERE 100 / n > 3 ORDER BY n";
    folder.write("t.parquet", &bytes);
    session.register_files(&folder.path()).await;
    assert!(session.error(sql).await.contains("Divide by zero"));

    // The indices take a bit each: a packed group of eight, and then a run of ones.
    let at = bytes.windows(3).position(|window| window == [1, 3, 0xfe]).unwrap();
    bytes[at + 2] = 0xff;
    folder.write("t.parquet", &bytes);
    assert_eq!(check_filter(&session, sql).await.ids(), [5; 64]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cpu_decides_the_batches_that_are_in_doubt() {
    let (session, _folder) = with_file(&shipments(400), row_groups_of(100)).await;
    session.set("gpu.chunk_rows", 100);
    // Only the host lowers a capital sigma.
    let sql =
        "SELECT * FROM t WHERE lower(CASE id WHEN 250 THEN 'Σ' ELSE 'A' END) <> 'a' ORDER BY note";
    let ran = session.check(sql).await;
    let evaluated = ["rows_evaluated_on_gpu", "rows_evaluated_on_cpu"].map(|name| ran.metric(name));
    assert_eq!((evaluated, ran.metric("cpu_fallbacks")), ([300, 100], 0), "{}", ran.text());
    assert_eq!(ran.metric("rows_dropped") + ran.ids().len(), 400);
    assert!(!ran.ids().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_may_drop_every_column() {
    let (session, _folder) = with_file(&shipments(500), row_groups_of(100)).await;
    let count = "SELECT count(*) OVER () FROM t";
    let ran = check_filter(&session, &format!("{count} WHERE n < 3")).await;
    assert!(ran.text().contains("projection=[]]"), "{}", ran.text());
    assert_eq!(ran.ids(), [150; 150]);
    assert_eq!(session.check(count).await.ids(), [500; 500]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_filter_may_read_columns_that_the_cpu_decodes() {
    let (session, folder, table) = (Session::gpu(), Folder::new(), shipments(600));
    folder.write("day=1/t.parquet", &encode(&table.slice(0, 300), row_groups_of(80)));
    let without_n = table.slice(300, 300).project(&[0, 2, 3]).unwrap();
    folder.write("day=2/t.parquet", &encode(&without_n, row_groups_of(80)));
    let create = format!(
        "CREATE EXTERNAL TABLE t (id BIGINT, n BIGINT, mode VARCHAR, note VARCHAR, day INT)
         STORED AS PARQUET PARTITIONED BY (day) LOCATION '{}'",
        folder.path()
    );
    session.run(&create).await;
    let sql = "SELECT * FROM t WHERE (n IS NULL OR n > 4) AND id % 3 < day ORDER BY note";
    assert_eq!(check_filter(&session, sql).await.decoded_columns(), (4, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_top_k_still_skips_row_groups() {
    let (session, _folder) = with_file(&shipments(3000), row_groups_of(100)).await;
    let sql = "SELECT * FROM t WHERE n > 6 ORDER BY id * 7919 % 3000 LIMIT 3";
    let ran = check_filter(&session, sql).await;
    assert!(ran.metric("row_groups_pruned_top_k") > 20, "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_with_no_passing_row_are_not_read_and_damage_in_the_others_is_named() {
    let properties = row_groups_of(20_000).set_dictionary_enabled(false);
    let properties = properties.set_write_batch_size(1000).set_data_page_row_count_limit(1000);
    let mut bytes =
        encode(&shipments(20_000), properties.set_compression(Compression::UNCOMPRESSED));
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.clone()));
    let (start, length) = footer.unwrap().row_group(0).column(3).byte_range();
    let (session, folder) = (Session::gpu(), Folder::new());
    folder.write("t.parquet", &bytes);
    session.register_files(&folder.path()).await;
    let sql = |id: usize| format!("SELECT id, note FROM t WHERE id % 30000 = {id} ORDER BY note");
    assert_eq!(check_filter(&session, &sql(7)).await.metric("pages_skipped"), 15);

    bytes[(start + length) as usize - 1] = 0xff;
    folder.write("t.parquet", &bytes);
    let error = session.error(&sql(19_500)).await;
    assert!(error.contains("cannot read column note of") && error.contains("UTF-8"), "{error}");
}

#[test]
fn a_small_device_filters_and_spills() {
    isolated("parquet_filters::a_small_device_filters_and_spills", &[], async {
        let (session, _folder) = with_file(&shipments(10_000), row_groups_of(200)).await;
        session.set("gpu.memory_limit", "512K");
        let ran = check_filter(&session, "SELECT * FROM t WHERE n > 0 ORDER BY note").await;
        assert!(ran.metric("runs") > 1, "{}", ran.text());
    });
}

#[test]
fn each_device_filters_its_own_rows() {
    isolated(
        "parquet_filters::each_device_filters_its_own_rows",
        &[("EMULATED_GPUS", "2")],
        async {
            let (session, _folder) = with_file(&shipments(2000), row_groups_of(100)).await;
            session.set("gpu.devices", "0,1");
            session.set("gpu.chunk_rows", 100);
            let sql = "SELECT * FROM t WHERE n > 1 AND mode > 'sent by carrier 1' ORDER BY note";
            assert_eq!(check_filter(&session, sql).await.metrics("devices")[0], 2);
        },
    );
}
