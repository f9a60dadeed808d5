//! Who holds a device's memory, and where it comes from.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::object_store::ObjectStoreExt;
use datafusion::object_store::memory::InMemory;
use datafusion::physical_plan::{collect, execute_stream};
use futures::StreamExt;
use sortie::compute::{Gpu, SortKey};

use super::subjects::HEAP;
use crate::support::emulator::{self, isolated};
use crate::support::files::{Gate, encode, row_groups_of, until};
use crate::support::ledger::{ledger, ledger_table, scattered};
use crate::support::{Ran, assert_same};

#[test]
fn the_error_names_the_paused_readers() {
    isolated("faults::memory::the_error_names_the_paused_readers", &[], async {
        let (session, sql) = (ledger(4000, 1, 60, scattered), "SELECT * FROM t ORDER BY k, id");
        session.set("gpu.chunk_rows", 100);
        session.set("datafusion.execution.batch_size", 100);
        let plan = session.plan(sql).await.unwrap();
        let mut paused = execute_stream(plan, session.0.task_ctx()).unwrap();
        paused.next().await.unwrap().unwrap();

        session.set("gpu.memory_limit", "200K");
        let error = session.error(sql).await;
        assert!(error.contains("the memory limit is 200.0 KiB, and other work holds"), "{error}");
        assert!(error.contains("rows are read or dropped (GpuSortExec with "), "{error}");

        drop(paused);
        emulator::expect_nothing_allocated().await;
        session.run_on_gpu(sql).await;
    });
}

#[test]
fn a_sort_that_waits_for_its_input_spills_for_work_that_cannot() {
    let test = "faults::memory::a_sort_that_waits_for_its_input_spills_for_work_that_cannot";
    isolated(test, &[], async {
        let session = ledger(30_000, 1, 60, scattered);
        let gate = Gate::install(&session, "memory://", InMemory::new());
        let late = encode(&ledger_table(100, 60, scattered), row_groups_of(100));
        gate.put(&"late.parquet".into(), late.into()).await.unwrap();
        let late = "memory:///late.parquet";
        session.0.register_parquet("late", late, Default::default()).await.unwrap();
        let sql = "SELECT * FROM (SELECT * FROM t UNION ALL SELECT * FROM late) ORDER BY k, id, s";
        let (plan, expected) = (session.plan(sql).await.unwrap(), session.stock().run(sql).await);
        gate.shut();
        let sort = tokio::spawn(collect(Arc::clone(&plan), session.0.task_ctx()));
        let mut sorted = Ran { plan, batches: Vec::new() };
        until(|| sorted.metrics("bytes_uploaded")[0] > 1 << 20).await;

        let searching = ledger(2000, 1, 1, scattered);
        searching.set("gpu.memory_limit", "1M");
        searching.run_on_gpu("SELECT * FROM bfs('t', 'id', 'k', 5)").await;

        gate.open();
        sorted.batches = sort.await.unwrap().unwrap();
        assert!(sorted.metric("runs") > 0 && sorted.metric("cpu_fallbacks") == 0);
        assert_same(&sorted.rows(), &expected.rows(), sql);
    });
}

/// The device memory that is kept after a sort whose buffers, 40 MiB, are worth a heap.
async fn kept_after_a_large_sort() -> usize {
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values((0..5120).rev()));
    let batch = RecordBatch::try_from_iter((0..1024).map(|_| ("", column.clone()))).unwrap();
    let keys = [SortKey::new(0, Default::default())];
    let sorted = Gpu::open(0).unwrap().sort(&batch, &keys, None).unwrap();
    assert_eq!(sorted.column(1023).as_ref(), &Int64Array::from_iter_values(0..5120));
    emulator::allocated_bytes()
}

#[test]
fn large_work_uses_the_heap() {
    isolated("faults::memory::large_work_uses_the_heap", &[(HEAP, "")], async {
        assert!(kept_after_a_large_sort().await >= 128 << 20);
    });
}

/// The emulator checks the ends of each buffer only if the driver has allocated it.
#[test]
fn large_work_stays_within_its_buffers() {
    isolated("faults::memory::large_work_stays_within_its_buffers", &[(HEAP, "never")], async {
        assert_eq!(kept_after_a_large_sort().await, 0);
    });
}
