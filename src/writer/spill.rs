//! The temporary file of the rows that wait for their chunk to fill.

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

use crate::columns::compacted;

#[derive(Clone)]
pub struct SpilledBatch(Arc<Contents>, Range<u64>);

struct Contents {
    reader: File,
    _file: Arc<dyn SpillFile>,
}

impl SpilledBatch {
    /// Reads the batch back from its file. This blocks.
    pub fn read(&self) -> Result<RecordBatch> {
        let SpilledBatch(contents, range) = self;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        contents.reader.read_exact_at(&mut bytes, range.start)?;
        let batch = StreamReader::try_new(&bytes[..], None)?.next();
        Ok(batch.ok_or_else(|| internal_datafusion_err!("a spilled batch is missing"))??)
    }
}

/// One file, which is deleted with its last batch.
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

    /// Appends `batch` to the file. This blocks.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<SpilledBatch> {
        let batch = compact(batch)?;
        let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        stream.write(&batch)?;
        let bytes = stream.into_inner()?;
        self.writer.write_all(&bytes)?;
        self.writer.flush()?;
        let start = self.length;
        self.length += bytes.len() as u64;
        Ok(SpilledBatch(Arc::clone(&self.contents), start..self.length))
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
