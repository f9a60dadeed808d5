//! The options of a table of CSV or JSON files.

use std::collections::HashMap;

use datafusion::common::config::{ConfigFileType, CsvOptions, JsonOptions};
use datafusion::common::config_datafusion_err;
use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use encoding_rs::Encoding;
use regex::Regex;

use crate::files::names::Format;
use crate::tables::definition::format_options;

/// What is `None` was left open, and each file tells it.
#[derive(Debug)]
pub struct TextOptions {
    pub format: Format,
    pub csv: CsvOptions,
    pub json: JsonOptions,
    pub has_header: bool,
    pub delimiter: Option<u8>,
    pub compression: Option<Compression>,
    pub skipped_lines: Option<usize>,
    pub encoding: Option<&'static Encoding>,
    pub null_pattern: Option<Regex>,
}

impl TextOptions {
    pub fn parse(
        state: &SessionState,
        format: Format,
        mut given: HashMap<String, String>,
    ) -> Result<TextOptions> {
        let bad =
            |option: &str, value: &str| config_datafusion_err!("'{value}' is no valid {option}");
        let encoding = given.remove("format.encoding");
        let encoding = encoding
            .map(|it| Encoding::for_label(it.as_bytes()).ok_or_else(|| bad("encoding", &it)));
        let skipped = if format == Format::Csv { given.remove("format.skip_rows") } else { None };
        let skipped_lines =
            skipped.map(|it| it.parse().map_err(|_| bad("skip_rows", &it))).transpose()?;
        // SQL has no short way to write a tab.
        if let Some(tab) = given.get_mut("format.delimiter").filter(|it| *it == r"\t") {
            *tab = "\t".to_string();
        }
        let kind = if format == Format::Csv { ConfigFileType::CSV } else { ConfigFileType::JSON };
        let options = format_options(state, kind, &given)?;
        let (csv, json) = (options.csv, options.json);
        let compression = if format == Format::Csv { csv.compression } else { json.compression };
        let null_pattern =
            csv.null_regex.as_ref().map(|it| Regex::new(it).map_err(|_| bad("null_regex", it)));
        Ok(TextOptions {
            format,
            has_header: csv.has_header.unwrap_or(state.config_options().catalog.has_header),
            delimiter: given.contains_key("format.delimiter").then_some(csv.delimiter),
            compression: given.contains_key("format.compression").then_some(compression),
            skipped_lines,
            encoding: encoding.transpose()?.filter(|it| *it != encoding_rs::UTF_8),
            null_pattern: null_pattern.transpose()?,
            csv,
            json,
        })
    }

    pub fn is_null(&self, value: &str) -> bool {
        value.is_empty()
            || self.csv.null_value.as_deref() == Some(value)
            || self.null_pattern.as_ref().is_some_and(|pattern| pattern.is_match(value))
    }

    pub fn how_to_set(&self, option: &str, value: &str) -> String {
        let format = self.format.to_string().to_uppercase();
        format!(
            "Set that in SQL with CREATE EXTERNAL TABLE t STORED AS {format} LOCATION '...' \
             OPTIONS ({option} '{value}'), or in Python with register(..., {option}='{value}')."
        )
    }
}
