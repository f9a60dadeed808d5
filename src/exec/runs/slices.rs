//! Some runs as one sorted sequence, which comes to the device a slice at a time.
//!
//! A slice's pieces are merged by sorting them afresh, which takes less time than their upload.

use std::collections::VecDeque;
use std::sync::Arc;

use super::generator::lightest;
use super::streams::DeviceStreams;
use super::{Run, RunStore};
use crate::algorithms::{Selection, in_order};
use crate::columns::Assembly;
use crate::cost::Slicing;
use crate::error::Result;
use crate::exec::Leftover;
use crate::exec::splitters::{Splitters, Ties};

/// Where a slice begins.
struct Cut {
    marks: usize,
    /// The slice's first row in each run.
    rows: Vec<usize>,
}

pub struct Slices {
    store: Arc<RunStore>,
    runs: Vec<Run>,
    splitters: Splitters,
    /// The devices' streams, which take the slices in turn.
    devices: Vec<DeviceStreams>,
    weight: usize,
    depth: usize,
    /// The starts of the slices so far, and of the next.
    cuts: Vec<Cut>,
    /// The slices whose upload has begun, each with its number.
    uploading: VecDeque<(usize, Assembly)>,
}

impl Slices {
    pub fn new(
        store: &Arc<RunStore>,
        runs: Vec<Run>,
        devices: &[DeviceStreams],
        slicing: &Slicing,
    ) -> Result<Slices> {
        let marks: Vec<_> = runs.iter().map(|run| run.marks.iter().collect()).collect();
        let split_error: usize = runs.iter().map(|run| run.split_error).sum();
        Ok(Slices {
            store: Arc::clone(store),
            splitters: Splitters::new(&store.keys, &marks)?,
            devices: devices.to_vec(),
            weight: slicing.weight.min(slicing.heaviest - split_error as f64 / 2.0) as usize,
            depth: slicing.depth,
            cuts: vec![Cut { marks: 0, rows: vec![0; runs.len()] }],
            runs,
            uploading: VecDeque::new(),
        })
    }

    pub fn streams_of(&self, number: usize) -> &DeviceStreams {
        &self.devices[number % self.devices.len()]
    }

    /// Returns the first `limit` rows of a slice, on its device's kernel stream, or `None` past the
    /// last slice. It waits for the device, and a repeated call gives the same rows.
    pub fn get(&mut self, number: usize, limit: usize) -> Result<Option<Selection>> {
        if self.uploading.front().is_none_or(|(first, _)| *first != number) {
            self.uploading.clear();
            if !self.send(number)? {
                return Ok(None);
            }
        }
        for next in number + self.uploading.len()..=number + self.depth * self.devices.len() {
            match self.send(next) {
                Err(error) if error.is_over_limit() => break, // Its turn will come.
                Err(error) => return Err(error),
                Ok(_) => {}
            }
        }
        let (_, slice) = self.uploading.pop_front().expect("it was sent");
        let (stream, [from, to]) = (&self.streams_of(number).kernels, [number, number + 1]);
        let pieces = self.cuts[from].rows.iter().zip(&self.cuts[to].rows).filter(|(a, b)| a < b);
        let keys = if pieces.count() > 1 { &self.store.keys[..] } else { &[] };
        in_order(stream, slice.finish(stream)?, keys, limit).map(Some)
    }

    /// Starts the upload of a slice, if there is one of this number.
    fn send(&mut self, number: usize) -> Result<bool> {
        while self.cuts.len() < number + 2 {
            let passed = self.cuts[self.cuts.len() - 1].marks;
            if passed == self.splitters.count() {
                return Ok(false);
            }
            let marks = self.splitters.advance(passed, self.weight);
            let rows = self.splitters.cut(marks, Ties::Split, |run, rows| {
                let keys = self.store.keys.iter().map(|key| key.column);
                Ok(self.runs[run].read(rows, keys)?.remove(0).1)
            })?;
            self.cuts.push(Cut { marks, rows });
        }
        let (types, ends) = (&self.store.types, &self.cuts[number + 1].rows);
        let ranges = self.cuts[number].rows.iter().zip(ends).map(|(start, end)| *start..*end);
        let pieces = self.runs.iter().zip(ranges).map(|(run, rows)| run.read(rows, 0..types.len()));
        let pieces = pieces.collect::<Result<Vec<_>>>()?.concat();
        let slice = Assembly::start(&self.streams_of(number).link, types, &pieces)?;
        self.uploading.push_back((number, slice));
        Ok(true)
    }

    /// Frees the rows of the slices before `number`, which must not be asked for again.
    pub fn release_before(&mut self, number: usize) {
        for (run, row) in self.runs.iter_mut().zip(&self.cuts[number].rows) {
            run.release_before(*row);
        }
    }

    /// Frees the prefetched slices and turns prefetching off. Returns whether it was on.
    pub fn stop_looking_ahead(&mut self) -> bool {
        self.uploading.clear();
        std::mem::take(&mut self.depth) > 0
    }

    /// Halves the slices from `number` on. Returns false if they are already too small for that.
    pub fn lighten_from(&mut self, number: usize) -> bool {
        let can = self.weight / 2 >= lightest(&self.devices[0].kernels);
        if can {
            self.uploading.clear();
            self.cuts.truncate(number + 1);
            self.weight /= 2;
        }
        can
    }

    /// Returns the rows of slice `number` and the later slices, for the CPU.
    pub fn leave_from(&mut self, number: usize, batch_rows: usize) -> Vec<Leftover> {
        self.uploading.clear();
        let runs = self.runs.drain(..).zip(&self.cuts[number].rows);
        runs.map(|(run, first)| run.read_back(&self.store, *first, batch_rows)).collect()
    }
}
