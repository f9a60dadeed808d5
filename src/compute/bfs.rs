//! Breadth-first search over two arrays of ids.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, make_array};
use arrow::datatypes::Field;

use super::{Gpu, invalid};
use crate::algorithms::{Direction, Search};
use crate::columns::convert;
use crate::error::Result;
use crate::exec::{SearchSink, starts_for};

/// How [`Gpu::bfs`] searches. By default it follows edges from source to target, to any depth.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BfsOptions {
    direction: Direction,
    max_depth: Option<usize>,
}

impl BfsOptions {
    /// Follows edges from target to source.
    pub fn backward(self) -> Self {
        BfsOptions { direction: Direction::In, ..self }
    }

    /// Follows edges either way.
    pub fn both_ways(self) -> Self {
        BfsOptions { direction: Direction::Both, ..self }
    }

    /// Leaves out the vertices that are more than `depth` edges from every start.
    pub fn max_depth(self, depth: usize) -> Self {
        BfsOptions { max_depth: Some(depth), ..self }
    }
}

impl Gpu {
    /// The `vertex`, `depth` and `parent` of each vertex that can be reached from `starts` along the
    /// edges `sources[i]` to `targets[i]`, in the order of the vertices.
    ///
    /// Ids are integers or strings, and an edge with a null end is ignored. A start has depth 0 and
    /// a null parent; any other vertex's parent is the smallest of its predecessors one level up.
    ///
    /// ```
    /// # use arrow::array::Int32Array;
    /// use sortie::compute::{BfsOptions, Gpu};
    ///
    /// let ids = |ids: &[i32]| Int32Array::from(ids.to_vec());
    /// let (sources, targets) = (ids(&[10, 30, 30]), ids(&[20, 20, 40]));
    /// let options = BfsOptions::default().both_ways().max_depth(2);
    /// let found = Gpu::open(0)?.bfs(&sources, &targets, &ids(&[10]), options)?;
    /// assert_eq!(found["vertex"].as_ref(), &ids(&[10, 20, 30]));
    /// assert_eq!(found["depth"].as_ref(), &ids(&[0, 1, 2]));
    /// # Ok::<(), sortie::Error>(())
    /// ```
    pub fn bfs(
        &self,
        sources: &dyn Array,
        targets: &dyn Array,
        starts: &dyn Array,
        options: BfsOptions,
    ) -> Result<RecordBatch> {
        if sources.len() != targets.len() {
            let (sources, targets) = (sources.len(), targets.len());
            return Err(invalid(format!("bfs: there are {sources} sources but {targets} targets")));
        }
        let field = |name, ids: &dyn Array| Field::new(name, ids.data_type().clone(), true);
        let starts = starts_for([&field("sources", sources), &field("targets", targets)], starts)?;
        // A shard needs rows, so with no edges each start gets a self-loop, which does no harm.
        let ends = if sources.is_empty() { [starts.as_ref(); 2] } else { [sources, targets] };
        let [sources, targets] =
            ends.map(|ids| convert(&make_array(ids.to_data()), starts.data_type()));
        let edges = RecordBatch::try_from_iter([("sources", sources?), ("targets", targets?)])?;

        let max_depth = options.max_depth.unwrap_or(usize::MAX);
        let search = Search { starts, direction: options.direction, max_depth };
        let plan = Arc::new(SearchSink::new(search, false)).plan(edges.schema())?;
        self.load(plan, [Ok(edges)], &[], false)?.finish_to_batch()
    }
}
