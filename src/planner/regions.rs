//! A region is a subtree whose rows stay on the device. It grows down from each GPU sink, through all
//! the operators that the GPU can stream, to Parquet scans and other sinks. Whatever ends it gets a note
//! that says why. It also takes in a filter or a narrowing computation above the sink, and a widening
//! projection over rows from the host, since each leaves fewer bytes to cross the link.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, replace_children_if_necessary,
};

use super::scans::{self, Split};
use super::{Plan, past};
use crate::columns::DeviceSchema;
use crate::cost::Reading;
use crate::operators::{
    Decision, Evaluate, GpuExec, Join, Limit, OnCpuExec, Operator, ParquetScan, Role, ScanPolicy,
    Segments, Settings, Sort, StockScan, TopK, Union, Unnest,
};

/// The streaming GPU operator that can stand for `stock`.
fn streaming(stock: &Plan) -> Option<Operator> {
    let evaluate = Evaluate::replacing(stock).map(|it| Arc::new(it) as Operator);
    let limit = || Limit::replacing(stock).map(|it| Arc::new(it) as Operator);
    evaluate.or_else(|| Union::replacing(stock).map(|it| Arc::new(it) as Operator)).or_else(limit)
}

fn can_stream(plan: &Plan) -> bool {
    let apart = || with_limit_apart(plan).is_some_and(|limit| can_stream(limit.children()[0]));
    is_round_robin(plan) || streaming(plan).is_some() || apart()
}

/// Whether a region would reach through `plan`, and would not branch there.
pub fn streams_one_input(plan: &Plan) -> bool {
    plan.children().len() == 1 && can_stream(plan)
}

/// How many branches a region would have from `plan` down.
fn branches(plan: &Plan) -> usize {
    if can_stream(plan) { plan.children().into_iter().map(branches).sum() } else { 1 }
}

/// The settings of a GPU sink that a region would reach from `plan` down.
pub fn sink_below(plan: &Plan) -> Option<Settings> {
    let further = || plan.children().into_iter().filter(|_| can_stream(plan)).find_map(sink_below);
    GpuExec::sink(plan).map(|sink| sink.settings.clone()).or_else(further)
}

/// The most Parquet scans that lie below one of the GPU's joins in `plan`. They all start at once.
fn most_scans_of_a_join(plan: &Plan) -> usize {
    fn scans(plan: &Plan) -> usize {
        usize::from(StockScan::of(plan).is_some())
            + plan.children().into_iter().map(scans).sum::<usize>()
    }
    match GpuExec::parts::<Join>(plan) {
        Some(_) => scans(plan),
        None => plan.children().into_iter().map(most_scans_of_a_join).max().unwrap_or(0),
    }
}

fn scanned_bytes(plan: &Plan) -> u64 {
    let below = || plan.children().into_iter().map(scanned_bytes).sum();
    StockScan::of(plan).map_or_else(below, |stock| stock.bytes())
}

/// Makes a region of each GPU sink in `plan`.
pub fn grow(plan: Plan, policy: ScanPolicy) -> Result<Plan> {
    let joined_scans = most_scans_of_a_join(&plan);
    let all_bytes = (joined_scans > 1).then(|| scanned_bytes(&plan));
    let visit = |plan: Plan| {
        let Some(sink) = GpuExec::sink(&plan) else { return Ok(Transformed::no(plan)) };
        let scans = joined_scans.max(plan.children().into_iter().map(branches).sum());
        let policy = ScanPolicy { scans, all_bytes, ..policy };
        let region = Region { settings: &sink.settings, policy };
        let extend = |input| match sink.role() {
            Role::Sink { takes_device_batches: false, .. } => Ok(edge(
                input,
                format!("feeds the GPU, which cannot compute what {} needs", plan.name()),
            )),
            _ => {
                region.extend(input, GpuExec::parts(&plan).and_then(|(sort, _)| Sort::top_k(sort)))
            }
        };
        let inputs = plan.children().into_iter().map(extend).collect::<Result<_>>()?;
        replace_children_if_necessary(plan, inputs).map(Transformed::yes)
    };
    plan.transform_up(visit)?.data.transform_down(|plan| grow_upward(plan, policy)).data()
}

/// `plan`, for a consumer outside it that takes device batches.
#[cfg(any(feature = "cluster", feature = "connection"))]
pub fn grow_from(plan: &Plan, settings: &Settings, policy: ScanPolicy) -> Result<Plan> {
    Region { settings, policy: ScanPolicy { scans: branches(plan), ..policy } }.extend(plan, None)
}

