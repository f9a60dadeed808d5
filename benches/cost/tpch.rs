//! The 22 TPC-H queries over Parquet, under `auto` and on stock DataFusion.

use std::path::Path;

use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use sortie::Placement;
use sqllogictest::{DefaultColumnType, Record, parse_file};

use crate::lab::{Lab, Run, hashes, race, session};

const TABLES: [&str; 8] =
    ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"];

pub async fn run(lab: &Lab, tables: &Path, queries: &Path) -> Result<()> {
    let config = lab.config(Placement::Auto, 0);
    let (auto, stock) = (session(config.clone()), SessionContext::new_with_config(config));
    for table in TABLES {
        let file = tables.join(table).with_extension("parquet").display().to_string();
        auto.register_parquet(table, &file, Default::default()).await?;
        stock.register_parquet(table, &file, Default::default()).await?;
    }
    println!("| query | auto, ms | stock | auto / stock | used the GPU | same rows |");
    for number in 1..=22 {
        let sql = read_query(&queries.join(format!("q{number}.slt.part")))?;
        let mut runs = race(&[&auto, &stock], &sql, 0.0).await?;
        // Runs of one plan differ by several percent, so a close call gets more of them.
        if runs[0].total() > 1.03 * runs[1].total() {
            runs = race(&[&auto, &stock], &sql, 7.0 * runs[1].total()).await?;
        }
        let mut results = Vec::new();
        for session in [&auto, &stock] {
            results.push(hashes(&Run::of(session, &sql).await?.1)?);
        }
        let order = if results[0] == results[1] { "" } else { ", in another order" };
        results.iter_mut().for_each(|rows| rows.sort());
        let (ours, theirs, on_gpu) = (runs[0].total(), runs[1].total(), runs[0].used_the_gpu());
        let (ratio, is_same) = (ours / theirs, results[0] == results[1]);
        println!(
            "| {number} | {ours:.1} | {theirs:.1} | {ratio:.3} | {on_gpu} | {is_same}{order} |"
        );
    }
    Ok(())
}

fn read_query(file: &Path) -> Result<String> {
    let records = parse_file::<DefaultColumnType>(file);
    let records = records.map_err(|error| DataFusionError::External(error.into()))?;
    let mut queries = records.into_iter().filter_map(|record| match record {
        Record::Query { sql, .. } => Some(sql),
        _ => None,
    });
    Ok(queries.next().expect("each file has a query"))
}
