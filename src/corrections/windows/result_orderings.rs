//! DataFusion takes a running `min`, `max` or `count` as sorted, and drops an ORDER BY of it. It
//! puts the nulls at the wrong end, though, and also takes some sliding results as sorted that are
//! not: a `count(*)` of the last few rows, say, in each of several partitions. DataFusion 56 does
//! the same.

use datafusion::arrow::compute::SortOptions;
use datafusion::logical_expr::{SetMonotonicity, WindowFrameBound};

use super::call::{Kind, StandIn};

/// The order of the results within a partition, if they have one.
pub fn order_of(function: &StandIn) -> Option<SortOptions> {
    let StandIn { kind: Kind::Aggregate(aggregate), call, frame, result, .. } = function else {
        return None;
    };
    if function.moves_back || result.data_type().is_nested() {
        return None;
    }
    let (grows, moving_bound) = match (&frame.start_bound, &frame.end_bound) {
        (start, end) if start.is_unbounded() => (true, end),
        (start, end) if end.is_unbounded() => (false, start),
        _ => return None,
    };
    let descending = match aggregate.set_monotonicity() {
        SetMonotonicity::Increasing => !grows,
        SetMonotonicity::Decreasing => grows,
        SetMonotonicity::NotMonotonic => return None,
    };
    let always_has_a_value = *moving_bound == WindowFrameBound::CurrentRow
        && call.filter.is_none()
        && call.arguments.iter().all(|value| matches!(value.nullable(&function.input), Ok(false)));
    // The nulls are where the frames are smallest. With none, the default of ORDER BY is as true.
    let has_nulls = result.is_nullable() && !always_has_a_value;
    Some(SortOptions { descending, nulls_first: if has_nulls { grows } else { descending } })
}