/// Takes `plan` into the region below it, if the GPU can evaluate it and it leaves less to download. A merge
/// or a coalesce right above it is left with one input, as the device needs no partitions.
fn grow_upward(plan: Plan, policy: ScanPolicy) -> Result<Transformed<Plan>> {
    let merges = plan.is::<SortPreservingMergeExec>() || plan.is::<CoalescePartitionsExec>();
    let top = if merges { plan.children()[0] } else { &plan };
    let filter = past(top, |plan| merges && plan.is::<ProjectionExec>() && streams_one_input(plan));
    if !filter.is::<FilterExec>() && !computes_a_column(top) {
        return Ok(Transformed::no(plan));
    }
    let below = past(&filter, streams_one_input);
    let leaves_less = || filter.is::<FilterExec>() || has_narrower_rows(top, &below);
    let sink = GpuExec::sink(&below).filter(|_| GpuExec::gives_device_batches(&below));
    let Some(sink) = sink.filter(|_| leaves_less()) else {
        return Ok(Transformed::no(plan));
    };
    let on_gpu = Region { settings: &sink.settings, policy }.extend(top, None)?;
    let partitions = top.output_partitioning().partition_count();
    Ok(Transformed::yes(if merges {
        replace_children_if_necessary(plan, vec![on_gpu])?
    } else if on_gpu.output_partitioning().partition_count() < partitions {
        // The operators above keep their partitions, and so their cores.
        Arc::new(RepartitionExec::try_new(on_gpu, Partitioning::RoundRobinBatch(partitions))?)
    } else {
        on_gpu
    }))
}

/// Whether `plan` is a projection that does more than pick columns.
fn computes_a_column(plan: &Plan) -> bool {
    let projection = plan.downcast_ref::<ProjectionExec>();
    projection.is_some_and(|it| it.expr().iter().any(|item| !item.expr.is::<Column>()))
}

fn has_narrower_rows(plan: &Plan, below: &Plan) -> bool {
    let bytes = |plan: &Plan| Some(DeviceSchema::new(plan.schema()).ok()?.width().bytes);
    bytes(plan).zip(bytes(below)).is_some_and(|(above, below)| above < below)
}

/// What the GPU would decode for a sink over `input`, before any pruning. `None`
/// unless its region would reach only the GPU's scans.
pub fn reading_below(input: &Plan, settings: &Settings) -> Result<Option<Reading>> {
    match can_stream(input) {
        true => input.children().into_iter().map(|it| reading_below(it, settings)).sum(),
        false => scans::reading(input, settings),
    }
}

struct Region<'a> {
    settings: &'a Settings,
    policy: ScanPolicy,
}

impl Region<'_> {
    /// `plan`, for a consumer that takes device batches, and that wants only the rows of any `top_k`.
    fn extend(&self, plan: &Plan, top_k: Option<TopK>) -> Result<Plan> {
        if plan.is::<GpuExec>() {
            return Ok(Arc::clone(plan));
        }
        if let Some(stock) = StockScan::of(plan) {
            return self.scan(plan, stock, top_k);
        }
        if let Some(scan) = scans::of_memory(plan, self.settings)? {
            return Ok(GpuExec::plan(scan, self.settings.clone()));
        }
        if let Some((window, settings)) = Segments::under_projections(plan) {
            return Ok(GpuExec::plan(window, settings.clone()));
        }
        if let Some(unnest) = self.unnest(plan)? {
            return Ok(GpuExec::plan(unnest, self.settings.clone()));
        }
        if !can_stream(plan) {
            let is_expression = plan.is::<FilterExec>() || plan.is::<ProjectionExec>();
            let lack = if is_expression { "cannot evaluate this" } else { "has no" };
            return Ok(edge(plan, format!("feeds the GPU, which {lack} {}", plan.name())));
        }
        let may_begin = top_k.is_none() && self.is_worth_an_upload(plan);
        let top_k = top_k.map(|top_k| top_k_below(plan, top_k)).transpose()?.flatten();
        let inputs = plan.children().into_iter().map(|input| self.extend(input, top_k.clone()));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        let is_on_device = inputs.iter().any(GpuExec::gives_device_batches);
        // Dealing batches out to more partitions would gain nothing on the device.
        if is_on_device && is_round_robin(plan) {
            return Ok(inputs.remove(0));
        }
        let stock = replace_children_if_necessary(Arc::clone(plan), inputs)?;
        if is_on_device && let Some(apart) = with_limit_apart(&stock) {
            return self.extend(&apart, None);
        }
        if let Some(scan) = within_scan(&stock) {
            return Ok(scan);
        }
        let on_gpu = streaming(&stock).filter(|_| is_on_device || may_begin);
        Ok(on_gpu.map_or(stock, |operator| GpuExec::of(operator, self.settings.clone())))
    }

    /// The GPU's operator for `plan`, if that unnests the parts of strings that are on the device.
    fn unnest(&self, plan: &Plan) -> Result<Option<Unnest>> {
        let Some(column) = Unnest::column_of(plan) else { return Ok(None) };
        let below = past(plan.children()[0], is_round_robin);
        let (projection, scan) = (below.downcast_ref::<ProjectionExec>(), StockScan::of(&below));
        let mut columns = match (projection, &scan) {
            (Some(projection), _) => projection.expr().to_vec(),
            (_, Some(scan)) => scan.projection().to_vec(),
            _ => return Ok(None),
        };
        let lists = Arc::clone(&columns[column].expr);
        let Some((text, _)) = Unnest::arguments_of(&lists) else { return Ok(None) };
        columns[column].expr = Arc::clone(text);
        let with_text: Plan = match scan {
            Some(scan) => Arc::new(scan.with_projection(columns)?.0),
            None => Arc::new(ProjectionExec::try_new(columns, Arc::clone(below.children()[0]))?),
        };
        match self.extend(&with_text, None)? {
            input if GpuExec::gives_device_batches(&input) => {
                Unnest::replacing(plan, &lists, input)
            }
            _ => Ok(None),
        }
    }

    /// Whether `plan` is a projection with more columns than its input, all of whose columns are
    /// primitive, below a sink that is sure to run on the GPU. In rows with strings, computing the
    /// added columns on the device would save too little of the upload.
    fn is_worth_an_upload(&self, plan: &Plan) -> bool {
        let widens = |projection: &ProjectionExec| {
            let input = projection.input().schema();
            (1..projection.expr().len()).contains(&input.fields().len())
                && input.fields().iter().all(|field| field.data_type().is_primitive())
        };
        matches!(self.settings.decision, None | Some(Decision::Gpu(_)))
            && plan.downcast_ref().is_some_and(widens)
    }

    fn scan(&self, plan: &Plan, stock: StockScan, top_k: Option<TopK>) -> Result<Plan> {
        // This is no error under `require`, which is about the sink above.
        if let Some(reason) = scans::objection(&stock) {
            return Ok(edge(plan, reason.to_string()));
        }
        if let Some(apart) = scans::with_row_filter_above(&stock)? {
            let limited =
                stock.config().limit.map(|it| LocalLimitExec::new(Arc::clone(&apart), it));
            return self.extend(&limited.map_or(apart, |it| Arc::new(it)), top_k);
        }
        let on_gpu = |stock, top_k| {
            GpuExec::plan(
                ParquetScan::new(stock, self.settings, self.policy, top_k),
                self.settings.clone(),
            )
        };
        let Some(Split { below, above }) = scans::split_projection(&stock)? else {
            return Ok(on_gpu(stock, top_k));
        };
        let top_k =
            top_k.map(|top_k| top_k.below(&ProjectionExprs::new(above.clone()))).transpose()?;
        let scan = on_gpu(stock.with_projection(below)?, top_k);
        self.extend(
            &(Arc::new(ProjectionExec::try_new_with_schema_metadata(above, scan, &plan.schema())?)
                as Plan),
            None,
        )
    }
}

