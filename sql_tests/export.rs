//! Results that stay on the device. `python/tests/test_dlpack.py` checks their values.

use sortie::connection::{end_on_device, export};

use crate::support::Ran;
use crate::support::emulator::{expect_nothing_allocated, isolated};
use crate::support::files::{row_groups_of, with_file};
use crate::support::ledger::{ledger_table, scattered};

#[test]
fn no_row_comes_down() {
    isolated("export::no_row_comes_down", &[], async {
        let table = ledger_table(20_000, 10, scattered);
        let (session, _folder) = with_file(&table, row_groups_of(5000)).await;
        for sql in [
            "SELECT id, k FROM t",
            "SELECT id * 2, k / 4.0 FROM t WHERE k > 9",
            "SELECT k AS a, id AS b FROM t ORDER BY k, id",
            "SELECT id, k FROM t LIMIT 15000",
            "SELECT id, rank() OVER (PARTITION BY k ORDER BY id)::BIGINT + 1 FROM t",
            "SELECT id, sum(k) FROM t GROUP BY id",
            "SELECT a.id, b.k FROM t a JOIN t b ON a.k = b.id",
            "SELECT id FROM t UNION ALL SELECT k FROM t",
        ] {
            let (planned, context) = (session.plan(sql).await.unwrap(), session.0.task_ctx());
            let (plan, device) =
                end_on_device(&planned, context.session_config().options()).unwrap();
            let columns = export(plan.clone(), device, context).await.unwrap();
            let (ran, rows) =
                (Ran { plan, batches: Vec::new() }, session.stock().run(sql).await.rows().len());
            assert!(
                columns.iter().all(|column| column.rows == rows && column.address() > 0),
                "{sql}"
            );
            let text = ran.text();
            assert!(text.lines().all(|line| line.trim_start().starts_with("Gpu")), "{text}");
            assert!(ran.used_the_gpu() && ran.metric("cpu_columns") == 0, "{text}");
            assert!(ran.metric("bytes_downloaded") < rows, "{text}");
            drop(columns);
            expect_nothing_allocated().await;
        }
    });
}
