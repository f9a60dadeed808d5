//! Corrections: the smallest changes that make DataFusion's answers SQL's, under every placement.
//!
//! Each file mends one kind of fault, and names the upstream report where there is one. A file of
//! the same name under `sql_tests/corrections/` holds the right answers, and also checks that plain
//! DataFusion still misses them. When an upgrade makes that check fail, both files can be deleted.
//!
//! A correction replaces only DataFusion's own rules and functions, never the embedder's.

mod aggregates;
mod cast_keys;
mod categories;
mod computed_keys;
mod joined_dictionaries;
mod orderings;
mod parquet;
mod pass_through;
mod rules;
mod simplifications;
mod subqueries;
#[cfg(feature = "connection")]
pub mod syntax;
pub mod windows;

use datafusion::execution::SessionStateBuilder;

pub use self::aggregates::{bivariate_named, corrected_aggregate};
pub use self::joined_dictionaries::correct_cpu_joins;
pub use self::orderings::{Forget, ForgetExec, Opaque, correct_cpu_sorts};
#[cfg(feature = "cluster")]
pub use self::parquet::correct_scans;
pub use self::parquet::trustworthy;
pub(crate) use self::pass_through::passes_rows_through;
#[cfg(feature = "cluster")]
pub use self::simplifications::Guarded;
pub use self::simplifications::{DateTrunc, NeverNull, Repack, Verbatim, unguarded};

/// Adds every correction to a session that has none of them yet.
pub fn install(builder: &mut SessionStateBuilder) {
    subqueries::install(builder);
    simplifications::install(builder);
    aggregates::install(builder);
    orderings::install(builder);
    // No later rule may wrap the argument that reveals a window's FILTER.
    windows::install(builder);
    parquet::install(builder);
    categories::install(builder);
}
