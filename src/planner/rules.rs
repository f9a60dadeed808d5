//! The two physical optimizer rules. Each works from the leaves up, and may meet its own output.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::config_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRewriter};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::partial_sort::PartialSortExec;
use datafusion::physical_plan::sorts::partitioned_topk::PartitionedTopKExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::candidate::Compiled;
use super::chains::Chain;
use super::placement::{Choice, Placer};
use super::{
    Candidate, GpuOptions, Placement, Plan, array_sorts, bfs, costly_keys, groups, join_order,
    joins, key_ranges, past, regions, sorts, trees, windows, writes,
};
use crate::corrections::{correct_cpu_joins, correct_cpu_sorts};
use crate::cost::{Kind, Step, Workload};
use crate::operators::{
    Decision, GpuExec, OnCpuExec, ScanPolicy, Segments, Settings, Sort, is_stock_join,
};

/// A stock window that streams has so many rows out before a GPU window has its first.
const SHORT_LIMIT: usize = 100_000;

/// The early pass sees more than the one operator that the late pass asks about.
const OUTWEIGHED: &str = "it was weighed with the operators or the LIMIT around it";

const PLANNED_LATE: &str = "its partitions were fixed before the GPU's operators were placed";

#[derive(Clone, Copy, Debug)]
pub enum GpuRule {
    /// Takes windows and groups before any sort or repartition is put below them. DataFusion then
    /// fits the operators above to what the GPU operator declares.
    Early,
    /// Takes sorts once their limits and dynamic filters are wired, and notes what stayed behind.
    Late,
}

impl PhysicalOptimizerRule for GpuRule {
    fn name(&self) -> &str {
        match self {
            GpuRule::Early => "GpuWindowsAndGroups",
            GpuRule::Late => "GpuSorts",
        }
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let Some(options) = config.extensions.get::<GpuOptions>() else {
            return config_err!(
                "the gpu. options are gone: with_config() replaced them, so call with_gpu() after it"
            );
        };
        let placer = Placer { options, config };
        let mut pass =
            Pass { rule: *self, placer, path: Vec::new(), chain: None, trees: Vec::new() };
        match (self, options.placement) {
            (GpuRule::Early, Placement::Never) => Ok(plan),
            (GpuRule::Early, _) => plan.rewrite(&mut pass).data(),
            (GpuRule::Late, Placement::Never) => {
                correct_cpu_sorts(plan).and_then(correct_cpu_joins)
            }
            (GpuRule::Late, _) => {
                let policy = ScanPolicy::alone(pass.placer.is_auto(), options.share_scans);
                let placed = regions::grow(plan.rewrite(&mut pass)?.data, policy)?;
                correct_cpu_sorts(placed).and_then(correct_cpu_joins).and_then(key_ranges::choose)
            }
        }
    }
}

struct Pass<'a> {
    rule: GpuRule,
    placer: Placer<'a>,
    /// The nodes from the root to the one in hand, as they were before this pass.
    path: Vec<Plan>,
    /// The last chain that was judged, and the choice for it.
    chain: Option<(Chain, Choice)>,
    /// The trees with joins that begin on the path: the depth of each one's root, and the choice for it.
    trees: Vec<(usize, Choice)>,
}

impl TreeNodeRewriter for Pass<'_> {
    type Node = Plan;

    fn f_down(&mut self, plan: Plan) -> Result<Transformed<Plan>> {
        let rewritten = match self.rule {
            GpuRule::Early => self.begin_tree(&plan)?,
            GpuRule::Late => plan
                .downcast_ref()
                .map(|merge| sorts::of_union(merge, &self.placer))
                .transpose()?
                .flatten(),
        };
        let visited = rewritten.map_or(Transformed::no(plan), Transformed::yes);
        self.path.push(Arc::clone(&visited.data));
        Ok(visited)
    }

    fn f_up(&mut self, plan: Plan) -> Result<Transformed<Plan>> {
        let rewritten = match self.rule {
            GpuRule::Early => self.early(&plan)?,
            GpuRule::Late => self.late(&plan)?,
        };
        self.path.pop();
        self.trees.pop_if(|(depth, _)| *depth == self.path.len());
        Ok(rewritten.map_or(Transformed::no(plan), Transformed::yes))
    }
}

