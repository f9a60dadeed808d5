//! Files that the parquet crate writes and reads, streams that no compressor would make, and damage.

mod damage;
mod files;
mod round_trip;
mod streams;

use arrow::array::ArrayRef;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::{BadChunk, Chunk, Leaf, Pages, Staging, decode, needs_staging};
use crate::columns::Table;
use crate::device::{Buffer, Stream};

/// Uploads `bytes` to an allocation that ends with them, `skew` bytes after its start.
fn upload(stream: &Stream, bytes: &[u8], skew: usize) -> Buffer<u8> {
    let padded = stream.write([&vec![0xee; skew], bytes].concat()).unwrap();
    padded.slice(skew..padded.len())
}

/// Decodes all of a file as one batch.
fn decode_file(
    stream: &Stream,
    file: &Bytes,
    footer: &ArrowReaderMetadata,
) -> Result<Table, BadChunk> {
    let mut row_groups = Vec::new();
    for (row_group, group) in footer.metadata().row_groups().iter().enumerate() {
        let chunks = group.columns().iter().enumerate().map(|(column, chunk)| {
            let bad = |damage| BadChunk { row_group, column, damage };
            let (start, length) = chunk.byte_range();
            let mut bytes = file[start as usize..][..length as usize].to_vec();
            let mut pages = Pages::parse(chunk, &bytes, group.num_rows() as usize).map_err(bad)?;
            if needs_staging(chunk) {
                let mut staged = vec![0xee; pages.staged_bytes()];
                let work;
                (pages, work) = pages.stage(&bytes, &mut staged);
                work.into_iter().try_for_each(Staging::run).map_err(bad)?;
                bytes = staged;
            }
            let leaf = Leaf::new(chunk, footer.schema().field(column).data_type()).unwrap();
            Ok((upload(stream, &bytes, start as usize % 16), pages, leaf))
        });
        row_groups.push(chunks.collect::<Result<Vec<_>, _>>()?);
    }
    let chunks = row_groups.iter().map(|group| {
        group
            .iter()
            .map(|(bytes, pages, leaf)| Chunk { bytes: bytes.clone(), pages, leaf })
            .collect()
    });
    decode(stream, &chunks.collect::<Vec<_>>()).unwrap()
}

/// Arrow validates what it reads back, views and UTF-8 included.
fn read_back(stream: &Stream, table: &Table) -> Vec<ArrayRef> {
    table.read(stream, 0..table.rows).unwrap().1
}
