//! Turns the fetched column chunks of one batch, and the columns that the host has decoded, into a
//! table on the device.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;

use super::scanner::Fetched;
use crate::algorithms::concat;
use crate::algorithms::parquet::{
    BadChunk, Chunk, Conjunct, Filtered, FilteredBatch, Leaf, ScanColumn, check_rows, decode,
    decode_apart,
};
use crate::columns::{Column, Footprint, Slab, Table};
use crate::device::Stream;
use crate::error::{Error, Result};
use crate::exec::Lookup;

/// One batch, whose decoding waits for the device.
pub struct Decoding<'a> {
    pub stream: &'a Stream,
    pub rows: usize,
    /// Whether each column is one that the GPU decodes. At least one does.
    pub on_gpu: &'a [bool],
    /// The flat types of those columns.
    pub types: &'a [DataType],
    /// The column chunks, in row group order. Those that a lookup has found are left out.
    pub fetched: &'a [Fetched],
}

impl Decoding<'_> {
    /// Decodes all rows. The columns that are not on the GPU come, flat, `from_host`.
    pub fn all_rows(&self, from_host: Vec<RecordBatch>) -> Result<Table> {
        let decoded = self.with_chunks(self.types, |row_groups| decode(self.stream, row_groups))?;
        let columns = self.interleave(decoded.columns, self.upload(from_host)?);
        Ok(Table { rows: self.rows, columns })
    }

    /// Like [`Self::all_rows`], if only the misses of `lookup` have been fetched.
    pub fn through_cache(&self, lookup: &Lookup, from_host: Vec<RecordBatch>) -> Result<Table> {
        let rows = check_rows(self.rows)?;
        let types: Vec<_> = lookup.misses().map(|(_, column)| self.types[column].clone()).collect();
        let decoded = match types.is_empty() {
            true => Vec::new(),
            false => self.with_chunks(&types, |all| decode_apart(self.stream, &all[0]))?,
        };
        let from_gpu = lookup.complete(self.stream, &decoded)?;
        Ok(Table { rows, columns: self.interleave(from_gpu, self.upload(from_host)?) })
    }

    /// Decodes the `outputs` among the columns, for the rows that pass all `conjuncts`.
    pub fn passing_rows(
        &self,
        from_host: Vec<RecordBatch>,
        conjuncts: &[Conjunct],
        outputs: &[usize],
    ) -> Result<Filtered> {
        let uploaded = self.upload(from_host)?.into_iter().map(ScanColumn::Decoded);
        let columns = self.interleave((0..).map(ScanColumn::Encoded), uploaded);
        self.with_chunks(self.types, |row_groups| {
            FilteredBatch { stream: self.stream, row_groups, columns }.decode(conjuncts, outputs)
        })
    }

    fn interleave<T>(
        &self,
        from_gpu: impl IntoIterator<Item = T>,
        from_host: impl IntoIterator<Item = T>,
    ) -> Vec<T> {
        let (mut from_gpu, mut from_host) = (from_gpu.into_iter(), from_host.into_iter());
        let next = |on_gpu: &bool| if *on_gpu { from_gpu.next() } else { from_host.next() };
        self.on_gpu.iter().filter_map(next).collect()
    }

    /// Has the stream wait for the chunks, gives them to `work`, and names any that it finds damaged.
    /// They come in lists that have a chunk for each of `types`.
    fn with_chunks<T>(
        &self,
        types: &[DataType],
        work: impl FnOnce(&[Vec<Chunk>]) -> Result<Result<T, BadChunk>>,
    ) -> Result<T> {
        let Decoding { stream, fetched, .. } = *self;
        let leaves = fetched.iter().zip(types.iter().cycle()).map(|(fetched, data_type)| {
            Leaf::new(fetched.file.metadata(fetched.chunk), data_type).ok_or_else(|| {
                Error::Unsupported("the GPU cannot decode a column chunk".to_string())
            })
        });
        let leaves = leaves.collect::<Result<Vec<_>>>()?;
        for run in fetched.chunk_by(|a, b| Arc::ptr_eq(&a.upload, &b.upload)) {
            stream.wait_event(&run[0].upload.done)?;
        }
        let mut chunks =
            fetched.iter().zip(&leaves).map(|(Fetched { upload, position, .. }, leaf)| {
                let (bytes, pages) = &upload.chunks[*position];
                Chunk { bytes: bytes.clone(), pages, leaf }
            });
        let row_groups =
            fetched.chunks(types.len()).map(|row| chunks.by_ref().take(row.len()).collect());
        work(&row_groups.collect::<Vec<_>>())?.map_err(|BadChunk { row_group, column, damage }| {
            let Fetched { file, chunk, .. } = &fetched[row_group * types.len() + column];
            file.error(*chunk, damage)
        })
    }

    fn upload(&self, batches: Vec<RecordBatch>) -> Result<Vec<Column>> {
        if !self.on_gpu.contains(&false) {
            return Ok(Vec::new());
        }
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() != self.rows {
            return Err(Error::Unsupported("its columns differ in length".to_string()));
        }
        let batches: Vec<_> = batches.into_iter().map(Footprint::of).collect();
        if batches.iter().any(|batch| batch.bytes > i32::MAX as usize) {
            return Err(Error::Unsupported("a batch is larger than 2 GiB".to_string()));
        }
        let (stream, bytes) = (self.stream, batches.iter().map(|batch| batch.bytes).sum());
        let (block, mut slab) = (stream.alloc(bytes)?, Slab::new(stream.host_buffer(bytes)?));
        batches.into_iter().for_each(|batch| slab.stage(batch));
        let tables = slab.tables_in(&block);
        slab.upload(stream, &block)?.wait()?;
        Ok(concat(stream, tables.iter())?.columns)
    }
}
