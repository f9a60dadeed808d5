//! Aggregate functions whose arithmetic or ordering is wrong.
