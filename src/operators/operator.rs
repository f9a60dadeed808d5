//! What the GPU operators have in common, for all their partitions.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::error::Result;
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use parking_lot::Mutex;

use super::metrics::GpuMetrics;
use super::top_k_filter::TopKFilter;
use super::{BfsExec, Decision, Expr, GpuSortExec, Plan, SegmentedExec, Settings, refusal};
use crate::error::Error;
use crate::exec::{Forecast, SinkPlan};

/// Clones share the metrics.
#[derive(Clone)]
pub struct Operator {
    pub name: &'static str,
    pub plan: Arc<SinkPlan>,
    pub settings: Settings,
    /// The values of the plan's keys.
    pub keys: Vec<Expr>,
    pub filter: Option<Arc<TopKFilter>>,
    /// Whether the device can make the plan's columns from those of the input.
    pub takes_chunks: bool,
    pub metrics: ExecutionPlanMetricsSet,
    /// Why it moved to the CPU while it ran.
    pub fell_back: Arc<OnceLock<String>>,
    /// For the last shard that it finished.
    pub forecast: Arc<Mutex<Option<Forecast>>>,
}

fn operator_of(plan: &Plan) -> Option<&Operator> {
    let sort = plan.downcast_ref().map(|sort: &GpuSortExec| &sort.operator);
    sort.or(plan.downcast_ref().map(|segmented: &SegmentedExec| &segmented.operator))
        .or(plan.downcast_ref().and_then(|search: &BfsExec| search.operator.as_ref()))
}

/// `None` unless `plan` is a GPU sort, window, GROUP BY or search.
pub fn settings_of(plan: &Plan) -> Option<&Settings> {
    operator_of(plan).map(|operator| &operator.settings)
}

/// `None` unless `plan` is a GPU sort, window, GROUP BY or search that has run there.
pub fn forecast_of(plan: &Plan) -> Option<Forecast> {
    operator_of(plan)?.forecast.lock().clone()
}

impl Operator {
    pub fn new(name: &'static str, plan: SinkPlan, settings: Settings) -> Operator {
        let (metrics, fell_back, forecast) = Default::default();
        Operator {
            name,
            plan: Arc::new(plan),
            settings,
            keys: Vec::new(),
            filter: None,
            takes_chunks: true,
            metrics,
            fell_back,
            forecast,
        }
    }

    /// Writes the operator's line of EXPLAIN.
    pub fn describe(
        &self,
        details: impl IntoIterator<Item = Option<String>>,
        format: DisplayFormatType,
        f: &mut fmt::Formatter,
    ) -> fmt::Result {
        let fell_back = self.fell_back.get().map(|reason| format!("moved_to_cpu=[{reason}]"));
        let decision = self.settings.decision.as_ref().map(Decision::to_string);
        write_line(self.name, details.into_iter().chain([decision, fell_back]), format, f)
    }

    /// Reports a move to the CPU, or refuses it if the GPU is required.
    pub fn leave_gpu(&self, reason: &Error, metrics: &GpuMetrics) -> Result<()> {
        if self.settings.required {
            return Err(refusal(self.name, reason));
        }
        metrics.cpu_fallbacks.add(1);
        if self.fell_back.set(reason.to_string()).is_ok() {
            log::warn!("{} moved to the CPU: {reason}", self.name);
        }
        Ok(())
    }
}

/// Writes a line of EXPLAIN.
pub fn write_line(
    name: &str,
    details: impl IntoIterator<Item = Option<String>>,
    format: DisplayFormatType,
    f: &mut fmt::Formatter,
) -> fmt::Result {
    let details: Vec<_> = details.into_iter().flatten().collect();
    match format {
        DisplayFormatType::TreeRender => writeln!(f, "{}", details.join("\n")),
        _ => write!(f, "{name}: {}", details.join(", ")),
    }
}
