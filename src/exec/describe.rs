//! A sink's plan in the cost model's terms.

use arrow::datatypes::DataType;

use super::plan::{Outline, SinkPlan};
use crate::columns::{ColumnEncoding, DeviceSchema, Layout, Table, VIEW_BYTES, is_text};
use crate::cost::{Keys, Kind, Step, Width};

/// The length that is guessed for a string, for as long as no rows have been seen.
const TEXT_BYTES: f64 = 24.0;

impl SinkPlan {
    pub fn step(&self) -> Step {
        self.step_with(|_| TEXT_BYTES)
    }

    /// Describes the sink together with a partial stage, which reads `input` for so many grouping `sets`.
    pub fn step_after_partial_stage(&self, input: &DeviceSchema, sets: usize) -> Step {
        let (step, sets) = (self.step(), sets as f64);
        let kind = match step.kind {
            Kind::Aggregate { states, .. } => Kind::Aggregate { states, sets },
            Kind::Groups { aggregates } => Kind::Groups { aggregates: aggregates * sets },
            other => other,
        };
        Step { kind, input: input.width(), ..step }
    }

    /// Describes the sink with the true string lengths of `table`, which holds the shard's rows.
    pub(super) fn step_over(&self, table: &Table) -> Step {
        let heap_bytes = |column: usize| table.columns[column].heap.as_ref().map_or(0, |h| h.len());
        self.step_with(|column| heap_bytes(column) as f64 / table.rows as f64)
    }

    /// `text_bytes` gives the bytes that a row has in a column's heap.
    fn step_with(&self, text_bytes: impl Fn(usize) -> f64) -> Step {
        let types = self.flat_schema.fields().iter().map(|field| field.data_type().clone());
        let inputs: Vec<_> = types.zip(0..).map(|(kind, i)| (kind, text_bytes(i))).collect();
        // The output's strings are mostly the input's, in the same order.
        let mut texts = inputs.iter().filter(|(kind, _)| is_text(kind)).map(|(_, bytes)| *bytes);
        let outputs = self.output.columns.iter().map(ColumnEncoding::flat_type).map(|kind| {
            let bytes = is_text(&kind).then(|| texts.next().unwrap_or(TEXT_BYTES));
            (kind, bytes.unwrap_or(0.0))
        });
        let Outline { kind, keys, kept } = self.sink.outline(self);
        Step {
            kind,
            keys: keys
                .iter()
                .fold(Keys::default(), |keys, key| with_key(keys, &inputs[key.column])),
            output: outputs.fold(Width::default(), |width, column| with_column(width, &column)),
            input: inputs.iter().fold(Width::default(), with_column),
            kept,
        }
    }
}

impl DeviceSchema {
    /// A guess at the size of a row.
    pub fn width(&self) -> Width {
        let columns = self.columns.iter().map(|encoding| (encoding.flat_type(), TEXT_BYTES));
        columns.fold(Width::default(), |width, column| with_column(width, &column))
    }
}

fn with_column(width: Width, (data_type, text_bytes): &(DataType, f64)) -> Width {
    let (bytes, has_heap) = match Layout::of_flat(data_type) {
        Layout::Bits => (0.125, false),
        Layout::Fixed { width } => (width as f64, false),
        Layout::Strings { .. } => (VIEW_BYTES as f64 + text_bytes, *text_bytes > 0.0),
    };
    Width {
        columns: width.columns + 1.0,
        strings: width.strings + f64::from(is_text(data_type)),
        texts: width.texts + f64::from(has_heap),
        bytes: width.bytes + bytes,
    }
}

/// Integers, dates and decimals seldom span more than 32 bits, whatever their type has room for.
fn with_key(keys: Keys, (data_type, text_bytes): &(DataType, f64)) -> Keys {
    let spans_its_type = data_type.is_floating()
        || matches!(data_type, DataType::Timestamp(..) | DataType::FixedSizeBinary(_));
    let bits = match Layout::of_flat(data_type) {
        Layout::Bits => 1.0,
        Layout::Fixed { width } if spans_its_type => 8.0 * width as f64,
        Layout::Fixed { width } => 8.0 * width.min(4) as f64,
        Layout::Strings { .. } => 8.0 * text_bytes.max(8.0),
    };
    Keys {
        count: keys.count + 1.0,
        texts: keys.texts + f64::from(is_text(data_type)),
        bits: keys.bits + bits,
    }
}
