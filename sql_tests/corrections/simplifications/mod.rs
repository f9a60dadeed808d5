//! Simplifications and scalar functions that change an expression's value.
