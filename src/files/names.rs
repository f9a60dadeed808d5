//! What the names of files and folders say about their contents.

use std::fmt;

use datafusion::common::parsers::CompressionTypeVariant as Compression;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Parquet,
    Csv,
    Json,
    Arrow,
}

impl Format {
    /// The format that a name such as `parquet`, or an ending such as `jsonl`, stands for.
    pub fn named(name: &str) -> Option<Format> {
        Some(match name.to_lowercase().as_str() {
            "parquet" | "parq" | "pq" => Format::Parquet,
            "csv" | "tsv" => Format::Csv,
            "json" | "jsonl" | "ndjson" => Format::Json,
            "arrow" | "feather" => Format::Arrow,
            _ => return None,
        })
    }
}

/// This is DataFusion's name for the format.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ending {
    pub format: Option<Format>,
    pub compression: Option<Compression>,
    pub has_tabs: bool,
    /// Whether only a codec or a number follows the format, unlike in `export.csv.py`.
    pub is_plain: bool,
}

impl Ending {
    /// The last ending that names a format counts, so that `log.csv.1.gz` is compressed CSV.
    pub fn of(name: &str) -> Ending {
        let name = name.to_lowercase();
        let endings: Vec<_> = name.split('.').skip(1).collect();
        let compression = endings.last().and_then(|ending| match *ending {
            "gz" | "gzip" => Some(Compression::GZIP),
            "bz2" => Some(Compression::BZIP2),
            "xz" => Some(Compression::XZ),
            "zst" | "zstd" => Some(Compression::ZSTD),
            _ => None,
        });
        let is_codec =
            |it: &str| ["gz", "gzip", "bz2", "xz", "zst", "zstd", "snappy", "lz4"].contains(&it);
        let last = endings
            .iter()
            .rfind(|it| !is_codec(it) && !it.bytes().all(|byte| byte.is_ascii_digit()));
        let is_plain = last.is_some_and(|it| Format::named(it).is_some());
        let known = endings.into_iter().rfind(|ending| Format::named(ending).is_some());
        Ending {
            format: known.and_then(Format::named),
            compression,
            is_plain,
            has_tabs: known == Some("tsv"),
        }
    }
}

/// Writers keep markers, logs and unfinished work in files and folders with such names.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_']) && !name.contains('=')
}

/// Whether a file of this name describes a table's data, or is a backup or an unfinished part of it.
pub fn is_sidecar(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_text = ["readme", "license", "licence"].contains(&name.split('.').next().unwrap_or(""));
    let notes = [".md", ".crc", ".md5", ".sha1", ".sha256", "_$folder$"];
    let copies = ["~", ".bak", ".orig", ".swp", ".tmp", ".part", ".inprogress", ".crdownload"];
    notes.iter().chain(&copies).any(|ending| name.ends_with(ending))
        || (is_text || is_hidden(&name)) && Ending::of(&name).format.is_none()
}

/// Whether a file of this name is beyond doubt one of a table of this `format`, and so may be removed
/// with its rows. Hive's have names such as `000000_0`.
pub fn is_surely(format: Format, name: &str) -> bool {
    let ending = Ending::of(name);
    ending.is_plain && ending.format == Some(format)
        || !name.contains('.') && name.starts_with(|first: char| first.is_ascii_digit())
}

/// The table formats whose own records say which of a folder's files count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableFormat {
    Delta,
    Iceberg,
    Hudi,
}

impl TableFormat {
    /// The format whose records include the file at this `path`, and how many of its folders lead to
    /// the table.
    pub fn of(path: &[&str]) -> Option<(TableFormat, usize)> {
        let within = |folder, format| Some((format, path.iter().position(|it| *it == folder)?));
        match path {
            [root @ .., "metadata", name] if name.contains(".metadata.json") => {
                Some((TableFormat::Iceberg, root.len()))
            }
            _ => within("_delta_log", TableFormat::Delta).or(within(".hoodie", TableFormat::Hudi)),
        }
    }
}

impl fmt::Display for TableFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            TableFormat::Delta => "a Delta Lake table",
            TableFormat::Iceberg => "an Apache Iceberg table",
            TableFormat::Hudi => "an Apache Hudi table",
        })
    }
}
