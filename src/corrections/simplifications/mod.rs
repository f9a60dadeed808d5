//! Simplifications and other logical rules that change a query's answer.

mod arithmetic_identities;
mod case_branches;
mod case_nullability;
mod casts;
mod date_trunc;
mod dictionary_views;
mod distant_timestamps;
mod filter_pushdown;
mod function_shortcuts;
mod guards;
mod in_lists;
mod lossy_casts;
mod mend;
mod merged_dictionaries;
mod null_equal_joins;
mod regex_patterns;
mod row_changes;
mod signed_zero;
mod unions_to_filter;
mod unused_values;
mod verbatim;
mod volatile_operands;
mod wide_decimals;

use datafusion::execution::SessionStateBuilder;

pub use self::case_nullability::NeverNull;
pub use self::date_trunc::DateTrunc;
#[cfg(feature = "cluster")]
pub use self::guards::Guarded;
pub use self::guards::{can_fail, unguarded};
use self::mend::{Mend, mend_expressions};
pub use self::merged_dictionaries::Repack;
pub use self::verbatim::Verbatim;
use crate::corrections::rules::{LogicalRule, Position};

/// What is done to each expression before DataFusion simplifies it.
const MENDS: &[Mend] = &[
    signed_zero::mend,
    arithmetic_identities::mend,
    case_branches::mend,
    date_trunc::mend,
    merged_dictionaries::mend,
    dictionary_views::mend,
    distant_timestamps::mend,
    function_shortcuts::mend,
    in_lists::mend,
    lossy_casts::mend,
    regex_patterns::mend,
    unused_values::mend,
    wide_decimals::mend,
    verbatim::unnest,
];

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("guard_simplifications", |plan, _| mend_expressions(plan, MENDS))
        .add_to_optimizer(builder, Position::Before("simplify_expressions"));
    // The planner of `case_nullability` must see the guards, so that of `guards` has to wrap it.
    case_nullability::install(builder);
    date_trunc::install(builder);
    filter_pushdown::install(builder);
    guards::install(builder);
    null_equal_joins::install(builder);
    row_changes::install(builder);
    signed_zero::install(builder);
    unions_to_filter::install(builder);
    volatile_operands::install(builder);
}
