//! An embedder's own functions get corrected frames, and are otherwise left alone.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::variance::VarianceAccumulator;
use datafusion::logical_expr::{PartitionEvaluator, Volatility, create_udaf, create_udwf};
use datafusion::physical_expr::expressions::StatsType;

use crate::support::Session;

/// Gives ten times the rows of its frame, plus those of its partition.
#[derive(Debug)]
struct Sizes;

impl PartitionEvaluator for Sizes {
    fn uses_window_frame(&self) -> bool {
        true
    }

    fn evaluate(&mut self, values: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        Ok(((10 * frame.len() + values[0].len()) as i64).into())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn own_functions_keep_their_meaning() {
    let session = Session::with(&[("datafusion.execution.batch_size", "2")]);
    let (number, pure) = (Arc::new(DataType::Int64), Volatility::Immutable);
    let sizes = Arc::new(|| Ok(Box::new(Sizes) as _));
    session.0.register_udwf(create_udwf("lead", DataType::Int64, number, pure, sizes));
    let variance = |_: datafusion::logical_expr::function::AccumulatorArgs| {
        Ok(Box::new(VarianceAccumulator::try_new(StatsType::Sample)?) as _)
    };
    let (double, state) = (DataType::Float64, Arc::new(Vec::new()));
    let types = vec![double.clone()];
    session.0.register_udaf(create_udaf(
        "sum",
        types,
        Arc::new(double),
        pure,
        Arc::new(variance),
        state,
    ));
    session
        .run("CREATE TABLE t AS SELECT n, n / 4 AS p, n::INT UNSIGNED AS u FROM range(6) r(n)")
        .await;

    for (call, frame, expected) in [
        ("lead(n)", "RANGE BETWEEN 3 PRECEDING AND 2 PRECEDING", [4, 4, 14, 24, 2, 2]),
        ("sum(2 * n)", "RANGE BETWEEN 3 PRECEDING AND 1 PRECEDING", [-1, -1, 2, 4, -1, -1]),
        ("sum(2 * n) FILTER (WHERE n <> 1)", "ROWS 2 PRECEDING", [-1, -1, 8, 2, -1, 2]),
    ] {
        let result = format!("{call} OVER (PARTITION BY p ORDER BY u {frame})");
        let sql = format!("SELECT coalesce({result}, -1)::BIGINT FROM t ORDER BY n");
        assert_eq!(session.run(&sql).await.ids(), expected, "{sql}");
    }
}
