//! Files that the parquet crate writes and reads, streams that no compressor would make, and damage.

mod damage;
mod files;
mod filters;
mod headers;
mod round_trip;
mod speed;
mod streams;
mod zstd;

use arrow::array::ArrayRef;

use self::files::File;
use super::{BadChunk, Chunk, Leaf, Pages, Staging, decode, needs_staging};
use crate::columns::Table;
use crate::device::{Buffer, Stream};

/// Uploads `bytes` to an allocation that ends with them, `skew` bytes after its start.
fn upload(stream: &Stream, bytes: &[u8], skew: usize) -> Buffer<u8> {
    let padded = stream.write([&vec![0xee; skew], bytes].concat()).unwrap();
    padded.slice(skew..padded.len())
}

/// A column chunk on the device, with what a [`Chunk`] borrows.
struct Uploaded(Buffer<u8>, Pages, Leaf);

impl Uploaded {
    fn new(
        stream: &Stream,
        file: &File,
        row_group: usize,
        column: usize,
    ) -> Result<Uploaded, BadChunk> {
        let bad = |damage| BadChunk { row_group, column, damage };
        let group = file.footer.metadata().row_group(row_group);
        let chunk = group.column(column);
        let (start, length) = chunk.byte_range();
        let mut bytes = file.bytes[start as usize..][..length as usize].to_vec();
        let mut pages = Pages::parse(chunk, &bytes, group.num_rows() as usize).map_err(bad)?;
        if needs_staging(chunk) {
            let mut staged = vec![0xee; pages.staged_bytes()];
            let work;
            (pages, work) = pages.stage(&bytes, &mut staged);
            work.into_iter().try_for_each(Staging::run).map_err(bad)?;
            bytes = staged;
        }
        let leaf = Leaf::new(chunk, file.footer.schema().field(column).data_type()).unwrap();
        Ok(Uploaded(upload(stream, &bytes, start as usize % 16), pages, leaf))
    }

    fn chunk(&self) -> Chunk<'_> {
        Chunk { bytes: self.0.clone(), pages: &self.1, leaf: &self.2 }
    }
}

/// Decodes all of a file as one batch.
fn decode_file(stream: &Stream, file: &File) -> Result<Table, BadChunk> {
    decode_files(stream, std::slice::from_ref(file))
}

fn decode_files(stream: &Stream, files: &[File]) -> Result<Table, BadChunk> {
    let row_groups = files.iter().flat_map(|file| {
        (0..file.footer.metadata().num_row_groups()).map(move |row_group| {
            let columns = 0..file.footer.schema().fields().len();
            columns.map(|column| Uploaded::new(stream, file, row_group, column)).collect()
        })
    });
    let row_groups: Vec<Vec<_>> = row_groups.collect::<Result<_, _>>()?;
    let chunks = row_groups.iter().map(|group| group.iter().map(Uploaded::chunk).collect());
    decode(stream, &chunks.collect::<Vec<_>>()).unwrap()
}

/// Arrow validates what it reads back, views and UTF-8 included.
fn read_back(stream: &Stream, table: &Table) -> Vec<ArrayRef> {
    table.read(stream, 0..table.rows).unwrap().1
}
