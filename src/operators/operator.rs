//! What each GPU operator tells [`GpuExec`](super::GpuExec), which makes an `ExecutionPlan` of it.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::{Statistics, internal_err};
use datafusion::error::Result;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayFormatType, PlanProperties, StatisticsArgs};

use super::Plan;
use super::driver::{BatchStream, Driver, Input};
use crate::exec::SinkPlan;

pub type Operator = Arc<dyn GpuOperator>;

/// How an operator takes part in a region, a subtree whose rows stay on the device.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// The operator gives device batches as it goes, from files or from its inputs.
    Streaming,
    /// The operator takes all rows before it gives any. Each region grows from such a sink.
    Sink {
        plan: &'a SinkPlan,
        /// This is false if the sink needs values of its input that only the CPU can compute.
        takes_device_batches: bool,
    },
    /// The operator takes all rows of its first input, and then streams its second. A region grows from both.
    Join,
    /// The operator takes all rows, in their order, and gives only their count. A region grows from it too.
    Write,
    /// The operator is in no region: its rows come from the host and return there.
    Apart,
}

pub trait GpuOperator: Any + Send + Sync {
    fn name(&self) -> &'static str;

    fn role(&self) -> Role<'_>;

    /// A stock operator over the same inputs. Its expressions and limit are this operator's, and by
    /// default its properties and statistics too.
    fn stock(&self) -> &Plan;

    /// This operator over new inputs, which its stock operator must have too.
    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator>;

    /// What follows the name in EXPLAIN.
    fn details(&self, format: DisplayFormatType) -> Vec<String>;

    /// The rows of the `driver`'s partition. Nothing happens until they are polled.
    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream>;

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stock().properties()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.stock().cardinality_effect()
    }

    fn statistics(
        &self,
        inputs: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.stock().statistics_from_inputs(inputs, arguments)
    }

    /// The metrics that the operator keeps itself, beside those of the driver.
    fn metrics(&self) -> MetricsSet {
        MetricsSet::new()
    }

    /// This operator for another run of a recursive query, if it keeps anything from the last.
    fn reset(&self) -> Result<Option<Operator>> {
        Ok(None)
    }

    /// Whether the operator implements [`Self::with_columns`].
    fn can_drop_columns(&self) -> bool {
        false
    }

    /// This operator with only these `columns` in its result.
    fn with_columns(&self, _columns: &[usize]) -> Result<Operator> {
        internal_err!("{} cannot drop columns", self.name())
    }
}
