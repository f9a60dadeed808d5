//! Encodes a chunk as a row group of Parquet.

use std::mem::take;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::TableParquetOptions;
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions,
    compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;

use super::chunks::Size;
use super::encoder::Encoder;
use crate::files::sort_order;
use crate::tasks::blocking;

/// What all files of one write have in common.
pub struct Layout {
    schema: SchemaRef,
    properties: WriterProperties,
    skips_arrow_schema: bool,
}

impl Layout {
    /// The rows of each file will be in the `order` of these columns.
    pub fn new(
        schema: &SchemaRef,
        options: &TableParquetOptions,
        order: &[(String, SortOptions)],
    ) -> Result<Layout> {
        let (mut options, skips_arrow_schema) =
            (options.clone(), options.global.skip_arrow_metadata);
        if !skips_arrow_schema {
            options.arrow_schema(schema);
        }
        let leaves = ArrowSchemaConverter::new().convert(schema)?;
        let keys = order.iter().map(|(name, direction)| (name.as_str(), *direction));
        let keys = Some(sort_order::declare(keys, schema, &leaves)).filter(|it| !it.is_empty());
        let properties =
            WriterPropertiesBuilder::try_from(&options)?.set_sorting_columns(keys).build();
        Ok(Layout { schema: Arc::clone(schema), properties, skips_arrow_schema })
    }

    fn writer(&self) -> Result<ArrowWriter<Vec<u8>>> {
        let options = ArrowWriterOptions::new()
            .with_properties(self.properties.clone())
            .with_skip_arrow_metadata(self.skips_arrow_schema);
        Ok(ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&self.schema), options)?)
    }
}

/// Encodes on the appender's thread. Content-defined pages depend on all the rows before them, and
/// only this writer knows the encoded size of a row group before it is cut.
impl Encoder for Layout {
    type Encoded = Vec<RecordBatch>;
    type File = ArrowWriter<Vec<u8>>;

    fn chunk_size(&self) -> Size {
        let rows = self.properties.max_row_group_row_count().unwrap_or(usize::MAX);
        Size { rows, bytes: usize::MAX }
    }

    async fn encode(self: Arc<Self>, rows: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        Ok(rows)
    }

    fn start(&self) -> Result<Self::File> {
        self.writer()
    }

    fn append(&self, file: &mut Self::File, chunk: Vec<RecordBatch>) -> Result<Vec<u8>> {
        chunk.iter().try_for_each(|batch| file.write(batch))?;
        file.flush()?;
        file.sync()?;
        Ok(take(file.inner_mut()))
    }

    fn finish(&self, file: Self::File) -> Result<Vec<u8>> {
        Ok(file.into_inner()?)
    }
}

/// Encodes each column of a chunk in a task of its own.
pub struct ColumnEncoder {
    layout: Layout,
    factory: ArrowRowGroupWriterFactory,
    /// How many of Parquet's columns each field has.
    leaves: Vec<usize>,
    threads: usize,
}

impl ColumnEncoder {
    pub fn suits(options: &TableParquetOptions) -> bool {
        let options = &options.global;
        options.allow_single_file_parallelism
            && !options.content_defined_chunking.enabled
            && options.max_row_group_bytes.is_none()
    }

    pub fn new(layout: Layout, threads: usize) -> Result<ColumnEncoder> {
        let (file, factory) = layout.writer()?.into_serialized_writer()?;
        let (descriptor, mut leaves) = (file.schema_descr(), vec![0; layout.schema.fields().len()]);
        (0..descriptor.num_columns())
            .for_each(|leaf| leaves[descriptor.get_column_root_idx(leaf)] += 1);
        Ok(ColumnEncoder { layout, factory, leaves, threads })
    }

    fn encode_field(
        &self,
        index: usize,
        rows: &[RecordBatch],
        mut writers: Vec<ArrowColumnWriter>,
    ) -> Result<Vec<ArrowColumnChunk>> {
        for batch in rows {
            let leaves = compute_leaves(self.layout.schema.field(index), batch.column(index))?;
            writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
        }
        writers.into_iter().map(|writer| Ok(writer.close()?)).collect()
    }
}

impl Encoder for ColumnEncoder {
    type Encoded = Vec<ArrowColumnChunk>;
    type File = SerializedFileWriter<Vec<u8>>;

    fn chunk_size(&self) -> Size {
        self.layout.chunk_size()
    }

    async fn encode(self: Arc<Self>, rows: Vec<RecordBatch>) -> Result<Vec<ArrowColumnChunk>> {
        // Only encryption needs the number of the row group.
        let (mut writers, rows) =
            (self.factory.create_column_writers(0)?.into_iter(), Arc::new(rows));
        let encode = |index: usize| {
            let own = writers.by_ref().take(self.leaves[index]).collect();
            let (encoder, rows) = (Arc::clone(&self), Arc::clone(&rows));
            async move {
                Result::<_>::Ok((
                    index,
                    blocking(move || encoder.encode_field(index, &rows, own)).await??,
                ))
            }
        };
        let tasks = Vec::from_iter((0..self.leaves.len()).map(encode));
        let mut fields: Vec<_> =
            stream::iter(tasks).buffer_unordered(self.threads).try_collect().await?;
        fields.sort_by_key(|(index, _)| *index);
        Ok(fields.into_iter().flat_map(|(_, columns)| columns).collect())
    }

    fn start(&self) -> Result<Self::File> {
        Ok(self.layout.writer()?.into_serialized_writer()?.0)
    }

    fn append(&self, file: &mut Self::File, chunk: Vec<ArrowColumnChunk>) -> Result<Vec<u8>> {
        let mut row_group = file.next_row_group()?;
        chunk.into_iter().try_for_each(|column| column.append_to_row_group(&mut row_group))?;
        row_group.close()?;
        file.flush()?;
        Ok(take(file.inner_mut()))
    }

    fn finish(&self, file: Self::File) -> Result<Vec<u8>> {
        Ok(file.into_inner()?)
    }
}
