//! The numbers that describe a machine. Their names are those of the saved profile.

use serde::{Deserialize, Serialize};

use super::{Device, Direction, Link, Room};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub link: Link,
    pub device: Device,
    pub host: Host,
    pub units: Units,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// The time to start the driver and create a context.
    pub context: f64,
    /// The bytes per second at which the pinned pool grows.
    pub pin_bandwidth: f64,
    /// The bytes per second that are copied to pinned memory, by one thread and by all threads.
    pub copy_bandwidth: f64,
    pub total_copy_bandwidth: f64,
    #[serde(default)]
    pub assumed: Assumed,
}

/// What calibration does not measure of a host. The defaults are those of 16 Xeon cores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assumed {
    /// The share of the cores that read for a scan. The others launch its batches.
    pub reading_share: f64,
    /// The most bytes in one of a scan's transfers.
    pub largest_transfer: f64,
    /// The share of its `copy_bandwidth` that a reader keeps if it writes past its cache.
    pub bypass_rate: f64,
    /// The memory's bandwidth for the link and for widening, as a multiple of `total_copy_bandwidth`.
    pub moved_per_copied: f64,
}

impl Default for Assumed {
    fn default() -> Assumed {
        let largest_transfer = (4 << 20) as f64;
        Assumed { reading_share: 0.75, largest_transfer, bypass_rate: 0.75, moved_per_copied: 2.5 }
    }
}

