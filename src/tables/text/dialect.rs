//! How one CSV file is written, and where its rows begin. `csv_nose` finds the delimiter.

use std::collections::HashSet;
use std::sync::Arc;

use csv::{ReaderBuilder, StringRecord, Terminator};
use csv_nose::Sniffer;

use super::block::line_breaks;
use super::kinds::Kinds;
use super::options::TextOptions;
use super::quotes::Quotes;
use crate::files::names::Ending;

const SAMPLE_ROWS: usize = 100;
const OTHER_DELIMITERS: [u8; 3] = [b';', b'\t', b'|'];

pub struct Dialect {
    pub options: Arc<TextOptions>,
    pub delimiter: u8,
    /// Each field of a row has a name here, which may be empty.
    pub names: Vec<String>,
    /// Whether a space follows each delimiter.
    pub is_padded: bool,
    pub has_title: bool,
    /// The offset at which the rows begin.
    pub first_row: usize,
}

/// A file's first rows, each with its offset, and the offset of what follows them.
struct Sample {
    rows: Vec<(usize, StringRecord)>,
    end: usize,
    is_complete: bool,
}

impl Sample {
    fn is_table(&self) -> bool {
        let mut widths = self.rows.iter().map(|(_, row)| row.len());
        widths.next().is_some_and(|first| first > 1 && widths.all(|width| width == first))
    }
}

impl Dialect {
    /// `None` if more of the file than this `start` is needed.
    pub fn find(
        start: &[u8],
        is_whole: bool,
        ending: Ending,
        options: &Arc<TextOptions>,
    ) -> Result<Option<Dialect>, String> {
        if start.iter().take(4).any(|byte| *byte == 0) {
            return Err(format!(
                "it is not UTF-8 text. If it has another encoding, name it. {}",
                options.how_to_set("encoding", "utf-16")
            ));
        }
        let lines = start.split_inclusive(|byte| *byte == options.csv.terminator.unwrap_or(b'\n'));
        let skipped = lines.take(options.skipped_lines.unwrap_or(0)).map(<[u8]>::len).sum();
        let with = |delimiter| {
            let options = Arc::clone(options);
            let mut dialect = Dialect {
                options,
                delimiter,
                names: Vec::new(),
                is_padded: false,
                has_title: skipped > 0,
                first_row: 0,
            };
            let mut sample = dialect.sample(start, skipped, is_whole);
            let header =
                sample.rows.iter().find(|(_, row)| row.iter().skip(1).any(|it| !it.is_empty()));
            if dialect.options.has_header
                && header.is_some_and(|(_, row)| row.iter().skip(1).all(|it| it.starts_with(' ')))
            {
                dialect.is_padded = true;
                sample = dialect.sample(start, skipped, is_whole);
            }
            (dialect, sample)
        };
        let given = options.delimiter.or(ending.has_tabs.then_some(b'\t'));
        let (usual, sample) = with(given.unwrap_or(b','));
        if !sample.is_complete {
            return Ok(None);
        }
        let header = sample.rows.first().map_or("", |(_, row)| row.as_slice());
        let is_settled = given.is_some()
            || sample.is_table() && !header.bytes().any(|it| OTHER_DELIMITERS.contains(&it));
        let sniffed = (!is_settled)
            .then(|| Sniffer::new().sniff_bytes(&start[skipped..sample.end]).ok())
            .flatten();
        let sniffed =
            sniffed.map(|it| it.dialect.delimiter).filter(|it| OTHER_DELIMITERS.contains(it));
        let rival = OTHER_DELIMITERS.into_iter().find(|it| !is_settled && with(*it).1.is_table());
        if sample.is_table()
            && let Some(rival) = rival
        {
            let shown = char::from(rival).escape_default().to_string();
            return Err(format!(
                "its columns may be separated by ',' or by '{shown}'. {}",
                options.how_to_set("delimiter", &shown)
            ));
        }
        if let Some((other, its_sample)) =
            sniffed.or(rival).filter(|_| !sample.is_table()).map(with)
        {
            let other = other.with_header(&its_sample, start, false);
            // A delimiter that leaves the header in one piece is a character of the values.
            if other.as_ref().map_or(its_sample.is_table(), |it| it.names.len() > 1) {
                return other.map(Some);
            }
        }
        usual.with_header(&sample, start, true).map(Some)
    }

    pub fn quotes(&self) -> Quotes {
        let csv = &self.options.csv;
        Quotes {
            delimiter: self.delimiter,
            quote: csv.quote,
            escape: csv.escape,
            comment: csv.comment,
            terminator: csv.terminator,
            is_padded: self.is_padded,
        }
    }

    pub fn parser(&self) -> ReaderBuilder {
        let (csv, mut parser) = (&self.options.csv, ReaderBuilder::new());
        parser.has_headers(false).flexible(true).delimiter(self.delimiter).quote(csv.quote);
        parser
            .escape(csv.escape)
            .comment(csv.comment)
            .terminator(csv.terminator.map_or(Terminator::CRLF, Terminator::Any));
        parser
    }

