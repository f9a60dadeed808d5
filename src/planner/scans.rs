//! Which Parquet scans the GPU takes, and which of their expressions.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::physical_plan::FileSource;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::Plan;
use super::size::Size;
use crate::cost::Reading;
use crate::operators::{Evaluate, Expr, StockScan};

/// What a value usually takes in a file.
const VALUE_BYTES: f64 = 4.0;
/// Each file is a transfer of its own, and the driver takes those one at a time. Below this mean
/// size, all cores together decode a file sooner.
const SMALL_FILE_BYTES: u64 = 512 << 10;
/// The transfers of this many files take under a millisecond.
const FEW_FILES: u64 = 32;

/// A guess at the number of values that the GPU would decode for `stock`, which is `plan`.
pub fn values_for_gpu(stock: &StockScan, plan: &Plan) -> Result<Option<f64>> {
    let rows = Size::of(plan)?.estimate.filter(|_| objection(stock, true).is_none());
    Ok(rows.map(|rows| (rows * plan.schema().fields().len()) as f64))
}

/// A guess at the bytes of so many `values`.
pub fn reading_of(values: f64) -> Reading {
    let upload_bytes = values * VALUE_BYTES;
    Reading {
        values,
        upload_bytes,
        uncompressed_bytes: 1.5 * upload_bytes,
        cpu_codec_bytes: 0.0,
        zstd_bytes: 0.0,
    }
}

/// Why the stock scan should stay. If it `weighs`, also where that is merely faster.
pub fn objection(stock: &StockScan, weighs: bool) -> Option<&'static str> {
    let sizes = stock.files().map(|file| file.object_meta.size);
    let (files, bytes) = sizes.fold((0, 0), |(files, bytes), size| (files + 1, bytes + size));
    let are_small = weighs && files > FEW_FILES && bytes / files < SMALL_FILE_BYTES;
    stock.objection().or(are_small.then_some("the CPU is faster at many small files"))
}

/// A scan's projection as two, of which the upper runs on the device.
#[derive(Default)]
pub struct Split {
    pub below: Vec<ProjectionExpr>,
    pub above: Vec<ProjectionExpr>,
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
pub fn split_projection(stock: &StockScan) -> Result<Option<Split>> {
    let table = Arc::clone(stock.source().table_schema().table_schema());
    let table: Plan = Arc::new(EmptyExec::new(table));
    let (mut split, mut has_lifted) = (Split::default(), false);
    for item in stock.projection() {
        let is_lifted = !item.expr.is::<Column>() && {
            let alone = ProjectionExec::try_new([item.clone()], Arc::clone(&table))?;
            Evaluate::replacing(&(Arc::new(alone) as Plan)).is_some()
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
