//! The algorithms that need all of their rows, as sinks.

use std::sync::Arc;

use super::plan::{Division, Outline, Sink, SinkInput, SinkPlan};
use crate::algorithms::{
    Edge, Scan, Segmented, Selection, SortKey, Window, WindowFunction, sorted_segments,
};
use crate::columns::Table;
use crate::cost::Kind;
use crate::error::Result;

/// The shares of rows that a rank filter and a GROUP BY are assumed to keep, until rows are seen.
const KEPT_BY_A_RANK: f64 = 0.1;
const KEPT_BY_GROUPS: f64 = 0.01;
/// A GROUP BY by hashing gains least on the GPU with few groups, so that is what is assumed.
const KEPT_BY_FEW_GROUPS: f64 = 1e-9;

/// A holistic window function sorts its values and indexes them, which costs about this many trees.
const TREES_PER_HOLISTIC: f64 = 4.0;

/// Sorts each segment between consecutive offsets by the plan's keys.
pub struct SegmentedSort(pub Arc<[u32]>);

impl Sink for SegmentedSort {
    fn finish(&self, SinkInput { stream, table, plan, .. }: SinkInput) -> Result<Selection> {
        Ok(plan.payload_of(table, sorted_segments(stream, table, &plan.keys, &self.0)?))
    }

    fn outline(&self, plan: &SinkPlan) -> Outline {
        Outline { kind: Kind::Sort, keys: plan.keys.clone(), kept: 1.0 }
    }
}

/// Keeps the rows as they are, for a join that hashes these columns.
pub struct JoinBuild {
    pub keys: Vec<usize>,
}

impl Sink for JoinBuild {
    fn finish(&self, SinkInput { table, .. }: SinkInput) -> Result<Selection> {
        Ok(Selection { table: table.clone(), rows: None })
    }

    fn outline(&self, _: &SinkPlan) -> Outline {
        let keys = self.keys.iter().copied().map(SortKey::ascending);
        Outline { kind: Kind::Build, keys: keys.collect(), kept: 1.0 }
    }

    fn division(&self) -> Division {
        Division::Unsorted
    }
}

impl Sink for Scan {
    fn finish(&self, SinkInput { stream, table, .. }: SinkInput) -> Result<Selection> {
        let columns = vec![self.run(stream, &table.columns[0], table.rows)?];
        Ok(Selection { table: Table { rows: table.rows, columns }, rows: None })
    }

    fn outline(&self, _: &SinkPlan) -> Outline {
        let kind = Kind::Window {
            partitioned: false,
            rankings: 0.0,
            scans: 1.0,
            trees: 0.0,
            are_totals: false,
        };
        Outline { kind, keys: Vec::new(), kept: 1.0 }
    }
}

impl Sink for Segmented {
    fn finish(&self, SinkInput { stream, table, .. }: SinkInput) -> Result<Selection> {
        match self {
            Segmented::Window(window) => window.run(stream, table),
            Segmented::Groups(groups) => groups.run(stream, table),
            Segmented::Aggregation(aggregation) => aggregation.run(stream, table),
        }
    }

    fn outline(&self, _: &SinkPlan) -> Outline {
        let groups = match self {
            Segmented::Window(window) => return outline_of(window),
            Segmented::Aggregation(aggregation) => {
                let states = aggregation.merge.accumulators.len() as f64;
                let (kind, keys) =
                    (Kind::Aggregate { states, sets: 1.0 }, aggregation.order.clone());
                return Outline { kind, keys, kept: KEPT_BY_FEW_GROUPS };
            }
            Segmented::Groups(groups) => groups,
        };
        let orders = groups.aggregates.iter().map(|(order, _)| &order[..]);
        let longest = orders.max_by_key(|order| order.len()).unwrap_or_default();
        let kind = Kind::Groups { aggregates: groups.aggregates.len() as f64 };
        Outline { kind, keys: [&groups.keys, longest].concat(), kept: KEPT_BY_GROUPS }
    }

    fn division(&self) -> Division {
        Division::Segments(self.clone())
    }

    /// A GROUP BY with no keys gives one row even for an empty input.
    fn has_result_for_no_rows(&self) -> bool {
        !matches!(self, Segmented::Window(_))
    }
}

fn outline_of(window: &Window) -> Outline {
    let [mut rankings, mut scans, mut trees] = [0.0; 3];
    for function in &window.functions {
        match function {
            WindowFunction::Ranking(_) => rankings += 1.0,
            WindowFunction::Framed { aggregate, .. } if aggregate.is_holistic() => {
                trees += TREES_PER_HOLISTIC;
            }
            WindowFunction::Framed { start: Edge::Unbounded, .. }
            | WindowFunction::Framed { end: Edge::Unbounded, .. } => scans += 1.0,
            WindowFunction::Framed { .. } => trees += 1.0,
        }
    }
    let is_over_all = |function: &WindowFunction| {
        matches!(
            function,
            WindowFunction::Framed { start: Edge::Unbounded, end: Edge::Unbounded, aggregate }
                if !aggregate.is_holistic()
        )
    };
    let (partitioned, keys) =
        (!window.partition_by.is_empty(), [&window.partition_by[..], &window.order_by].concat());
    let are_totals = keys.is_empty() && window.functions.iter().all(is_over_all);
    Outline {
        kind: Kind::Window { partitioned, rankings, scans, trees, are_totals },
        keys: if window.presorted { Vec::new() } else { keys },
        kept: if window.keep.is_some() { KEPT_BY_A_RANK } else { 1.0 },
    }
}
