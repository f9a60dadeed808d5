//! The cost of a Parquet scan. Threads read the file in transfers, which are uploaded and then
//! decoded in batches on several streams. The stock scan decodes each value on the CPU.

use std::iter::Sum;
use std::ops::Range;

use super::kernels::Kernel;
use super::overlap::{enough_in_flight, fastest, overlapped};
use super::{Machine, Profile, Room};

/// The decoder's blocks take about this much of a page each.
const BLOCK_BYTES: f64 = 65_536.0;

/// A batch ends with its partition, and its thread competes with the readers for a core. So in
/// practice, fewer batches than this leave readers without work.
const STREAMS: Range<usize> = 12..16;

/// Large transfers use the link best, but the first and last of a scan overlap nothing. So each reader gets
/// this many transfers, unless those would be smaller than [`LEAST_TRANSFER`].
const TRANSFERS_PER_READER: f64 = 4.0;
const LEAST_TRANSFER: f64 = (256 << 10) as f64;

/// The last batch is decoded after the link has finished, so no batch uploads more bytes than this.
const LARGEST_BATCH: f64 = (64 << 20) as f64;

/// The share of a batch's time on the host that it spends in the driver, where the readers wait for it.
const EXCLUSIVE_SHARE: f64 = 0.25;

/// Pages are usually this many times as large once they are decompressed.
const USUAL_COMPRESSION: f64 = 1.5;
/// A value usually takes this many bytes in a file.
const USUAL_VALUE_BYTES: f64 = 4.0;

/// The column chunks that a scan has to decode.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub values: f64,
    pub upload_bytes: f64,
    pub uncompressed_bytes: f64,
    /// The part of `uncompressed_bytes` that the CPU decompresses even in a GPU scan.
    pub cpu_codec_bytes: f64,
    /// The part of `uncompressed_bytes` in Zstandard, which the side that decodes it decompresses.
    pub zstd_bytes: f64,
    /// The bytes of decoded columns that the GPU copies from its cache, and so does not upload.
    pub cached_bytes: f64,
}

impl Reading {
    /// A guess at a scan of so many `upload_bytes`, before any footer is read.
    pub fn guessed(upload_bytes: f64) -> Reading {
        let (values, uncompressed_bytes) =
            (upload_bytes / USUAL_VALUE_BYTES, USUAL_COMPRESSION * upload_bytes);
        Reading { values, upload_bytes, uncompressed_bytes, ..Reading::default() }
    }

    pub fn times(self, factor: f64) -> Reading {
        Reading {
            values: factor * self.values,
            upload_bytes: factor * self.upload_bytes,
            uncompressed_bytes: factor * self.uncompressed_bytes,
            cpu_codec_bytes: factor * self.cpu_codec_bytes,
            zstd_bytes: factor * self.zstd_bytes,
            cached_bytes: factor * self.cached_bytes,
        }
    }

    /// The same scan with its columns in the cache, if they take so many `bytes` there.
    pub fn cached(self, bytes: Option<f64>) -> Reading {
        bytes.map_or(self, |cached_bytes| Reading { upload_bytes: 0.0, cached_bytes, ..self })
    }
}

