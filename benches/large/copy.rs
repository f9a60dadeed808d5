//! Writes a sorted file, with Snappy as DuckDB would. `duckdb_copy.py` does the same there.

use datafusion::error::Result;

use crate::cases::{SORT_3KEY, report};
use crate::lab::{Run, query};
use crate::limits::stream;
use crate::{Arguments, resident};

pub async fn run(arguments: &Arguments) -> Result<()> {
    let (lineitem, file) = (&arguments.lineitem, arguments.scratch.join("sorted.parquet"));
    let sql = format!(
        "COPY ({}) TO '{}' OPTIONS (compression snappy)",
        query(SORT_3KEY.name),
        file.display()
    );
    let copy = async |engine: &str, session| {
        let (run, _) = Run::of(&session, &sql).await?;
        let (seconds, megabytes) = (run.total() / 1e3, file.metadata()?.len() / 1_000_000);
        let (peak, report) = (resident("VmHWM")?, report(run.plan.as_ref()));
        println!("{engine}: {seconds:.2} s, {megabytes} MB; resident so far {peak} MB; {report}");
        Result::<_>::Ok(())
    };
    for engine in ["sortie, cold", "sortie"] {
        copy(engine, arguments.session(lineitem, &[("gpu.placement", "require")]).await?).await?;
    }

    let in_file_order = [("datafusion.execution.target_partitions", "1")];
    let written = arguments.session(&file, &in_file_order).await?;
    let found = stream(&written, "SELECT * FROM lineitem", SORT_3KEY.rules).await?;
    found.expect(SORT_3KEY.input(&arguments.stock(lineitem).await?).await?)?;

    copy("stock", arguments.stock(lineitem).await?).await?;
    Ok(std::fs::remove_file(&file)?)
}