impl Pass<'_> {
    fn early(&mut self, plan: &Plan) -> Result<Option<Plan>> {
        if let Some(filter) = plan.downcast_ref() {
            return windows::absorb_filter(filter);
        }
        if let Some(projection) = plan.downcast_ref() {
            return array_sorts::place(projection, &self.placer);
        }
        if is_stock_join(plan) {
            return self.place_join(plan);
        }
        if let Some(regrouped) = costly_keys::place(plan, &self.placer)? {
            return Ok(Some(regrouped));
        }
        let groups = || groups::first_stage(plan).map(groups::candidate);
        let Some(candidate) = windows::candidate(plan).or_else(groups) else { return Ok(None) };
        let (input, is_required) = (Arc::clone(&candidate.input), is_required(&candidate));
        let Ok(gpu) = self.compile(candidate) else { return Ok(None) };
        let Choice::Gpu(mut settings) = self.judge_chain(gpu.step(), &input)? else {
            return Ok(None);
        };
        settings.required &= is_required;
        let may_use_cpu =
            matches!(settings.decision, Some(Decision::Trial { .. } | Decision::WithScan(_)));
        let uses_order = |above: &Plan| above.is::<SortExec>() || windows::is_stock(above);
        let promises_order = !may_use_cpu || self.above().any(uses_order);
        Ok(Some(GpuExec::of(gpu.into_operator(promises_order), settings)))
    }

    /// Judges the tree with joins that begins at `plan`, if one does. For the GPU, it reorders them.
    fn begin_tree(&mut self, plan: &Plan) -> Result<Option<Plan>> {
        if self.choice_below(&self.path).is_some() {
            return Ok(None);
        }
        let Some(choice) = trees::judge(plan, &self.placer)? else { return Ok(None) };
        let reorders =
            matches!(choice, Choice::Gpu(_)) && self.placer.config.optimizer.join_reordering;
        self.trees.push((self.path.len(), choice));
        reorders.then(|| join_order::reorder(Arc::clone(plan))).transpose()
    }

    /// The choice on the tree that a node below these `ancestors` is part of.
    fn choice_below(&self, ancestors: &[Plan]) -> Option<&Choice> {
        let (depth, choice) = self.trees.last()?;
        ancestors[*depth..].iter().all(trees::reaches_through).then_some(choice)
    }

    /// The choice on the tree that the node being visited is part of.
    fn tree_choice(&self) -> Option<&Choice> {
        self.choice_below(&self.path[..self.path.len() - 1])
    }

    /// A join that stays on the CPU is no error under `require`. The late pass notes why it did.
    fn place_join(&self, plan: &Plan) -> Result<Option<Plan>> {
        let Some(Choice::Gpu(settings)) = self.tree_choice().cloned() else { return Ok(None) };
        let settings = Settings { required: false, ..settings };
        Ok(joins::compile(plan)?.ok().map(|join| GpuExec::plan(join, settings)))
    }

    fn why_join_is_left(&self, plan: &Plan) -> Result<String> {
        Ok(match (joins::compile(plan)?, self.placer.is_auto()) {
            (Err(reason), _) => reason,
            (Ok(_), true) => {
                "the GPU would gain nothing on these joins and the operators around them"
                    .to_string()
            }
            (Ok(_), false) => {
                self.placer.objection(plan).map_or(PLANNED_LATE.to_string(), |it| it.to_string())
            }
        })
    }

    fn late(&self, plan: &Plan) -> Result<Option<Plan>> {
        if let Some(sort) = plan.downcast_ref() {
            return sorts::place(plan, sort, &self.path, &self.placer);
        }
        if let Some(search) = bfs::place(plan, &self.placer)? {
            return Ok(Some(search));
        }
        if let Some(write) = writes::place(plan, &self.placer)? {
            return Ok(Some(write));
        }
        if let Some(merge) = plan.downcast_ref() {
            return sorts::absorb_merge(merge);
        }
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>()
            && let Some((below, settings)) = GpuExec::parts::<Segments>(projection.input())
            && let Some(renamed) = below.renamed(projection)
        {
            return Ok(Some(GpuExec::plan(renamed, settings.clone())));
        }
        if let Some(note) = plan.downcast_ref::<OnCpuExec>() {
            return Ok(Some(Arc::clone(&note.input))); // From an earlier pass; its input has been placed anew.
        }
        if is_stock_join(plan) {
            return self.placer.note(plan, self.why_join_is_left(plan)?, None).map(Some);
        }
        let groups =
            || plan.downcast_ref().filter(|it| groups::reads_rows(it)).map(groups::candidate);
        let (reason, outrun) = if let Some(candidate) = windows::candidate(plan).or_else(groups) {
            let is_required = is_required(&candidate);
            let (reason, outrun) = self.why_left(candidate)?;
            if !is_required {
                return self.placer.note(plan, reason, outrun).map(Some);
            }
            (reason, outrun)
        } else if plan.is::<PartialSortExec>() || plan.is::<PartitionedTopKExec>() {
            ("the GPU has no sort of partly sorted input".to_string(), None)
        } else if let Some(reason) = array_sorts::objection(plan, &self.placer)? {
            (reason.to_string(), None)
        } else {
            return Ok(None);
        };
        self.placer.leave_on_cpu(plan, reason, outrun).map(Some)
    }

    /// Why the early pass left a window or GROUP BY, with its work if the CPU is merely faster.
    fn why_left(&self, candidate: Candidate) -> Result<(String, Option<Workload>)> {
        let input = past_enforcement(&candidate.input);
        let step = match self.compile(Candidate { input: Arc::clone(&input), ..candidate }) {
            Ok(gpu) => gpu.step(),
            Err(reason) => return Ok((reason, None)),
        };
        Ok(match self.placer.judge(vec![step], &input, 1)? {
            Choice::Cpu { reason, outrun } => (reason, outrun),
            Choice::Gpu(_) => (OUTWEIGHED.to_string(), None),
        })
    }

    /// The nodes above the one in hand, from its parent up.
    fn above(&self) -> impl Iterator<Item = &Plan> {
        self.path.iter().rev().skip(1)
    }

    /// The operator for a window or GROUP BY, or why the GPU should not even be considered for it.
    fn compile(&self, candidate: Candidate) -> Result<Compiled, String> {
        let first = candidate.first_stage.as_ref();
        let has_group_limit = first
            .and_then(AggregateExec::limit_options)
            .is_some_and(|it| it.descending().is_none());
        let has_sorted_groups =
            first.is_some_and(|first| *first.input_order_mode() != InputOrderMode::Linear);
        let gpu = candidate.compile().map_err(|reason| reason.to_string())?;
        let step = gpu.step();
        let streams = has_sorted_groups
            || matches!(step.kind, Kind::Window { partitioned, .. } if !partitioned || step.keys.count == 0.0);
        let parent = self.above().find(|above| !above.is::<ProjectionExec>());
        let limit =
            parent.filter(|parent| !parent.is::<SortExec>()).and_then(|parent| parent.fetch());
        let ends_early =
            has_group_limit || (streams && limit.is_some_and(|limit| limit <= SHORT_LIMIT));
        if ends_early && self.placer.is_auto() {
            return Err("under a LIMIT, the CPU can stop early".to_string());
        }
        Ok(gpu)
    }

    /// The choice on the chain that the node in hand is part of.
    fn judge_chain(&mut self, step: Step, input: &Plan) -> Result<Choice> {
        if let Some(choice @ Choice::Gpu(_)) = self.tree_choice().filter(|_| self.placer.is_auto())
        {
            return Ok(choice.clone());
        }
        let original = self.path.last().expect("the node in hand is on the path");
        let is_known = self.chain.as_ref().is_some_and(|(chain, _)| chain.holds(original));
        if self.placer.is_auto() && !is_known {
            let chain = Chain::through(&self.path);
            self.chain = chain.judge(&self.placer, (original, step))?.map(|choice| (chain, choice));
        }
        match &self.chain {
            Some((_, choice)) => Ok(choice.clone()),
            None => self.placer.judge(vec![step], input, 1),
        }
    }
}

/// Whether `gpu.placement = require` holds for `candidate`. It does not for a GROUP BY that needs no order.
fn is_required(candidate: &Candidate) -> bool {
    candidate.first_stage.as_ref().is_none_or(groups::is_required)
}

/// What a stock window's input was before DataFusion put it in order.
fn past_enforcement(input: &Plan) -> Plan {
    let was_added = |plan: &Plan| {
        let is_sort = plan.is::<SortExec>()
            || GpuExec::parts::<Sort>(plan).is_some()
            || plan.is::<SortPreservingMergeExec>();
        (is_sort && plan.fetch().is_none())
            || plan.is::<RepartitionExec>()
            || plan.is::<OnCpuExec>()
    };
    past(input, was_added)
}
