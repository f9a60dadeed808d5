//! Inputs past the sizes at which 32 bits give out.

use datafusion::common::exec_err;
use datafusion::error::Result;

use crate::Arguments;
use crate::cases::{RUNNING_SUM, SORT_3KEY};
use crate::digest::{Digest, Rules};
use crate::limits::stream;

pub async fn scale(arguments: &Arguments) -> Result<()> {
    let Some(larger) = &arguments.larger else { return exec_err!("this part needs --larger") };
    let mut tables = Vec::new();
    for table in [&arguments.lineitem, larger] {
        let input = SORT_3KEY.input(&arguments.stock(table).await?).await?;
        tables.push((arguments.session(table, &[]).await?, input));
    }
    for case in [SORT_3KEY, RUNNING_SUM] {
        let mut seconds = Vec::new();
        for (session, input) in &tables {
            let timing = case.measure(session, *input, arguments.patience).await?;
            println!("{}, {} rows: {timing}", case.name, input.rows);
            seconds.push(timing.seconds);
        }
        println!("{}: larger / smaller = {:.2}\n", case.name, seconds[1] / seconds[0]);
    }
    Ok(())
}

/// Sorts the rows of `select` by their first column.
async fn sort(arguments: &Arguments, select: &str, batch_rows: &str) -> Result<()> {
    let session = async |placement| {
        let options =
            [("gpu.placement", placement), ("datafusion.execution.batch_size", batch_rows)];
        arguments.session(&arguments.lineitem, &options).await
    };
    let (sql, rules) = (format!("{select} ORDER BY 1"), Rules { keys: &[0], running_sum: false });
    let found = stream(&session("require").await?, &sql, rules).await?;
    found.expect(Digest::of_query(&session("never").await?, select).await?)?;
    println!("They are the input's rows");
    Ok(())
}

/// With 32-bit offsets. Scale factor 10 gives 3.2 GB of them.
pub async fn strings(arguments: &Arguments) -> Result<()> {
    let select =
        "SELECT arrow_cast(l_comment || l_comment, 'Utf8') AS text, l_orderkey FROM lineitem";
    sort(arguments, select, "8192").await
}

/// From 16 ranges, since one would keep only one core busy.
pub async fn rows(arguments: &Arguments) -> Result<()> {
    let end = |part: usize| arguments.rows * part / 16;
    let range = |part| format!("SELECT n FROM range({}, {}) r(n)", end(part), end(part + 1));
    let ranges = (0..16).map(range).collect::<Vec<_>>().join(" UNION ALL ");
    let scrambled = "CAST((n * 1640531527) & 4294967295 AS INT UNSIGNED)";
    sort(arguments, &format!("SELECT {scrambled} AS key FROM ({ranges})"), "131072").await
}
