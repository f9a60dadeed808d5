//! The end of the work that several streams have queued.

use std::sync::Arc;

use parking_lot::Mutex;

use super::stream::RawStream;
use crate::error::Result;

/// Making a fence calls no driver function, and neither does asking whether it has passed. It passes only
/// once some thread has waited for it.
pub struct Fence(Mutex<Vec<Arc<RawStream>>>);

impl Fence {
    pub fn after(streams: Vec<Arc<RawStream>>) -> Fence {
        Fence(Mutex::new(streams))
    }

    /// Waits for the streams. Work that they have queued since the fence was made may delay this.
    pub fn wait(&self) -> Result<()> {
        let mut streams = self.0.lock();
        while let Some(stream) = streams.last() {
            match stream.record(false) {
                Ok(end) => end.synchronize()?,
                Err(_) => stream.synchronize()?,
            }
            streams.pop();
        }
        Ok(())
    }

    pub fn has_passed(&self) -> bool {
        self.0.try_lock().is_some_and(|streams| streams.is_empty())
    }
}
