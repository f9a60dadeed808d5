//! What a plan's statistics say of its rows.

use datafusion::error::Result;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};

use super::Plan;

#[derive(Clone, Copy)]
pub struct Size {
    /// After a filter or a join, it may be wrong by any factor.
    pub estimate: Option<usize>,
    pub is_exact: bool,
    /// What it cannot exceed.
    pub most: Option<usize>,
}

impl Size {
    /// That of one of so many partitions, which need not be equal.
    pub fn shared_by(self, parts: usize) -> Size {
        Size {
            estimate: self.estimate.map(|rows| rows / parts),
            is_exact: self.is_exact && parts == 1,
            ..self
        }
    }

    pub fn of(plan: &Plan) -> Result<Size> {
        let statistics = StatisticsContext::new();
        let rows_of = |plan: &Plan| {
            statistics.compute(plan.as_ref(), &StatisticsArgs::new()).map(|all| all.num_rows)
        };
        let rows = rows_of(plan)?;
        let (mut below, mut most) = (plan, None);
        loop {
            let exact = rows_of(below)?;
            let exact = exact.get_value().filter(|_| exact.is_exact() == Some(true));
            most = most.into_iter().chain(exact.copied()).min();
            match (&below.children()[..], below.cardinality_effect()) {
                ([input], CardinalityEffect::Equal | CardinalityEffect::LowerEqual)
                    if exact.is_none() =>
                {
                    below = input;
                }
                _ => break,
            }
        }
        Ok(Size {
            estimate: rows.get_value().copied(),
            is_exact: rows.is_exact() == Some(true),
            most,
        })
    }
}
