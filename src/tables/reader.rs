//! A table's format with its options: how its files give their columns, are scanned, and are added to.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::config::ConfigFileType;
use datafusion::common::config_err;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::arrow::ArrowFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use super::adapter::Matching;
use super::columns::Columns;
use super::definition::format_options;
use super::listing::DataFile;
use super::parquet::ParquetReader;
use super::requests::each;
use super::scan::Scan;
use super::text::TextReader;
use crate::files::Store;
use crate::files::names::Format;
use crate::writer::Encoding;

#[derive(Debug)]
pub enum Reader {
    Parquet(Box<ParquetReader>),
    Text(Arc<TextReader>),
    Arrow,
}

impl Reader {
    pub fn new(
        state: &SessionState,
        format: Format,
        options: HashMap<String, String>,
    ) -> Result<Reader> {
        Ok(match format {
            Format::Parquet => {
                let options = format_options(state, ConfigFileType::PARQUET, &options)?.parquet;
                Reader::Parquet(Box::new(ParquetReader { options, matching: Matching::Name }))
            }
            Format::Csv | Format::Json => {
                Reader::Text(Arc::new(TextReader::new(state, format, options)?))
            }
            Format::Arrow => match options.keys().next() {
                Some(option) => return config_err!("Arrow files have no option {option}"),
                None => Reader::Arrow,
            },
        })
    }

    /// There must be at least one file.
    pub async fn infer(
        &self,
        state: &SessionState,
        store: &Store,
        files: &[DataFile],
    ) -> Result<Schema> {
        match self {
            Reader::Parquet(parquet) => parquet.infer(store, files).await,
            Reader::Text(text) => text.infer(state, store, files).await,
            Reader::Arrow => {
                let schema =
                    ArrowFormat.infer_schema(state, &store.objects, &[files[0].meta.clone()]).await;
                Ok(Arc::unwrap_or_clone(schema.map_err(|cause| files[0].blame(cause))?))
            }
        }
    }

    pub async fn scan(
        &self,
        scan: Scan<'_>,
        store: &Store,
        files: Vec<(PartitionedFile, DataFile)>,
        columns: Columns,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match self {
            Reader::Parquet(parquet) => parquet.scan(scan, store, files, columns).await,
            Reader::Text(text) => text.scan(scan, store, files, columns).await,
            Reader::Arrow => scan_arrow(scan, store, files).await,
        }
    }

    /// How to write a file that reads like the table's `first`, and how its name ends.
    pub async fn encoding(
        &self,
        store: &Store,
        first: Option<&DataFile>,
    ) -> Result<(Encoding, String)> {
        Ok(match self {
            Reader::Parquet(parquet) => {
                (Encoding::Parquet(Box::new(parquet.options.clone())), ".parquet".into())
            }
            Reader::Text(text) => text.encoding(store, first).await?,
            Reader::Arrow => (Encoding::Arrow, ".arrow".into()),
        })
    }
}

/// DataFusion finds the columns of Arrow files by their positions, and opens a file anew for each of
/// its ranges. So they must all have the table's columns, and are kept whole.
async fn scan_arrow(
    scan: Scan<'_>,
    store: &Store,
    files: Vec<(PartitionedFile, DataFile)>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (state, table) = (scan.state, scan.schema.file_schema());
    let check = async |file: &DataFile| {
        let own =
            ArrowFormat.infer_schema(state, &store.objects, std::slice::from_ref(&file.meta)).await;
        let own = own.map_err(|cause| file.blame(cause))?;
        let is_same = |(a, b): (&Arc<Field>, &Arc<Field>)| {
            a.name().eq_ignore_ascii_case(b.name()) && a.data_type() == b.data_type()
        };
        if own.fields().len() >= table.fields().len()
            && own.fields().iter().zip(table.fields()).all(is_same)
        {
            return Ok(());
        }
        Err(file.error(format!(
            "all Arrow files must have the table's columns, which are {table}, and not {own}"
        )))
    };
    each(files.iter().map(|(_, file)| check(file))).await?;
    let source = ArrowFormat.file_source(scan.schema.clone());
    let mut config =
        scan.configure(source, files.into_iter().map(|(listed, _)| listed).collect())?.build();
    config.output_partitioning = Some(Partitioning::UnknownPartitioning(config.file_groups.len()));
    ArrowFormat.create_physical_plan(state, config).await
}
