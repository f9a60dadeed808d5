//! When each copy and kernel really ran, by CUDA events around it.

use std::time::Instant;

use parking_lot::Mutex;

use super::stream::{Event, Stream};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Upload,
    Kernel(&'static str),
    Download,
}

/// One copy or kernel. A copy's span includes any wait for the link.
pub struct Span {
    /// Streams are numbered in the order of their first spans.
    pub stream: usize,
    pub activity: Activity,
    pub start: Instant,
    pub end: Instant,
}

/// The record of one piece of work, over all its streams.
pub struct Trace {
    /// One moment on the device's clock and on the host's.
    origin: (Event, Instant),
    /// Streams are held so that no handle is used twice.
    marks: Mutex<Vec<(Stream, Activity, [Event; 2])>>,
}

impl Trace {
    pub(super) fn start(stream: &Stream) -> Result<Trace> {
        let origin = stream.record_with_time()?;
        stream.synchronize()?;
        Ok(Trace { origin: (origin, Instant::now()), marks: Mutex::default() })
    }

    pub(super) fn around(
        &self,
        stream: &Stream,
        activity: Activity,
        queue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // Under the lock, no other thread's work comes between the two events.
        let mut marks = self.marks.lock();
        let start = stream.record_with_time()?;
        queue()?;
        marks.push((stream.clone(), activity, [start, stream.record_with_time()?]));
        Ok(())
    }

    /// Waits for the work that has been queued, and gives up its spans.
    pub fn take(&self) -> Result<Vec<Span>> {
        let (marks, mut streams) = (std::mem::take(&mut *self.marks.lock()), Vec::new());
        let time_of = |event: &Event| Ok(self.origin.1 + event.since(&self.origin.0)?) as Result<_>;
        let spans = marks.iter().map(|(stream, activity, [start, end])| {
            if !streams.contains(&stream.raw()) {
                streams.push(stream.raw());
            }
            let stream = streams.iter().take_while(|known| **known != stream.raw()).count();
            Ok(Span { stream, activity: *activity, start: time_of(start)?, end: time_of(end)? })
        });
        spans.collect()
    }
}
