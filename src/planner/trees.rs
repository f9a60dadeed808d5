//! A subtree with joins is placed as a whole, since its rows would cross the link only at its leaves and
//! at its root.
//!
//! The sizes of its scans are known, and decoding them is most of the work on either processor. So rough
//! guesses serve for the rows between its operators.

use std::collections::HashSet;

use datafusion::common::JoinType;
use datafusion::error::Result;
use datafusion::object_store::path::Path;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;

use super::chains::{input_of, step_of};
use super::placement::{Choice, Placer};
use super::size::Size;
use super::{Expr, Plan, joins, scans};
use crate::cost::{Estimate, Kind, Machine, Reading, Step, Workload};
use crate::operators::{StockScan, is_stock_join};

/// The shares of their rows that a filter and a GROUP BY are assumed to keep.
pub const KEPT_BY_A_FILTER: f64 = 0.3;
pub const KEPT_BY_GROUPS: f64 = 0.01;

/// The work of the operators that the GPU supports, from one of them down to its leaves.
#[derive(Default)]
struct Tree {
    workloads: Vec<Workload>,
    readings: Vec<Reading>,
    /// The columns that are scanned, each with its scan's first file.
    scanned: HashSet<(Path, usize)>,
    /// The bytes of the columns that an earlier scan reads too.
    shared_bytes: f64,
    /// The rows that each filter tests, and the terms of its condition.
    filters: Vec<(f64, f64)>,
}

/// The rows that an operator would give.
#[derive(Clone, Copy)]
struct Flow {
    rows: f64,
    /// The share of the source table's rows that filters have left.
    selectivity: f64,
    is_on_device: bool,
}

/// Where the tree from `root` down runs, if it is one with a join.
pub fn judge(root: &Plan, placer: &Placer) -> Result<Option<Choice>> {
    if !(is_stock_join(root) || input_of(root).is_some()) || !reaches_join(root) {
        return Ok(None);
    } else if !placer.is_auto() {
        return Ok(Some(placer.unweighed(root)));
    }
    let mut tree = Tree::default();
    tree.add(root, placer)?;
    let has_join = tree.workloads.iter().any(|workload| workload.steps[0].kind == Kind::Probe);
    let Some(top) = tree.workloads.last_mut().filter(|_| has_join) else { return Ok(None) };
    top.ends_on_device = false;
    placer.judge_whole(|machine| tree.estimate(machine), root).map(Some)
}

/// Whether a tree that holds `plan` holds its inputs too.
pub fn reaches_through(plan: &Plan) -> bool {
    is_stock_join(plan) || is_link(plan) || plan.is::<AggregateExec>() || input_of(plan).is_some()
}

impl Tree {
    fn add(&mut self, plan: &Plan, placer: &Placer) -> Result<Flow> {
        if is_stock_join(plan)
            && let Ok(join) = joins::compile(plan)?
        {
            let ([build, probe], inputs) = (join.steps(), plan.children());
            let (left, right) = (self.add(inputs[0], placer)?, self.add(inputs[1], placer)?);
            let (rows, selectivity) = joined(plan, left, right);
            self.push(build, left, placer);
            let probe = Step { kept: rows / right.rows.max(1.0), ..probe };
            return Ok(Flow { selectivity, ..self.push(probe, right, placer) });
        }
        if let (Some(input), Some(step)) = (input_of(plan), step_of(plan)?) {
            let kept =
                if step.keys.count > 0.0 { step.kept.max(KEPT_BY_GROUPS) } else { step.kept };
            let flow = self.add(&input, placer)?;
            return Ok(self.push(Step { kept, ..step }, flow, placer));
        }
        if is_link(plan) {
            let flows = plan
                .children()
                .into_iter()
                .map(|input| self.add(input, placer))
                .collect::<Result<Vec<_>>>()?;
            let mut rows = flows.iter().map(|flow| flow.rows).sum();
            let mut selectivity = flows.iter().map(|flow| flow.selectivity).fold(0.0, f64::max);
            if let Some(filter) = plan.downcast_ref::<FilterExec>() {
                self.filters.push((rows, terms(filter.predicate())));
                (rows, selectivity) = (rows * KEPT_BY_A_FILTER, selectivity * KEPT_BY_A_FILTER);
            }
            return Ok(Flow {
                rows,
                selectivity,
                is_on_device: flows.iter().any(|flow| flow.is_on_device),
            });
        }
        let reading = scans::reading(plan, &placer.settings())?;
        self.readings.extend(reading);
        if placer.options.share_scans && reading.is_some_and(|it| it.cached_bytes == 0.0) {
            StockScan::of(plan).inspect(|scan| self.note_columns(scan));
        }
        Ok(Flow {
            rows: Size::of(plan)?.estimate.unwrap_or(0) as f64,
            selectivity: 1.0,
            is_on_device: reading.is_some(),
        })
    }

    fn note_columns(&mut self, scan: &StockScan) {
        let Some(first) = scan.files().next().filter(|_| scan.config().limit.is_none()) else {
            return;
        };
        let mut repeated = scan.stored_columns();
        repeated.retain(|column| !self.scanned.insert((first.path().clone(), *column)));
        self.shared_bytes += scan.reading_of(&repeated).upload_bytes;
    }

    fn estimate(&self, machine: &Machine) -> Estimate {
        let filters = self.filters.iter().map(|(rows, terms)| machine.filter_on_cpu(*rows, *terms));
        let estimate = machine.estimate_tree(&self.workloads, &self.readings, self.shared_bytes);
        Estimate { cpu: estimate.cpu + filters.sum::<f64>(), ..estimate }
    }

    fn push(&mut self, step: Step, input: Flow, placer: &Placer) -> Flow {
        let workload = placer.within_region(step, input.rows);
        self.workloads.push(Workload { starts_on_device: input.is_on_device, ..workload });
        Flow { rows: step.rows_out(input.rows), is_on_device: true, ..input }
    }
}

/// The rows that the join `plan` gives, and their selectivity. Each row of the larger table is taken to match
/// one row of the smaller, which filters may have dropped.
fn joined(plan: &Plan, left: Flow, right: Flow) -> (f64, f64) {
    let Some(join) = plan.downcast_ref::<HashJoinExec>() else {
        return ((left.rows * right.rows).max(left.rows), left.selectivity * right.selectivity);
    };
    let larger =
        if left.rows / left.selectivity > right.rows / right.selectivity { left } else { right };
    let whole = match join.join_type() {
        JoinType::Inner => larger,
        JoinType::LeftSemi => left,
        JoinType::RightSemi => right,
        _ => return (left.rows.max(right.rows), larger.selectivity),
    };
    let selectivity = left.selectivity * right.selectivity;
    (whole.rows / whole.selectivity * selectivity, selectivity)
}

/// The nodes of `expr` that compute something.
fn terms(expr: &Expr) -> f64 {
    let operands = expr.children();
    f64::from(!operands.is_empty()) + operands.into_iter().map(terms).sum::<f64>()
}

/// Whether `plan` only passes rows between the operators of a tree. The optimizer has added repartitions
/// and `CooperativeExec` only if the tree is in a cluster's stage.
fn is_link(plan: &Plan) -> bool {
    let is_added = plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<CooperativeExec>();
    is_added || plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<UnionExec>()
}

fn reaches_join(plan: &Plan) -> bool {
    let below_link = || is_link(plan) && plan.children().into_iter().any(reaches_join);
    is_stock_join(plan) || input_of(plan).is_some_and(|input| reaches_join(&input)) || below_link()
}
