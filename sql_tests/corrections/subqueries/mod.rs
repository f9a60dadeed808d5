//! Subqueries and set operations that lose nulls, counts or correlation.
