//! Gives a result's strings and binaries offsets in place of views.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;

use super::{Expr, GpuExec, Plan};
use crate::columns::{batch_of, convert, schema_without_views};

/// A GPU operator right below this one lays the offsets out as it downloads its rows. Any other batch is
/// cast on the host. It claims no order, so it belongs only in a plan that has been optimized.
#[derive(Debug)]
pub struct ExpandViewsExec {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl ExpandViewsExec {
    pub fn plan(input: Plan) -> Plan {
        let schema = EquivalenceProperties::new(Arc::new(schema_without_views(&input.schema())));
        let properties = PlanProperties::clone(input.properties()).with_eq_properties(schema);
        Arc::new(ExpandViewsExec { input, properties: Arc::new(properties) })
    }
}

impl DisplayAs for ExpandViewsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for ExpandViewsExec {
    fn name(&self) -> &str {
        "ExpandViewsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(children.swap_remove(0)))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = match self.input.downcast_ref::<GpuExec>() {
            Some(exec) => exec.expanding_views().execute(partition, context)?,
            None => self.input.execute(partition, context)?,
        };
        let schema = self.schema();
        let expand = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            let columns = columns.iter().zip(schema.fields());
            let columns = columns.map(|(column, field)| convert(column, field.data_type()));
            Ok(batch_of(&schema, rows, columns.collect::<Result<_, _>>()?)?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map(expand))))
    }
}
