//! Some consecutive rows that have left the device, in memory or in a file.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::{Host, Lease, Spilled};
use crate::algorithms::Selection;
use crate::columns::{DeviceSchema, Piece, Regions, buffers_of, is_text, nameless};
use crate::cost::PackSizing;
use crate::device::Stream;
use crate::error::Result;
use crate::exec::Download;

/// Memory is given back, and spilled, in blocks of about this size.
const BLOCK_BYTES: usize = 32 << 20;

/// Queues the whole download of `rows`, of about `bytes`, as one batch for each block.
pub fn download_blocks(stream: &Stream, rows: &Selection, bytes: usize) -> Result<Download> {
    let mut table = rows.table.clone();
    for column in &mut table.columns {
        if is_text(&column.data_type) {
            column.data_type = DataType::BinaryView;
        }
    }
    let types = table.columns.iter().map(|column| column.data_type.clone());
    let encodings = DeviceSchema::new(nameless(types))?;
    let block_rows = rows.len().div_ceil(bytes.div_ceil(BLOCK_BYTES).max(1));
    let packs = PackSizing { bytes: 0.0, in_flight: usize::MAX, streams: 2, wrappers: 1 };
    let rows = Selection { table, rows: rows.rows.clone() };
    Download::of(stream, Arc::new(encodings), &rows, block_rows, packs)
}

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

    /// Reads `rows` of some `columns`, without a copy if the block is in memory.
    pub fn read(&self, columns: impl Iterator<Item = usize>, rows: Range<usize>) -> Result<Piece> {
        let arrays = columns.map(|column| self.read_column(column, rows.clone()));
        Ok((rows.len(), arrays.collect::<Result<_>>()?))
    }

    fn read_column(&self, column: usize, rows: Range<usize>) -> Result<ArrayRef> {
        match self {
            Block::InMemory { columns, .. } => Ok(columns[column].slice(rows.start, rows.len())),
            Block::Spilled { columns, bytes } => {
                let (data_type, regions) = &columns[column];
                regions.read_through(data_type, rows, |range| bytes.read(range))
            }
        }
    }
}
