//! What the small plan nodes of a cluster have in common.

use std::fmt;
use std::iter::successors;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::internal_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
    replace_children_if_necessary,
};

use crate::operators::{Expr, Plan};

/// What one kind of [`Node`] does.
pub trait Role: Send + Sync + Sized + 'static {
    fn name(&self) -> &str;

    /// What EXPLAIN prints after the name.
    fn details(&self) -> &str {
        ""
    }

    /// Children to show that are not inputs.
    fn shown(&self) -> Option<&[Plan]> {
        None
    }

    fn metrics(&self) -> Option<MetricsSet> {
        None
    }

    fn execute(
        _node: &Node<Self>,
        _partition: usize,
        _context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        internal_err!("a node that only stands for another was executed")
    }
}

/// It asks nothing of its inputs, and keeps its properties whatever becomes of them.
pub struct Node<R> {
    pub role: Arc<R>,
    pub inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl<R: Role> Node<R> {
    /// With so many partitions, and no claim about their rows.
    pub fn plain(schema: SchemaRef, partitions: usize, role: R, inputs: Vec<Plan>) -> Plan {
        let (known, partitions) =
            (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(partitions));
        let properties =
            PlanProperties::new(known, partitions, EmissionType::Final, Boundedness::Bounded);
        Arc::new(Node { role: Arc::new(role), inputs, properties: Arc::new(properties) })
    }

    /// With the properties of `model`.
    pub fn like(model: &Plan, role: R, inputs: Vec<Plan>) -> Plan {
        Arc::new(Node { role: Arc::new(role), inputs, properties: Arc::clone(model.properties()) })
    }
}

impl<R: Role> fmt::Debug for Node<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.inputs).finish()
    }
}

impl<R: Role> DisplayAs for Node<R> {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match (format, self.role.details()) {
            (DisplayFormatType::TreeRender, details) => writeln!(f, "{details}"),
            (_, "") => f.write_str(self.name()),
            (_, details) => write!(f, "{}: {details}", self.name()),
        }
    }
}

impl<R: Role> ExecutionPlan for Node<R> {
    fn name(&self) -> &str {
        self.role.name()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.role.metrics()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.role.shown().unwrap_or(&self.inputs).iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children().len()]
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        let (role, properties) = (Arc::clone(&self.role), Arc::clone(&self.properties));
        Ok(Arc::new(Node { role, inputs, properties }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, part: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        R::execute(self, part, context)
    }
}

/// From the top down, as long as there is a first child.
pub fn chain(top: &Plan) -> impl Iterator<Item = &Plan> {
    successors(Some(top), |plan| plan.children().first().copied())
}

/// The chain from `top` down to `old`, with `new` in its place.
pub fn graft(top: &Plan, old: &Plan, new: Plan) -> Result<Plan> {
    if Arc::ptr_eq(top, old) {
        return Ok(new);
    }
    replace_children_if_necessary(Arc::clone(top), vec![graft(top.children()[0], old, new)?])
}
