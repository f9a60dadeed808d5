//! Encodes a chunk as CSV or JSON. Each chunk is compressed by itself, since all the codecs allow
//! streams to follow each other in a file.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::{csv, json};
use datafusion::common::config::{CsvOptions, JsonOptions};
use datafusion::common::file_options::csv_writer::CsvWriterOptions;
use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::error::Result;

use super::chunks::Size;
use super::encoder::Encoder;
use super::rows::{Rows, on_host};
use crate::tasks::blocking;

pub struct TextEncoder {
    syntax: Syntax,
    compression: Compression,
    level: Option<u32>,
    head: Vec<u8>,
}

enum Syntax {
    Csv(Box<csv::WriterBuilder>),
    JsonLines,
    JsonArray,
}

impl TextEncoder {
    pub fn csv(schema: &SchemaRef, options: &CsvOptions) -> Result<TextEncoder> {
        let mut dialect = CsvWriterOptions::try_from(options)?.writer_options;
        if let Some(terminator) = options.terminator {
            dialect = dialect.with_line_terminator(csv::writer::Terminator::Any(terminator));
        }
        let mut head = Vec::new();
        dialect.clone().build(&mut head).write(&RecordBatch::new_empty(Arc::clone(schema)))?;
        let syntax = Syntax::Csv(Box::new(dialect.with_header(false)));
        Ok(TextEncoder {
            syntax,
            compression: options.compression,
            level: options.compression_level,
            head,
        })
    }

    pub fn json(options: &JsonOptions) -> TextEncoder {
        let (syntax, head) = match options.newline_delimited {
            true => (Syntax::JsonLines, ""),
            false => (Syntax::JsonArray, "["),
        };
        let (compression, level) = (options.compression, options.compression_level);
        TextEncoder { syntax, compression, level, head: head.into() }
    }

    fn text_of(&self, rows: &[RecordBatch]) -> Result<Vec<u8>> {
        let (mut text, rows) = (Vec::new(), Vec::from_iter(rows));
        match &self.syntax {
            Syntax::Csv(dialect) => {
                let mut writer = dialect.clone().build(&mut text);
                rows.iter().try_for_each(|batch| writer.write(batch))?;
            }
            Syntax::JsonLines => json::LineDelimitedWriter::new(&mut text).write_batches(&rows)?,
            Syntax::JsonArray => {
                json::ArrayWriter::new(&mut text).write_batches(&rows)?;
                text.remove(0); // The file's head has the bracket.
            }
        }
        Ok(text)
    }

    fn compress(&self, text: Vec<u8>) -> Result<Vec<u8>> {
        let level =
            |usual: u32, least: u32, most: u32| self.level.unwrap_or(usual).clamp(least, most);
        Ok(match self.compression {
            Compression::UNCOMPRESSED => text,
            Compression::GZIP => {
                let level = flate2::Compression::new(level(6, 0, 9));
                let mut stream = flate2::write::GzEncoder::new(Vec::new(), level);
                stream.write_all(&text).and_then(|()| stream.finish())?
            }
            Compression::BZIP2 => {
                let level = bzip2::Compression::new(level(6, 1, 9));
                let mut stream = bzip2::write::BzEncoder::new(Vec::new(), level);
                stream.write_all(&text).and_then(|()| stream.finish())?
            }
            Compression::XZ => liblzma::encode_all(&text[..], level(6, 0, 9))?,
            Compression::ZSTD => zstd::bulk::compress(&text, level(3, 0, 22) as i32)?,
        })
    }
}

impl Encoder for TextEncoder {
    type Encoded = Vec<u8>;
    /// Whether the file has any rows yet.
    type File = bool;

    fn chunk_size(&self) -> Size {
        Size { rows: 1 << 16, bytes: 8 << 20 }
    }

    async fn encode(self: Arc<Self>, rows: Vec<Rows>) -> Result<Vec<u8>> {
        let rows = on_host(rows).await?;
        blocking(move || self.compress(self.text_of(&rows)?)).await?
    }

    fn start(&self) -> Result<bool> {
        Ok(false)
    }

    fn append(&self, has_rows: &mut bool, chunk: Vec<u8>) -> Result<Vec<Bytes>> {
        let before = match (std::mem::replace(has_rows, true), &self.syntax) {
            (false, _) if !self.head.is_empty() => self.head.clone(),
            (true, Syntax::JsonArray) => b",".into(),
            _ => return Ok(vec![chunk.into()]),
        };
        Ok(vec![self.compress(before)?.into(), chunk.into()])
    }

    fn finish(&self, has_rows: bool) -> Result<Vec<Bytes>> {
        let mut rest = if has_rows { Vec::new() } else { self.head.clone() };
        if let Syntax::JsonArray = self.syntax {
            rest.extend(b"]\n");
        }
        Ok(if has_rows && rest.is_empty() { Vec::new() } else { vec![self.compress(rest)?.into()] })
    }
}
