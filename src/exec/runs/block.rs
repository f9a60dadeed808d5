//! Some consecutive rows of a run, in memory or in a file.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::{Host, Lease, Spilled};
use crate::columns::{Regions, buffers_of};
use crate::error::Result;

pub enum Block {
    InMemory { columns: Vec<ArrayRef>, _lease: Lease },
    Spilled { columns: Vec<(DataType, Regions)>, bytes: Box<dyn Spilled> },
}

impl Block {
    /// Keeps a downloaded batch in memory, or else spills it. Also returns its size in bytes.
    pub fn keep(host: &dyn Host, columns: &[ArrayRef]) -> Result<(Block, usize)> {
        let (mut buffers, mut end) = (Vec::new(), 0);
        let mut lay = |buffer: Buffer| {
            let start = end;
            end += buffer.len();
            buffers.push(buffer);
            start..end
        };
        let places = columns.iter().map(|array| {
            let [values, validity, heap] = buffers_of(array).map(|buffer| buffer.map(&mut lay));
            let regions = Regions { values: values.unwrap_or_default(), validity, heap };
            (array.data_type().clone(), regions)
        });
        let places = places.collect();
        let block = match host.lease_if_spare(end) {
            Some(_lease) => Block::InMemory { columns: columns.to_vec(), _lease },
            None => Block::Spilled { columns: places, bytes: host.spill(&buffers)? },
        };
        Ok((block, end))
    }

    /// Reads `rows` of a column, without a copy if the block is in memory.
    pub fn read(&self, column: usize, rows: Range<usize>) -> Result<ArrayRef> {
        match self {
            Block::InMemory { columns, .. } => Ok(columns[column].slice(rows.start, rows.len())),
            Block::Spilled { columns, bytes } => {
                let (data_type, regions) = &columns[column];
                regions.read_through(data_type, rows, |range| bytes.read(range))
            }
        }
    }
}
