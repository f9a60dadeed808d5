//! What all of an operator's runs have in common: their columns, their order and their host.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;

use super::Host;
use crate::algorithms::{Selection, SortKey};
use crate::columns::{Column, DeviceSchema, Piece, Table, convert, is_text, nameless};
use crate::cost::PackSizing;
use crate::device::Stream;
use crate::error::Result;
use crate::exec::buffered::BufferedTable;
use crate::exec::{Download, SinkPlan};

/// Memory is given back, and spilled, in blocks of about this size.
const BLOCK_BYTES: usize = 32 << 20;

/// The layout and host of a sink's runs. Timing decides which rows share a run, so with several
/// sources a run has one more column and key, the *tag*, which gives ties to the lower source.
pub struct RunStore {
    pub host: Arc<dyn Host>,
    pub plan: Arc<SinkPlan>,
    pub keys: Vec<SortKey>,
    /// The types of a run's columns on the device, including any tag.
    pub types: Vec<DataType>,
    sources: usize,
}

impl RunStore {
    pub fn new(plan: Arc<SinkPlan>, host: Arc<dyn Host>, sources: usize) -> RunStore {
        let fields = plan.flat_schema.fields().iter();
        let mut types: Vec<_> = fields.map(|field| field.data_type().clone()).collect();
        let mut keys = plan.order();
        if sources > 1 {
            keys.push(SortKey::ascending(types.len()));
            types.push(DataType::UInt8);
        }
        RunStore { host, plan, keys, types, sources }
    }

    /// Builds the tag column of `parts`, unless they already have one or need none.
    pub fn tags(&self, stream: &Stream, parts: &[&BufferedTable]) -> Result<Option<Column>> {
        if parts[0].table.columns.len() == self.types.len() {
            return Ok(None);
        }
        let rows_of =
            |parts: &[&BufferedTable]| parts.iter().map(|part| part.table.rows).sum::<usize>();
        let (values, mut end) = (stream.alloc(rows_of(parts))?, 0);
        for same in parts.chunk_by(|a, b| a.source == b.source) {
            let (tag, start) = (same[0].source / self.sources.div_ceil(256), end);
            end += rows_of(same);
            stream.fill(&values.slice(start..end), tag as u8)?;
        }
        Ok(Some(Column::plain(DataType::UInt8, values)))
    }

    pub fn untagged(&self, table: &Table) -> Table {
        table.project(0..self.plan.flat_schema.fields().len())
    }

    /// Queues the whole download of `sorted`, of about `bytes`, as one batch for each block.
    pub fn download(&self, stream: &Stream, sorted: &Selection, bytes: usize) -> Result<Download> {
        let mut table = sorted.table.clone();
        for column in &mut table.columns {
            if is_text(&column.data_type) {
                column.data_type = DataType::BinaryView;
            }
        }
        let types = table.columns.iter().map(|column| column.data_type.clone());
        let encodings = DeviceSchema::new(nameless(types))?;
        let block_rows = sorted.len().div_ceil(bytes.div_ceil(BLOCK_BYTES).max(1));
        let packs = PackSizing { bytes: 0.0, in_flight: usize::MAX, streams: 2, wrappers: 1 };
        let sorted = Selection { table, rows: sorted.rows.clone() };
        Download::of(stream, Arc::new(encodings), &sorted, block_rows, packs)
    }

    /// Converts a piece of a run back to batches with the schema of the sink's input.
    pub fn restore(&self, (rows, columns): Piece) -> Result<Vec<RecordBatch>> {
        let flat =
            columns.iter().zip(&self.types).map(|(array, data_type)| convert(array, data_type));
        self.plan.payload.restore(rows, &flat.collect::<Result<Vec<_>, _>>()?)
    }
}
