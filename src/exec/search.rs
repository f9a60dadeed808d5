//! A breadth-first search as a shard: which ids it takes, and how deep it goes on the device.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use parking_lot::Mutex;

use super::{Shard, SinkPlan, Work};
use crate::algorithms::{Search, Selection};
use crate::columns::{DeviceSchema, Table};
use crate::device::kernels::{Report, Strategy};
use crate::error::{Error, Result};

pub struct Searching {
    pub search: Search,
    /// Whether it ends, for the CPU to take over, once its levels have cost what the CPU would.
    may_give_up: bool,
    /// Of the last search.
    pub report: Mutex<Report>,
}

impl SinkPlan {
    /// `edges` has two columns, of the type of the starts.
    pub fn search(edges: SchemaRef, search: Search, may_give_up: bool) -> Result<SinkPlan> {
        let output = DeviceSchema::new(search.schema())?;
        let work =
            Work::Search(Arc::new(Searching { search, may_give_up, report: Mutex::default() }));
        Ok(SinkPlan::new(edges, &[], None)?.with_work(work).with_output(output))
    }
}

impl Searching {
    pub(super) fn run(&self, shard: &Shard, edges: &Table) -> Result<Selection> {
        let affordable = match self.may_give_up {
            true => shard.sizing.machine.affordable_levels(&shard.workload_over(edges)),
            false => usize::MAX,
        };
        let max_depth = self.search.max_depth.min(affordable);
        let search = Search { max_depth, ..self.search.clone() };
        let (result, report) = search.run(&shard.stream, edges, Strategy::Adaptive)?;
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

    /// Of the result.
    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(vec![
            Field::new("vertex", self.id_type().clone(), false),
            Field::new("depth", Int32, false),
            Field::new("parent", self.id_type().clone(), true),
        ]))
    }
}

/// `starts` in the narrowest type that holds the ids of both ends of an edge.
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
