//! Windows over an input that is sorted and never ends.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::col;
use futures::{StreamExt, stream};

use crate::support::{Session, assert_same};

/// Gives its rows a few at a time, and then stays silent.
#[derive(Debug)]
struct Feed(RecordBatch);

impl PartitionStream for Feed {
    fn schema(&self) -> &SchemaRef {
        self.0.schema_ref()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let starts = (0..self.0.num_rows()).step_by(5);
        let batches: Vec<_> = starts.map(|start| Ok(self.0.slice(start, 5))).collect();
        let batches = stream::iter(batches).chain(stream::pending());
        Box::pin(RecordBatchStreamAdapter::new(self.0.schema(), batches))
    }
}

/// The partition of `p = 9` has only the first row, so its frames end by the time of other rows.
const ROWS: &str = "
    SELECT n, n / 50 AS era, CASE WHEN n = 0 THEN 9 ELSE n * 7 % 3 END AS p, nullif(n % 4, 0) AS v,
      arrow_cast(1709269200 + 3600 * n, 'Timestamp(Second, Some(\"America/New_York\"))') AS ts
    FROM range(400) AS r(n)";

#[tokio::test(flavor = "multi_thread")]
async fn results_come_before_the_input_ends() {
    let session = Session::with(&[("datafusion.execution.target_partitions", "1")]);
    let rows = session.run(ROWS).await.batches.remove(0);
    session.register("whole", vec![vec![rows.clone()]]);
    let order = |keys: &[&str]| keys.iter().map(|key| col(*key).sort(true, false)).collect();
    for (name, keys) in [("by_time", &["ts"][..]), ("by_era", &["era", "ts"])] {
        let table = StreamingTable::try_new(rows.schema(), vec![Arc::new(Feed(rows.clone()))]);
        let table = table.unwrap().with_infinite_table(true).with_sort_order(order(keys));
        session.0.register_table(name, Arc::new(table)).unwrap();
    }
    let day = "RANGE BETWEEN INTERVAL '1 day' PRECEDING AND INTERVAL '2 hours' FOLLOWING";
    for (table, call, window) in [
        ("by_time", "sum(v / 2.0)", format!("ORDER BY ts {day}")),
        ("by_time", "lead(v, 2) IGNORE NULLS", "ORDER BY ts".into()),
        ("by_time", "lag(v, 9) IGNORE NULLS", "ORDER BY ts".into()),
        ("by_time", "bit_or(v)", "ORDER BY ts GROUPS BETWEEN 1 PRECEDING AND 2 FOLLOWING".into()),
        ("by_time", "max(v)", "ORDER BY ts DESC ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING".into()),
        ("by_time", "count(v)", format!("PARTITION BY p ORDER BY ts {day}")),
        ("by_time", "sum(v) FILTER (WHERE n > 7)", "PARTITION BY p ORDER BY ts".into()),
        ("by_era", "lead(n)", "PARTITION BY p, era ORDER BY ts".into()),
    ] {
        let select = format!("SELECT n, {call} OVER ({window}) FROM");
        let expected = session.cpu().run(&format!("{select} whole ORDER BY n LIMIT 350")).await;
        let sql = format!("{select} {table} LIMIT 350");
        let streamed = tokio::time::timeout(Duration::from_secs(60), session.run(&sql)).await;
        assert_same(&streamed.expect(&sql).rows(), &expected.rows(), &sql);
    }
}
