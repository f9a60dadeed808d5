//! The operators of a plan with stages in the cost model's terms, and whether the workers pay for them.
//!
//! Only the sizes of the scans are known. The rows between the operators are guesses, as in a
//! [tree](crate::planner::trees).

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::GlobalLimitExec;

use crate::columns::DeviceSchema;
use crate::cost::{Job, Keys, Kind, Nodes, Reading, Spreading, Stages, Step, Width};
use crate::operators::{Plan, Write, is_stock_join};
use crate::planner::chains::{input_of, step_of};
use crate::planner::placement::Placer;
use crate::planner::size::Size;
use crate::planner::trees::{KEPT_BY_A_FILTER, KEPT_BY_GROUPS};
use crate::planner::{Placement, groups, joins, scans};
use crate::writer::FileSink;

/// The bytes that are guessed for a value of which nothing is known, in a file or in memory.
const VALUE_BYTES: f64 = 8.0;

/// Describes and weighs the stages of one query.
pub struct Weigher<'a>(Placer<'a>);

impl Weigher<'_> {
    pub fn new(config: &ConfigOptions) -> Result<Weigher<'_>> {
        let missing = || internal_datafusion_err!("a coordinator has no gpu. options");
        Ok(Weigher(Placer { options: config.extensions.get().ok_or_else(missing)?, config }))
    }

    /// The rows that `plan` takes of each input, if no more than `wanted` of its own are taken.
    pub fn wanted_below(&self, plan: &Plan, wanted: f64) -> f64 {
        if input_of(plan).is_some() || plan.is::<AggregateExec>() || is_stock_join(plan) {
            return f64::INFINITY;
        }
        let skipped = plan.downcast_ref().map_or(0, GlobalLimitExec::skip) as f64;
        let kept = if plan.is::<FilterExec>() { KEPT_BY_A_FILTER } else { 1.0 };
        skipped + limited(plan, wanted) / kept
    }

    /// Adds the `jobs` of `plan`, which scans these `files` until it has the rows that are `wanted`. Returns
    /// its rows.
    pub fn scan(
        &self,
        plan: &Plan,
        files: &FileScanConfig,
        wanted: f64,
        jobs: &mut Vec<Job>,
    ) -> Result<f64> {
        let all = files.file_groups.iter().flat_map(FileGroup::iter);
        let bytes = all.map(|file| file.effective_size() as f64).sum::<f64>();
        let row_bytes = VALUE_BYTES * files.file_schema().fields().len().max(1) as f64;
        let all_rows = Size::of(plan)?.estimate.map_or(bytes / row_bytes, |rows| rows as f64);
        let rows = limited(plan, all_rows.min(wanted));
        let (values, share) =
            (rows * plan.schema().fields().len() as f64, rows / all_rows.max(1.0));
        let on_gpu = scans::reading(plan, &self.0.settings())?
            .map(|all| Reading { values, ..all.times(share) });
        if !files.object_store_url.as_str().starts_with("file:") {
            jobs.push(Job::Fetch(on_gpu.map_or(share * bytes, |it| it.upload_bytes.min(bytes))));
        }
        let on_cpu = Reading { values, uncompressed_bytes: share * bytes, ..Reading::default() };
        jobs.push(on_gpu.map_or(Job::OnCpu(Box::new(Job::Scan(on_cpu))), Job::Scan));
        Ok(rows)
    }

    /// Adds the `jobs` of the top operator of `plan`, whose `inputs` have so many rows. Returns its rows.
    pub fn operator(&self, plan: &Plan, inputs: &[f64], jobs: &mut Vec<Job>) -> Result<f64> {
        let rows = match *inputs {
            [] => Size::of(plan)?.estimate.unwrap_or(0) as f64,
            [build, probe] if is_stock_join(plan) => {
                let steps = joins::compile(plan)?.ok().map(|join| join.steps());
                self.add(plan, steps.map(|it| it[0]).ok_or(Kind::Build), build, jobs);
                let has_keys = steps.is_none_or(|[_, probe]| probe.keys.count > 0.0);
                let pairs = if has_keys { probe } else { build * probe };
                self.add(plan, steps.map(|it| it[1]).ok_or(Kind::Probe), pairs, jobs);
                pairs.max(build)
            }
            [rows] if plan.is::<FilterExec>() => KEPT_BY_A_FILTER * rows,
            [rows] if FileSink::of(plan).is_some() => {
                let write = Job::Write { rows, width: width_of(plan.children()[0].schema()) };
                let is_for_gpu = Write::replacing(plan)?.is_some_and(|write| write.is_ok());
                jobs.push(if is_for_gpu { write } else { Job::OnCpu(Box::new(write)) });
                1.0
            }
            [rows] => match plan.downcast_ref() {
                Some(aggregate) => self.aggregate(plan, aggregate, rows, jobs),
                None if input_of(plan).is_some() => {
                    self.add(plan, step_of(plan)?.ok_or(Kind::Sort), rows, jobs)
                }
                None => rows,
            },
            _ => inputs.iter().sum(),
        };
        Ok(limited(plan, rows))
    }

    /// Counts all the work of a GROUP BY in the stage that reads its rows.
    fn aggregate(&self, plan: &Plan, stage: &AggregateExec, rows: f64, jobs: &mut Vec<Job>) -> f64 {
        let has_keys = !stage.group_expr().is_true_no_grouping();
        let groups = if has_keys { KEPT_BY_GROUPS * rows } else { 1.0 };
        if !groups::reads_rows(stage) {
            let merges_rows = groups::first_stage(plan).is_some_and(groups::sorts);
            return if merges_rows || !has_keys { groups } else { rows };
        }
        let step = groups::candidate(stage).compile().map(|gpu| gpu.step());
        let hashing = Kind::Aggregate { states: stage.aggr_expr().len() as f64, sets: 1.0 };
        self.add(plan, step.or(Err(hashing)), rows, jobs);
        // The state of a function that sorts its group holds the group's values.
        let keeps_rows = *stage.mode() == AggregateMode::Partial && groups::sorts(stage);
        if keeps_rows { rows } else { groups }
    }

    /// Adds the job of `plan` over so many `rows`: the GPU's `step`, or a kind of work that only the CPU can do.
    /// Returns the rows that the step gives.
    fn add(&self, plan: &Plan, step: Result<Step, Kind>, rows: f64, jobs: &mut Vec<Job>) -> f64 {
        let (width, keys) = (width_of(plan.schema()), Keys { count: 1.0, texts: 0.0, bits: 32.0 });
        let own =
            step.unwrap_or_else(|kind| Step { kind, keys, input: width, output: width, kept: 1.0 });
        let job = Job::Operator(self.0.within_region(own, rows.max(1.0)));
        jobs.push(if step.is_ok() { job } else { Job::OnCpu(Box::new(job)) });
        own.rows_out(rows)
    }

    /// The estimate for these `stages` of `plan` on so many `workers`. It is `None` if they must have the
    /// query, since that requires a GPU and this process has none. The driver starts only if the answer
    /// depends on that GPU.
    pub fn weigh(
        &self,
        plan: &Plan,
        stages: &Stages,
        workers: usize,
        link_rate: f64,
    ) -> Result<Option<Spreading>> {
        let (placer, placement) = (&self.0, self.0.options.placement);
        let mut machine = placer.settings().machine()?.alone().warm();
        machine.cores = placer.config.execution.target_partitions as f64;
        let (workers, workers_have_gpus) = (workers as f64, placement != Placement::Never);
        let nodes =
            Nodes { machine, workers, link_rate, workers_have_gpus, coordinator_has_gpu: false };
        let without_gpu = nodes.estimate(stages);
        let with_gpu = Nodes { coordinator_has_gpu: true, ..nodes }.estimate(stages);
        let lacks_gpu = || placer.objection(plan).is_some();
        Ok(match placement {
            Placement::Never => Some(without_gpu),
            _ if with_gpu.pays() => Some(with_gpu),
            Placement::Require if lacks_gpu() => None,
            _ if !without_gpu.pays() || lacks_gpu() => Some(without_gpu),
            _ => Some(with_gpu),
        })
    }
}

/// A guess at the size of a row.
pub fn width_of(schema: SchemaRef) -> Width {
    let columns = schema.fields().len() as f64;
    let unknown = Width { columns, bytes: columns * VALUE_BYTES, ..Width::default() };
    DeviceSchema::new(Arc::clone(&schema)).map_or(unknown, |schema| schema.width())
}

fn limited(plan: &Plan, rows: f64) -> f64 {
    plan.fetch().map_or(rows, |fetch| rows.min(fetch as f64))
}
