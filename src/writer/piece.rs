//! Rows that wait for their chunk to fill: on the host, on the device, or in a temporary file.

use std::ops::Range;

use datafusion::error::Result;

use super::rows::Rows;
use super::spill::{Spill, SpilledBatch};

/// What an array costs beyond its rows.
const ARRAY_BYTES: usize = 256;

/// Some `rows` of a batch.
#[derive(Clone)]
pub struct Piece {
    place: Place,
    pub rows: Range<usize>,
    pub bytes: usize,
}

#[derive(Clone)]
enum Place {
    Memory(Rows),
    Disk(SpilledBatch),
}

impl Piece {
    pub fn new(rows: Rows) -> Piece {
        Piece { rows: 0..rows.len(), bytes: rows.bytes(), place: Place::Memory(rows) }
    }

    /// The bytes that the piece holds of the host's memory.
    pub fn bytes_in_memory(&self) -> usize {
        match &self.place {
            Place::Memory(Rows::Host(batch)) => self.bytes + batch.num_columns() * ARRAY_BYTES,
            _ => 0,
        }
    }

    /// The part of its device's memory limit that the piece's own rows take.
    pub fn share_of_device(&self) -> f64 {
        match &self.place {
            Place::Memory(Rows::Device(batch, _)) => {
                self.bytes as f64 / batch.memory_limit() as f64
            }
            _ => 0.0,
        }
    }

    /// Takes off its first `rows`.
    pub fn split_front(&mut self, rows: usize) -> Piece {
        let start = self.rows.start;
        let bytes = (self.bytes as u128 * rows as u128 / self.rows.len() as u128) as usize;
        self.rows.start += rows;
        self.bytes -= bytes;
        Piece { place: self.place.clone(), rows: start..start + rows, bytes }
    }

    /// The piece's rows. This may block, to read them from a temporary file.
    pub fn load(self) -> Result<Rows> {
        Ok(match self.place {
            Place::Memory(rows) => rows.slice(self.rows),
            Place::Disk(batch) => Rows::Host(batch.read()?).slice(self.rows),
        })
    }

    /// The same rows, none of which are on the device. This may block.
    pub fn off_device(self) -> Result<Vec<Piece>> {
        if !matches!(self.place, Place::Memory(Rows::Device(..))) {
            return Ok(vec![self]);
        }
        Ok(self.load()?.into_batches()?.into_iter().map(Rows::Host).map(Piece::new).collect())
    }

    /// Moves the piece to the file of `spill`, if it is in the host's memory. This blocks.
    pub fn spill_to(&mut self, spill: &mut Spill) -> Result<()> {
        if let Place::Memory(Rows::Host(batch)) = &self.place {
            self.place = Place::Disk(spill.write(&batch.slice(self.rows.start, self.rows.len()))?);
            self.rows = 0..self.rows.len();
        }
        Ok(())
    }
}
