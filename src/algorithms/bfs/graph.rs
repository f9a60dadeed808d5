//! Lists of neighbours from numbered edges. The radix sort is stable, so edges that are sorted by
//! one end and then by the other form lists that ascend.

use crate::algorithms::radix_sort::radix_sort;
use crate::device::kernels::{Entries, Graph, Piece, Words};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Consumes `from` and `to` as scratch space.
pub fn graph_of(
    stream: &Stream,
    from: Buffer<u32>,
    to: Buffer<u32>,
    vertices: usize,
    both_ways: bool,
) -> Result<Graph> {
    let bits = vertices.next_power_of_two().ilog2();
    let forward = radix_sort(stream, Words::narrow(from, bits), Some(to))?;
    let backward = reversed(stream, &forward)?;
    if !both_ways {
        let successors = stream.lists_of(&forward, vertices)?;
        return Ok(Graph { successors, predecessors: stream.lists_of(&backward, vertices)? });
    }
    drop(forward);
    let lists = stream.merged_lists_of([&reversed(stream, &backward)?, &backward], vertices)?;
    Ok(Graph { successors: lists.clone(), predecessors: lists })
}

/// The same edges, sorted by their other end.
fn reversed(stream: &Stream, Entries { words, rows }: &Entries) -> Result<Entries> {
    let copy = |bytes: &Buffer<u8>| {
        let whole = Piece { source: Some(bytes), rows: rows.len(), heap_start: 0 };
        stream.concat_values(&[whole], size_of::<u32>())
    };
    let (owners, neighbours) = (copy(&rows.cast())?.cast(), copy(&words.bytes)?.cast());
    radix_sort(stream, Words::narrow(owners, words.bits), Some(neighbours))
}
