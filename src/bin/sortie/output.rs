//! Results go to standard output; row counts and times to standard error.

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use clap::ValueEnum;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::writer::{JsonArray, JsonFormat, LineDelimited};
use datafusion::arrow::util::display::FormatOptions;
use datafusion::arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::arrow::{csv, json};

use crate::Result;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// The first --maxrows rows, aligned
    Table,
    /// All rows, after a header
    Csv,
    /// All rows, as an array of objects
    Json,
    /// All rows, as an object on each line
    #[value(alias = "ndjson")]
    Jsonl,
    /// No rows: hold the whole result in memory, and print its row count and time
    None,
}

#[derive(Clone, Copy)]
pub struct Printer {
    pub format: Format,
    pub most_rows: usize,
    pub quiet: bool,
}

impl Printer {
    pub fn start(&self, schema: SchemaRef) -> Sink<'_> {
        Sink { printer: self, schema, kept: Vec::new(), rows: 0 }
    }
}

/// Takes one statement's result.
pub struct Sink<'a> {
    printer: &'a Printer,
    schema: SchemaRef,
    kept: Vec<RecordBatch>,
    rows: usize,
}

impl Sink<'_> {
    pub fn prints_at_once(&self) -> bool {
        matches!(self.printer.format, Format::Csv | Format::Json | Format::Jsonl)
    }

    pub fn take(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        let room = self.printer.most_rows.saturating_sub(self.rows);
        match self.printer.format {
            _ if rows == 0 => {}
            Format::Table if room == 0 => {}
            Format::Table => self.kept.push(batch.slice(0, rows.min(room))),
            Format::None => self.kept.push(batch),
            Format::Csv => print(&to_csv(&batch, self.rows == 0)?)?,
            Format::Json => {
                let mut array = to_json::<JsonArray>(&batch)?;
                array.pop();
                array[0] = if self.rows == 0 { b'[' } else { b',' };
                print(&array)?;
            }
            Format::Jsonl => print(&to_json::<LineDelimited>(&batch)?)?,
        }
        self.rows += rows;
        Ok(())
    }

    pub fn finish(self, elapsed: Duration) -> Result<()> {
        let Printer { format, most_rows, quiet } = *self.printer;
        let has_columns = !self.schema.fields().is_empty();
        let header = RecordBatch::new_empty(self.schema);
        match format {
            _ if !has_columns => {}
            Format::Table => {
                let batches = [vec![header], self.kept].concat();
                let options = FormatOptions::default().with_null("NULL");
                let table = pretty_format_batches_with_options(&batches, &options)?;
                print(format!("{table}\n").as_bytes())?;
            }
            Format::Csv if self.rows == 0 => print(&to_csv(&header, true)?)?,
            Format::Json => print(if self.rows == 0 { b"[]\n" } else { b"]\n" })?,
            Format::Csv | Format::Jsonl | Format::None => {}
        }
        // A table that hides rows says so even when quiet.
        if format == Format::Table && self.rows > most_rows {
            tell(format_args!(
                "{} row(s) fetched. (First {most_rows} shown; --maxrows changes that.)",
                self.rows
            ));
        } else if has_columns && !quiet {
            tell(format_args!("{} row(s) fetched.", self.rows));
        }
        if !quiet {
            tell(format_args!("Elapsed {:.3} seconds.\n", elapsed.as_secs_f64()));
        }
        Ok(())
    }
}

fn to_csv(batch: &RecordBatch, with_header: bool) -> Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().with_header(with_header).build(Vec::new());
    writer.write(batch)?;
    Ok(writer.into_inner())
}

fn to_json<F: JsonFormat>(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer: json::Writer<_, F> =
        json::WriterBuilder::new().with_explicit_nulls(true).build(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    Ok(writer.into_inner())
}

fn print(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes)
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that has been closed.
pub fn tell(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Whether the reader of the output has had enough, as `head` does.
pub fn is_closed_pipe(error: &(dyn Error + 'static)) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
