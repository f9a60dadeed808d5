//! What all of an operator's runs have in common: their columns, their order and their host.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::Host;
use crate::algorithms::SortKey;
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::error::Result;
use crate::exec::SinkPlan;
use crate::exec::buffered::BufferedTable;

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
}
