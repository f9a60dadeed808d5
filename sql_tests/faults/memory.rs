//! Who holds a device's memory, and where it comes from.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::physical_plan::execute_stream;
use futures::StreamExt;
use sortie::compute::{Gpu, SortKey};

use super::subjects::HEAP;
use crate::support::emulator::{self, isolated};
use crate::support::ledger::{ledger, scattered};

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
