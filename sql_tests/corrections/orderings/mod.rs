//! Orderings and limits that the optimizer wrongly assumes or pushes down.

corrected!(orderings: derived_properties, false_keys, monotonic_expressions, narrow_dictionaries, nested_limits, top_k_bounds, unrecognized_keys, volatile_keys);
