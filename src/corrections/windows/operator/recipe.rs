//! Which columns a function needs, how its frames are found, and what is computed over them.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::new_null_array;
use datafusion::arrow::compute::SortOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::{cast, is_not_null};

use crate::algorithms::Edge;
use crate::corrections::windows::call::{Kind, StandIn};
use crate::corrections::windows::evaluator::Evaluator;
use crate::corrections::windows::nth_values::Nth;
use crate::corrections::windows::signed_zero::{peer_keys, value_type};
use crate::corrections::windows::sliding_aggregates::Method;
use crate::corrections::windows::{Expr, edges_of, frame_of_shift};

type NewEvaluator = Box<dyn Fn() -> Result<Box<dyn Evaluator>> + Send + Sync>;

pub struct Recipe {
    /// The values come first. The other fields number these.
    pub columns: Vec<Expr>,
    pub values: usize,
    /// Tells which rows count, if not all do.
    pub mask: Option<usize>,
    /// The keys of the ORDER BY, unless the frame counts rows.
    pub keys: Range<usize>,
    /// The direction of the first of those keys.
    pub options: SortOptions,
    pub edges: [Edge; 2],
    /// A frame that has so many rows that count has its result, wherever it ends.
    pub enough: usize,
    /// Whether a row's result can be known before its partition ends.
    pub streams: bool,
    /// Whether the evaluator is the embedder's, which sees one partition and every row of a frame.
    pub is_custom: bool,
    pub new_evaluator: NewEvaluator,
}

impl Recipe {
    pub fn new(function: &StandIn, order_by: &[PhysicalSortExpr]) -> Result<Recipe> {
        let StandIn { call, kind, input, .. } = function;
        let mut columns = match kind {
            Kind::Aggregate(_) => call.arguments.clone(),
            Kind::Nth(_) | Kind::Shift { .. } => call.arguments[..1].to_vec(),
            Kind::Custom(custom) => custom
                .expressions()
                .into_iter()
                .chain(order_by.iter().map(|key| Arc::clone(&key.expr)))
                .collect(),
        };
        let (values, mask) = (columns.len(), mask_of(function)?);
        let mut push = |column: &Expr| {
            columns.push(Arc::clone(column));
            columns.len() - 1
        };
        let (mask, order_by) = (mask.as_ref().map(&mut push), peer_keys(order_by, input)?);
        let (edges, n) = match *kind {
            Kind::Shift { ahead, .. } if mask.is_some() => frame_of_shift(ahead),
            Kind::Shift { ahead, .. } => ([Edge::Rows(ahead); 2], 1),
            _ => {
                let edges = edges_of(&function.frame, &order_by, input, |it| Ok(push(it)))?;
                (edges, if let Kind::Nth(n) = *kind { n } else { 0 })
            }
        };
        let first_key = columns.len();
        for key in order_by.iter().filter(|_| edges.iter().any(|edge| edge.needs_peers())) {
            columns.push(cast(Arc::clone(&key.expr), input, value_type(&key.expr, input)?)?);
        }
        Ok(Recipe {
            keys: first_key..columns.len(),
            columns,
            values,
            mask,
            options: order_by.first().map(|key| key.options).unwrap_or_default(),
            edges,
            enough: if n > 0 { n as usize } else { usize::MAX },
            streams: function.streams,
            is_custom: matches!(kind, Kind::Custom(_)),
            new_evaluator: evaluators_of(function, n, edges[0] == Edge::Unbounded),
        })
    }
}

fn mask_of(StandIn { call, kind, .. }: &StandIn) -> Result<Option<Expr>> {
    match kind {
        Kind::Aggregate(_) | Kind::Custom(_) | Kind::Shift { ahead: 0, .. } => {
            Ok(call.filter.clone())
        }
        _ => call.ignore_nulls.then(|| is_not_null(Arc::clone(&call.arguments[0]))).transpose(),
    }
}

fn evaluators_of(function: &StandIn, n: i64, is_running: bool) -> NewEvaluator {
    let default = match function.kind.clone() {
        Kind::Aggregate(aggregate) => {
            let method = Method::of(function, &aggregate);
            return Box::new(move || Ok(method.evaluator(&aggregate)));
        }
        Kind::Custom(custom) => return Box::new(move || Ok(Box::new(custom.create_evaluator()?))),
        Kind::Nth(_) => new_null_array(function.result.data_type(), 1),
        Kind::Shift { default, .. } => default,
    };
    Box::new(move || Ok(Box::new(Nth::new(n, Arc::clone(&default), is_running))))
}
