//! Rows that wait for their chunk to fill, in memory or in a temporary file.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow_select::dictionary::garbage_collect_any_dictionary;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{exec_datafusion_err, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{DiskManager, SpillFile, SpillWriter};

use crate::columns::{bytes_of_rows, compacted};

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
    Memory(RecordBatch),
    Disk(Arc<Contents>, Range<u64>),
}

struct Contents {
    reader: File,
    _file: Arc<dyn SpillFile>,
}

impl Piece {
    pub fn new(batch: RecordBatch) -> Piece {
        Piece {
            rows: 0..batch.num_rows(),
            bytes: bytes_of_rows(&batch),
            place: Place::Memory(batch),
        }
    }

    pub fn bytes_in_memory(&self) -> usize {
        match &self.place {
            Place::Memory(batch) => self.bytes + batch.num_columns() * ARRAY_BYTES,
            Place::Disk(..) => 0,
        }
    }

    /// Takes off its first `rows`.
    pub fn split_front(&mut self, rows: usize) -> Piece {
        let (start, bytes) = (self.rows.start, self.bytes * rows / self.rows.len());
        self.rows.start += rows;
        self.bytes -= bytes;
        Piece { place: self.place.clone(), rows: start..start + rows, bytes }
    }

    /// This may block.
    pub fn load(self) -> Result<RecordBatch> {
        let batch = match self.place {
            Place::Memory(batch) => batch,
            Place::Disk(contents, range) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                contents.reader.read_exact_at(&mut bytes, range.start)?;
                let batch = StreamReader::try_new(&bytes[..], None)?.next();
                batch.ok_or_else(|| internal_datafusion_err!("a spilled batch is missing"))??
            }
        };
        Ok(batch.slice(self.rows.start, self.rows.len()))
    }
}

/// One file, which is deleted with its last piece.
pub struct Spill {
    contents: Arc<Contents>,
    writer: Box<dyn SpillWriter>,
    length: u64,
}

impl Spill {
    pub fn create(disk: &Arc<DiskManager>) -> Result<Spill> {
        let file = disk.create_tmp_file("writing partitions")?;
        let path =
            file.path().ok_or_else(|| exec_datafusion_err!("the spill file is not local"))?;
        let (reader, writer) = (File::open(path)?, file.open_writer()?);
        Ok(Spill { contents: Arc::new(Contents { reader, _file: file }), writer, length: 0 })
    }

    /// Moves `piece` to the file, unless it is in one.
    pub fn take(&mut self, piece: &mut Piece) -> Result<()> {
        let Place::Memory(batch) = &piece.place else { return Ok(()) };
        let batch = compact(&batch.slice(piece.rows.start, piece.rows.len()))?;
        let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        stream.write(&batch)?;
        let bytes = stream.into_inner()?;
        self.writer.write_all(&bytes)?;
        self.writer.flush()?;
        let start = self.length;
        self.length += bytes.len() as u64;
        piece.place = Place::Disk(Arc::clone(&self.contents), start..self.length);
        piece.rows = 0..batch.num_rows();
        Ok(())
    }
}

/// `batch` without the strings and dictionary values of other rows.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact = |column: &ArrayRef| match column.as_any_dictionary_opt() {
        Some(dictionary) => garbage_collect_any_dictionary(dictionary),
        None => Ok(compacted(column)),
    };
    let columns = batch.columns().iter().map(compact).collect::<Result<_, _>>()?;
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}
