//! The CPU's search: a hash table numbers the ids as they arrive, and one thread works through a
//! queue. The whole graph counts against DataFusion's memory pool, and cannot spill.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int32Array, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{and, filter_record_batch, is_not_null, sort_to_indices, take};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::metrics::{BaselineMetrics, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, stream};

use crate::algorithms::{Direction, Search};
use crate::columns::convert;
use crate::tasks::blocking;

/// Beyond the hash table, an edge takes memory for its ends and its places in two adjacency lists,
/// and a vertex for its offset, rank, label and place in the queue.
const EDGE_BYTES: usize = 16;
const VERTEX_BYTES: usize = 32;
const UNREACHED: u32 = u32::MAX;

pub fn execute(
    search: Search,
    mut batches: SendableRecordBatchStream,
    context: &TaskContext,
    metrics: BaselineMetrics,
) -> SendableRecordBatchStream {
    let (schema, batch_rows) = (search.schema(), context.session_config().batch_size());
    let memory = MemoryConsumer::new("BfsExec").register(context.memory_pool());
    let output = stream::once(async move {
        let (mut graph, time) = (Graph::new(&search, memory)?, metrics.elapsed_compute().clone());
        while let Some(batch) = batches.try_next().await? {
            let _timer = time.timer();
            graph.add(&batch)?;
        }
        let schema = search.schema();
        let tree = blocking(move || {
            let _timer = time.timer();
            graph.search(&search)
        });
        let tree = tree.await??;
        let firsts = (0..tree.reached.len()).step_by(batch_rows);
        let batch = move |first| tree.batch(&schema, first, batch_rows).record_output(&metrics);
        Result::<_>::Ok(stream::iter(firsts.map(batch)))
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, output.try_flatten()))
}

struct Graph {
    /// The type of the interned ids. Strings are views, so that no offset can overflow.
    id_type: DataType,
    ids: Box<dyn GroupValues>,
    edges: Vec<[u32; 2]>,
    memory: MemoryReservation,
}

struct Tree {
    ids: ArrayRef,
    /// The vertices that the search reached, in the order of their ids.
    reached: Vec<u32>,
    /// Each vertex's depth and parent.
    labels: Vec<(u32, u32)>,
    _memory: MemoryReservation,
}

impl Graph {
    fn new(search: &Search, memory: MemoryReservation) -> Result<Graph> {
        let id_type = search.id_type();
        let id_type = if id_type.is_string() { DataType::Utf8View } else { id_type.clone() };
        let schema = Schema::new(vec![Field::new("", id_type.clone(), false)]);
        let ids = new_group_values(Arc::new(schema), &GroupOrdering::None)?;
        Ok(Graph { id_type, ids, edges: Vec::new(), memory })
    }

    fn number(&mut self, ids: &ArrayRef) -> Result<impl Iterator<Item = u32> + use<>> {
        let mut numbers = Vec::with_capacity(ids.len());
        self.ids.intern(&[convert(ids, &self.id_type)?], &mut numbers)?;
        if self.ids.len() > i32::MAX as usize {
            return exec_err!("bfs: a graph has at most {} vertices", i32::MAX);
        }
        Ok(numbers.into_iter().map(|number| number as u32))
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let is_whole = and(&is_not_null(batch.column(0))?, &is_not_null(batch.column(1))?)?;
        let batch = filter_record_batch(batch, &is_whole)?;
        let (sources, targets) = (self.number(batch.column(0))?, self.number(batch.column(1))?);
        self.edges.extend(sources.zip(targets).map(<[u32; 2]>::from));
        let bytes = self.ids.size() + self.ids.len() * VERTEX_BYTES + self.edges.len() * EDGE_BYTES;
        self.memory.try_resize(bytes)
    }

    fn search(mut self, search: &Search) -> Result<Tree> {
        let mut frontier: Vec<_> = self.number(&search.starts)?.collect();
        let ids = self.ids.emit(EmitTo::All)?.swap_remove(0);
        let (offsets, neighbours) = lists(self.edges, ids.len(), search.direction);
        let mut order = sort_to_indices(&ids, None, None)?.values().to_vec();
        let mut ranks = vec![0; ids.len()];
        order.iter().zip(0u32..).for_each(|(vertex, rank)| ranks[*vertex as usize] = rank);

        let mut labels = vec![(UNREACHED, 0); ids.len()];
        frontier.iter().for_each(|start| labels[*start as usize] = (0, *start));
        let mut depth = 0;
        while !frontier.is_empty() && (depth as usize) < search.max_depth {
            depth += 1;
            // With a sorted frontier, the first parent to find a vertex is its smallest.
            frontier.sort_unstable_by_key(|vertex| ranks[*vertex as usize]);
            for parent in std::mem::take(&mut frontier) {
                for &vertex in &neighbours[offsets[parent as usize]..offsets[parent as usize + 1]] {
                    if labels[vertex as usize].0 == UNREACHED {
                        labels[vertex as usize] = (depth, parent);
                        frontier.push(vertex);
                    }
                }
            }
        }
        order.retain(|vertex| labels[*vertex as usize].0 != UNREACHED);
        Ok(Tree { ids, reached: order, labels, _memory: self.memory })
    }
}

/// Builds the adjacency lists as compressed sparse rows, by a counting sort.
fn lists(edges: Vec<[u32; 2]>, vertices: usize, direction: Direction) -> (Vec<usize>, Vec<u32>) {
    let sides = match direction {
        Direction::Out => 0..1,
        Direction::In => 1..2,
        Direction::Both => 0..2,
    };
    let arcs = sides.flat_map(|side| edges.iter().map(move |ends| (ends[side], ends[1 - side])));
    let mut offsets = vec![0; vertices + 1];
    arcs.clone().for_each(|(from, _)| offsets[from as usize] += 1);
    (0..vertices).for_each(|vertex| offsets[vertex + 1] += offsets[vertex]);
    let mut neighbours = vec![0; offsets[vertices]];
    arcs.for_each(|(from, to)| {
        offsets[from as usize] -= 1;
        neighbours[offsets[from as usize]] = to;
    });
    (offsets, neighbours)
}

impl Tree {
    fn batch(&self, schema: &SchemaRef, first: usize, rows: usize) -> Result<RecordBatch> {
        let vertices = &self.reached[first..self.reached.len().min(first + rows)];
        let labels = vertices.iter().map(|vertex| self.labels[*vertex as usize]);
        let depths = Int32Array::from_iter_values(labels.clone().map(|(depth, _)| depth as i32));
        let parents = labels.map(|(depth, parent)| (depth > 0).then_some(parent)).collect();
        let ids = |vertices: UInt32Array| {
            convert(&take(&self.ids, &vertices, None)?, schema.field(0).data_type())
        };
        let columns = vec![ids(vertices.to_vec().into())?, Arc::new(depths), ids(parents)?];
        Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
    }
}
