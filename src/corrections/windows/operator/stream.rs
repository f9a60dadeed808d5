//! Gives each batch to every function, and passes it on once they all have their results for it.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, make_comparator};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::metrics::BaselineMetrics;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode, WindowExpr};
use futures::{TryStreamExt, stream};

use super::frames::heads_of_runs;
use super::interleaved::Interleaved;
use super::lane::{Lane, Results};
use super::recipe::Recipe;
use crate::corrections::rules::Plan;
use crate::corrections::windows::call::StandIn;
use crate::corrections::windows::{Expr, stock_window};

/// The output of the stock `window`. `source` has its input, followed by the results of those of its
/// `functions` that are not stand-ins.
pub fn evaluate(
    window: &Plan,
    functions: &[Arc<dyn WindowExpr>],
    source: SendableRecordBatchStream,
    metrics: BaselineMetrics,
) -> Result<SendableRecordBatchStream> {
    let input = window.children()[0];
    let partition_by = functions[0].partition_by().to_vec();
    let sorted_keys = match stock_window::mode_of(window) {
        InputOrderMode::Sorted => (0..partition_by.len()).collect(),
        InputOrderMode::PartiallySorted(keys) => keys,
        InputOrderMode::Linear => Vec::new(),
    };
    let progress_of = |function: &Arc<dyn WindowExpr>| {
        let Some(stand_in) = StandIn::of(function.as_ref()) else { return Ok(None) };
        let recipe = Arc::new(Recipe::new(stand_in, function.order_by())?);
        let progress = if sorted_keys.len() == partition_by.len() && !recipe.is_custom {
            Progress::Sorted(Lane::new(&recipe)?)
        } else {
            let first_key = function.order_by().iter().take(1).cloned();
            let has_watermark = !recipe.keys.is_empty()
                && input.equivalence_properties().ordering_satisfy(first_key)?;
            let lanes = Interleaved::new(Arc::clone(&recipe), sorted_keys.clone());
            Progress::Interleaved { lanes, has_watermark }
        };
        Ok(Some((recipe, progress)))
    };
    let evaluation = Evaluation {
        functions: functions.iter().map(progress_of).collect::<Result<_>>()?,
        source: Some(source),
        is_endless: input.boundedness().is_unbounded(),
        partition_by,
        last_keys: Vec::new(),
        waiting: VecDeque::new(),
        schema: window.schema(),
        metrics,
    };
    let batches = stream::try_unfold(evaluation, async |mut evaluation| {
        Ok(evaluation.next().await?.map(|batch| (batch, evaluation)))
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(window.schema(), batches)))
}

enum Progress {
    Sorted(Lane),
    /// With a watermark, the rows of all partitions together are sorted by the first order key.
    Interleaved {
        lanes: Interleaved,
        has_watermark: bool,
    },
}

impl Progress {
    fn results(&mut self) -> &mut Results {
        match self {
            Progress::Sorted(lane) => &mut lane.results,
            Progress::Interleaved { lanes, .. } => &mut lanes.results,
        }
    }
}

struct Evaluation {
    /// `None` once it has ended.
    source: Option<SendableRecordBatchStream>,
    /// Whether the next batch may never come, so that no result may wait for it needlessly.
    is_endless: bool,
    partition_by: Vec<Expr>,
    /// The partition keys of the last row so far.
    last_keys: Vec<ArrayRef>,
    /// `None` for a function whose results come from the source.
    functions: Vec<Option<(Arc<Recipe>, Progress)>>,
    waiting: VecDeque<RecordBatch>,
    schema: SchemaRef,
    metrics: BaselineMetrics,
}

impl Evaluation {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.pop()? {
                self.metrics.record_output(batch.num_rows());
                return Ok(Some(batch));
            }
            let Some(source) = &mut self.source else { return Ok(None) };
            let batch = source.try_next().await?;
            let time = self.metrics.elapsed_compute().clone();
            let _timer = time.timer();
            match batch {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => self.push(batch)?,
                None => self.finish()?,
            }
        }
    }

    fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let keys = evaluate_expressions_to_arrays(&self.partition_by, &batch)?;
        let (last_row, mut heads) = (batch.num_rows() - 1, heads_of_runs(&keys)?);
        let mut continues = true;
        for (last, key) in self.last_keys.iter().zip(&keys) {
            continues &= make_comparator(last, key, Default::default())?(0, 0).is_eq();
        }
        heads.retain(|head| *head > 0 || !continues);
        for (recipe, progress) in self.functions.iter_mut().flatten() {
            let columns = evaluate_expressions_to_arrays(&recipe.columns, &batch)?;
            match progress {
                Progress::Sorted(lane) => {
                    lane.push(columns, &heads);
                    if self.is_endless || lane.is_due() {
                        lane.advance(false, None)?;
                    }
                }
                Progress::Interleaved { lanes, has_watermark } => {
                    let watermark =
                        has_watermark.then(|| columns[recipe.keys.start].slice(last_row, 1));
                    lanes.push(&columns, &keys, watermark.as_ref())?;
                }
            }
        }
        self.last_keys = keys.iter().map(|key| key.slice(last_row, 1)).collect();
        self.waiting.push_back(batch);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.source = None;
        self.functions.iter_mut().flatten().try_for_each(|(_, progress)| match progress {
            Progress::Sorted(lane) => lane.advance(true, None),
            Progress::Interleaved { lanes, .. } => lanes.finish(),
        })
    }

    /// The first batch that waits, if it has its results. Of an endless input, any part of it.
    fn pop(&mut self) -> Result<Option<RecordBatch>> {
        let Some(first) = self.waiting.front_mut() else { return Ok(None) };
        let ready =
            self.functions.iter_mut().flatten().map(|(_, progress)| progress.results().rows);
        let (rows, batch) = (ready.fold(first.num_rows(), usize::min), first.clone());
        if rows == batch.num_rows() {
            self.waiting.pop_front();
        } else if rows > 0 && self.is_endless {
            *first = batch.slice(rows, batch.num_rows() - rows);
        } else {
            return Ok(None);
        }
        let mut from_source = batch.columns().iter().map(|column| column.slice(0, rows));
        let inputs = self.schema.fields().len() - self.functions.len();
        let mut columns: Vec<_> = from_source.by_ref().take(inputs).collect();
        for function in &mut self.functions {
            match function {
                Some((_, progress)) => columns.push(progress.results().pop(rows)?),
                None => columns.extend(from_source.next()),
            }
        }
        Ok(Some(RecordBatch::try_new(Arc::clone(&self.schema), columns)?))
    }
}
