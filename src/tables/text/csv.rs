//! The rows in a block of CSV.

use std::sync::Arc;

use csv::StringRecord;
use datafusion::arrow::array::{
    Array, ArrayRef, RecordBatch, StringArray, StringBuilder, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::error::Result;

use super::block::{Block, unreadable};
use super::dialect::{Dialect, past_line_ends};
use super::kinds::Kinds;
use super::shape::{Shape, Survey, Values};
use crate::columns::batch_of;

/// A column without a name is known by its position until the whole file has been seen.
const NAMELESS: char = '\0';

impl Dialect {
    /// Calls `visit` with each row and its offset, and tells whether DataFusion's reader would see the
    /// same rows. A row has at most `width` values, and fewer only if the options allow.
    fn for_each_row(
        &self,
        block: &Block,
        width: usize,
        mut visit: impl FnMut(&StringRecord, usize),
    ) -> Result<bool> {
        let text = block.text.as_bytes();
        let (mut reader, mut row, mut is_plain) =
            (self.parser().from_reader(text), StringRecord::new(), true);
        loop {
            let before = reader.position().byte() as usize;
            let start = past_line_ends(text, before);
            // The parser skips empty lines. In a file of one column they are its NULLs.
            if width == 1 && start > before {
                let is_halfway = |at: &usize| text[*at] == b'\n' && text[..*at].ends_with(b"\r");
                for at in (before..start).filter(|at| !is_halfway(at)) {
                    visit(&StringRecord::new(), at);
                    is_plain = false;
                }
            }
            if !reader.read_record(&mut row).map_err(|cause| unreadable(cause.to_string()))? {
                return Ok(is_plain);
            }
            is_plain &= row.len() == width && !row.as_slice().contains('\n');
            if row.len() == 1 && width > 1 && row[0].trim().is_empty() {
                continue;
            }
            let is_long =
                row.len() > width && row.iter().skip(width).any(|value| !value.trim().is_empty());
            let is_short = row.len() < width
                && self.options.csv.truncated_rows != Some(true)
                && self
                    .names
                    .get(row.len()..width)
                    .is_none_or(|missing| missing.iter().any(|name| !name.is_empty()));
            if is_long || is_short {
                return Err(unreadable(self.ragged(block.line_at(start), row.len(), width)));
            }
            visit(&row, start);
        }
    }

    fn ragged(&self, line: usize, fields: usize, width: usize) -> String {
        let problem =
            format!("line {line} has {fields} field(s), but the table has {width} column(s)");
        if fields < width {
            return format!(
                "{problem}. NULLs can fill such rows. {}",
                self.options.how_to_set("truncated_rows", "true")
            );
        }
        let remedy = self.options.how_to_set("skip_rows", &(line - 1).to_string());
        format!(
            "{problem}. Quote values that hold the delimiter, or skip any title above the header. {remedy}"
        )
    }

    fn value<'a>(&self, field: &'a str) -> Option<&'a str> {
        let value = field.strip_prefix(' ').filter(|_| self.is_padded).unwrap_or(field);
        (!self.options.is_null(value)).then_some(value)
    }

    pub fn survey(&self, block: &Block) -> Result<Survey> {
        let mut columns = vec![
            Values { kinds: Kinds::NONE, lead_of_figures: 0, first_text: None };
            self.names.len()
        ];
        let (mut rows, mut is_padded) = (0, false);
        let is_plain = self.for_each_row(block, columns.len(), |row, _| {
            rows += 1;
            for (column, field) in columns.iter_mut().zip(row) {
                let Some(value) = self.value(field) else { continue };
                let trimmed = value.trim_ascii();
                let kinds = Kinds::of(trimmed);
                is_padded |=
                    trimmed.len() < field.len() && (kinds != Kinds::TEXT || field.starts_with(' '));
                column.kinds = column.kinds.with(kinds);
                let is_stray =
                    kinds == Kinds::TEXT && !trimmed.bytes().all(|it| it.is_ascii_digit());
                column.lead_of_figures +=
                    if kinds.has(Kinds::NUMBERS) || is_stray && is_figure(trimmed) {
                        1
                    } else {
                        -1
                    };
                if is_stray && column.first_text.is_none() {
                    column.first_text = Some(value.chars().take(40).collect());
                }
            }
        })?;
        let name = |(index, name): (usize, &String)| {
            if name.is_empty() { format!("{NAMELESS}{index}") } else { name.clone() }
        };
        let columns = self
            .names
            .iter()
            .enumerate()
            .map(name)
            .zip(columns.into_iter().map(Shape::Scalar))
            .collect();
        let csv = &self.options.csv;
        let is_plain = is_plain
            && !is_padded
            && !self.has_title
            && csv.null_value.is_none()
            && csv.null_regex.is_none();
        Ok(Survey { columns, rows, plain_delimiter: is_plain.then_some(self.delimiter) })
    }

    /// Drops the columns that have neither a name nor values, as spreadsheets leave them.
    pub fn finish(&self, survey: &mut Survey) -> Result<()> {
        let before = survey.columns.len();
        survey.columns.retain(|name, shape| !(name.starts_with(NAMELESS) && shape.is_null()));
        survey.plain_delimiter.take_if(|_| survey.columns.len() < before);
        let nameless = |name: &str| name.starts_with(NAMELESS);
        let first =
            self.names.iter().position(String::is_empty).map(|index| format!("{NAMELESS}{index}"));
        if survey
            .columns
            .names()
            .into_iter()
            .any(|name| nameless(name) && Some(name) != first.as_deref())
        {
            let remedy = self.options.how_to_set("skip_rows", "1");
            return Err(unreadable(format!(
                "several columns have no name. Name them, or skip any title above the header. {remedy}"
            )));
        }
        let rename = |(name, shape): (&String, &Shape)| {
            (if nameless(name) { String::new() } else { name.clone() }, shape.clone())
        };
        survey.columns = survey.columns.iter().map(rename).collect();
        Ok(())
    }

    /// The columns of `schema`, each from the field at its position in rows of this `width`.
    pub fn decode(
        &self,
        block: &Block,
        schema: &SchemaRef,
        positions: &[Option<usize>],
        width: usize,
    ) -> Result<RecordBatch> {
        let is_text = |field: &Arc<Field>| match field.data_type() {
            DataType::Dictionary(_, values) => values.is_string(),
            other => other.is_string(),
        };
        let mut builders = Vec::from_iter(
            schema.fields().iter().map(|field| (StringBuilder::new(), is_text(field))),
        );
        let mut offsets = Vec::new();
        self.for_each_row(block, width, |row, offset| {
            offsets.push(offset);
            for ((builder, is_text), position) in builders.iter_mut().zip(positions) {
                let value = position.and_then(|position| self.value(row.get(position)?));
                builder.append_option(
                    value.map(|value| if *is_text { value } else { value.trim_ascii() }),
                );
            }
        })?;
        let convert = |((mut builder, _), field): ((StringBuilder, bool), &Arc<Field>)| {
            let text = builder.finish();
            typed(&text, field).map_err(|row| {
                let (line, name, data_type) =
                    (block.line_at(offsets[row]), field.name(), field.data_type());
                unreadable(format!(
                    "on line {line}, {:?} does not fit the column {name}, of type {data_type}",
                    text.value(row)
                ))
            })
        };
        let columns =
            builders.into_iter().zip(schema.fields()).map(convert).collect::<Result<_>>()?;
        Ok(batch_of(schema, offsets.len(), columns)?)
    }
}

/// Fails with the first row whose value does not fit.
fn typed(text: &StringArray, field: &Field) -> Result<ArrayRef, usize> {
    if !field.is_nullable()
        && let Some(row) = (0..text.len()).find(|row| text.is_null(*row))
    {
        return Err(row);
    }
    if text.null_count() == text.len() {
        return Ok(new_null_array(field.data_type(), text.len()));
    }
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(text, field.data_type(), &strictly).map_err(|_| {
        let lenient = cast(text, field.data_type()).ok();
        (0..text.len())
            .find(|row| text.is_valid(*row) && lenient.as_ref().is_none_or(|it| it.is_null(*row)))
            .unwrap_or(0)
    })
}

/// Whether `text` looks like a number or a date in some local notation.
fn is_figure(text: &str) -> bool {
    text.contains([',', '.', '/'])
        && text.contains(|it: char| it.is_ascii_digit())
        && text.chars().all(|it| it.is_ascii_digit() || ",./- \u{a0}".contains(it))
}
