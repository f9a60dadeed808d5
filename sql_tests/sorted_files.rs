//! `COPY` of a sort that outgrows both the device and the memory pool.

use crate::runs::{expect_nothing_kept, limited, merged_within, spilling};
use crate::support::assert_same;
use crate::support::emulator::alone;
use crate::support::files::Folder;
use crate::support::ledger::{ledger, scattered};

#[test]
fn a_copy_keeps_its_order_in_bounded_memory() {
    alone("sorted_files::a_copy_keeps_its_order_in_bounded_memory", async {
        let (roomy, folder) = (limited(ledger(12_000, 3, 1500, scattered), 1024), Folder::new());
        let (sort, file) =
            ("SELECT * FROM t ORDER BY k DESC, id", folder.path() + "sorted.parquet");
        let session = spilling(&roomy, 4 << 20, u64::MAX);
        let copy = format!("COPY ({sort}) TO '{file}' OPTIONS (max_row_group_size 50)");
        let ran = session.run_on_gpu(&copy).await;
        merged_within(&ran, 1024);
        assert!(ran.metric("spilled_bytes") > 0, "{}", ran.text());
        expect_nothing_kept(&session).await;

        let stock = roomy.stock();
        stock.set("datafusion.execution.target_partitions", 1);
        stock.set("datafusion.execution.parquet.schema_force_view_types", false);
        let written = stock.run(&format!("SELECT * FROM '{file}'")).await;
        assert_same(&written.rows(), &stock.run(sort).await.rows(), &copy);
    });
}
