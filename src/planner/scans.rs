//! Replaces a stock Parquet scan whose rows can stay on the device all the way to a GPU operator.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::physical_plan::FileSource;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::Plan;
use super::placement::Placer;
use crate::operators::{
    Expr, GpuParquetExec, OnCpuExec, ScanPolicy, StockScan, passes_chunks, takes_chunks,
};

/// Comes after the operators above have been placed.
pub fn place(plan: Plan, placer: &Placer) -> Result<Plan> {
    let visit = |plan: Plan| match takes_chunks(&plan) {
        true => plan.map_children(|input| descend(input, placer)),
        false => Ok(Transformed::no(plan)),
    };
    plan.transform_up(visit).data()
}

/// For a `plan` whose consumer takes device chunks.
fn descend(plan: Plan, placer: &Placer) -> Result<Transformed<Plan>> {
    match StockScan::of(&plan) {
        Some(stock) => replace(&plan, stock, placer).map(Transformed::yes),
        None if passes_chunks(&plan) => plan.map_children(|input| descend(input, placer)),
        None => Ok(Transformed::no(plan)),
    }
}

fn replace(plan: &Plan, stock: StockScan, placer: &Placer) -> Result<Plan> {
    // Not an error under `require`, which is about the operator above.
    if let Some(reason) = stock.objection() {
        return Ok(Arc::new(OnCpuExec { input: Arc::clone(plan), reason: reason.to_string() }));
    }
    let policy = ScanPolicy { weighs: placer.is_auto(), shares: placer.options.share_scans };
    let on_gpu = |stock| Arc::new(GpuParquetExec::new(stock, placer.settings(), policy)) as Plan;
    let Some(Split { below, above }) = split_projection(&stock)? else { return Ok(on_gpu(stock)) };
    let scan = on_gpu(stock.with_projection(below)?);
    Ok(Arc::new(ProjectionExec::try_new_with_schema_metadata(above, scan, &plan.schema())?))
}

/// A scan's projection as two, of which the upper runs on the device.
#[derive(Default)]
struct Split {
    below: Vec<ProjectionExpr>,
    above: Vec<ProjectionExpr>,
}

impl Split {
    /// The column of the lower projection that holds `item`.
    fn column(&mut self, item: ProjectionExpr) -> Expr {
        let known = self.below.iter().position(|known| known.expr.eq(&item.expr));
        let index = known.unwrap_or_else(|| {
            self.below.push(item);
            self.below.len() - 1
        });
        Arc::new(Column::new(&self.below[index].alias, index))
    }
}

/// DataFusion pushes expressions into the scan, where the CPU would decode their columns. This takes
/// back those that the device can evaluate, if there are any.
fn split_projection(stock: &StockScan) -> Result<Option<Split>> {
    let table = Arc::clone(stock.source().table_schema().table_schema());
    let table: Plan = Arc::new(EmptyExec::new(table));
    let (mut split, mut has_lifted) = (Split::default(), false);
    for item in stock.projection() {
        let is_lifted = !item.expr.is::<Column>() && {
            let alone = ProjectionExec::try_new([item.clone()], Arc::clone(&table))?;
            passes_chunks(&(Arc::new(alone) as Plan))
        };
        let expr = match is_lifted {
            true => Arc::clone(&item.expr)
                .transform_up(|part| {
                    let Some(column) = part.downcast_ref::<Column>() else {
                        return Ok(Transformed::no(part));
                    };
                    Ok(Transformed::yes(
                        split.column(ProjectionExpr::new(Arc::clone(&part), column.name())),
                    ))
                })
                .data()?,
            false => split.column(item.clone()),
        };
        split.above.push(ProjectionExpr::new(expr, &item.alias));
        has_lifted |= is_lifted;
    }
    Ok(has_lifted.then_some(split))
}
