//! An operator that passes its input's rows on, and withholds from the optimizer some of what the
//! input claims about them.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Constraints;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::physical_expr::equivalence::{EquivalenceClass, EquivalenceGroup};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use serde::{Deserialize, Serialize};

use crate::corrections::passes_rows_through;
use crate::corrections::rules::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Forget {
    /// The operator only keeps sorts from being moved across it.
    Nothing,
    UniqueKeys,
    /// Orderings, constants and equal columns, as well as unique keys.
    Everything,
    AllButEqualColumns,
}

#[derive(Debug)]
pub struct ForgetExec {
    pub input: Plan,
    pub forgets: Forget,
    properties: Arc<PlanProperties>,
}

impl ForgetExec {
    pub fn over(input: Plan, forgets: Forget) -> Plan {
        let mut properties = PlanProperties::clone(input.properties());
        match forgets {
            Forget::Nothing => {}
            Forget::UniqueKeys => properties.set_constraints(Constraints::default()),
            Forget::Everything => {
                properties.set_eq_properties(EquivalenceProperties::new(input.schema()));
            }
            Forget::AllButEqualColumns => properties.set_eq_properties(equal_columns(&input)),
        }
        Arc::new(ForgetExec { input, forgets, properties: Arc::new(properties) })
    }
}

fn equal_columns(plan: &Plan) -> EquivalenceProperties {
    let classes = plan.properties().eq_properties.eq_group().iter();
    let columns = classes
        .map(|class| EquivalenceClass::new(class.iter().filter(|it| it.is::<Column>()).cloned()));
    let mut known = EquivalenceProperties::new(plan.schema());
    known.add_equivalence_group(EquivalenceGroup::new(columns)).expect("it has no orderings");
    known
}

impl DisplayAs for ForgetExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let forgotten = match self.forgets {
            Forget::Nothing => "nothing",
            Forget::UniqueKeys => "unique keys",
            Forget::Everything => "orderings, constants and equal columns",
            Forget::AllButEqualColumns => "orderings and constants",
        };
        match format {
            DisplayFormatType::TreeRender => writeln!(f, "{forgotten}"),
            _ => write!(f, "ForgetExec: {forgotten}"),
        }
    }
}

// `maintains_input_order` keeps its default of false. Otherwise DataFusion would push a sort below
// this operator, and drop it there on the strength of the withheld claims.
impl ExecutionPlan for ForgetExec {
    fn name(&self) -> &str {
        "ForgetExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(ForgetExec::over(children.swap_remove(0), self.forgets))
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        // The input expects a projection that stands directly on it.
        let below = ProjectionExec::try_new(projection.expr().to_vec(), Arc::clone(&self.input))?;
        let swapped = self.input.try_swapping_with_projection(&below)?;
        Ok(swapped.map(|input| ForgetExec::over(input, self.forgets)))
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        FilterDescription::from_children(filters, &self.children())
    }

    fn supports_limit_pushdown(&self) -> bool {
        true
    }

    passes_rows_through!();
}