    fn sample(&self, start: &[u8], skipped: usize, is_whole: bool) -> Sample {
        let mut length = 16 << 10;
        loop {
            let mut text = start[skipped..start.len().min(skipped + length)].to_vec();
            let has_all = skipped + text.len() == start.len();
            // A stray quote is reported when the rows are read.
            let whole =
                self.quotes().whole_records(&mut text, has_all && is_whole).unwrap_or(text.len());
            let mut reader = self.parser().from_reader(&text[..whole]);
            let rows = reader.byte_records().map_while(Result::ok).map(|row| {
                (
                    skipped + row.position().map_or(0, |it| it.byte() as usize),
                    StringRecord::from_byte_record_lossy(row),
                )
            });
            let rows = Vec::from_iter(
                rows.filter(|(_, row)| row.len() > 1 || !row[0].trim().is_empty())
                    .take(SAMPLE_ROWS),
            );
            let is_complete = rows.len() == SAMPLE_ROWS
                || has_all && (is_whole || rows.len() > 2 && text.len() >= 1 << 20);
            if is_complete || has_all {
                return Sample {
                    rows,
                    end: skipped + reader.position().byte() as usize,
                    is_complete,
                };
            }
            length *= 4;
        }
    }

    fn with_header(
        mut self,
        sample: &Sample,
        start: &[u8],
        is_usual: bool,
    ) -> Result<Dialect, String> {
        let options = Arc::clone(&self.options);
        let title = if options.has_header
            && options.csv.has_header.is_none()
            && options.skipped_lines.is_none()
        {
            title_rows(sample, start, is_usual)
        } else {
            0
        };
        let [(offset, first), rows @ ..] = &sample.rows[title..] else {
            return Err("it has no rows".into());
        };
        self.has_title |= title > 0;
        if !options.has_header {
            self.names = (1..=first.len()).map(|number| format!("column_{number}")).collect();
            return Ok(Dialect { first_row: *offset, ..self });
        }
        if options.csv.has_header.is_none()
            && figures_under(first, rows).is_some_and(|mut heads| heads.all(is_figure))
        {
            let remedy = options.how_to_set("has_header", "false");
            return Err(format!(
                "its first line looks like data. {remedy} If it is a header, give 'true' instead"
            ));
        }
        self.names = first.iter().map(|name| name.trim().to_string()).collect();
        let mut seen = HashSet::new();
        if let Some(name) = self.names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            return Err(format!("two columns are named {name:?}. Rename one"));
        }
        if title > 0 {
            log::warn!(
                "the CSV header is on line {}; what stands above it is left out",
                1 + line_breaks(&start[..past_line_ends(start, *offset)])
            );
        }
        let mut text = start[*offset..sample.end].to_vec();
        let _ = self.quotes().whole_records(&mut text, false);
        let mut reader = self.parser().from_reader(&text[..]);
        reader.byte_records().next();
        let end = offset + reader.position().byte() as usize;
        let is_halfway = start[..end].ends_with(b"\r") && start.get(end) == Some(&b'\n');
        Ok(Dialect { first_row: end + usize::from(is_halfway), ..self })
    }
}

pub fn past_line_ends(text: &[u8], offset: usize) -> usize {
    offset + text[offset..].iter().take_while(|it| matches!(it, b'\r' | b'\n')).count()
}

/// How many rows stand above the header. They hold at most a first field, and two of three signs must
/// tell them from the rows of one column: they are one line, an empty row follows them, and figures stand
/// under the names that follow, which counts only if the delimiter `is_usual` and so was no guess itself.
fn title_rows(sample: &Sample, start: &[u8], is_usual: bool) -> usize {
    let is_empty = |field: &str| field.trim().is_empty();
    let count = sample.rows.iter().take_while(|(_, row)| row.iter().skip(1).all(is_empty)).count();
    let (titles @ [.., (_, last)], [(offset, header), rows @ ..]) = sample.rows.split_at(count)
    else {
        return 0;
    };
    let gap = &start[offset.saturating_sub(1)..past_line_ends(start, *offset)];
    let is_apart =
        last.iter().all(is_empty) || line_breaks(gap) > 1 || titles[0].1[0].starts_with("sep=");
    let is_header = header.iter().filter(|name| !is_empty(name)).all(|name| !is_figure(name));
    let is_one_line = titles.iter().filter(|(_, row)| !is_empty(&row[0])).count() <= 1;
    let signs = [is_one_line, is_apart, is_usual && figures_under(header, rows).is_some()];
    if is_header && signs.into_iter().filter(|sign| *sign).count() >= 2 { count } else { 0 }
}

fn is_figure(text: &str) -> bool {
    !Kinds::of(text.trim()).has(Kinds::TEXT.with(Kinds::BOOLEAN))
        && text.contains(|it: char| it.is_ascii_digit())
        || text.contains(|it: char| it.is_ascii_digit())
            && text.chars().all(|it| it.is_ascii_digit() || "+-.:/ ".contains(it))
}

/// The fields of `first` that have only numbers or dates under them, if there are any.
fn figures_under<'a>(
    first: &'a StringRecord,
    rows: &'a [(usize, StringRecord)],
) -> Option<impl Iterator<Item = &'a str>> {
    let has_figures = |(index, head): &(usize, &str)| {
        let mut values = rows
            .iter()
            .filter_map(|(_, row)| row.get(*index))
            .filter(|it| !it.is_empty())
            .peekable();
        !head.is_empty() && values.peek().is_some() && values.all(is_figure)
    };
    let mut heads = first.iter().enumerate().filter(has_figures).map(|(_, head)| head).peekable();
    heads.peek().is_some().then_some(heads)
}