/// If `plan` is a filter with a limit in it, the same as two operators.
fn with_limit_apart(plan: &Plan) -> Option<Plan> {
    let fetch = plan.fetch().filter(|_| plan.is::<FilterExec>())?;
    Some(Arc::new(LocalLimitExec::new(plan.with_fetch(None)?, fetch)))
}

/// The GPU's scan below `plan`, with `plan` taken in, if that is a filter that the scan can apply.
fn within_scan(plan: &Plan) -> Option<Plan> {
    let (scan, settings) =
        GpuExec::parts::<ParquetScan>(plan.downcast_ref::<FilterExec>()?.input())?;
    Some(GpuExec::plan(scan.with_filter(plan)?, settings.clone()))
}

/// `plan` with the reason why a region ends at it. Rows that start on the host need none.
fn edge(plan: &Plan, reason: String) -> Plan {
    let starts_on_host = plan.children().is_empty() && StockScan::of(plan).is_none();
    if starts_on_host || plan.is::<OnCpuExec>() || plan.is::<GpuExec>() {
        return Arc::clone(plan);
    }
    Arc::new(OnCpuExec { input: Arc::clone(plan), reason })
}

/// Whether `plan` only deals batches out to partitions or yields between them, so a region can drop it.
pub fn is_round_robin(plan: &Plan) -> bool {
    let deals = |repartition: &RepartitionExec| {
        matches!(repartition.partitioning(), Partitioning::RoundRobinBatch(_))
            && !repartition.preserve_order()
    };
    plan.is::<CooperativeExec>() || plan.downcast_ref().is_some_and(deals)
}

/// The same top-k over the input of `plan`, if `plan` is known to allow that.
fn top_k_below(plan: &Plan, mut top_k: TopK) -> Result<Option<TopK>> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        return top_k.below(projection.projection_expr()).map(Some);
    }
    if let Some(filter) = plan.downcast_ref::<FilterExec>().filter(|_| plan.fetch().is_none()) {
        if let Some(picked) = filter.projection() {
            top_k =
                top_k.below(&ProjectionExprs::from_indices(picked, &filter.input().schema()))?;
        }
        top_k.conditions.push(Arc::clone(filter.predicate()));
        return Ok(Some(top_k));
    }
    Ok(is_round_robin(plan).then_some(top_k))
}
