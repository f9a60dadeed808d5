//! Orderings and limits that the optimizer wrongly assumes or pushes down.
