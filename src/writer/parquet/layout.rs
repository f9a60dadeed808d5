//! What all Parquet files of one write have in common, and the writer that takes one row group after another.

use std::io::Write;
use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::config::{ParquetOptions, TableParquetOptions};
use datafusion::error::Result;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{LogicalType, Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use crate::algorithms::encode::ColumnFormat;
use crate::columns::ColumnEncoding;
use crate::error::Error;
use crate::files::sort_order;
use crate::writer::chunks::Size;
use crate::writer::encoder::Encoder;
use crate::writer::rows::{Rows, on_host};

pub struct Layout {
    pub schema: SchemaRef,
    pub properties: WriterProperties,
    /// Parquet's columns for each field.
    pub leaves: Vec<Vec<ColumnDescPtr>>,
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
        let mut properties = WriterPropertiesBuilder::try_from(&options)?.set_sorting_columns(keys);
        for leaf in leaves.columns().iter().filter(|it| would_cut_bounds(it, &options.global)) {
            properties = properties
                .set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None);
        }
        Ok(Layout {
            schema: Arc::clone(schema),
            properties: properties.build(),
            leaves: by_field(&leaves),
            skips_arrow_schema,
        })
    }

    /// The format in which the device encodes each field of this `input`, or why it cannot.
    pub fn formats(&self, input: &Schema) -> Vec<crate::Result<ColumnFormat>> {
        let fields = input.fields().iter().zip(&self.leaves);
        let formats = fields.map(|(field, leaves)| {
            match (ColumnEncoding::payload(field.data_type())?, &leaves[..]) {
                (encoding, [leaf]) if encoding.keeps_order() => {
                    ColumnFormat::new(&encoding.flat_type(), leaf, &self.properties)
                }
                _ => Err(Error::Unsupported("the GPU writes no nested type".to_string())),
            }
        });
        formats.collect()
    }

    pub fn writer<W: Default + Send + Write>(&self) -> Result<ArrowWriter<W>> {
        let options = ArrowWriterOptions::new()
            .with_properties(self.properties.clone())
            .with_skip_arrow_metadata(self.skips_arrow_schema);
        Ok(ArrowWriter::try_new_with_options(W::default(), Arc::clone(&self.schema), options)?)
    }
}

/// Whether the bounds of `leaf` would be shorter than its type's fixed length, on which pyarrow aborts.
fn would_cut_bounds(leaf: &ColumnDescPtr, options: &ParquetOptions) -> bool {
    let is_bytes = leaf.physical_type() == Type::FIXED_LEN_BYTE_ARRAY
        && !matches!(
            leaf.logical_type_ref(),
            Some(LogicalType::Decimal { .. } | LogicalType::Float16)
        );
    let kept = [options.statistics_truncate_length, options.column_index_truncate_length];
    is_bytes && kept.into_iter().flatten().any(|bytes| bytes < leaf.type_length() as usize)
}

fn by_field(leaves: &SchemaDescriptor) -> Vec<Vec<ColumnDescPtr>> {
    let mut fields = vec![Vec::new(); leaves.root_schema().get_fields().len()];
    (0..leaves.num_columns())
        .for_each(|leaf| fields[leaves.get_column_root_idx(leaf)].push(leaves.column(leaf)));
    fields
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

    async fn encode(self: Arc<Self>, rows: Vec<Rows>) -> Result<Vec<RecordBatch>> {
        on_host(rows).await
    }

    fn start(&self) -> Result<Self::File> {
        self.writer()
    }

    fn append(&self, file: &mut Self::File, chunk: Vec<RecordBatch>) -> Result<Vec<Bytes>> {
        chunk.iter().try_for_each(|batch| file.write(batch))?;
        file.flush()?;
        file.sync()?;
        Ok(vec![take(file.inner_mut()).into()])
    }

    fn finish(&self, file: Self::File) -> Result<Vec<Bytes>> {
        Ok(vec![file.into_inner()?.into()])
    }
}
