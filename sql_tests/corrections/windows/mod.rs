//! Window frames and window functions.
