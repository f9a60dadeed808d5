use super::Lists;
use super::abi::{self, BfsReport as Report, BfsStrategy as Strategy};
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::{BFS_PIECE, BFS_THREADS, BFS_WARP_DEGREE};
use crate::device::{Buffer, Stream};
use crate::error::Result;

pub struct Graph {
    pub successors: Lists,
    /// Each of these lists ascends.
    pub predecessors: Lists,
}

/// What a search found for each vertex.
pub struct Tree {
    pub depths: Buffer<u32>,
    /// A vertex that has none stands in for its own.
    pub parents: Buffer<u32>,
    pub reached: Buffer<u32>,
    pub has_parent: Buffer<u32>,
}

impl Stream {
    /// Searches `graph` from `starts`, which are vertices of it, and waits for that.
    pub fn search_graph(
        &self,
        Graph { successors, predecessors }: &Graph,
        starts: &Buffer<u32>,
        max_depth: usize,
        strategy: Strategy,
    ) -> Result<(Tree, Report)> {
        let (vertices, edges) = (successors.vertices(), successors.neighbours.len());
        assert!(predecessors.vertices() == vertices && predecessors.neighbours.is_aligned_to(16));
        let blocks = vertices.max(edges).div_ceil(BFS_THREADS).min(self.multiprocessors()?);
        let grid = Grid { threads: BFS_THREADS, is_cooperative: true, ..Grid::blocks(blocks) };
        let piece_room = edges / BFS_WARP_DEGREE + edges / BFS_PIECE;

        let (labels, pieces) =
            (self.alloc::<u64>(vertices)?, self.alloc::<abi::BfsPiece>(2 * piece_room)?);
        let (queues, unreached) = (self.alloc::<u32>(2 * vertices)?, self.alloc::<u32>(vertices)?);
        let reached = self.alloc::<u32>(vertices.div_ceil(32))?;
        let (block_counts, arrivals) = (self.alloc::<u32>(blocks)?, self.zeros::<u32>(1)?);
        let (levels, report) = (self.zeros::<abi::BfsLevel>(3)?, self.zeros::<Report>(1)?);
        self.fill(&labels, 0xff)?;
        let raw = |lists: &Lists| abi::BfsLists {
            offsets: self.address(&lists.offsets),
            neighbours: self.address(&lists.neighbours),
        };
        let search = abi::BfsSearch {
            out: raw(successors),
            in_: raw(predecessors),
            starts: self.address(starts),
            labels: self.address(&labels),
            queues: self.address(&queues),
            pieces: self.address(&pieces),
            unreached: self.address(&unreached),
            reached: self.address(&reached),
            block_counts: self.address(&block_counts),
            levels: self.address(&levels),
            arrivals: self.address(&arrivals),
            report: self.address(&report),
            vertices: count(vertices),
            edges: count(edges),
            start_count: count(starts.len()),
            piece_room: count(piece_room),
            max_depth: count(max_depth.min(vertices)),
            strategy,
        };
        // SAFETY: each buffer has the size and contents that `Search` asks for, and allocations end
        // on a whole group of neighbours. Starts and neighbours are vertices.
        unsafe { launch!(self, abi::search_graph, grid, search)? };
        Ok((self.split_labels(&labels)?, self.read(&report)?[0]))
    }

    fn split_labels(&self, labels: &Buffer<u64>) -> Result<Tree> {
        let (vertices, words) = (labels.len(), labels.len().div_ceil(32));
        let tree = Tree {
            depths: self.alloc(vertices)?,
            parents: self.alloc(vertices)?,
            reached: self.alloc(words)?,
            has_parent: self.alloc(words)?,
        };
        let to = [&tree.depths, &tree.parents, &tree.reached, &tree.has_parent];
        let [a, b, c, d] = to.map(|buffer| self.address(buffer));
        let (grid, labels) = (Grid::threads(vertices), self.address(labels));
        // SAFETY: each vertex has a label, two numbers and two bits.
        unsafe { launch!(self, abi::split_labels, grid, labels, count(vertices), a, b, c, d)? };
        Ok(tree)
    }
}
