//! Reads a text file as blocks of whole records.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::{DataFusionError, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;

use super::block::{Block, Fault, line_breaks, unreadable};
use super::dialect::Dialect;
use super::json::{self, Nesting};
use super::options::TextOptions;
use super::shape::Survey;
use crate::files::StoredFile;
use crate::files::names::{Ending, Format};
use crate::tasks::blocking;

const BLOCK_BYTES: usize = 4 << 20;
const MOST_RECORD_BYTES: usize = 256 << 20;

pub enum Syntax {
    Csv(Dialect),
    Json,
}

pub struct TextFile {
    pub syntax: Arc<Syntax>,
    input: Input,
    nesting: Nesting,
    /// Whether the stored bytes are the text.
    is_verbatim: bool,
}

/// The text that has been read and not yet handed on.
struct Input {
    reader: Box<dyn Read + Send>,
    options: Arc<TextOptions>,
    text: Vec<u8>,
    line: usize,
    is_at_end: bool,
}

impl Input {
    fn read_more(&mut self) -> Result<()> {
        if self.text.len() > MOST_RECORD_BYTES {
            let limit = MOST_RECORD_BYTES >> 20;
            return Err(unreadable(format!(
                "the record on line {} does not end within {limit} MiB. A quote or bracket may be open",
                self.line
            )));
        }
        let wanted = BLOCK_BYTES.max(self.text.len());
        let count = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.text)?;
        self.is_at_end = count < wanted;
        Ok(())
    }

    fn take(&mut self, length: usize) -> Result<Block> {
        let (rest, line) = (self.text.split_off(length), self.line);
        let bytes = std::mem::replace(&mut self.text, rest);
        self.line += line_breaks(&bytes);
        let text = String::from_utf8(bytes).map_err(|error| {
            let line = line + line_breaks(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
            let remedy = self.options.how_to_set("encoding", "windows-1252");
            unreadable(format!(
                "line {line} is not UTF-8 text. If it has another encoding, name it. {remedy}"
            ))
        })?;
        Ok(Block { text, line })
    }

    fn explain(&self, Fault(offset, cause): Fault) -> DataFusionError {
        unreadable(
            cause.replace("{line}", &(self.line + line_breaks(&self.text[..offset])).to_string()),
        )
    }
}

impl TextFile {
    /// Reads as far as the first row.
    pub async fn open(
        file: Arc<StoredFile>,
        ending: Ending,
        options: Arc<TextOptions>,
    ) -> Result<TextFile> {
        let compression =
            options.compression.or(ending.compression).unwrap_or(Compression::UNCOMPRESSED);
        let mut parts = file.stream();
        let part = parts.try_next().await?.unwrap_or_default();
        let has_mark = encoding_rs::Encoding::for_bom(&part).is_some();
        let stored = Stored { parts, part, runtime: Handle::current() };
        let is_verbatim = !compression.is_compressed() && options.encoding.is_none() && !has_mark;
        let open = move || {
            let reader = DecodeReaderBytesBuilder::new()
                .encoding(options.encoding)
                .utf8_passthru(true)
                .strip_bom(true)
                .build(FileCompressionType::from(compression).convert_read(stored)?);
            let mut input = Input {
                reader: Box::new(reader),
                options,
                text: Vec::new(),
                line: 1,
                is_at_end: false,
            };
            let syntax = loop {
                input.read_more()?;
                if input.options.format == Format::Json {
                    break Syntax::Json;
                }
                if let Some(dialect) =
                    Dialect::find(&input.text, input.is_at_end, ending, &input.options)
                        .map_err(unreadable)?
                {
                    input.take(dialect.first_row)?;
                    break Syntax::Csv(dialect);
                }
            };
            Ok(TextFile { syntax: Arc::new(syntax), input, nesting: Nesting::Start, is_verbatim })
        };
        blocking(open).await?
    }

    fn next_block(&mut self) -> Result<Option<Block>> {
        loop {
            let (text, is_last) = (&mut self.input.text[..], self.input.is_at_end);
            let length = match self.syntax.as_ref() {
                Syntax::Csv(dialect) => dialect.quotes().whole_records(text, is_last),
                Syntax::Json => json::whole_records(text, is_last, &mut self.nesting),
            };
            match length.map_err(|fault| self.input.explain(fault))? {
                0 if is_last => return Ok(None),
                0 => self.input.read_more()?,
                length => return self.input.take(length).map(Some),
            }
        }
    }

    /// What `parse` makes of each block, in order, on so many `threads`.
    pub fn parse<T: Send + 'static>(
        self,
        threads: usize,
        parse: impl Fn(&Syntax, Block) -> Result<T> + Send + Sync + 'static,
    ) -> impl Stream<Item = Result<T>> + Send + 'static {
        let (syntax, parse) = (Arc::clone(&self.syntax), Arc::new(parse));
        let next = |mut file: TextFile| async {
            blocking(move || Ok(file.next_block()?.map(|block| (block, file)))).await?
        };
        let start = move |block| {
            let (syntax, parse) = (Arc::clone(&syntax), Arc::clone(&parse));
            async move { blocking(move || parse(&syntax, block)).await? }
        };
        stream::try_unfold(self, next).map_ok(start).try_buffered(threads + 1)
    }

    pub async fn survey(self, threads: usize) -> Result<Survey> {
        let (syntax, is_verbatim) = (Arc::clone(&self.syntax), self.is_verbatim);
        let survey = |syntax: &Syntax, block: Block| {
            let survey = match syntax {
                Syntax::Csv(dialect) => dialect.survey(&block),
                Syntax::Json => json::survey(&block),
            };
            survey.map(|survey| (survey, block.line))
        };
        let (mut all, _) = survey(&syntax, Block { text: String::new(), line: 1 })?;
        let mut parts = self.parse(threads, survey).boxed();
        while let Some((part, line)) = parts.try_next().await? {
            let conflict = |cause| unreadable(format!("{cause} before line {line}"));
            all.columns.merge(&part.columns).map_err(conflict)?;
            all.rows += part.rows;
            all.plain_delimiter = all.plain_delimiter.and(part.plain_delimiter);
        }
        all.plain_delimiter.take_if(|_| !is_verbatim);
        if let Syntax::Csv(dialect) = syntax.as_ref() {
            dialect.finish(&mut all)?;
        }
        Ok(all)
    }
}

/// The bytes of a file, for a thread that may block.
struct Stored {
    parts: BoxStream<'static, io::Result<Bytes>>,
    part: Bytes,
    runtime: Handle,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.part.is_empty() {
            let Some(part) = self.runtime.block_on(self.parts.next()) else { return Ok(0) };
            self.part = part?;
        }
        (&mut self.part).reader().read(buffer)
    }
}
