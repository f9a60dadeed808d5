//! The one call that installs everything.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use super::rules::GpuRule;
use super::{GpuOptions, bfs, read_ahead};
use crate::{corrections, functions, writer};

pub type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// Adds [`with_gpu`](Self::with_gpu) to DataFusion's [`SessionStateBuilder`].
pub trait SessionStateBuilderExt: sealed::Sealed {
    /// Lets the session's queries run on the GPU, corrects DataFusion's known wrong answers, and adds
    /// the `gpu.` options ([`GpuOptions`]) and the table function `bfs`. It also adds the aggregates
    /// `percentile_disc`, `mode`, `max_by`, `min_by`, `arg_max` and `arg_min`, where their names are free.
    ///
    /// Call it last. It keeps the rules and options that are there, but a later `with_config`,
    /// `with_query_planner` or `with_physical_optimizer_rules` would replace its own. The GPU is not touched until a query
    /// needs it, and without one the session runs on the CPU.
    ///
    /// ```
    /// use datafusion::execution::SessionStateBuilder;
    /// use datafusion::prelude::SessionContext;
    /// use sortie::SessionStateBuilderExt;
    ///
    /// let state = SessionStateBuilder::new().with_default_features().with_gpu().build();
    /// let context = SessionContext::new_with_state(state);
    /// assert!(context.copied_config().options().extensions.get::<sortie::GpuOptions>().is_some());
    /// ```
    #[must_use]
    fn with_gpu(self) -> Self;
}

impl SessionStateBuilderExt for SessionStateBuilder {
    fn with_gpu(mut self) -> Self {
        let extensions = &mut self.config().get_or_insert_default().options_mut().extensions;
        if extensions.get::<GpuOptions>().is_none() {
            extensions.insert(GpuOptions::default());
        }
        functions::install(&mut self);
        let functions = self.table_functions().get_or_insert_default();
        functions.entry("bfs".to_string()).or_insert_with(|| Arc::new(bfs::function()));
        let position = |rules: &[Rule], names: &[&str]| {
            rules.iter().position(|rule| names.contains(&rule.name()))
        };
        let rules = &self.physical_optimizers().get_or_insert_default().rules;
        if position(rules, &[GpuRule::Late.name()]).is_some() {
            return self;
        }
        read_ahead::install(&mut self);
        corrections::install(&mut self);
        writer::install(&mut self);
        let rules = &mut self.physical_optimizers().get_or_insert_default().rules;
        // With no rule after it that enforces requirements, a GPU window could break the plan.
        if let Some(early) = position(rules, &["WindowTopN", "EnsureRequirements"]) {
            rules.insert(early, Arc::new(GpuRule::Early));
        }
        let late = position(rules, &["SanityCheckPlan"]).unwrap_or(rules.len());
        rules.insert(late, Arc::new(GpuRule::Late));
        self
    }
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::SessionStateBuilder {}
}
