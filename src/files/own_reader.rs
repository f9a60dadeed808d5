//! A file that its table reads through a `ParquetFileReaderFactory` of its own.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::error::Result;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};

use super::source::Remote;

type Reader = Box<dyn AsyncFileReader + Send>;

pub struct OwnReaderFile {
    create: Box<dyn Fn() -> Result<Reader> + Send + Sync>,
    /// A reader serves one request at a time, and then waits here for the next.
    idle: Mutex<Vec<Reader>>,
}

impl OwnReaderFile {
    /// The readers report to `metrics`.
    pub fn new(
        factory: Arc<dyn ParquetFileReaderFactory>,
        file: PartitionedFile,
        size_hint: Option<usize>,
        metrics: ExecutionPlanMetricsSet,
    ) -> OwnReaderFile {
        let create = move || factory.create_reader(0, file.clone(), size_hint, &metrics);
        OwnReaderFile { create: Box::new(create), idle: Mutex::default() }
    }

    pub async fn footer(&self) -> Result<Arc<ParquetMetaData>> {
        let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Skip);
        let mut reader = self.reader()?;
        let footer = reader.get_metadata(Some(&options)).await?;
        self.idle.lock().push(reader);
        Ok(footer)
    }

    fn reader(&self) -> Result<Reader> {
        let idle = self.idle.lock().pop();
        idle.map_or_else(&self.create, Ok)
    }
}

impl Remote for OwnReaderFile {
    /// Only the table knows what its readers give for a name.
    fn version(&self) -> Option<String> {
        None
    }

    fn fetch(
        self: Arc<Self>,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'static, io::Result<Vec<Bytes>>> {
        let fetch = async move {
            let mut reader = self.reader()?;
            let parts = reader.get_byte_ranges(ranges.clone()).await?;
            self.idle.lock().push(reader);
            let lengths = parts.iter().map(|part| part.len() as u64);
            let is_whole = lengths.eq(ranges.iter().map(|range| range.end - range.start));
            is_whole.then_some(parts).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
        };
        fetch.boxed()
    }
}
