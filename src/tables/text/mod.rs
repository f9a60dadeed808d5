//! CSV and JSON. A file is cut into blocks of whole records, which are parsed in parallel: once to
//! learn the types of all its values, and again by each scan.

mod block;
mod csv;
mod dialect;
mod file;
mod json;
mod kinds;
mod options;
mod quotes;
mod shape;
mod source;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::Statistics;
use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::common::stats::Precision;
use datafusion::common::{GetExt, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{CsvSource, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};

use self::file::{Syntax, TextFile};
pub use self::kinds::Kinds;
use self::options::TextOptions;
use self::shape::{Object, Survey};
use self::source::{Named, TextSource};
use super::columns::{Columns, check_kinship, outgrown};
use super::listing::DataFile;
use super::scan::Scan;
use super::schema::{names, positions};
use crate::files::names::Format;
use crate::files::{Store, StoredFile};
use crate::writer::Encoding;

#[derive(Debug)]
pub struct TextReader(Arc<TextOptions>);

impl TextReader {
    pub fn new(
        state: &SessionState,
        format: Format,
        options: HashMap<String, String>,
    ) -> Result<TextReader> {
        TextOptions::parse(state, format, options).map(Arc::new).map(TextReader)
    }

    async fn survey_all(
        &self,
        state: &dyn Session,
        store: &Store,
        files: &[&DataFile],
    ) -> Result<Vec<(Arc<StoredFile>, Arc<Survey>)>> {
        let threads = state.config().target_partitions();
        let survey = async |file: &DataFile| {
            let stored = file.pin(store).await?;
            let read = async {
                let text =
                    TextFile::open(Arc::clone(&stored), file.ending, Arc::clone(&self.0)).await?;
                let survey = text.survey(threads.div_ceil(files.len())).await?;
                let bytes = survey.columns.len() * size_of::<Field>();
                Ok((survey, bytes))
            };
            let survey = stored.cached(&format!("survey {:?}", self.0), read).await;
            Ok((stored, survey.map_err(|cause| file.blame(cause))?))
        };
        stream::iter(Vec::from_iter(files.iter().map(|file| survey(file))))
            .buffered(threads)
            .try_collect()
            .await
    }

    pub async fn infer(
        &self,
        state: &dyn Session,
        store: &Store,
        files: &[DataFile],
    ) -> Result<Schema> {
        let mut files = Vec::from_iter(files);
        let surveys = self.survey_all(state, store, &files).await?;
        let mut all = Object::default();
        for (index, (file, (_, survey))) in files.iter().zip(&surveys).enumerate() {
            let positions = self.positions(&survey.columns.names(), &all.names());
            if index > 0 && (file.ending.format.is_none() || files[0].ending.format.is_none()) {
                check_kinship(file, &positions)?;
            }
            all.merge_at(&survey.columns, &positions).map_err(|conflict| {
                let is_rival = |(_, other): &(_, Arc<Survey>)| {
                    other.columns.clone().merge(&survey.columns).is_err()
                };
                let rival = surveys.iter().position(is_rival).unwrap_or(0);
                file.error(format!("{conflict} in {}", files[rival].name))
            })?;
        }
        if all.len() == 0 {
            return Err(files.remove(0).error("it has no columns"));
        }
        if self.0.format == Format::Json {
            return Ok(Schema::new(all.fields(DataType::Null)));
        }
        all.warn_of_stray_text();
        let mut fields = all.fields(DataType::Utf8).to_vec();
        if self.0.csv.schema_infer_max_rec == Some(0) {
            fields.iter_mut().for_each(|field| Arc::make_mut(field).set_data_type(DataType::Utf8));
        }
        Ok(Schema::new(fields))
    }

    /// JSON's keys differ if their case does.
    fn positions(&self, file: &[&str], table: &[&str]) -> Vec<Option<usize>> {
        let mut positions = positions(file, table);
        if self.0.format == Format::Json {
            positions
                .iter_mut()
                .zip(file)
                .for_each(|(at, name)| _ = at.take_if(|at| table[*at] != *name));
        }
        positions
    }

    pub async fn scan(
        &self,
        scan: Scan<'_>,
        store: &Store,
        mut files: Vec<(PartitionedFile, DataFile)>,
        columns: Columns,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (table, is_for_workers) = (scan.schema.file_schema(), is_for_workers(scan.state));
        let mut plain_delimiters = Vec::new();
        // The parser of JSON would cut a fraction off to make an integer.
        if columns == Columns::Inferred || self.0.format == Format::Json || is_for_workers {
            let surveys = self
                .survey_all(scan.state, store, &Vec::from_iter(files.iter().map(|(_, file)| file)))
                .await?;
            for ((listed, file), (stored, survey)) in files.iter_mut().zip(surveys) {
                self.check(file, &survey, table, columns)?;
                stored.pin(listed);
                let statistics =
                    Statistics::new_unknown(table).with_num_rows(Precision::Exact(survey.rows));
                *listed = listed.clone().with_statistics(Arc::new(statistics));
                let is_aligned =
                    survey.columns.names() == names(table.fields()) || columns == Columns::Declared;
                plain_delimiters.push(survey.plain_delimiter.filter(|_| is_aligned));
            }
        }
        plain_delimiters.dedup();
        let source: Arc<dyn FileSource> = match plain_delimiters[..] {
            // A worker has only DataFusion's reader, which gives the same rows for such files.
            [Some(delimiter)] if is_for_workers => {
                let options =
                    self.0.csv.clone().with_delimiter(delimiter).with_has_header(self.0.has_header);
                Arc::new(CsvSource::new(scan.schema.clone()).with_csv_options(options))
            }
            _ => Arc::new(TextSource::new(
                scan.schema,
                store,
                &self.0,
                columns,
                scan.state.config().target_partitions(),
            )),
        };
        let named =
            |(listed, file): (PartitionedFile, DataFile)| listed.with_extension(Named(file));
        Ok(DataSourceExec::from_data_source(
            scan.configure(source, files.into_iter().map(named).collect())?.build(),
        ))
    }

    /// Fails if values of `file` would change on their way into the `table`'s columns.
    fn check(
        &self,
        file: &DataFile,
        survey: &Survey,
        table: &Schema,
        columns: Columns,
    ) -> Result<()> {
        if columns == Columns::Declared && self.0.format == Format::Csv {
            return Ok(());
        }
        let positions = self.positions(&survey.columns.names(), &names(table.fields()));
        if columns == Columns::Inferred {
            check_kinship(file, &positions)?;
        }
        for ((name, shape), position) in survey.columns.iter().zip(positions) {
            let Some(field) = position.map(|index| table.field(index)) else { continue };
            if !shape.fits(field.data_type(), columns) {
                return Err(file.error(outgrown(name, shape.data_type(&DataType::Null), field)));
            }
        }
        Ok(())
    }

    pub async fn encoding(
        &self,
        store: &Store,
        first: Option<&DataFile>,
    ) -> Result<(Encoding, String)> {
        let TextOptions { format, csv, json, has_header, .. } = self.0.as_ref();
        if self.0.skipped_lines.is_some_and(|lines| lines > 0) || self.0.encoding.is_some() {
            return plan_err!(
                "cannot insert into a table that has the option skip_rows or encoding"
            );
        }
        let compression = self.0.compression.or(first.and_then(|it| it.ending.compression));
        let compression = compression.unwrap_or(Compression::UNCOMPRESSED);
        let name =
            first.filter(|it| it.ending.has_tabs).map_or(format.to_string(), |_| "tsv".into());
        let ending = format!(".{name}{}", FileCompressionType::from(compression).get_ext());
        if *format == Format::Json {
            let mut json = json.clone();
            json.compression = compression;
            return Ok((Encoding::Json(json), ending));
        }
        let mut csv =
            csv.clone().with_file_compression_type(compression).with_has_header(*has_header);
        if let Some(first) = first {
            let text =
                TextFile::open(first.pin(store).await?, first.ending, Arc::clone(&self.0)).await;
            if let Syntax::Csv(dialect) = text.map_err(|cause| first.blame(cause))?.syntax.as_ref()
            {
                csv.delimiter = dialect.delimiter;
            }
        }
        Ok((Encoding::Csv(Box::new(csv)), ending))
    }
}

/// Whether the plan is being made to be sent to a cluster's workers.
fn is_for_workers(state: &dyn Session) -> bool {
    state.config_options().extensions.iter().any(|(name, _)| name == "distributed")
}
