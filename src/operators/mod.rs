//! The `ExecutionPlan`s, and the way back to the CPU.

mod array_sort;
mod bfs;
mod chart;
mod chunks;
mod decision;
mod expressions;
mod fallback;
mod host;
mod load;
mod metrics;
mod on_cpu;
mod operator;
mod parquet;
mod run;
mod segmented;
mod settings;
mod sort;
mod start;
mod tasks;
mod timeline;
mod top_k_filter;
mod trial;

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;

pub use array_sort::GpuArraySortExec;
pub use bfs::BfsExec;
pub use chunks::{is_round_robin, passes_chunks, takes_chunks};
pub use decision::{Decision, note_lost_speedup};
pub use expressions::EvaluateExec;
pub use on_cpu::OnCpuExec;
pub use operator::{forecast_of, settings_of};
pub use parquet::{ParquetScan as GpuParquetExec, ScanPolicy, StockScan, TopK};
pub use segmented::{Call, Callee, Query, SegmentedExec, Shape};
pub use settings::{Settings, refusal};
pub use sort::GpuSortExec;
#[cfg(any(feature = "cluster", feature = "connection"))]
pub use tasks::query_threads;
pub use timeline::Timeline;

pub type Expr = Arc<dyn PhysicalExpr>;
pub type Plan = Arc<dyn ExecutionPlan>;

pub fn column_at(schema: &Schema, index: usize) -> Expr {
    Arc::new(Column::new(schema.field(index).name(), index))
}