macro_rules! units {
    ($($(#[$doc:meta])* $name:ident = $seconds:expr,)*) => {
        /// The unit costs, in seconds. Calibration fits them to whole queries. A unit that a saved
        /// profile lacks takes its default, so a release may add more.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Units {
            $($(#[$doc])* pub $name: f64,)*
        }

        impl Default for Units {
            fn default() -> Units {
                Units { $($name: $seconds,)* }
            }
        }

        impl Units {
            pub(super) fn each(&mut self) -> Vec<&mut f64> {
                vec![$(&mut self.$name,)*]
            }
        }
    };
}

units! {
    /// Starting a shard (an operator's state on one device) and its stream.
    job = 110e-6,
    /// Starting the task of an input partition.
    source = 38e-6,
    /// Passing a slab (a pinned staging buffer) to another thread and getting the next.
    slab = 270e-6,
    /// Queueing a slab's upload, which one source does at a time.
    submission = 9.9e-6,
    /// Staging one column of one batch, beyond its bytes.
    staged_array = 1.3e-6,
    /// Staging one string's view, and the extra cost of a string that is too long for its view.
    staged_view = 890e-12,
    staged_string = 5.5e-9,
    /// The extra load on the host's memory when the link reads one staged byte.
    staged_byte = 2.5e-12,

    /// Allocating for a kernel and launching it.
    launch = 8.6e-6,
    /// Waiting for the device, to read a count.
    round_trip = 20e-6,
    /// Listing and dropping one column of one batch, when the batches are concatenated.
    piece = 42e-9,
    /// Freeing a slab's memory on the device.
    freed_slab = 1.5e-6,
    /// One tile of a radix pass, for each byte of an entry.
    radix_tile = 1.8e-6,
    /// A read of device memory that misses the cache.
    random_read = 17e-12,
    /// One row in one round of refining ties.
    refined_row = 260e-12,
    /// One row of a window function that is a lookup, a scan, or a walk up a tree.
    ranked_row = 22e-12,
    scanned_row = 31e-12,
    tree_row = 93e-12,
    /// Hashing one key of a row and finding its group, and adding one value to a state.
    hashed_key = 50e-12,
    accumulated_value = 30e-12,
    /// One level of a breadth-first search, however few its vertices.
    searched_level = 4.8e-6,

    /// Creating the download's second stream.
    stream = 17e-6,
    /// Starting the threads that wrap downloaded packs as Arrow arrays, and ending the output.
    output = 150e-6,
    /// Passing one downloaded pack to the thread that wraps it.
    parcel = 30e-6,
    gathered_string = 58e-12,
    /// Writing one byte of a column that came down narrowed.
    widened_byte = 130e-12,
    /// Wrapping one buffer of one batch for Arrow.
    wrapped_array = 700e-9,
    delivered_batch = 1.5e-6,
    /// Starting a pipeline, whose partitioning delays the kernels of a scan's last batches.
    pipeline = 2.5e-3,

    /// Starting a Parquet scan, and planning and launching one of its batches.
    scan = 1e-3,
    scan_batch = 800e-6,
    /// One thread block of the decoder: its latency, and the time it keeps a multiprocessor busy.
    decoder_latency = 300e-6,
    decoder_block = 40e-6,
    /// What Zstandard adds to `decoder_latency` and to `decoder_block`.
    zstd_latency = 1e-3,
    zstd_block = 60e-6,
    /// Decompressing one byte of Zstandard, gzip or Brotli on the CPU.
    decompressed_byte = 1e-9,

    /// The launches and round trips of one column chunk that the device encodes, and one byte of its values.
    encoded_chunk = 300e-6,
    encoded_byte = 30e-12,
    /// One value that the parquet crate encodes, and one of its bytes, which it also compresses.
    stock_encoded_value = 20e-9,
    stock_encoded_byte = 1e-9,

    /// One value that the stock scan decodes, and one byte of its pages, be they Snappy or LZ4.
    stock_decoded_value = 10e-9,
    stock_decoded_byte = 1e-9,
    /// One node of a filter's expression, for one row.
    stock_evaluated_term = 1e-9,
    /// Starting stock operators, and each of their partitions.
    stock_start = 9.5e-6,
    stock_partition = 44e-6,
    /// One key of one comparison in a sort, and what a string adds to that.
    stock_comparison = 1.5e-9,
    stock_text_comparison = 6.3e-9,
    /// Moving one value to its place, within a partition.
    stock_moved_value = 4.8e-9,
    /// Comparing a key, comparing a string and moving a value in the single-threaded final merge.
    stock_merge_comparison = 14e-9,
    stock_merge_text_comparison = 24e-9,
    stock_merged_value = 5.8e-9,
    /// One row of a stock window function: a lookup, a scan, a tree walk, or a total of all rows.
    stock_ranked_row = 160e-9,
    stock_scanned_row = 300e-9,
    stock_tree_row = 410e-9,
    stock_total_row = 8e-9,
    stock_window_partition = 430e-9,
    /// One row of an aggregate that sorts its group, and one group.
    stock_grouped_row = 250e-9,
    stock_group = 28e-9,
    /// One key and one state of a row in a hash aggregate, and one of either in its final merge.
    stock_hashed_key = 6e-9,
    stock_accumulated_value = 2e-9,
    stock_merged_state = 30e-9,
    /// One row of a hash join's build side, and one key of a row of its probe side.
    stock_built_row = 25e-9,
    stock_probed_key = 12e-9,
    /// Comparing a row with a top-k's k-th row.
    stock_sifted_row = 5e-9,
    /// One row that enters a top-k's heap.
    stock_heap_row = 230e-9,
    stock_heap_upkeep = 250e-12,
    /// One edge of a breadth-first search: hashing its ends, listing it and following it.
    stock_searched_edge = 100e-9,
}

/// The machine on which the default units were measured: an H100 on PCIe 5 x16.
impl Default for Profile {
    fn default() -> Profile {
        let room = Room { blocks: 32, threads: 2048, registers: 1 << 16, shared_bytes: 228 << 10 };
        Profile {
            link: Link {
                up: Direction { latency: 6e-6, bandwidth: 50e9, slowdown: 1.1 },
                down: Direction { latency: 6e-6, bandwidth: 53e9, slowdown: 1.1 },
            },
            device: Device { multiprocessors: 132, room, cache_bytes: 50 << 20, bandwidth: 3e12 },
            host: Host {
                context: 0.4,
                pin_bandwidth: 15e9,
                copy_bandwidth: 6e9,
                total_copy_bandwidth: 38e9,
                assumed: Assumed::default(),
            },
            units: Units::default(),
        }
    }
}

impl Profile {
    /// The profile of a device that has not been calibrated. Kernels are bound by memory, so their
    /// unit costs scale with its bandwidth. The link keeps its default, since the driver does not
    /// report its speed.
    pub fn assumed_for(device: Device) -> Profile {
        let Profile { link, device: known, host, mut units } = Profile::default();
        let Units { random_read, refined_row, ranked_row, scanned_row, tree_row, .. } = &mut units;
        for unit in [random_read, refined_row, ranked_row, scanned_row, tree_row] {
            *unit *= known.bandwidth / device.bandwidth;
        }
        Profile { link, device, host, units }
    }
}
