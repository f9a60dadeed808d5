//! Replaces a stock Parquet scan whose rows can stay on the device all the way to a GPU operator.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::physical_plan::FileSource;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::placement::Placer;
use super::size::Size;
use super::{Plan, past};
use crate::cost::Reading;
use crate::operators::{
    Expr, GpuParquetExec, OnCpuExec, ScanPolicy, Settings, StockScan, passes_chunks, settings_of,
    takes_chunks,
};

/// What a value usually takes in a file.
const VALUE_BYTES: f64 = 4.0;
/// Each file is a transfer of its own, and the driver takes those one at a time. Below this mean
/// size, all cores together decode a file sooner.
const SMALL_FILE_BYTES: u64 = 512 << 10;
/// The transfers of so many take under a millisecond.
const FEW_FILES: u64 = 32;

/// Comes after the operators above have been placed.
pub fn place(plan: Plan, placer: &Placer) -> Result<Plan> {
    let policy = ScanPolicy { weighs: placer.is_auto(), shares: placer.options.share_scans };
    let visit = |plan: Plan| match settings_of(&plan).filter(|_| takes_chunks(&plan)).cloned() {
        Some(settings) => plan.map_children(|input| descend(input, &settings, policy)),
        None => Ok(Transformed::no(plan)),
    };
    plan.transform_up(visit).data()
}

/// A guess at what the GPU would decode for an operator over `input`, before any footer is read.
pub fn reading_below(input: &Plan) -> Result<Option<Reading>> {
    let leaf = past(input, |plan| plan.children().len() == 1);
    let is_open = |stock: StockScan| objection(&stock, true).is_none();
    if !StockScan::of(&leaf).is_some_and(is_open)
        || !Arc::ptr_eq(&past(input, passes_chunks), &leaf)
    {
        return Ok(None);
    }
    let values = |rows| (rows * leaf.schema().fields().len()) as f64;
    Ok(Size::of(&leaf)?.estimate.map(values).map(|values| Reading {
        values,
        upload_bytes: values * VALUE_BYTES,
        uncompressed_bytes: 1.5 * values * VALUE_BYTES,
        cpu_codec_bytes: 0.0,
        zstd_bytes: 0.0,
    }))
}

/// Why the stock scan should stay. If it `weighs`, also where that is merely faster.
fn objection(stock: &StockScan, weighs: bool) -> Option<&'static str> {
    let sizes = stock.files().map(|file| file.object_meta.size);
    let (files, bytes) = sizes.fold((0, 0), |(files, bytes), size| (files + 1, bytes + size));
    let are_small = weighs && files > FEW_FILES && bytes / files < SMALL_FILE_BYTES;
    stock.objection().or(are_small.then_some("the CPU is faster at many small files"))
}

/// For a `plan` whose consumer takes device chunks.
fn descend(plan: Plan, settings: &Settings, policy: ScanPolicy) -> Result<Transformed<Plan>> {
    match StockScan::of(&plan) {
        Some(stock) => replace(&plan, stock, settings, policy).map(Transformed::yes),
        None if passes_chunks(&plan) => plan.map_children(|input| descend(input, settings, policy)),
        None => Ok(Transformed::no(plan)),
    }
}

fn replace(plan: &Plan, stock: StockScan, settings: &Settings, policy: ScanPolicy) -> Result<Plan> {
    // Not an error under `require`, which is about the operator above.
    if let Some(reason) = objection(&stock, policy.weighs) {
        return Ok(Arc::new(OnCpuExec { input: Arc::clone(plan), reason: reason.to_string() }));
    }
    let on_gpu = |stock| Arc::new(GpuParquetExec::new(stock, settings.clone(), policy)) as Plan;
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
    /// The column of the lower projection that holds `item`. Each volatile one has its own.
    fn column(&mut self, item: ProjectionExpr) -> Expr {
        let is_same =
            |known: &ProjectionExpr| known.expr.eq(&item.expr) && !is_volatile(&item.expr);
        let known = self.below.iter().position(is_same);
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
