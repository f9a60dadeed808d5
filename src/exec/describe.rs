//! A shard's plan in the cost model's terms.

use arrow::datatypes::DataType;

use super::{SinkPlan, Work};
use crate::algorithms::{Direction, Edge, SortKey, WindowFunction};
use crate::columns::{ColumnEncoding, Layout, Table, VIEW_BYTES, is_text};
use crate::cost::{Keys, Kind, Step, Width};

/// Guesses, for as long as no rows have been seen.
const TEXT_BYTES: f64 = 24.0;
const KEPT_BY_A_RANK: f64 = 0.1;
const KEPT_BY_GROUPS: f64 = 0.01;
const VERTICES_PER_EDGE: f64 = 0.1;

impl SinkPlan {
    pub fn step(&self) -> Step {
        self.step_with(|_| TEXT_BYTES)
    }

    /// With the true lengths of the strings in `table`, which holds the shard's rows.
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
        let (kind, keys, kept) = self.outline();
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

    fn outline(&self) -> (Kind, Vec<SortKey>, f64) {
        match &self.work {
            Work::Sort if self.limit < usize::MAX => {
                (Kind::TopK(self.limit.max(1) as f64), self.keys.clone(), 1.0)
            }
            Work::Sort | Work::SortSegments(_) => (Kind::Sort, self.keys.clone(), 1.0),
            Work::Scan(_) => {
                let kind = Kind::Window {
                    partitioned: false,
                    rankings: 0.0,
                    scans: 1.0,
                    trees: 0.0,
                    are_totals: false,
                };
                (kind, Vec::new(), 1.0)
            }
            Work::Window(window) => {
                let [mut rankings, mut scans, mut trees] = [0.0; 3];
                for function in &window.functions {
                    match function {
                        WindowFunction::Ranking(_) => rankings += 1.0,
                        WindowFunction::Framed { start: Edge::Unbounded, .. }
                        | WindowFunction::Framed { end: Edge::Unbounded, .. } => scans += 1.0,
                        WindowFunction::Framed { .. } => trees += 1.0,
                    }
                }
                let partitioned = !window.partition_by.is_empty();
                let keys = [&window.partition_by[..], &window.order_by].concat();
                let are_totals = keys.is_empty() && window.functions.iter().all(is_over_all);
                (
                    Kind::Window { partitioned, rankings, scans, trees, are_totals },
                    if window.presorted { Vec::new() } else { keys },
                    if window.keep.is_some() { KEPT_BY_A_RANK } else { 1.0 },
                )
            }
            Work::Groups(groups) => {
                let orders = groups.aggregates.iter().map(|(order, _)| &order[..]);
                let longest = orders.max_by_key(|order| order.len()).unwrap_or_default();
                let kind = Kind::Groups { aggregates: groups.aggregates.len() as f64 };
                (kind, [&groups.keys, longest].concat(), KEPT_BY_GROUPS)
            }
            Work::Search(searching) => {
                let both_ways = searching.search.direction == Direction::Both;
                let source = SortKey { column: 0, options: Default::default() };
                (Kind::Search { both_ways }, vec![source], VERTICES_PER_EDGE)
            }
        }
    }
}

fn is_over_all(function: &WindowFunction) -> bool {
    matches!(function, WindowFunction::Framed { start: Edge::Unbounded, end: Edge::Unbounded, .. })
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
