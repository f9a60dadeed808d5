//! Parquet scans of bad files, with too little memory, and cancelled.

use datafusion::arrow::array::RecordBatch;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use datafusion::physical_plan::execute_stream;
use futures::StreamExt;

use crate::support::emulator::{self, OUT_OF_MEMORY, isolated};
use crate::support::files::{Folder, Gate, encode, footer_start, row_groups_of, until};
use crate::support::random::Random;
use crate::support::{Session, assert_same};

const SORT: &str = "SELECT * FROM t ORDER BY id DESC";

fn table(rows: usize) -> RecordBatch {
    Random::new(5).table(&["Utf8", "Int16", "List(Int32)"].map(|name| name.parse().unwrap()), rows)
}

fn footer_of(bytes: &[u8]) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::copy_from_slice(bytes)).unwrap()
}

async fn session_of(bytes: &[u8], placement: &str) -> (Session, Folder) {
    let (session, folder) = (Session::with(&[("gpu.placement", placement)]), Folder::new());
    folder.write("bad.parquet", bytes);
    session.register_files(&folder.path()).await;
    (session, folder)
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_to_a_column_names_it_and_the_file() {
    let zstd = Compression::ZSTD(Default::default());
    let mut random = Random::new(6);
    let mut errors = 0;
    for codec in [Compression::UNCOMPRESSED, Compression::SNAPPY, zstd] {
        let good = encode(&table(200), row_groups_of(100).set_compression(codec));
        let footer = footer_of(&good);
        for round in 0..32 {
            let chunk = footer.row_group(random.below(2)).column(round % 4);
            let (start, len) = chunk.byte_range();
            let (mut bytes, start, len) = (good.clone(), start as usize, len as usize);
            // The first round of each column ruins its first page header for certain.
            let at = if round < 4 { 0 } else { random.below(len) };
            let damage = &mut bytes[start + at..start + len.min(at + 12)];
            damage.fill_with(|| if round < 4 { 0xff } else { random.below(256) as u8 });

            let (session, _folder) = session_of(&bytes, "require").await;
            match session.try_run(SORT).await {
                // Damage to values alone cannot be told, but it yields valid arrays.
                Ok(ran) => assert!(round >= 4 && ran.ids().len() == 200),
                Err(error) => {
                    let named = format!("cannot read column {} of", chunk.column_path().parts()[0]);
                    let error = error.to_string();
                    assert!(error.contains(&named) && error.contains("bad.parquet"), "{error}");
                    errors += 1;
                }
            }
        }
    }
    assert!(errors > 40, "only {errors} of 96 were noticed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_truncated_file_is_an_error_that_names_it() {
    let good = encode(&table(2000), row_groups_of(500));
    let (session, folder) = session_of(&good, "require").await;
    session.check_scan(SORT, 3, 1).await;

    folder.write("bad.parquet", &good[..good.len() / 2]);
    let error = session.error(SORT).await;
    assert!(error.contains("bad.parquet") && error.contains("Corrupt footer"), "{error}");

    // The footer is whole, but the last three row groups are gone.
    let (kept, _) = footer_of(&good).row_group(1).column(0).byte_range();
    folder.write("bad.parquet", &[&good[..kept as usize], &good[footer_start(&good)..]].concat());
    let error = session.error("SELECT c0 FROM t ORDER BY c0").await;
    assert!(error.contains("cannot read column c0 of") && error.contains("bad.parquet"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_to_the_footer_is_no_crash() {
    let good = encode(&table(200).project(&[0, 1, 2]).unwrap(), row_groups_of(100));
    let footer = good.len() - 8 - footer_start(&good);
    let (session, folder) = session_of(&good, "always").await;
    let (mut random, mut errors) = (Random::new(7), 0);
    for _ in 0..150 {
        let mut bytes = good.clone();
        bytes[good.len() - 9 - random.below(footer)] ^= 1 << random.below(8);
        folder.write("bad.parquet", &bytes);
        if let Err(error) = session.try_run(SORT).await {
            assert!(error.to_string().contains("bad.parquet"), "{error}");
            errors += 1;
        }
    }
    assert!(errors > 20, "only {errors} of 150 were noticed");
}

#[test]
fn any_allocation_may_fail() {
    isolated("parquet_faults::any_allocation_may_fail", &[], async {
        let (session, _folder) =
            session_of(&encode(&table(120), row_groups_of(20)), "always").await;
        session.set("gpu.chunk_rows", 40);
        session.set("datafusion.execution.target_partitions", 2);
        let expected = session.stock().run(SORT).await.rows();
        let mut scan_moved = 0;
        for nth in 1.. {
            session.set("gpu.share_scans", nth % 2 == 0);
            emulator::inject("cuMemAllocFromPoolAsync", nth, OUT_OF_MEMORY);
            let ran = session.run(SORT).await;
            assert_same(&ran.rows(), &expected, &format!("allocation {nth}"));
            scan_moved += ran.metrics("cpu_fallbacks")[1];
            emulator::expect_nothing_allocated().await;
            if emulator::fault_is_pending() {
                break;
            }
        }
        assert!(scan_moved > 10, "the scan moved to the CPU {scan_moved} times");
    });
}

#[test]
fn once_the_sort_has_moved_to_the_cpu_the_scan_follows() {
    isolated("parquet_faults::once_the_sort_has_moved_to_the_cpu_the_scan_follows", &[], async {
        let (session, _folder) =
            session_of(&encode(&table(300), row_groups_of(20)), "always").await;
        emulator::inject("cuStreamCreateWithPriority", 1, OUT_OF_MEMORY);
        let ran = session.check(SORT).await;
        assert_eq!((ran.decoded_columns(), ran.metric("bytes_uploaded")), ((0, 4), 0));
        assert!(ran.text().contains("its consumer has moved to the CPU"), "{}", ran.text());
    });
}

#[test]
fn a_device_too_small_for_the_table() {
    isolated("parquet_faults::a_device_too_small_for_the_table", &[], async {
        let bytes = encode(&table(20_000).project(&[0, 2]).unwrap(), row_groups_of(200));
        let (session, _folder) = session_of(&bytes, "always").await;
        session.set("gpu.memory_limit", "128K");
        let ran = session.check_scan(SORT, 2, 0).await;
        assert!(ran.metric("runs") > 1, "{}", ran.text());
        // A top-k holds few rows, so a scan that keeps to its bounds stays on the GPU.
        emulator::expect_nothing_allocated().await;
        session.set("gpu.memory_limit", "256K");
        session.check_scan("SELECT * FROM t ORDER BY c1 + id, id LIMIT 5", 2, 0).await;
    });
}

#[test]
fn cancelling_frees_everything() {
    isolated("parquet_faults::cancelling_frees_everything", &[], async {
        let (session, _folder) =
            session_of(&encode(&table(4000), row_groups_of(100)), "require").await;
        session.set("gpu.chunk_rows", 100);
        let gate = Gate::install(&session, "file://", LocalFileSystem::new());
        let plan = session.plan(SORT).await.unwrap();
        gate.shut();
        let mut batches = execute_stream(plan.clone(), session.0.task_ctx()).unwrap();
        tokio::select! {
            () = until(|| gate.reads() > 0 && emulator::allocated_bytes() > 0) => drop(batches),
            _ = batches.next() => panic!("the gate is shut"),
        }
        emulator::expect_nothing_allocated().await;
        until(|| session.0.runtime_env().memory_pool.reserved() == 0).await;
        assert!(gate.reads() < 20, "{} of 40 row groups were begun", gate.reads());
    });
}
