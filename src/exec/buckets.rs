//! Rows that wait on the host in buckets, by a hash of their keys.
//!
//! ```text
//! device batch --> order by bucket --> block 0  |a a|b b b|c|   a piece of each block
//! device batch --> order by bucket --> block 1  |a|b b|c c c|   --> one device batch
//! ```
//!
//! The blocks are like those of [runs](super::runs): in pinned memory, or else in a file.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::runs::{Block, download_blocks};
use super::{DeviceBatch, Host};
use crate::algorithms::{BUCKETS, Selection, concat, one_row_of_each, order_by_bucket, take_range};
use crate::columns::{Assembly, DeviceSchema, Piece, Table};
use crate::device::Stream;
use crate::error::Result;

/// A row weighs its own bytes, and this many for its hash table and its pairs.
const HASHING_BYTES: usize = 32;

/// The device memory that a join takes for so many rows, which have so many bytes.
pub fn join_weight(rows: usize, bytes: usize) -> usize {
    bytes + rows * HASHING_BYTES
}

/// Some rows in the order of their buckets.
pub struct BucketBlock {
    block: Block,
    /// Where each bucket's rows begin, and last their number.
    starts: Vec<u32>,
    row_weight: usize,
    has_null_key: bool,
}

/// Puts the rows of device batches in buckets.
pub struct Bucketer {
    pub stream: Stream,
    pub host: Arc<dyn Host>,
    pub keys: Vec<usize>,
    pub nulls_match: bool,
    /// Which digit of a key's hash is its bucket.
    pub digit: usize,
    /// About this weight of rows is ordered and downloaded at once.
    pub step_weight: usize,
}

impl Bucketer {
    /// The rows of `batch`, which stays intact. Waits for the device.
    pub fn blocks_of(&self, batch: &DeviceBatch) -> Result<Vec<BucketBlock>> {
        let stream = self.stream.sibling()?;
        let (table, mut blocks, mut done) = (batch.table_on(&stream)?, Vec::new(), 0);
        let row_bytes = table.bytes().div_ceil(table.rows.max(1));
        let mut step = (self.step_weight / join_weight(1, row_bytes)).next_power_of_two();
        while done < table.rows {
            let rows = done..table.rows.min(done + step);
            let part = match done % Table::CUT_ROWS {
                0 => Ok(table.slice(rows.clone())),
                _ => take_range(&stream, table.clone(), rows.clone()),
            };
            match part.and_then(|part| self.download(&stream, part, row_bytes)) {
                Err(error) if stream.should_halve(step, &error) => step /= 2,
                downloaded => {
                    blocks.extend(downloaded?);
                    done = rows.end;
                }
            }
        }
        Ok(blocks)
    }

    fn download(
        &self,
        stream: &Stream,
        table: Table,
        row_bytes: usize,
    ) -> Result<Vec<BucketBlock>> {
        let keys = table.project(self.keys.iter().copied());
        let (rows, starts) = order_by_bucket(stream, &keys, self.nulls_match, self.digit)?;
        let (ordered, mut before) = (Selection { table, rows: Some(rows) }, 0);
        let download = download_blocks(stream, &ordered, row_bytes * ordered.len())?;
        let batches = download.batches().collect::<Result<Vec<_>>>()?.concat();
        let blocks = batches.iter().map(|batch| {
            let (block, bytes) = Block::keep(&*self.host, batch.columns())?;
            let (first, rows) = (before, batch.num_rows() as u32);
            before += rows;
            Ok(BucketBlock {
                block,
                starts: starts.iter().map(|start| start.saturating_sub(first).min(rows)).collect(),
                row_weight: join_weight(1, bytes.div_ceil(batch.num_rows())),
                has_null_key: self.keys.iter().any(|key| batch.column(*key).null_count() > 0),
            })
        });
        blocks.collect()
    }
}

/// The rows of a range of buckets. Those with equal keys are in the order of their arrival.
#[derive(Clone)]
pub struct Buckets {
    schema: Arc<DeviceSchema>,
    blocks: Arc<[BucketBlock]>,
    range: Range<usize>,
}

impl Buckets {
    /// All the buckets of `blocks`, which were made by the same digit.
    pub fn new(
        schema: &Arc<DeviceSchema>,
        blocks: impl IntoIterator<Item = BucketBlock>,
    ) -> Buckets {
        Buckets {
            schema: Arc::clone(schema),
            blocks: blocks.into_iter().collect(),
            range: 0..BUCKETS,
        }
    }

