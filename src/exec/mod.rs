//! Moves an operator's rows up, through the device and down, overlapping what can overlap.
//!
//! ```text
//! source 0 -- Uploader --.                                 .--> Download: gather | copy | wrap
//! source 1 -- Uploader --+--> Shard: concatenate, Sink  ---+
//! DeviceBatch -----------'                                 `--> DeviceBatch, for the next operator
//! ```
//!
//! A [`SinkState`] has a shard for each device, and spills sorted runs if the rows do not fit.
//!
//! Nothing here knows DataFusion or an async runtime. Functions that may wait for the device say so.

mod admission;
mod batch_uploader;
mod buckets;
mod buffered;
mod cache;
mod describe;
mod device_batch;
mod download;
mod exchange;
mod gathering;
mod key_range;
mod key_sample;
mod measure;
mod output;
mod packed_batch;
mod pipeline;
pub mod plan;
mod profiles;
mod runs;
mod search;
mod shard;
mod shares;
mod sieve;
mod sink;
mod sinks;
mod sizing;
mod spill;
mod spill_state;
mod splitters;
mod uploader;

pub use admission::Permit;
pub use batch_uploader::BatchUploader;
pub use buckets::{BucketBlock, Bucketer, Buckets, StoredBatch, join_weight};
pub use cache::{CacheKey, Lookup};
pub use device_batch::{DeviceBatch, Leftover};
pub use download::{Download, DownloadedPack, IntoBatches};
pub use key_range::KeyRange;
pub use key_sample::{KeySample, SampledBatch};
pub use measure::measure_hardware;
pub use output::{HostRows, OutputTarget, SinkOutput, SinkOutputs};
pub use packed_batch::PackedBatch;
pub use plan::{KeySource, SinkInput, SinkPlan};
pub use profiles::{Saved, machine};
pub use runs::{Host, Lease, Spilled, Unlimited};
pub use search::{SearchSink, starts_for};
pub use shard::Shard;
pub use shares::Shares;
pub use sink::SinkState;
pub use sinks::{JoinBuild, SegmentedSort};
pub use sizing::{Forecast, Sizing};
pub use uploader::Uploader;
