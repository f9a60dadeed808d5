//! The GPU operators. Each implements [`GpuOperator`](operator::GpuOperator), runs as a [`GpuExec`],
//! and leaves its threads, metrics and fallback to the [`driver`].

mod array_sort;
mod bfs;
mod chart;
mod decision;
mod driver;
#[cfg(feature = "connection")]
mod expand_views;
#[cfg(feature = "connection")]
mod export;
mod expressions;
mod gpu_exec;
mod group_by;
mod join;
mod limit;
mod memory;
mod on_cpu;
mod operator;
mod parquet;
#[cfg(feature = "cluster")]
mod partitioner;
mod segmented;
mod settings;
mod sort;
mod stock_plans;
mod timeline;
mod top_k;
mod union;
mod unnest;
mod write;

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::ExecutionPlan;

pub use self::array_sort::ArraySort;
pub use self::bfs::{Bfs, BfsExec};
pub use self::decision::Decision;
#[cfg(any(feature = "cluster", feature = "connection"))]
pub use self::driver::query_threads;
#[cfg(feature = "connection")]
pub use self::expand_views::ExpandViewsExec;
#[cfg(feature = "connection")]
pub use self::export::{DeviceColumn, export};
pub use self::expressions::Evaluate;
pub use self::gpu_exec::GpuExec;
pub use self::group_by::{GroupBy, as_whole_groups};
pub use self::join::{Join, is_stock_join};
pub use self::limit::Limit;
pub use self::memory::MemoryScan;
pub use self::on_cpu::OnCpuExec;
pub use self::operator::{Operator, Role};
pub use self::parquet::{ParquetScan, ReadAhead, ScanPolicy, StockScan};
#[cfg(feature = "cluster")]
pub use self::partitioner::{Partitioner, Pieces};
pub use self::segmented::{Call, Callee, Query, Segments, Shape};
pub use self::settings::{Settings, note_loss, note_lost_speedup, refusal};
pub use self::sort::Sort;
pub use self::timeline::Timeline;
pub use self::top_k::TopK;
pub use self::union::Union;
pub use self::unnest::Unnest;
pub use self::write::Write;

pub type Expr = Arc<dyn PhysicalExpr>;
pub type Plan = Arc<dyn ExecutionPlan>;

pub fn column_at(schema: &Schema, index: usize) -> Expr {
    Arc::new(Column::new(schema.field(index).name(), index))
}

/// The columns that `exprs` read, in ascending order.
pub fn columns_read<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<usize> {
    let columns = exprs.into_iter().flat_map(collect_columns).map(|column| column.index());
    columns.collect::<BTreeSet<_>>().into_iter().collect()
}

/// The columns that `exprs` are, up to the first that is more than a column.
fn leading_columns<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<usize> {
    exprs.into_iter().map_while(|expr| expr.downcast_ref().map(Column::index)).collect()
}

/// `expr` with each column at the position that `new_index` gives for its own.
pub fn renumber(expr: &Expr, new_index: impl Fn(usize) -> usize) -> Result<Expr> {
    replace_columns(expr, |column| Arc::new(Column::new(column.name(), new_index(column.index()))))
}

pub fn replace_columns(expr: &Expr, replacement: impl Fn(&Column) -> Expr) -> Result<Expr> {
    let visit = |part: Expr| {
        let replaced = part.downcast_ref().map(&replacement);
        Ok(replaced.map_or(Transformed::no(part), Transformed::yes))
    };
    Arc::clone(expr).transform_up(visit).data()
}
