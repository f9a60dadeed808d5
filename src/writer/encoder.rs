//! The formats that are written, and what each must do with a chunk.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::CompressionType;
use datafusion::arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use datafusion::common::config::{ConfigOptions, CsvOptions, JsonOptions, TableParquetOptions};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::arrow::ArrowFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::error::Result;

use super::chunks::Size;
use super::rows::{Rows, on_host};
use crate::files::names::Format;

#[derive(Clone, Debug, PartialEq)]
pub enum Encoding {
    Parquet(Box<TableParquetOptions>),
    Csv(Box<CsvOptions>),
    Json(JsonOptions),
    Arrow,
}

impl Encoding {
    /// `None` for an embedder's own format, and for encrypted Parquet.
    pub fn of(format: &dyn FileFormat, session: &ConfigOptions) -> Option<Encoding> {
        if let Some(options) = format.downcast_ref().map(ParquetFormat::options) {
            let crypto = &options.crypto;
            let is_plain = crypto.file_encryption.is_none() && crypto.factory_id.is_none();
            is_plain.then(|| Encoding::Parquet(Box::new(options.clone())))
        } else if let Some(options) = format.downcast_ref().map(CsvFormat::options) {
            let has_header = options.has_header.unwrap_or(session.catalog.has_header);
            Some(Encoding::Csv(Box::new(options.clone().with_has_header(has_header))))
        } else if let Some(options) = format.downcast_ref().map(JsonFormat::options) {
            Some(Encoding::Json(options.clone()))
        } else {
            format.is::<ArrowFormat>().then_some(Encoding::Arrow)
        }
    }

    pub fn format(&self) -> Format {
        match self {
            Encoding::Parquet(_) => Format::Parquet,
            Encoding::Csv(_) => Format::Csv,
            Encoding::Json(_) => Format::Json,
            Encoding::Arrow => Format::Arrow,
        }
    }
}

/// Chunks are encoded in any order and at once, and then appended to their files in order.
pub trait Encoder: Send + Sync + 'static {
    type Encoded: Send + 'static;
    /// What an unfinished file must remember.
    type File;

    /// The largest chunk that it wants.
    fn chunk_size(&self) -> Size;

    fn encode(
        self: Arc<Self>,
        rows: Vec<Rows>,
    ) -> impl Future<Output = Result<Self::Encoded>> + Send;

    fn start(&self) -> Result<Self::File>;

    /// Returns the next bytes of `file`.
    fn append(&self, file: &mut Self::File, chunk: Self::Encoded) -> Result<Vec<Bytes>>;

    /// Returns the last bytes of `file`.
    fn finish(&self, file: Self::File) -> Result<Vec<Bytes>>;
}

/// Arrow IPC, whose batches depend on the dictionaries before them.
pub struct IpcEncoder(pub SchemaRef);

impl Encoder for IpcEncoder {
    type Encoded = Vec<RecordBatch>;
    type File = FileWriter<Vec<u8>>;

    fn chunk_size(&self) -> Size {
        Size { rows: 1 << 16, bytes: usize::MAX }
    }

    async fn encode(self: Arc<Self>, rows: Vec<Rows>) -> Result<Vec<RecordBatch>> {
        on_host(rows).await
    }

    fn start(&self) -> Result<Self::File> {
        let options =
            IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME))?;
        Ok(FileWriter::try_new_with_options(Vec::new(), &self.0, options)?)
    }

    fn append(&self, file: &mut Self::File, chunk: Vec<RecordBatch>) -> Result<Vec<Bytes>> {
        for batch in chunk {
            // A view is written with every buffer of its array.
            let columns = batch.columns().iter().map(crate::columns::compacted).collect();
            file.write(&crate::columns::batch_of(&self.0, batch.num_rows(), columns)?)?;
        }
        Ok(vec![take(file.get_mut()).into()])
    }

    fn finish(&self, file: Self::File) -> Result<Vec<Bytes>> {
        Ok(vec![file.into_inner()?.into()])
    }
}
