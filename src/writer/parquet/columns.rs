//! Encodes the columns of a row group side by side: on the device if it can, and else each in a task of its own.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::config::TableParquetOptions;
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::writer::SerializedFileWriter;

use super::column_chunk::ChunkWriter;
use super::gpu::GpuEncoder;
use super::layout::Layout;
use super::splice::{Blank, Spliced};
use crate::algorithms::encode::EncodedColumn;
use crate::error::Error;
use crate::tasks::blocking;
use crate::writer::chunks::Size;
use crate::writer::encoder::Encoder;
use crate::writer::rows::{Rows, on_host};

pub struct ColumnEncoder {
    layout: Layout,
    gpu: Option<GpuEncoder>,
    factory: ArrowRowGroupWriterFactory,
    threads: usize,
}

pub enum ColumnChunk {
    FromHost(ArrowColumnChunk),
    FromDevice(Bytes, ColumnCloseResult),
}

impl ColumnEncoder {
    /// Why one writer must take a file's rows in turn, if it must.
    pub fn objection(options: &TableParquetOptions) -> Option<Error> {
        let options = &options.global;
        let option = [
            (!options.allow_single_file_parallelism, "allow_single_file_parallelism is off"),
            (options.content_defined_chunking.enabled, "content_defined_chunking is on"),
            (options.max_row_group_bytes.is_some(), "max_row_group_bytes is set"),
        ];
        option
            .into_iter()
            .find(|(holds, _)| *holds)
            .map(|(_, it)| Error::Unsupported(it.to_string()))
    }

    pub fn new(layout: Layout, gpu: Option<GpuEncoder>, threads: usize) -> Result<ColumnEncoder> {
        let (_, factory) = layout.writer::<Vec<u8>>()?.into_serialized_writer()?;
        Ok(ColumnEncoder { layout, gpu, factory, threads })
    }

    /// The pages of each field that the device encodes. Waits for the device.
    fn encode_on_gpu(&self, rows: &[Rows]) -> Result<Vec<Option<EncodedColumn>>> {
        let Some(gpu) = &self.gpu else {
            return Ok(self.layout.leaves.iter().map(|_| None).collect());
        };
        let fields = gpu.encode(rows)?;
        let on_gpu = fields.iter().flatten().count();
        gpu.policy.chunks_on_gpu.add(on_gpu);
        gpu.policy.chunks_on_cpu.add(self.layout.leaves.iter().flatten().count() - on_gpu);
        Ok(fields)
    }

    fn finish_field(&self, field: usize, pages: EncodedColumn) -> Result<Vec<ColumnChunk>> {
        let encoder = self.gpu.as_ref().and_then(|gpu| Some((gpu, gpu.formats[field].as_ref()?)));
        let (gpu, format) = encoder.expect("the device has encoded the field");
        let (bytes, close) = ChunkWriter {
            leaf: Arc::clone(&self.layout.leaves[field][0]),
            format,
            properties: &self.layout.properties,
        }
        .write(pages, |bytes| gpu.chunk_buffer(bytes))?;
        Ok(vec![ColumnChunk::FromDevice(bytes, close)])
    }

    /// Encodes the `field`, which is this `column` of `rows`.
    fn encode_field(
        &self,
        field: usize,
        rows: &[RecordBatch],
        column: usize,
        mut writers: Vec<ArrowColumnWriter>,
    ) -> Result<Vec<ColumnChunk>> {
        for batch in rows {
            let leaves = compute_leaves(self.layout.schema.field(field), batch.column(column))?;
            writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
        }
        writers.into_iter().map(|writer| Ok(ColumnChunk::FromHost(writer.close()?))).collect()
    }
}

impl Encoder for ColumnEncoder {
    type Encoded = Vec<ColumnChunk>;
    type File = SerializedFileWriter<Spliced>;

    fn chunk_size(&self) -> Size {
        self.layout.chunk_size()
    }

    async fn encode(self: Arc<Self>, rows: Vec<Rows>) -> Result<Vec<ColumnChunk>> {
        let encoder = Arc::clone(&self);
        let (pages, rows) = blocking(move || (encoder.encode_on_gpu(&rows), rows)).await?;
        let pages = pages?;
        let for_host = Vec::from_iter((0..pages.len()).filter(|field| pages[*field].is_none()));
        let rows =
            rows.into_iter().filter(|_| !for_host.is_empty()).map(|rows| rows.pick(&for_host));
        let rows = Arc::new(on_host(rows.collect::<crate::Result<_>>()?).await?);

        // Only encryption needs the number of the row group.
        let writers =
            if for_host.is_empty() { Vec::new() } else { self.factory.create_column_writers(0)? };
        let mut writers = writers.into_iter();
        let encode = |(field, pages): (usize, Option<EncodedColumn>)| {
            let own = writers.by_ref().take(self.layout.leaves[field].len()).collect();
            let (encoder, rows) = (Arc::clone(&self), Arc::clone(&rows));
            let column = for_host.partition_point(|it| *it < field);
            blocking(move || {
                let chunks = match pages {
                    Some(pages) => encoder.finish_field(field, pages),
                    None => encoder.encode_field(field, &rows, column, own),
                };
                chunks.map(|chunks| (field, chunks))
            })
        };
        let tasks = Vec::from_iter(pages.into_iter().enumerate().map(encode));
        let done = stream::iter(tasks).buffer_unordered(self.threads).map(Result::flatten);
        let mut fields: Vec<_> = done.try_collect().await?;
        fields.sort_by_key(|(field, _)| *field);
        Ok(fields.into_iter().flat_map(|(_, columns)| columns).collect())
    }

    fn start(&self) -> Result<Self::File> {
        Ok(self.layout.writer()?.into_serialized_writer()?.0)
    }

    fn append(&self, file: &mut Self::File, chunk: Vec<ColumnChunk>) -> Result<Vec<Bytes>> {
        let mut position = file.bytes_written();
        for column in &chunk {
            position += match column {
                ColumnChunk::FromHost(column) => column.close().metadata.compressed_size() as usize,
                ColumnChunk::FromDevice(bytes, _) => {
                    file.inner_mut().splice(position, bytes.clone());
                    bytes.len()
                }
            };
        }
        let mut row_group = file.next_row_group()?;
        chunk.into_iter().try_for_each(|column| match column {
            ColumnChunk::FromHost(column) => column.append_to_row_group(&mut row_group),
            ColumnChunk::FromDevice(_, close) => row_group.append_column(&Blank, close),
        })?;
        row_group.close()?;
        file.flush()?;
        Ok(file.inner_mut().take())
    }

    fn finish(&self, file: Self::File) -> Result<Vec<Bytes>> {
        Ok(file.into_inner()?.take())
    }
}
