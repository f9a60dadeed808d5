//! The driver owns the threads, the metrics and the way back to the CPU. An operator is a call or two to it:
//!
//! | Call | For | If the GPU cannot |
//! |---|---|---|
//! | [`Driver::transform`] | A [`Transform`], which maps batches to batches | The CPU redoes that batch |
//! | [`Driver::upload`] | A streaming operator that begins a region | The batch stays on the host |
//! | [`Driver::download`] | One that ends a region | The batch comes down without a gather |
//! | [`Driver::collect`] | A [`Sink`](crate::exec::plan::Sink), which takes all rows first | The CPU gets the rows so far, and the rest |

mod batch;
mod collect;
mod download;
mod host;
mod key_ranges;
mod load;
mod metrics;
mod packed_input;
mod partial_stage;
mod partition;
mod replay;
mod runtime_filter;
mod start;
mod survey;
mod threads;
mod transform;
mod trial;
mod upload;

pub use self::batch::{Batch, BatchStream, Consumer, replayed, to_host};
pub use self::collect::Collect;
pub use self::host::reserve;
pub use self::metrics::{CacheMetrics, GpuMetrics};
pub use self::partial_stage::PartialStage;
pub use self::partition::{Driver, Input, Rescannable, Status};
pub use self::replay::replay;
pub use self::runtime_filter::{BuildKeys, RuntimeFilter};
#[cfg(any(feature = "cluster", feature = "connection"))]
pub use self::threads::query_threads;
#[cfg(feature = "cluster")]
pub use self::threads::stream_batches;
pub use self::transform::{HostBatches, Transform, just};
