//! Whether the operators above a node of an optimized plan rely on its partitioning or on its order. A GPU
//! join or GROUP BY keeps neither.

use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::InterleaveExec;
use datafusion::physical_plan::{Distribution, ExecutionPlanProperties};

use crate::operators::Plan;

#[derive(Clone, Copy, Default)]
pub struct Needs {
    partitions: bool,
    order: bool,
}

impl Needs {
    /// The next stage deals out or gathers this one's rows, however they are partitioned.
    pub fn of_stage() -> Needs {
        Needs { partitions: false, order: true }
    }

    pub fn allow_replacing(self, plan: &Plan) -> bool {
        let loses_order = self.order && plan.output_ordering().is_some();
        !self.partitions && !loses_order
    }

    /// What is needed of the input `index` of `plan`, if `self` is what is needed of `plan`.
    pub fn below(self, plan: &Plan, index: usize) -> Needs {
        let required = plan.input_distribution_requirements().into_per_child().swap_remove(index);
        let uses_partitions = !matches!(required, Distribution::UnspecifiedDistribution)
            || plan.is::<InterleaveExec>();
        let redistributes = plan.is::<RepartitionExec>()
            || plan.is::<CoalescePartitionsExec>()
            || plan.is::<SortPreservingMergeExec>();
        // A limit takes the first rows of whatever order they have.
        let uses_order = plan.required_input_ordering()[index].is_some() || plan.fetch().is_some();
        let passes_order = plan.output_ordering().is_some() && !plan.is::<SortExec>();
        Needs {
            partitions: uses_partitions || (self.partitions && !redistributes),
            order: uses_order || (self.order && passes_order),
        }
    }
}
