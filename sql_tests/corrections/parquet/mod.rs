//! Parquet statistics and Bloom filters that are trusted for more than they say.
