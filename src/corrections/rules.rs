//! Makes optimizer rules of plain functions, and puts them among DataFusion's own.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

pub type Plan = Arc<dyn ExecutionPlan>;

/// Where a rule goes, by the name of one of DataFusion's. A session that lacks the named rule also
/// lacks its fault, and does not get the correction.
#[derive(Clone, Copy)]
pub enum Position {
    First,
    Last,
    Before(&'static str),
    After(&'static str),
}

impl Position {
    /// Inserts `rule` at this position, beside each rule of the name if there are several.
    fn insert<R: ?Sized>(self, rules: &mut Vec<Arc<R>>, rule: Arc<R>, name_of: fn(&R) -> &str) {
        let (name, step) = match self {
            Position::First => return rules.insert(0, rule),
            Position::Last => return rules.push(rule),
            Position::Before(name) => (name, 0),
            Position::After(name) => (name, 1),
        };
        for index in (0..rules.len()).rev() {
            if name_of(&rules[index]) == name {
                rules.insert(index + step, Arc::clone(&rule));
            }
        }
    }
}

/// A named rewrite of one node of a logical plan. It is applied from the leaves up, subqueries
/// included.
#[derive(Debug)]
pub struct LogicalRule(
    pub &'static str,
    pub fn(LogicalPlan, &ConfigOptions) -> Result<Transformed<LogicalPlan>>,
);

impl LogicalRule {
    /// The analyzer runs once for each query, and its rules may change a plan's schema.
    pub fn add_to_analyzer(self, builder: &mut SessionStateBuilder, position: Position) {
        let rules = &mut builder.analyzer().get_or_insert_default().rules;
        position.insert(rules, Arc::new(self), |rule| rule.name());
    }

    /// The optimizer runs its rules in several passes, so this rule will meet its own output.
    pub fn add_to_optimizer(self, builder: &mut SessionStateBuilder, position: Position) {
        let rules = &mut builder.optimizer().get_or_insert_default().rules;
        position.insert(rules, Arc::new(self), |rule| rule.name());
    }
}

impl AnalyzerRule for LogicalRule {
    fn name(&self) -> &str {
        self.0
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| self.1(node, config)).data()
    }
}

impl OptimizerRule for LogicalRule {
    fn name(&self) -> &str {
        self.0
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        self.1(plan, &config.options())
    }
}

/// A named rewrite of a whole physical plan.
#[derive(Debug)]
pub struct PhysicalRule(pub &'static str, pub fn(Plan, &ConfigOptions) -> Result<Plan>);

impl PhysicalRule {
    pub fn add(self, builder: &mut SessionStateBuilder, position: Position) {
        let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
        position.insert(rules, Arc::new(self), |rule| rule.name());
    }

    /// Takes the place of DataFusion's rule of the same name, each time that it runs.
    pub fn replace(self, builder: &mut SessionStateBuilder) {
        let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
        for rule in rules.iter_mut().filter(|rule| rule.name() == self.0) {
            *rule = Arc::new(PhysicalRule(self.0, self.1));
        }
    }
}

impl PhysicalOptimizerRule for PhysicalRule {
    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        self.1(plan, config)
    }
}
