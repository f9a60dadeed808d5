//! sortie inside a DataFusion program: `cargo run --example embed`.

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use sortie::{GpuOptions, Placement, SessionStateBuilderExt};

fn main() -> Result<()> {
    // The options are optional: `with_gpu()` alone is enough.
    let mut options = GpuOptions::default();
    options.placement = Placement::Always;
    let state = SessionStateBuilder::new()
        .with_config(SessionConfig::new().with_option_extension(options))
        .with_default_features()
        .with_gpu()
        .build();
    let context = SessionContext::new_with_state(state);

    let sql = "SELECT n, n * n % 1009 AS residue FROM range(100000) AS numbers(n)
               ORDER BY residue DESC, n LIMIT 5";
    tokio::runtime::Runtime::new()?.block_on(async {
        let query = context.sql(sql).await?;
        query.clone().explain(false, false)?.show().await?;
        query.show().await
    })
}
