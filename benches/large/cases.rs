//! Three of the headline queries, checked and then timed.

use std::fmt;

use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, stream};

use crate::digest::{Digest, Rules};
use crate::lab::{Run, metrics, percentile, query};

const FOUR_COLUMNS: &str =
    "SELECT l_shipdate, l_suppkey, l_orderkey, l_extendedprice FROM lineitem";

pub struct Case {
    pub name: &'static str,
    /// A query that only reads the same columns.
    scan: &'static str,
    pub rules: Rules,
}

pub const SORT_3KEY: Case = Case {
    name: "sort_3key",
    scan: FOUR_COLUMNS,
    rules: Rules { keys: &[0, 1, 2], running_sum: false },
};
pub const SORT_WIDE: Case = Case {
    name: "sort_wide",
    scan: "SELECT * FROM lineitem",
    rules: Rules { keys: &[10, 1], running_sum: false },
};
pub const RUNNING_SUM: Case = Case {
    name: "running_sum",
    scan: FOUR_COLUMNS,
    rules: Rules { keys: &[1, 0, 2], running_sum: true },
};

impl Case {
    pub async fn input(&self, stock: &SessionContext) -> Result<Digest> {
        Digest::of_query(stock, self.scan).await
    }

    /// A running sum depends on the order of ties, so its check needs the rows beside it, in order.
    fn checked_sql(&self) -> String {
        let sql = query(self.name);
        if !self.rules.running_sum {
            return sql.to_string();
        }
        let columns = "SELECT l_shipdate, l_suppkey, l_orderkey, l_extendedprice,";
        sql.replace("SELECT l_orderkey,", columns) + " ORDER BY l_suppkey, l_shipdate, l_orderkey"
    }

    /// The first run is checked, and warms up for the others.
    pub async fn measure(
        &self,
        session: &SessionContext,
        input: Digest,
        patience: f64,
    ) -> Result<Timing> {
        let (first, batches) = Run::of(session, &self.checked_sql()).await?;
        Digest::of(stream::iter(batches).map(Ok), self.rules).await?.expect(input)?;
        let mut runs: Vec<Run> = Vec::new();
        let spent = |runs: &[Run]| runs.iter().map(Run::total).sum::<f64>() / 1e3;
        while runs.is_empty() || (runs.len() < 5 && spent(&runs) < patience) {
            runs.push(Run::of(session, query(self.name)).await?.0);
        }
        let times: Vec<_> = runs.iter().map(|run| run.total() / 1e3).collect();
        let report = report(runs[runs.len() - 1].plan.as_ref());
        Ok(Timing { seconds: percentile(&times, 50), first: first.total() / 1e3, times, report })
    }
}

pub struct Timing {
    /// The median.
    pub seconds: f64,
    first: f64,
    times: Vec<f64>,
    report: String,
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Timing { seconds, first, times, report } = self;
        write!(f, "{seconds:.3} s of {times:.3?}, checked run {first:.2} s; {report}")
    }
}

/// The metrics of each GPU operator in a plan that has run, from the top down.
pub fn report(plan: &dyn ExecutionPlan) -> String {
    let counts = ["runs", "devices", "cpu_fallbacks"]
        .map(|name| format!("{name} {:?}", metrics(plan, name)));
    let in_millions = |unit, name| {
        let values: Vec<_> =
            metrics(plan, name).into_iter().map(|value| value as f64 / 1e6).collect();
        format!("{name} {values:.1?} {unit}")
    };
    let sizes = ["peak_device_memory", "bytes_swapped", "spilled_bytes"];
    let times = ["upload_time", "device_time", "download_time", "predicted_time"];
    let sizes = sizes.map(|name| in_millions("MB", name));
    [&counts[..], &sizes, &times.map(|name| in_millions("ms", name))].concat().join(", ")
}