    pub fn only(&self, range: Range<usize>) -> Buckets {
        Buckets { range, ..self.clone() }
    }

    pub fn rows(&self) -> usize {
        self.blocks.iter().map(|block| self.rows_in(block).len()).sum()
    }

    /// An estimate of [`join_weight`], which takes the strings of a block to be equally long.
    pub fn weight(&self) -> usize {
        self.blocks.iter().map(|block| self.rows_in(block).len() * block.row_weight).sum()
    }

    /// Whether any key is null, in these buckets or in the others.
    pub fn has_null_key(&self) -> bool {
        self.blocks.iter().any(|block| block.has_null_key)
    }

    /// The longest range of buckets from `first` on that weighs at most `room`. It weighs more if
    /// it would otherwise have no row.
    pub fn range_within(&self, first: usize, room: usize) -> Range<usize> {
        let mut taken = 0;
        let fits = |bucket: &usize| {
            let (before, added) = (taken, self.only(*bucket..bucket + 1).weight());
            taken += added;
            before == 0 || added == 0 || taken <= room
        };
        first..first + (first..BUCKETS).take_while(fits).count()
    }

    /// Cuts the rows, in order, into batches of about `weight`.
    pub fn batches(&self, weight: usize) -> impl Iterator<Item = StoredBatch> + use<> {
        let (buckets, mut block, mut done) = (self.clone(), 0, 0);
        std::iter::from_fn(move || {
            let (mut pieces, mut room) = (Vec::new(), weight.max(1));
            while let Some(next) = buckets.blocks.get(block).filter(|_| room > 0) {
                let rows = buckets.rows_in(next);
                let count = room.div_ceil(next.row_weight).min(rows.len() - done);
                if count > 0 {
                    pieces.push((block, rows.start + done..rows.start + done + count));
                }
                room = room.saturating_sub(count * next.row_weight);
                (block, done) =
                    if done + count < rows.len() { (block, done + count) } else { (block + 1, 0) };
            }
            (!pieces.is_empty()).then(|| StoredBatch { buckets: buckets.clone(), pieces })
        })
    }

    /// One row for each of the distinct `keys`, read in batches of about `weight`. Waits for the device.
    pub fn upload_distinct(
        &self,
        stream: &Stream,
        keys: &[usize],
        weight: usize,
    ) -> Result<DeviceBatch> {
        let (stream, mut distinct) = (&stream.sibling()?, None);
        for batch in self.batches(weight) {
            let more = batch.upload(stream)?.table_on(stream)?;
            distinct = Some(one_row_of_each(
                stream,
                &concat(stream, distinct.iter().chain([&more]))?,
                keys,
            )?);
        }
        DeviceBatch::new(stream, Arc::clone(&self.schema), distinct.expect("the buckets have rows"))
    }

    fn rows_in(&self, block: &BucketBlock) -> Range<usize> {
        block.starts[self.range.start] as usize..block.starts[self.range.end] as usize
    }
}

/// Some rows of [`Buckets`], which can be read any number of times.
#[derive(Clone)]
pub struct StoredBatch {
    buckets: Buckets,
    /// The numbers of blocks, and rows of each.
    pieces: Vec<(usize, Range<usize>)>,
}

impl StoredBatch {
    /// Waits for the device.
    pub fn upload(&self, stream: &Stream) -> Result<DeviceBatch> {
        let (schema, stream) = (&self.buckets.schema, &stream.sibling()?);
        let types: Vec<_> = schema.columns.iter().map(|column| column.flat_type()).collect();
        let table = Assembly::start(stream, &types, &self.read()?)?.finish(stream)?;
        DeviceBatch::new(stream, Arc::clone(schema), table)
    }

    pub fn read_back(&self) -> Result<Vec<RecordBatch>> {
        let pieces = self.read()?.into_iter().map(|piece| self.buckets.schema.restore_piece(piece));
        Ok(pieces.collect::<Result<Vec<_>>>()?.concat())
    }

    fn read(&self) -> Result<Vec<Piece>> {
        let Buckets { schema, blocks, .. } = &self.buckets;
        let read = |(block, rows): &(usize, Range<usize>)| {
            blocks[*block].block.read(0..schema.columns.len(), rows.clone())
        };
        self.pieces.iter().map(read).collect()
    }
}