impl Sum for Reading {
    fn sum<I: Iterator<Item = Reading>>(readings: I) -> Reading {
        readings.fold(Reading::default(), |a, b| Reading {
            values: a.values + b.values,
            upload_bytes: a.upload_bytes + b.upload_bytes,
            uncompressed_bytes: a.uncompressed_bytes + b.uncompressed_bytes,
            cpu_codec_bytes: a.cpu_codec_bytes + b.cpu_codec_bytes,
            zstd_bytes: a.zstd_bytes + b.zstd_bytes,
            cached_bytes: a.cached_bytes + b.cached_bytes,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ScanPace {
    pub readers: usize,
    pub transfer_bytes: f64,
    pub batch_bytes: f64,
    /// The number of batches in flight, each with a stream for its kernels.
    pub streams: usize,
}

impl ScanPace {
    fn to_busy_all_readers(self) -> usize {
        (self.readers as f64 * self.transfer_bytes / self.batch_bytes).ceil() as usize + 2
    }
}

impl Machine {
    /// The fastest sizes for a scan whose batches have at most `most_bytes`.
    pub fn scan_pace(&self, reading: &Reading, most_bytes: f64) -> ScanPace {
        let readers = self.readers(reading) as usize;
        let even = reading.upload_bytes / (readers as f64 * TRANSFERS_PER_READER);
        let largest = self.profile.host.assumed.largest_transfer.min(most_bytes);
        let transfer_bytes = even.min(largest).max(LEAST_TRANSFER);
        let batches = (0..6).map(|power| transfer_bytes * f64::from(1 << power));
        let paces = batches.map(|batch_bytes| {
            let batch_bytes = batch_bytes.min(most_bytes).min(LARGEST_BATCH);
            let alone = ScanPace { readers, transfer_bytes, batch_bytes, streams: 1 };
            let streams = enough_in_flight(&self.batch(reading, &alone).1);
            ScanPace {
                streams: streams.max(alone.to_busy_all_readers()).clamp(STREAMS.start, STREAMS.end),
                ..alone
            }
        });
        fastest(paces, |pace| self.scanning(reading, pace))
    }

    /// The time of the scan on the GPU, including the creation of a context if there is none.
    pub fn scan_on_gpu(&self, reading: &Reading) -> f64 {
        let Profile { device, units, .. } = &*self.profile;
        let scanning = match reading.cached_bytes > 0.0 && reading.upload_bytes == 0.0 {
            true => units.scan,
            false => self.scanning(reading, &self.scan_pace(reading, f64::INFINITY)),
        };
        self.context() + scanning + 2.0 * reading.cached_bytes / device.bandwidth
    }

    pub fn scan_on_cpu(&self, reading: &Reading) -> f64 {
        let units = &self.profile.units;
        let work = reading.values * units.stock_decoded_value
            + reading.uncompressed_bytes * units.stock_decoded_byte
            + (reading.cpu_codec_bytes + reading.zstd_bytes) * units.decompressed_byte;
        // A row group is decoded by one thread, and has some 100,000 rows.
        work / self.cores.min((reading.values / 3e5).max(1.0))
    }

    pub fn scanning(&self, reading: &Reading, pace: &ScanPace) -> f64 {
        let (batches, [read, copy, decode]) = self.batch(reading, pace);
        let at_once = pace.streams.min(batches as usize);
        let decoding = self.profile.device.together(&vec![self.decoder(reading, batches); at_once]);
        // Reads and kernels of several batches run side by side. Only the link takes one at a time.
        let by_streams = (read + copy + decode) / at_once as f64;
        let period = (decoding / at_once as f64).max(by_streams).max(self.profile.units.scan_batch);
        let by_batches = read + copy + (batches - 1.0) * period;
        let calls = batches * self.profile.units.scan_batch * EXCLUSIVE_SHARE;
        self.profile.units.scan
            + by_batches.max(self.fetching(reading, pace.transfer_bytes) + calls)
            + decode
    }

    fn readers(&self, reading: &Reading) -> f64 {
        let share = self.profile.host.assumed.reading_share.min(1.0);
        if reading.cpu_codec_bytes > 0.0 { self.cores } else { self.cores * share }.ceil()
    }

    /// Whether the readers would still keep up with the link if they wrote past their caches.
    pub fn bypasses_cache(&self, reading: &Reading) -> bool {
        let Profile { link, host, .. } = &*self.profile;
        self.readers(reading) * host.copy_bandwidth * host.assumed.bypass_rate >= link.up.bandwidth
    }

    /// The time to read and upload all transfers. The readers move in step, like an upload's
    /// sources.
    fn fetching(&self, reading: &Reading, transfer_bytes: f64) -> f64 {
        let Profile { link, host, units, .. } = &*self.profile;
        let transfers = (reading.upload_bytes / transfer_bytes).ceil().max(1.0);
        let (readers, bytes) =
            (self.readers(reading).min(transfers), reading.upload_bytes / transfers);
        let read = self.read(reading, bytes).max(readers * bytes / host.total_copy_bandwidth);
        let copy = link.up.among(bytes, &link.down, self.neighbours) + units.submission / 2.0;
        let rounds = transfers / readers;
        overlapped(&[read, readers * copy], rounds.ceil(), 2) * rounds / rounds.ceil()
    }

    /// The time for one thread to fill a transfer from the page cache.
    fn read(&self, reading: &Reading, bytes: f64) -> f64 {
        let Profile { host, units, .. } = &*self.profile;
        let decompressed = bytes * reading.cpu_codec_bytes / reading.upload_bytes.max(1.0);
        bytes / host.copy_bandwidth + decompressed * units.decompressed_byte
    }

    /// How many batches there are, and what one takes to be read, copied and decoded.
    fn batch(&self, reading: &Reading, pace: &ScanPace) -> (f64, [f64; 3]) {
        let Profile { link, device, units, .. } = &*self.profile;
        let batches = (reading.upload_bytes / pace.batch_bytes).ceil().max(1.0);
        let bytes = reading.upload_bytes / batches;
        let read =
            self.read(reading, bytes.min(pace.transfer_bytes).max(bytes / pace.readers as f64));
        let decode = units.scan_batch + device.alone(&self.decoder(reading, batches));
        (batches, [read, link.up.among(bytes, &link.down, self.neighbours), decode])
    }

    /// Models a batch's kernels as one. They mostly wait on their own loads, so several overlap
    /// well.
    fn decoder(&self, reading: &Reading, batches: f64) -> Kernel {
        let (units, bytes) = (&self.profile.units, reading.uncompressed_bytes / batches);
        // One block of Zstandard holds up its batch as long as many do.
        let latency = units.decoder_latency + reading.zstd_bytes.min(1.0) * units.zstd_latency;
        let zstd_share = reading.zstd_bytes / reading.uncompressed_bytes.max(1.0);
        Kernel {
            blocks: (bytes / BLOCK_BYTES).ceil().clamp(1.0, 1e5) as u64,
            block: Room::of_block(256, 48, 0),
            latency,
            busy: (units.decoder_block + zstd_share * units.zstd_block).min(latency),
            bytes: 4.0 * bytes,
        }
    }
}
