//! Orders inner joins, which DataFusion keeps as they were written.
//!
//! The two parts whose join is estimated to be smallest are joined first, and so on (Fegaras's greedy
//! operator ordering). The smaller part builds. A key is taken to have as many values as the smaller
//! of its two tables has rows, or as its range has integers if those are fewer. If the two ranges differ, as a
//! calendar's does from that of some sales, the rows that a filter keeps are taken to lie within the narrower.

mod graph;
mod semi_joins;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType, Statistics};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{Column, case, lit};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};

use self::graph::{Graph, can_move, is_joins, is_movable};
use super::chains::past_links;
use super::size::Size;
use super::{Expr, Plan, columns_of};
use crate::operators::{column_at, columns_read, replace_columns};

/// The share of the pairs that a join's filter is assumed to keep.
const KEPT_BY_A_FILTER: f64 = 0.5;

/// `plan` with its inner and semi joins in a good order, wherever the sizes of their inputs can be estimated.
pub fn reorder(plan: Plan) -> Result<Plan> {
    reorder_inner_joins(semi_joins::push_down(plan)?)
}

fn reorder_inner_joins(plan: Plan) -> Result<Plan> {
    let reorder_inputs = |plan: Plan| {
        plan.map_children(|input| reorder_inner_joins(input).map(Transformed::yes)).data()
    };
    let Some((joins, results)) = joins_of(&plan) else { return reorder_inputs(plan) };
    let mut graph = Graph::default();
    let joined = graph.add(joins)?;
    let output = columns_read(&results).into_iter().map(|at| joined[at]).collect();
    let (mut parts, mut tables) = (Vec::new(), Vec::new());
    for (number, relation) in graph.relations.iter().enumerate() {
        let statistics =
            StatisticsContext::new().compute(relation.as_ref(), &StatisticsArgs::new())?;
        let Some(&rows) = statistics.num_rows.get_value() else { return reorder_inputs(plan) };
        let columns = (0..graph.columns.len()).filter(|column| graph.columns[*column].0 == number);
        let plan = reorder_inner_joins(Arc::clone(relation))?;
        parts.push(Part {
            plan,
            relations: vec![number],
            columns: columns.collect(),
            rows: rows.max(1) as f64,
        });
        let table = unfiltered(relation);
        tables.push((Size::of(&table)?.estimate.unwrap_or(rows).max(1) as f64, statistics));
    }
    let mut search = Search { graph, tables, output };
    while parts.len() > 1 {
        let pairs = (0..parts.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let estimates = pairs.map(|(a, b)| (search.estimate(&parts[a], &parts[b]), a, b));
        let ((_, rows), a, b) =
            estimates.reduce(|x, y| if y.0 < x.0 { y } else { x }).expect("there are two");
        let (b, a) = (parts.remove(b), parts.remove(a));
        parts.push(if a.rows <= b.rows {
            search.join(a, b, rows)?
        } else {
            search.join(b, a, rows)?
        });
    }
    let (schema, whole) = (plan.schema(), parts.remove(0));
    // The projections between the joins are gone, and with them the names that they gave.
    let moved = |column: &Column| whole.column(joined[column.index()]);
    let columns = results.iter().zip(schema.fields());
    let columns =
        columns.map(|(result, field)| Ok((replace_columns(result, moved)?, field.name().clone())));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(ProjectionExec::try_new_with_schema_metadata(
        columns,
        Arc::clone(&whole.plan),
        &schema,
    )?))
}

/// The table below the filters, semi joins and projections of `relation`.
fn unfiltered(relation: &Plan) -> Plan {
    let below = past_links(relation);
    semi_joins::filtered_side(&below)
        .map(|side| unfiltered(below.children()[side]))
        .unwrap_or(below)
}

/// If `plan` is a movable join or a projection of some: those joins, and `plan`'s columns as expressions over them.
/// The joins need not carry the columns that those do not read.
fn joins_of(plan: &Plan) -> Option<(&Plan, Vec<Expr>)> {
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else {
        let columns = || columns_of(plan).into_iter().map(|(column, _)| column).collect();
        return is_movable(plan).then(|| (plan, columns()));
    };
    let results: Vec<_> = projection.projection_expr().expr_iter().collect();
    (is_joins(projection.input()) && results.iter().all(can_move))
        .then_some((projection.input(), results))
}

/// Some of the relations, joined.
struct Part {
    plan: Plan,
    relations: Vec<usize>,
    columns: Vec<usize>,
    rows: f64,
}

impl Part {
    /// A column of the graph, as an expression over this part.
    fn column(&self, column: usize) -> Expr {
        let position = self.columns.iter().position(|own| *own == column);
        column_at(&self.plan.schema(), position.expect("it was kept"))
    }
}

struct Search {
    /// The conditions in it are those that no join has tested yet.
    graph: Graph,
    /// Each relation's rows before any filter, and its statistics.
    tables: Vec<(f64, Arc<Statistics>)>,
    output: Vec<usize>,
}

