//! A scan's queue of uploads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::ScanShape;
use crate::device::{Buffer, Event, HostBuffer, Stream, Transfer};
use crate::error::Result;

/// Uploads take turns on this many streams, so that one's copy fills the gap between another's.
const LANES: usize = 3;

pub struct Link {
    pub shape: ScanShape,
    lanes: Vec<Stream>,
    turn: AtomicUsize,
    queued: Mutex<VecDeque<Transfer>>,
}

impl Link {
    pub fn new(stream: Stream, shape: ScanShape) -> Result<Link> {
        let lanes = (0..LANES).map(|_| stream.sibling()).collect::<Result<_>>()?;
        Ok(Link { shape, lanes, turn: AtomicUsize::new(0), queued: Mutex::default() })
    }

    pub fn stream(&self) -> &Stream {
        &self.lanes[0]
    }

    /// Queues a copy of the first `bytes` of `slab`, and returns its device buffer and the event of
    /// its end. It waits while the queue is full, which bounds the pinned memory.
    pub fn send(&self, slab: HostBuffer, bytes: usize) -> Result<(Buffer<u8>, Arc<Event>)> {
        let lane = &self.lanes[self.turn.fetch_add(1, Relaxed) % LANES];
        let block = lane.alloc(bytes)?;
        let transfer = lane.upload(slab, &block)?;
        let (end, mut queued) = (transfer.end(), self.queued.lock());
        queued.push_back(transfer);
        let oldest = (queued.len() > self.shape.transfers).then(|| queued.pop_front()).flatten();
        drop(queued);
        oldest.map(Transfer::wait).transpose()?;
        Ok((block, end))
    }
}
