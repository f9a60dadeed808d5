//! Tests through the public surface, in one binary because each link of DataFusion is slow.

mod aggregates;
mod bfs;
mod cli;
#[cfg(feature = "cluster")]
mod cluster;
mod compute;
mod corrections;
mod cost;
mod datafusion_suite;
mod devices;
mod expressions;
mod faults;
mod field;
mod frames;
mod groups;
mod holistic;
mod joins;
mod late_columns;
mod narrowing;
mod options;
mod parquet;
mod parquet_faults;
mod parquet_filters;
mod parquet_sharing;
mod plans;
mod regions;
mod runs;
mod slices;
mod slt;
mod sorted_files;
mod sorts;
mod support;
mod tables;
mod top_k;
mod windows;
mod writing;
