//! The model's chunks against every power of two, and against one chunk for all rows.

use datafusion::error::Result;
use sortie::Placement;

use crate::lab::{Lab, query, race};

pub async fn run(lab: &Lab) -> Result<()> {
    println!(
        "| query | rows | chosen, ms | best | at rows | chosen / best | no overlap / chosen | sweep |"
    );
    let cases = [
        ("sort_1key", 60_000_000),
        ("sort_wide", 3_000_000),
        ("sort_string", 10_000_000),
        ("running_sum", 20_000_000),
    ];
    for (name, largest) in cases {
        for rows in lab.sizes(&[1_000_000, largest]) {
            let powers = (0..).map(|power| 2048usize << power).take_while(|chunk| *chunk < rows);
            let sizes: Vec<_> = powers.filter(|chunk| rows / chunk < 1000).chain([rows]).collect();
            let session =
                |chunk_rows| lab.session(lab.config(Placement::Require, chunk_rows), rows);
            let sessions = sizes.iter().map(|size| session(*size)).collect::<Result<Vec<_>>>()?;
            let sweep = race(&sessions.iter().collect::<Vec<_>>(), query(name), 0.0).await?;
            let sweep: Vec<_> = sweep.iter().map(|run| run.execution).collect();
            let best = (0..sweep.len()).min_by(|a, b| sweep[*a].total_cmp(&sweep[*b]));
            let best = best.expect("there is a size");

            // Anew, since the least of many times was also lucky.
            let duel = race(&[&session(0)?, &sessions[best]], query(name), 300.0).await?;
            let (chosen, fastest, whole) =
                (duel[0].execution, duel[1].execution, sweep[sweep.len() - 1]);
            println!(
                "| {name} | {rows} | {chosen:.2} | {fastest:.2} | {} | {:.3} | {:.2} | {sweep:.1?} |",
                sizes[best],
                chosen / fastest,
                whole / chosen
            );
        }
    }
    Ok(())
}
