//! A table's format with its options: how its files give their columns, are scanned, and are added to.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::config::{ConfigFileType, TableOptions};
use datafusion::common::config_err;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::arrow::ArrowFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use super::adapter::Matching;
use super::listing::{DataFile, each};
use super::parquet::ParquetReader;
use super::scan::Scan;
use super::text::TextReader;
use crate::files::Store;
use crate::files::names::Format;
use crate::writer::Encoding;

/// Where a table's columns come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Columns {
    /// The first files gave them, and later ones must fit them.
    Inferred,
    /// The user or a log gave them, and values are cast to them.
    Declared,
}

#[derive(Debug)]
pub enum Reader {
    Parquet(Box<ParquetReader>),
    Text(Arc<TextReader>),
    Arrow,
}

/// The session's options for a format, with those that the user has `given`.
pub fn format_options(
    state: &SessionState,
    format: ConfigFileType,
    given: &HashMap<String, String>,
) -> Result<TableOptions> {
    let mut options = state.default_table_options();
    options.set_config_format(format);
    options.alter_with_string_hash_map(given).map(|()| options)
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

/// Refuses a file that has columns, none of which has a position in the table.
pub fn check_kinship(file: &DataFile, positions: &[Option<usize>]) -> Result<()> {
    if positions.is_empty() || positions.iter().any(Option::is_some) {
        return Ok(());
    }
    Err(file.error("it has none of the table's columns. If it does not belong there, choose the files with a pattern"))
}

/// Says that a file's `column` does not fit the `table`'s, which was inferred before the file came.
pub fn outgrown(column: &str, own: impl Display, table: &Field) -> String {
    let constraint = if table.is_nullable() { "" } else { " NOT NULL" };
    format!(
        "its column {column} is of type {own}, but was of {}{constraint} when the table was defined. Define it anew",
        table.data_type()
    )
}
