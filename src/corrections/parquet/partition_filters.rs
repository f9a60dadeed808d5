//! For `c = 'R&D'`, a `ListingTable` lists only the folder `c=R&D/`, and misses `c=R%26D/`. For
//! `month = 7` it misses `month=07/`.
//!
//! Here such a filter is hidden from the listing, and still prunes the files that are listed.

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::listing::ListingTable;
use datafusion::logical_expr::Expr;

pub fn correct(filters: &[Expr], table: &dyn TableProvider) -> Vec<Expr> {
    let listing = table.downcast_ref::<ListingTable>();
    let keys = listing.map_or(&[][..], |table| &table.options().table_partition_cols);
    let correct = |filter: &Expr| {
        let is_key = |name: &str| keys.iter().any(|(key, _)| key == name);
        let is_of_keys = filter.column_refs().iter().any(|column| is_key(&column.name));
        let may_miss = is_of_keys && filter.exists(|it| Ok(has_spellings(it))).unwrap_or(true);
        if may_miss { filter.clone().is_true() } else { filter.clone() }
    };
    filters.iter().map(correct).collect()
}

/// Whether `expr` is a value whose folder writers name in several ways.
fn has_spellings(expr: &Expr) -> bool {
    let is_plain =
        |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    expr.as_literal().is_some_and(|value| !value.try_as_str().flatten().is_some_and(is_plain))
}
