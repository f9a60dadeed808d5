//! `auto` against the better of `always` and `never`, from the SQL text on.

use datafusion::error::Result;
use sortie::Placement;

use crate::lab::{Lab, query, race};

const SIZES: [usize; 8] = [1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_500_000, 10_000_000];
/// The CPU is not tried on more rows once it has taken this many times as long as the GPU.
const HOPELESS: f64 = 8.0;

pub async fn run(lab: &Lab) -> Result<()> {
    let names = [
        "sort_1key",
        "sort_string",
        "sort_wide",
        "topk",
        "rank_small_groups",
        "moving_avg",
        "median_per_group",
    ];
    let mut queries: Vec<_> = names.map(|name| (name.to_string(), query(name).to_string())).into();
    queries.push(("topk 5000".to_string(), query("topk").replace("LIMIT 100", "LIMIT 5000")));
    // DataFusion guesses that any filter keeps a fifth.
    for (name, modulus) in
        [("sort_3key", 2), ("sort_3key", 500), ("running_sum", 2), ("running_sum", 500)]
    {
        let filtered = format!("FROM lineitem WHERE l_partkey % {modulus} = 0");
        queries.push((
            format!("{name}, 1 in {modulus}"),
            query(name).replace("FROM lineitem", &filtered),
        ));
    }
    println!("| query | rows | auto, ms | always | never | auto chose | over 5% + 1 ms |");
    let (mut cases, mut misses) = (0, 0);
    for (name, sql) in queries {
        let mut placements = vec![Placement::Auto, Placement::Always, Placement::Never];
        for rows in lab.sizes(&SIZES) {
            let sessions =
                placements.iter().map(|placement| lab.session(lab.config(*placement, 0), rows));
            let sessions = sessions.collect::<Result<Vec<_>>>()?;
            let runs = race(&sessions.iter().collect::<Vec<_>>(), &sql, 50.0).await?;
            let [auto, always, never] =
                [0, 1, 2].map(|i| runs.get(i).map_or(f64::NAN, |run| run.total()));
            if never > HOPELESS * always {
                placements.pop();
            }
            let chose = if runs[0].used_the_gpu() { "GPU" } else { "CPU" };
            let is_miss = auto > 1.05 * always.min(never) + 1.0;
            (cases, misses) = (cases + 1, misses + usize::from(is_miss));
            println!(
                "| {name} | {rows} | {auto:.2} | {always:.2} | {never:.2} | {chose} | {is_miss} |"
            );
        }
    }
    println!("\n{misses} of {cases} cases are over");
    Ok(())
}
