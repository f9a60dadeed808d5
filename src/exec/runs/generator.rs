//! Sorts a shard's buffered rows into runs. One run is downloaded while the next is sorted.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Lease, Run, RunStore, download_blocks};
use crate::algorithms::{concat, in_order};
use crate::cost::forming_bytes;
use crate::device::{Reservation, Stream};
use crate::error::Result;
use crate::exec::Download;
use crate::exec::buffered::{Buffered, BufferedTable};

pub struct RunGenerator {
    store: Arc<RunStore>,
    /// The stream on which the buffered rows are written.
    arrivals: Stream,
    reservation: Reservation,
    weight: usize,
    downloading: Option<Download>,
    runs: Vec<Run>,
    _transfers: Lease,
}

impl RunGenerator {
    pub fn new(store: Arc<RunStore>, arrivals: &Stream, weight: usize) -> Result<RunGenerator> {
        Ok(RunGenerator {
            _transfers: store.host.lease(weight)?,
            store,
            arrivals: arrivals.clone(),
            reservation: Reservation::beside(arrivals)?,
            weight,
            downloading: None,
            runs: Vec::new(),
        })
    }

    /// Counts the runs, including one that is still being downloaded.
    pub fn count(&self) -> usize {
        self.runs.len() + usize::from(self.downloading.is_some())
    }

    /// Generates runs until no more than the weight `left` is buffered, and waits for the device.
    /// After a failure to allocate, each row is still buffered or in a run.
    pub fn drain(&mut self, buffered: &Mutex<Buffered>, left: usize) -> Result<()> {
        let mut weight = self.weight;
        loop {
            self.reservation.grow_to(forming_bytes(self.weight));
            let mut rows = match &mut *buffered.lock() {
                buffered if buffered.weight() > left => buffered.take_front(weight),
                _ => return Ok(()),
            };
            let Err(error) = self.form(&mut rows) else { continue };
            weight = weight.min(rows.weight());
            buffered.lock().put_back(rows);
            if !error.is_over_limit() {
                return Err(error);
            } else if self.downloading.is_some() {
                self.settle()?;
            } else if weight / 2 >= lightest(&self.arrivals) {
                weight /= 2;
            } else {
                return Err(error);
            }
        }
    }

    fn form(&mut self, rows: &mut Buffered) -> Result<()> {
        let (stream, store) = (self.reservation.stream.clone(), Arc::clone(&self.store));
        stream.wait_event(&self.arrivals.record()?)?;
        let (parts, bytes) = (rows.by_source(), rows.bytes);
        let tags = store.tags(&stream, &parts)?;
        let mut table = concat(&stream, parts.iter().map(|part| &part.table))?;
        table.columns.extend(tags);
        // The table is buffered in place of its parts, so that their memory serves the sort.
        self.arrivals.wait_event(&stream.record()?)?;
        *rows = Buffered::default();
        rows.push(BufferedTable { bytes, is_apart: true, ..BufferedTable::new(0, table.clone()) });

        let sorted = in_order(&stream, table, &store.plan.order(), store.plan.limit)?;
        self.settle()?;
        let bytes = (bytes as f64 * sorted.len() as f64 / rows.rows as f64) as usize;
        self.downloading = Some(download_blocks(&stream, &sorted, bytes)?);
        Ok(())
    }

    /// Gives back all its device memory, until it next generates a run. Waits for the device.
    pub fn release(&mut self) -> Result<()> {
        self.settle()?;
        self.reservation = Reservation::beside(&self.arrivals)?;
        Ok(())
    }

    /// Waits for the run that is being downloaded, and keeps it.
    fn settle(&mut self) -> Result<()> {
        let Some(download) = self.downloading.take() else { return Ok(()) };
        let mut run = Run::default();
        run.extend(&self.store, download, self.weight)?;
        self.runs.push(run);
        Ok(())
    }

    /// Waits for the last download, and returns the runs in the order of their generation.
    pub fn into_runs(mut self) -> Result<Vec<Run>> {
        self.settle().map(|()| self.runs)
    }
}

/// The least weight of a run or a slice. With no room even for that, the CPU does better.
pub fn lightest(stream: &Stream) -> usize {
    (stream.memory_limit() >> 10).max(2 << 10)
}
