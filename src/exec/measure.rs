//! Measures the link, the device's memory and the host's, for calibration.

use std::thread;
use std::time::Instant;

use super::profiles::{Saved, assumed_profile};
use crate::cost::{Direction, Host, Link};
use crate::device::{self, Attributes, Buffer, HostBuffer, Resources, Stream};
use crate::error::Result;

/// The size of a test buffer, which exceeds any cache on the host or the device.
const BLOCK: usize = 256 << 20;
const SMALL_COPY: usize = 64 << 10;
const LARGE_COPY: usize = 16 << 20;

/// Measures the host, the link and the device's bandwidth, and keeps the assumed unit costs. The
/// time to create a context is measured only if the process has none yet.
pub fn measure_hardware(device: usize) -> Result<Saved> {
    let (was_open, started) = (device::is_open(device), Instant::now());
    let stream = Stream::open(Resources { device, name: "calibration", ..Resources::default() })?;
    let context = started.elapsed().as_secs_f64();

    let attributes = Attributes::of(device)?;
    let mut profile = assumed_profile(&attributes);
    let context = if was_open { profile.host.context } else { context };
    profile.host = measure_host(&stream, context)?;
    profile.link = measure_link(&stream)?;
    let block = stream.alloc::<u8>(BLOCK)?;
    let clear =
        || (0..4).try_for_each(|_| stream.clear(&block)).and_then(|()| stream.synchronize());
    profile.device.bandwidth = 4.0 * BLOCK as f64 / median_time(clear)?;
    Ok(Saved::new(attributes.model, profile))
}

fn measure_host(stream: &Stream, context: f64) -> Result<Host> {
    let (free, started) = (device::free_pinned_bytes(), Instant::now());
    let mut pinned = stream.host_buffer(free + BLOCK)?;
    let pin_bandwidth = pinned.len() as f64 / started.elapsed().as_secs_f64();

    let source = vec![1u8; BLOCK];
    let mut copy_on = |threads: usize| {
        let share = (BLOCK / threads).min(4 * LARGE_COPY);
        let seconds = median_time(|| {
            thread::scope(|scope| {
                let shares = pinned.chunks_mut(share).zip(source.chunks(share)).take(threads);
                for (to, from) in shares {
                    let batches = to.chunks_mut(SMALL_COPY).zip(from.chunks(SMALL_COPY));
                    scope.spawn(|| batches.for_each(|(to, from)| to.copy_from_slice(from)));
                }
            });
            Ok(())
        });
        seconds.map(|seconds| (threads * share) as f64 / seconds)
    };
    let copy_bandwidth = copy_on(1)?;
    let total = copy_on(thread::available_parallelism().map_or(1, usize::from))?;
    Ok(Host {
        context,
        pin_bandwidth,
        copy_bandwidth,
        total_copy_bandwidth: total,
        assumed: Default::default(),
    })
}

/// Times a series of copies in one direction, on a stream of its own.
struct CopyTimer {
    stream: Stream,
    block: Buffer<u8>,
    is_up: bool,
}

impl CopyTimer {
    fn new(stream: &Stream, is_up: bool) -> Result<CopyTimer> {
        let stream = stream.sibling()?;
        Ok(CopyTimer { block: stream.zeros(LARGE_COPY)?, stream, is_up })
    }

    /// Queues the copies. The closure waits for them.
    fn start(&self, count: usize, bytes: usize) -> Result<impl FnOnce() -> Result<()>> {
        let (stream, block) = (&self.stream, self.block.slice(0..bytes));
        let copy = |memory: HostBuffer| match self.is_up {
            true => stream.upload(memory, &block),
            false => stream.download(&block, memory),
        };
        let copies = (0..count).map(|_| copy(stream.host_buffer(bytes)?));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        Ok(|| copies.into_iter().rev().try_for_each(|copy| copy.wait().map(drop)))
    }

    fn measure(&self, opposite: &CopyTimer) -> Result<Direction> {
        // A copy's time is taken as a difference, which cancels the cost of starting and waking. A delay in
        // the shorter series would overstate the bandwidth, so the least time of each series is used.
        let each = |count: usize, bytes| -> Result<f64> {
            let [few, more] =
                [1, 1 + count].map(|count| least_time(|| self.start(count, bytes)?()));
            let (few, more) = (few?, more?);
            Ok((more - few).max(more / 2.0) / count as f64)
        };
        let (small, large) = (each(128, SMALL_COPY)?, each(16, LARGE_COPY)?);
        let bandwidth = (LARGE_COPY - SMALL_COPY) as f64 / (large - small).max(large / 2.0);

        let beside_opposite = median(|| {
            let outlasting = opposite.start(12, LARGE_COPY)?;
            let seconds = time(|| self.start(8, LARGE_COPY)?())?;
            outlasting().map(|()| seconds / 8.0)
        })?;
        let latency = (small - SMALL_COPY as f64 / bandwidth).max(small / 10.0);
        Ok(Direction { latency, bandwidth, slowdown: (beside_opposite / large).max(1.0) })
    }
}

fn measure_link(stream: &Stream) -> Result<Link> {
    let (up, down) = (CopyTimer::new(stream, true)?, CopyTimer::new(stream, false)?);
    Ok(Link { up: up.measure(&down)?, down: down.measure(&up)? })
}

fn time(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64())
}

fn sorted_samples(mut measure: impl FnMut() -> Result<f64>) -> Result<Vec<f64>> {
    let mut values = (0..5).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    values.sort_by(f64::total_cmp);
    Ok(values)
}

fn median(measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    sorted_samples(measure).map(|values| values[values.len() / 2])
}

fn least_time(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    sorted_samples(|| time(&mut work)).map(|values| values[0])
}

fn median_time(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    median(|| time(&mut work))
}
