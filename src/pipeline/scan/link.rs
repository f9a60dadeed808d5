//! A scan's queue of uploads.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::ScanShape;
use crate::device::{Buffer, Event, HostBuffer, Stream, Transfer};
use crate::error::Result;

pub struct Link {
    pub stream: Stream,
    pub shape: ScanShape,
    queued: Mutex<VecDeque<Transfer>>,
}

impl Link {
    pub fn new(stream: Stream, shape: ScanShape) -> Link {
        Link { stream, shape, queued: Mutex::default() }
    }

    /// Queues a copy that fills `block`, and returns its end. Waits while the queue is full, which
    /// is what bounds the pinned memory.
    pub fn send(&self, slab: HostBuffer, block: &Buffer<u8>) -> Result<Event> {
        let mut queued = self.queued.lock();
        if queued.len() >= self.shape.transfers {
            queued.pop_front().map(Transfer::wait).transpose()?;
        }
        queued.push_back(self.stream.upload(slab, block)?);
        self.stream.record()
    }
}
