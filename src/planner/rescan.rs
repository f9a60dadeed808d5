//! Which sinks can scan their input again for each range of their keys.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlanProperties;

use super::{Expr, Plan};
use crate::files::StoredFile;
use crate::operators::{Evaluate, GpuExec, ParquetScan, Role, Segments, Sort, StockScan, Union};

/// The scans below `sink`, if it is a sort or a window of all its input that can be divided by its keys, and
/// if that input gives the same rows each time.
pub fn scans_to_repeat(sink: &Plan) -> Option<Vec<StockScan>> {
    let Role::Sink { plan, .. } = GpuExec::sink(sink)?.role() else { return None };
    let sorts =
        GpuExec::parts::<Sort>(sink).is_some() || GpuExec::parts::<Segments>(sink).is_some();
    let is_whole = sink.output_partitioning().partition_count() == 1;
    if !sorts || !is_whole || plan.range_keys().is_empty() || has_volatile_expression(sink) {
        return None;
    }
    scans_of(sink.children()[0])
}

fn scans_of(plan: &Plan) -> Option<Vec<StockScan>> {
    if let Some((scan, _)) = GpuExec::parts::<ParquetScan>(plan) {
        return is_repeatable(scan.stock_scan()).then(|| vec![scan.stock_scan().clone()]);
    }
    let streams =
        GpuExec::parts::<Evaluate>(plan).is_some() || GpuExec::parts::<Union>(plan).is_some();
    if !streams || has_volatile_expression(plan) {
        return None;
    }
    Some(plan.children().into_iter().map(scans_of).collect::<Option<Vec<_>>>()?.concat())
}

/// Whether each read of the files is checked against one version. The CPU decodes nested columns, which
/// is too slow to be repeated.
fn is_repeatable(scan: &StockScan) -> bool {
    let schema = scan.config().projected_schema();
    scan.own_reader().is_none()
        && scan.config().limit.is_none()
        && scan.files().all(|file| file.extensions.get_arc::<StoredFile>().is_some())
        && !scan.projection().iter().any(|item| is_volatile(&item.expr))
        && schema.is_ok_and(|it| !it.fields().iter().any(|field| field.data_type().is_nested()))
}

fn has_volatile_expression(plan: &Plan) -> bool {
    let mut is_found = false;
    let visited = plan.apply_expressions(&mut |expr: &Expr| {
        is_found |= is_volatile(expr);
        Ok(TreeNodeRecursion::Continue)
    });
    is_found || visited.is_err()
}
