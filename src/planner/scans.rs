//! Which scans the GPU takes, and which of their expressions.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::physical_plan::FileSource;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::projection::ProjectionExec;

use super::Plan;
use super::size::Size;
use crate::cost::Reading;
use crate::operators::{
    Decision, Evaluate, Expr, MemoryScan, Settings, StockScan, columns_read, renumber,
};

/// What `plan` would read without pruning, if it is a scan that the GPU takes.
pub fn reading(plan: &Plan, settings: &Settings) -> Result<Option<Reading>> {
    let stock = StockScan::of(plan);
    let is_taken = match &stock {
        Some(stock) => objection(stock).is_none(),
        None => of_memory(plan, settings)?.is_some(),
    };
    let size = is_taken.then(|| Size::of(plan)).transpose()?;
    let Some(rows) = size.and_then(|size| size.estimate) else { return Ok(None) };
    let reading = stock.as_ref().map_or_else(Reading::default, |stock| {
        let columns = stock.stored_columns();
        let all = stock.reading_of(&columns);
        // Under a limit, the scan reads only a share of its files. Otherwise the row count corrects the
        // number of values, which is a guess for a file whose footer the planner has not seen.
        let values = (rows * columns.len()) as f64;
        let is_limited = stock.config().limit.is_some() && values < all.values;
        if is_limited { all.times(values / all.values) } else { Reading { values, ..all } }
    });
    let can_cache = stock.is_none_or(|stock| stock.own_reader().is_none());
    Ok(Some(reading.cached(settings.cached_bytes(rows, &plan.schema()).filter(|_| can_cache))))
}

/// The GPU's scan for `plan`, if that reads a table in memory whose columns fit the cache. Its first batch
/// ends a trial, so it must have the rows that the trial waits for.
pub fn of_memory(plan: &Plan, settings: &Settings) -> Result<Option<MemoryScan>> {
    let Some(scan) = settings.cache.and_then(|_| MemoryScan::replacing(plan)) else {
        return Ok(None);
    };
    let rows = Size::of(plan)?.estimate.unwrap_or(0);
    let pays = match &settings.decision {
        Some(Decision::Trial { break_even, .. }) => rows as f64 >= break_even.rows,
        _ => true,
    };
    Ok((pays && settings.cached_bytes(rows, &plan.schema()).is_some()).then_some(scan))
}

/// Why the stock scan should stay.
pub fn objection(stock: &StockScan) -> Option<&'static str> {
    let can_evaluate =
        |plan: &Plan| plan.children().is_empty() || Evaluate::replacing(plan).is_some();
    let is_for_cpu = |top: Plan| top.exists(|plan| Ok(!can_evaluate(plan))).unwrap_or(true);
    if stock.is_encrypted() {
        Some("the files are encrypted")
    } else if with_row_filter_above(stock).map_or(true, |apart| apart.is_some_and(is_for_cpu)) {
        Some(
            "the scan filters rows as it decodes them, and the GPU cannot evaluate all that it does",
        )
    } else {
        None
    }
}

/// If `stock` filters rows as it decodes them: the same, but for any limit, as a scan of plain columns, a
/// filter and a projection.
pub fn with_row_filter_above(stock: &StockScan) -> Result<Option<Plan>> {
    let Some(predicate) = stock.row_filter() else { return Ok(None) };
    let table = stock.source().table_schema().table_schema();
    let predicate = reassign_expr_columns(predicate, table)?;
    let outputs = columns_read(stock.projection().iter().map(|item| &item.expr));
    let read = columns_read(stock.projection().iter().map(|item| &item.expr).chain([&predicate]));
    let position = |columns: &[usize], column| columns.partition_point(|it| *it < column);

    let scanned = ProjectionExprs::from_indices(&read, table).as_ref().to_vec();
    let scan = Arc::new(stock.without_row_filter().with_projection(scanned)?.0);
    let picked = outputs.iter().map(|column| position(&read, *column)).collect();
    let filter = FilterExecBuilder::new(renumber(&predicate, |it| position(&read, it))?, scan);
    let filter = Arc::new(filter.apply_projection(Some(picked))?.build()?);
    let columns = stock.projection().iter().map(|item| {
        Ok(ProjectionExpr::new(renumber(&item.expr, |it| position(&outputs, it))?, &item.alias))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    Ok(Some(Arc::new(ProjectionExec::try_new_with_schema_metadata(
        columns,
        filter,
        &stock.0.schema(),
    )?)))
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
