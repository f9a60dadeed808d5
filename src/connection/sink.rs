//! A file is replaced only by a whole result. DataFusion's writers complete their files even after
//! a failure, and would put one of the rows so far in the place of the old one.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};

use super::gate::Gate;
use crate::operators::Plan;

#[derive(Debug)]
pub struct GuardSinks;

impl PhysicalOptimizerRule for GuardSinks {
    fn name(&self) -> &str {
        "GuardSinks"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let guard = |plan: Plan| {
            let Some(stock) = plan.downcast_ref::<DataSinkExec>() else {
                return Ok(Transformed::no(plan));
            };
            let (input, sink) = (Arc::clone(stock.input()), Arc::new(Guarded(stock.clone())));
            let guarded = DataSinkExec::new(input, sink, stock.sort_order().clone());
            Ok(Transformed::yes(Arc::new(guarded) as Plan))
        };
        plan.transform_up(guard).data()
    }
}

/// Holds the whole operator, which lends its sink but does not give it away.
#[derive(Debug)]
struct Guarded(DataSinkExec);

impl DisplayAs for Guarded {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.sink().fmt_as(format, f)
    }
}

#[async_trait]
impl DataSink for Guarded {
    fn schema(&self) -> &SchemaRef {
        self.0.sink().schema()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.0.sink().metrics()
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let gate = Gate::open();
        let mut environment = RuntimeEnv::clone(&context.runtime_env());
        environment.object_store_registry =
            Arc::new(gate.before(environment.object_store_registry));
        let context = TaskContext::default().with_session_config(context.session_config().clone());
        let context = Arc::new(context.with_runtime(Arc::new(environment)));

        let written = self.0.sink().write_all(rows, &context).await;
        match written {
            Ok(_) => gate.complete_all().await?,
            Err(_) => gate.abort_all().await,
        }
        written
    }
}
