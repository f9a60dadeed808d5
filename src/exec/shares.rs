//! Which of an operator's devices takes which rows.

use crate::cost::Workload;
use crate::device::Stream;

/// Gives each device a range of the sources' rows, laid end to end, in proportion to its memory.
#[derive(Clone)]
pub struct Shares {
    /// The fraction of all rows at which each device's share ends.
    pub(super) ends: Vec<f64>,
    devices: Vec<usize>,
    expected_rows: f64,
    sources: f64,
}

impl Shares {
    pub(super) fn new(streams: &[Stream], workload: &Workload) -> Shares {
        let room = |stream: &Stream| stream.memory_limit() as f64 + 1.0;
        let all_room: f64 = streams.iter().map(room).sum();
        let ends = streams.iter().scan(0.0, |before, stream| {
            *before += room(stream);
            Some(*before / all_room)
        });
        Shares {
            ends: ends.collect(),
            devices: streams.iter().map(Stream::device).collect(),
            expected_rows: workload.rows,
            sources: workload.sources,
        }
    }

    pub(super) fn part(&self, share: usize) -> f64 {
        self.ends[share] - share.checked_sub(1).map_or(0.0, |before| self.ends[before])
    }

    /// Returns the index of the share that takes `source`'s rows from offset `rows` on. It never
    /// decreases for a later row or source, so the order of the shares settles ties.
    pub(super) fn share_for(&self, source: usize, rows: usize) -> usize {
        let Shares { ends, expected_rows, sources, .. } = self;
        let progress =
            if *expected_rows > 0.0 { rows as f64 * sources / expected_rows } else { 0.0 };
        let place = (source as f64 + progress.min(0.999)) / sources;
        ends.partition_point(|end| *end <= place).min(ends.len() - 1)
    }

    pub fn device_for(&self, source: usize, rows: usize) -> usize {
        self.devices[self.share_for(source, rows)]
    }
}
