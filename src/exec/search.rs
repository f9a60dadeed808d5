//! A breadth-first search as a sink: which ids it takes, and how deep it goes on the device.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use parking_lot::Mutex;

use super::plan::{Outline, Sink, SinkInput, SinkPlan};
use crate::algorithms::{Direction, Search, Selection, SortKey};
use crate::columns::DeviceSchema;
use crate::cost::Kind;
use crate::device::kernels::{Report, Strategy};
use crate::error::{Error, Result};

/// The number of vertices per edge that is assumed until rows have been seen.
const VERTICES_PER_EDGE: f64 = 0.1;

pub struct SearchSink {
    pub search: Search,
    /// Whether the search falls back to the CPU once its levels have cost what the CPU would.
    pub may_give_up: bool,
    /// What the last search did.
    pub report: Mutex<Report>,
}

impl SearchSink {
    pub fn new(search: Search, may_give_up: bool) -> SearchSink {
        SearchSink { search, may_give_up, report: Mutex::default() }
    }

    /// Plans the search over `edges`, whose two columns must have the type of the start vertices.
    pub fn plan(self: &Arc<Self>, edges: SchemaRef) -> Result<SinkPlan> {
        let output = DeviceSchema::new(self.search.schema())?;
        Ok(SinkPlan::new(edges, &[], None)?.with_sink(Arc::clone(self) as _).with_output(output))
    }
}

impl Sink for SearchSink {
    fn outline(&self, _: &SinkPlan) -> Outline {
        let kind = Kind::Search { both_ways: self.search.direction == Direction::Both };
        let source = SortKey::ascending(0);
        Outline { kind, keys: vec![source], kept: VERTICES_PER_EDGE }
    }

    /// A search reaches its starts even without edges.
    fn has_result_for_no_rows(&self) -> bool {
        true
    }

    fn finish(
        &self,
        SinkInput { stream, table: edges, machine, workload, .. }: SinkInput,
    ) -> Result<Selection> {
        let affordable =
            if self.may_give_up { machine.affordable_levels(workload) } else { usize::MAX };
        let max_depth = self.search.max_depth.min(affordable);
        let search = Search { max_depth, ..self.search.clone() };
        let (result, report) = search.run(stream, edges, Strategy::ADAPTIVE)?;
        *self.report.lock() = report;
        let levels = report.levels.iter().sum::<u32>() as usize;
        if levels == max_depth && max_depth < self.search.max_depth {
            return Err(Error::Unsupported(format!(
                "a graph so thin that it has {levels} levels or more is searched sooner on the CPU"
            )));
        }
        Ok(result)
    }
}

impl Search {
    pub fn id_type(&self) -> &DataType {
        self.starts.data_type()
    }

    /// The columns of the result.
    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(vec![
            Field::new("vertex", self.id_type().clone(), false),
            Field::new("depth", Int32, false),
            Field::new("parent", self.id_type().clone(), true),
        ]))
    }
}

/// Casts `starts` to the narrowest type that holds the ids of both ends of an edge.
pub fn starts_for(ends: [&Field; 2], starts: &dyn Array) -> Result<ArrayRef, ArrowError> {
    let (ids, given) = (id_type(ends)?, values_of(starts.data_type()));
    if starts.logical_null_count() > 0 {
        return Err(invalid("a start vertex is NULL".to_string()));
    }
    // A list in SQL that has both a small and a huge integer is one of decimals.
    let is_whole = given.is_integer() || matches!(given, Decimal128(_, 0));
    let is_alike = if ids.is_string() { given.is_string() } else { is_whole };
    if !is_alike && !starts.is_empty() {
        let source = ends[0].name();
        return Err(invalid(format!(
            "a start vertex is {given}, but the ids in '{source}' are {ids}"
        )));
    }
    let strict = CastOptions { safe: false, ..Default::default() };
    cast_with_options(starts, &ids, &strict)
        .map_err(|error| invalid(format!("a start vertex does not fit the ids' type: {error}")))
}

fn id_type(ends: [&Field; 2]) -> Result<DataType, ArrowError> {
    let types = ends.map(|end| values_of(end.data_type()));
    for (end, ids) in ends.iter().zip(types) {
        if !ids.is_integer() && !ids.is_string() {
            let name = end.name();
            return Err(invalid(format!("ids are integers or strings, but '{name}' is {ids}")));
        }
    }
    let candidates = [Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64];
    let mut candidates = candidates.into_iter().chain([Utf8, LargeUtf8, Utf8View]);
    candidates.find(|wide| types.iter().all(|ids| holds(wide, ids))).ok_or_else(|| {
        let ([source, target], [from, to]) = (ends.map(Field::name), types);
        invalid(format!("the id types differ: '{source}' is {from}, and '{target}' is {to}"))
    })
}

fn holds(wide: &DataType, ids: &DataType) -> bool {
    let is_wider_integer = ids.is_integer()
        && wide.primitive_width() > ids.primitive_width()
        && (wide.is_signed_integer() || ids.is_unsigned_integer());
    wide == ids || is_wider_integer || (*wide == Utf8View && ids.is_string())
}

fn values_of(data_type: &DataType) -> &DataType {
    match data_type {
        Dictionary(_, values) => values,
        plain => plain,
    }
}

fn invalid(problem: String) -> ArrowError {
    ArrowError::InvalidArgumentError(format!("bfs: {problem}"))
}
