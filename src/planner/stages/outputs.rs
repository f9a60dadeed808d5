//! Places the last operators of a stage, whose rows go to the network. A region grows down from there, so that
//! a stage with no sink can scan on the device, and a shuffle can partition its rows before they come down.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::replace_children_if_necessary;

use super::width_of;
use crate::operators::{
    Evaluate, Expr, GpuExec, ParquetScan, Plan, ScanPolicy, Settings, StockScan,
};
use crate::planner::joins::with_key_columns;
use crate::planner::placement::{Choice, Placer};
use crate::planner::regions::{grow_from, reading_below, sink_below};
use crate::planner::size::Size;
use crate::planner::{GpuOptions, Placement, pick};

/// The placed `stage`, whose rows are sent as they are, with its scans on the GPU if they should be.
pub fn place_output(stage: Plan, config: &ConfigOptions) -> Result<Plan> {
    if sink_below(&stage).is_some() { Ok(stage) } else { end_region(stage, false, config) }
}

/// The placed `stage`, whose rows are shuffled by `keys`. `shuffle` makes the operator that does so, from its
/// input and the columns of that which are the keys.
pub fn place_shuffle(
    stage: Plan,
    keys: &[Expr],
    config: &ConfigOptions,
    shuffle: impl Fn(Plan, Vec<usize>) -> Plan,
) -> Result<Plan> {
    let column = |key: &Expr| key.downcast_ref().map(Column::index);
    // A projection that only the CPU can make of the device's rows can as well follow the shuffle, as that
    // of a partial aggregate's states does.
    if let Some(projection) = stage.downcast_ref::<ProjectionExec>()
        && Evaluate::replacing(&stage).is_none()
        && GpuExec::gives_device_batches(projection.input())
        && let Some(keys) =
            keys.iter().map(|key| column(&projection.expr()[column(key)?].expr)).collect()
    {
        let shuffled = shuffle(Arc::clone(projection.input()), keys);
        return replace_children_if_necessary(stage, vec![shuffled]);
    }
    let (input, keys) = with_key_columns(&stage, keys.to_vec())?;
    let own_columns = (input.schema() != stage.schema())
        .then(|| Vec::from_iter(0..stage.schema().fields().len()));
    let keys = keys.iter().map(|key| column(key).expect("each key has its column")).collect();
    pick(shuffle(end_region(input, true, config)?, keys), own_columns.as_deref())
}

/// `top` as the end of a region, if one would reach a sink, or a scan that the GPU should decode.
fn end_region(top: Plan, is_shuffled: bool, config: &ConfigOptions) -> Result<Plan> {
    let options = config.extensions.get::<GpuOptions>();
    let Some(options) = options.filter(|options| options.placement != Placement::Never) else {
        return Ok(top);
    };
    let placer = Placer { options, config };
    let policy = ScanPolicy::alone(placer.is_auto(), options.share_scans);
    let grow = |settings| grow_from(&top, &Settings { required: false, ..settings }, policy);
    let (sink, trial) = (sink_below(&top), grow(placer.settings())?);
    let scans = trial.exists(|plan| Ok(GpuExec::parts::<ParquetScan>(plan).is_some()))?;
    if !GpuExec::gives_device_batches(&trial) || (sink.is_none() && !scans) {
        return Ok(top);
    }
    let choice = match sink {
        Some(settings) => Choice::Gpu(settings),
        None if placer.is_auto() => judge(&top, is_shuffled, &placer)?,
        None => placer.unweighed(&top),
    };
    match choice {
        Choice::Gpu(settings) => Ok(GpuExec::ending_its_region(grow(settings)?)),
        Choice::Cpu { reason, .. } => placer.note(&top, reason, None),
    }
}

fn judge(top: &Plan, is_shuffled: bool, placer: &Placer) -> Result<Choice> {
    let stay = |reason: &str| Ok(Choice::Cpu { reason: reason.to_string(), outrun: None });
    let has_limit = |plan: &Plan| {
        Ok(plan.fetch().is_some()
            || StockScan::of(plan).is_some_and(|it| it.config().limit.is_some()))
    };
    if top.exists(has_limit)? {
        return stay("under a LIMIT, the CPU can stop early");
    }
    let Some(reading) = reading_below(top, &placer.settings())? else {
        return stay("the GPU would not decode all of its rows, or their number is unknown");
    };
    let (rows, width) = (Size::of(top)?.estimate.unwrap_or(0) as f64, width_of(top.schema()));
    placer
        .judge_whole(|machine| machine.estimate_scan_stage(&reading, rows, width, is_shuffled), top)
}
