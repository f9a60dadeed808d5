//! Aggregate functions whose arithmetic or ordering is wrong.

mod totals;

corrected!(
    aggregates: cancelled_correlation,
    distinct_bit_xor,
    distinct_pairs,
    extremes_dynamic_filter,
    filtered_arguments,
    float_extremes, nested_extremes,
    huge_variance,
    idle_order,
    linear_sums,
    lone_variance,
    mean_overflow,
    quantiles,
    repeated_keys,
    reversed_distinct,
    signed_zero_groups,
    sum_overflow,
    sums_beside_distinct,
    top_groups,
);