/// The columns of `equality` in `a` and in `b`, if it links the two.
fn link([x, y]: [usize; 2], a: &Part, b: &Part) -> Option<[usize; 2]> {
    [[x, y], [y, x]].into_iter().find(|[x, y]| a.columns.contains(x) && b.columns.contains(y))
}

impl Search {
    /// Returns whether joining `a` and `b` would be a cross join, and the rows that it would give.
    fn estimate(&self, a: &Part, b: &Part) -> (bool, f64) {
        let mut key_values = BTreeMap::new();
        for columns in self.graph.equalities.iter().filter_map(|equality| link(*equality, a, b)) {
            let [x, y] = columns.map(|column| self.graph.columns[column]);
            let values = key_values.entry((x.0, y.0)).or_insert(1.0);
            let shared_range = self.range(x).min(self.range(y));
            *values *= self.key_values(x).max(self.key_values(y)).max(shared_range);
            *values = values.min(self.tables[x.0].0.min(self.tables[y.0].0));
        }
        let filters = self.graph.filters.iter().filter(|it| {
            it.relations.clone().all(|it| a.relations.contains(&it) || b.relations.contains(&it))
        });
        let kept =
            KEPT_BY_A_FILTER.powi(filters.count() as i32) / key_values.values().product::<f64>();
        (key_values.is_empty(), (a.rows * b.rows * kept).max(1.0))
    }

    /// The most values that a column has among the rows that pass its relation's filters.
    fn key_values(&self, column: (usize, usize)) -> f64 {
        let rows =
            self.tables[column.0].1.num_rows.get_value().expect("each relation has an estimate");
        self.range(column).min(*rows as f64)
    }

    /// How many integers lie between a column's extremes, if it has any.
    fn range(&self, (relation, column): (usize, usize)) -> f64 {
        let statistics = &self.tables[relation].1.column_statistics[column];
        let extremes = statistics.min_value.get_value().zip(statistics.max_value.get_value());
        let distance = extremes
            .filter(|(min, _)| min.data_type().is_integer())
            .and_then(|(min, max)| max.distance(min));
        distance.map_or(f64::INFINITY, |distance| distance as f64 + 1.0)
    }

    /// Joins the two by all conditions that have become testable, and keeps the columns that are still needed.
    fn join(&mut self, build: Part, probe: Part, rows: f64) -> Result<Part> {
        let relations = [&build.relations[..], &probe.relations].concat();
        let links = self.graph.equalities.extract_if(.., |it| link(*it, &build, &probe).is_some());
        let links = links.filter_map(|equality| link(equality, &build, &probe));
        let on: Vec<_> = links.map(|[x, y]| (build.column(x), probe.column(y))).collect();
        let filters = self
            .graph
            .filters
            .extract_if(.., |it| it.relations.clone().all(|it| relations.contains(&it)));
        // A later filter may fail on rows that an earlier one rejects. AND would still evaluate it on
        // those rows, and CASE does not.
        let guarded = |earlier, later| {
            case(None, vec![(earlier, later)], Some(lit(false))).expect("it has a branch")
        };
        let filter = filters.map(|filter| filter.condition).reduce(guarded);
        let filter = filter.map(|condition| join_filter(&condition, &build, &probe)).transpose()?;

        let tested =
            self.graph.filters.iter().flat_map(|filter| collect_columns(&filter.condition));
        let needed: Vec<_> = tested
            .map(|it| it.index())
            .chain(self.graph.equalities.concat())
            .chain(self.output.clone())
            .collect();
        let all = build.columns.into_iter().chain(probe.columns).enumerate();
        let (picks, columns) = all.filter(|(_, column)| needed.contains(column)).unzip();
        let plan: Plan = if on.is_empty() {
            Arc::new(NestedLoopJoinExec::try_new(
                build.plan,
                probe.plan,
                filter,
                &JoinType::Inner,
                Some(picks),
            )?)
        } else {
            let join = HashJoinExecBuilder::new(build.plan, probe.plan, on, JoinType::Inner);
            join.with_filter(filter)
                .with_projection(Some(picks))
                .with_partition_mode(PartitionMode::Partitioned)
                .build_exec()?
        };
        Ok(Part { plan, relations, columns, rows })
    }
}

/// `condition`, which is over the graph's columns, as the filter of a join of these parts.
fn join_filter(condition: &Expr, build: &Part, probe: &Part) -> Result<JoinFilter> {
    let read: Vec<_> = collect_columns(condition).iter().map(|column| column.index()).collect();
    let (mut numbers, mut indices, mut fields) = (Vec::new(), Vec::new(), Vec::new());
    for (part, side) in [(build, JoinSide::Left), (probe, JoinSide::Right)] {
        for (index, column) in
            part.columns.iter().enumerate().filter(|(_, column)| read.contains(column))
        {
            numbers.push(*column);
            indices.push(ColumnIndex { index, side });
            fields.push(Arc::clone(&part.plan.schema().fields()[index]));
        }
    }
    let schema = Arc::new(Schema::new(fields));
    let moved = |column: &Column| {
        let position = numbers.iter().position(|own| *own == column.index());
        column_at(&schema, position.expect("it was kept"))
    };
    Ok(JoinFilter::new(replace_columns(condition, moved)?, indices, schema))
}
