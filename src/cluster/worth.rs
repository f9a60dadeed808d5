//! Whether a plan with stages is worth running on the workers.

use datafusion::common::config::ConfigOptions;
use datafusion::common::{human_readable_duration, internal_err};
use datafusion::error::Result;
use datafusion_distributed::{
    DistributedLeafExec, NetworkBoundaryExt, NetworkBroadcastExec, NetworkShuffleExec,
};

use super::node::{Node, chain};
use super::options::{ClusterOptions, Spread};
use super::ranges::{Concat, KeyRange};
use super::scans::files_of;
use super::share::ShareExec;
use crate::cost::{Job, Route, Spreading, Stage, Stages};
use crate::operators::Plan;
use crate::planner::stages::{Weigher, width_of};

/// Where a query runs, and what EXPLAIN says of that.
pub enum Verdict {
    Workers(String),
    Coordinator(String),
}

/// Judges the plan whose last stage is `head`. If `workers_write`, its sink will move to the stage below.
pub fn judge(
    head: &Plan,
    workers_write: bool,
    workers: usize,
    config: &ConfigOptions,
) -> Result<Verdict> {
    let ClusterOptions { spread, link_gbits, .. } = ClusterOptions::of(config);
    if spread == Spread::Always {
        return Ok(Verdict::Workers(String::new()));
    }
    let mut survey = Survey { weigher: Weigher::new(config)?, stages: Vec::new(), run_rows: 0.0 };
    let mut on_coordinator = Vec::new();
    survey.rows_of(head, Demand { tasks: 1.0, rows: f64::INFINITY }, &mut on_coordinator)?;
    if let Some(writers) = survey.stages.last_mut().filter(|_| workers_write) {
        // The write is a stage of its own here, since it is no extra work even if the sort before it is.
        let jobs = std::mem::take(&mut on_coordinator);
        writers.output_bytes = 0.0;
        let writing = Stage { jobs, is_extra: false, ..writers.clone() };
        survey.stages.push(writing);
    }
    let stages = Stages { on_workers: survey.stages, on_coordinator };
    let Some(estimate) = survey.weigher.weigh(head, &stages, workers, link_gbits * 1e9 / 8.0)?
    else {
        return Ok(Verdict::Workers("a GPU is required, and the coordinator has none".into()));
    };
    let Spreading { alone, has_gpu, spread, sending } = estimate;
    let [alone, spread, sending] =
        [alone, spread, sending].map(|seconds| human_readable_duration((seconds * 1e9) as u64));
    let processor = if has_gpu { "with a GPU" } else { "by its CPU" };
    let times = format!(
        "{spread} on the workers, with {sending} to send rows at {link_gbits} Gbit/s; \
         {alone} on the coordinator, {processor}"
    );
    Ok(match estimate.pays() {
        true => Verdict::Workers(format!("estimate=[{times}]")),
        false => Verdict::Coordinator(format!("the workers would not pay: {times}")),
    })
}

/// A walk over a plan that lists its stages, each after those that it reads.
struct Survey<'a> {
    weigher: Weigher<'a>,
    stages: Vec<Stage>,
    /// The rows of the runs of the last sort by range.
    run_rows: f64,
}

/// What a plan is asked for: in so many tasks, and up to so many rows.
#[derive(Clone, Copy)]
struct Demand {
    tasks: f64,
    rows: f64,
}

impl Survey<'_> {
    /// The rows that `plan` gives in all the tasks of its stage, whose `jobs` it adds to.
    fn rows_of(&mut self, plan: &Plan, demand: Demand, jobs: &mut Vec<Job>) -> Result<f64> {
        let row_bytes = || width_of(plan.schema()).bytes;
        if let Some(leaf) = plan.downcast_ref::<DistributedLeafExec>() {
            self.rows_of(leaf.original(), demand, jobs)
        } else if let Some(files) = files_of(plan) {
            self.weigher.scan(plan, files, demand.rows, jobs)
        } else if let Some(share) = plan.downcast_ref::<ShareExec>() {
            self.rows_of(&share.work_over(share.input())?, demand, jobs)
        } else if let Some(sort) = plan.downcast_ref::<Node<Concat>>() {
            let (ranges, runs) = (&sort.inputs[0], &sort.inputs[1]);
            let exchange = Route::Shuffle(sort.role.ranges.count() as f64);
            self.run_rows = self.add_stage(runs, demand.rows, row_bytes(), exchange)?;
            let rows = self.add_stage(ranges, demand.rows, row_bytes(), Route::Gather)?;
            self.stages.last_mut().expect("it was just added").is_extra = true;
            Ok(rows)
        } else if plan.is::<Node<KeyRange>>() {
            Ok(self.run_rows)
        } else if plan.is::<NetworkShuffleExec>() {
            self.add_stage(plan, demand.rows, row_bytes(), Route::Shuffle(demand.tasks))
        } else if plan.is::<NetworkBroadcastExec>() {
            self.add_stage(plan, demand.rows, row_bytes(), Route::Broadcast(demand.tasks))
        } else if plan.is_network_boundary() {
            self.add_stage(plan, demand.rows, row_bytes(), Route::Gather)
        } else {
            let below = Demand { rows: self.weigher.wanted_below(plan, demand.rows), ..demand };
            let inputs = plan.children().into_iter().map(|input| self.rows_of(input, below, jobs));
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            self.weigher.operator(plan, &inputs, jobs)
        }
    }

    /// Adds the stage below the first network boundary in `plan`, of which so many rows are `wanted`.
    /// Returns its rows.
    fn add_stage(&mut self, plan: &Plan, wanted: f64, row_bytes: f64, route: Route) -> Result<f64> {
        let Some(boundary) = chain(plan).find_map(|plan| plan.as_network_boundary()) else {
            return internal_err!("{} reads no stage", plan.name());
        };
        let (tasks, mut jobs) = (boundary.input_stage().task_count() as f64, Vec::new());
        let rows =
            self.rows_of(boundary.children()[0], Demand { tasks, rows: wanted }, &mut jobs)?;
        let output_bytes = rows * row_bytes;
        self.stages.push(Stage { tasks, jobs, is_extra: false, output_bytes, route });
        Ok(rows)
    }
}
