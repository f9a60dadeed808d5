use super::order::RawByKey;
use super::{Order, Ranges};
use crate::device::buffer::plain;
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::{SCAN_BYTES_PER_THREAD, THREADS};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// An operator of `kernels/folds.cuh`.
#[derive(Clone, Copy)]
pub enum Fold<'a> {
    Sum64,
    Sum128,
    Sum256,
    Sum384,
    SumFloat,
    Moments,
    BitAnd,
    BitOr,
    BitXor,
    /// Over row numbers of the key's table, or `NO_ROW`.
    FirstByKey(&'a Order),
}

impl Fold<'_> {
    /// The bytes of a state, and the kernels that scan, build a level and fold ranges.
    fn facts(self) -> (usize, [&'static str; 3]) {
        macro_rules! kernels {
            ($suffix:literal) => {
                [
                    concat!("scan_", $suffix),
                    concat!("build_level_", $suffix),
                    concat!("fold_ranges_", $suffix),
                ]
            };
        }
        match self {
            Fold::Sum64 => (8, kernels!("sum_64")),
            Fold::Sum128 => (16, kernels!("sum_128")),
            Fold::Sum256 => (32, kernels!("sum_256")),
            Fold::Sum384 => (48, kernels!("sum_384")),
            Fold::SumFloat => (8, kernels!("sum_float")),
            Fold::Moments => (24, kernels!("moments")),
            Fold::BitAnd => (8, kernels!("bit_and")),
            Fold::BitOr => (8, kernels!("bit_or")),
            Fold::BitXor => (8, kernels!("bit_xor")),
            Fold::FirstByKey(_) => (4, kernels!("first_by_key")),
        }
    }

    pub fn width(self) -> usize {
        self.facts().0
    }

    /// The states that one block of a scan takes.
    fn scan_tile(self) -> usize {
        THREADS * ((SCAN_BYTES_PER_THREAD / self.width()) | 1).min(31)
    }

    fn key(self, stream: &Stream, rows: usize) -> RawByKey {
        match self {
            Fold::FirstByKey(key) => key.raw(stream, rows),
            _ => Default::default(),
        }
    }
}

/// Which prefixes a scan gives.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prefixes {
    pub backward: bool,
    pub exclusive: bool,
}

/// What the states that ranges are folded from have been made into.
#[derive(Clone, Copy, PartialEq)]
pub enum Index {
    /// An inclusive scan. Every range that is not empty begins at a head.
    ForwardScan,
    /// Likewise, for ranges that end at one.
    BackwardScan,
    /// The states, followed by the levels of [`Stream::build_tree`].
    Tree,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct RawScan {
    states: u64,
    heads: u64,
    status: u64,
    length: u32,
    backward: u16,
    exclusive: u16,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct RawRangeQueries {
    states: u64,
    ranges: u64,
    out: u64,
    length: u32,
    range_count: u32,
    index: u32,
    unused: u32,
}

plain!(RawScan, RawRangeQueries);

impl Stream {
    /// Scans `states` in place, starting afresh at each of `heads`, which marks the end too.
    pub fn scan(
        &self,
        fold: Fold,
        states: &Buffer<u8>,
        heads: Option<&Buffer<u32>>,
        prefixes: Prefixes,
    ) -> Result<()> {
        let (width, [name, ..]) = fold.facts();
        let length = states.len() / width;
        assert!(
            states.is_aligned_to(super::unit_of(width))
                && heads.iter().all(|heads| heads.len() > length / 32)
        );
        let grid = Grid::blocks(length.div_ceil(fold.scan_tile()));
        let status = self.zeros::<u64>((1 + grid.blocks) * width / 4)?;
        let scan = RawScan {
            states: self.address(states),
            heads: self.address_or_null(heads),
            status: self.address(&status),
            length: count(length),
            backward: prefixes.backward.into(),
            exclusive: prefixes.exclusive.into(),
        };
        // SAFETY: there are `length` states, each with a bit, and `status` is zeroed for each tile.
        unsafe { launch!(self, name, grid, scan, fold.key(self, length)) }
    }

    /// Replaces each of `counts` by the sum of those before it, and returns the last of these.
    pub fn exclusive_sum(&self, counts: &Buffer<u64>) -> Result<usize> {
        self.scan(
            Fold::Sum64,
            &counts.cast(),
            None,
            Prefixes { backward: false, exclusive: true },
        )?;
        Ok(self.read(&counts.slice(counts.len() - 1..counts.len()))?[0] as usize)
    }

    /// Fills the second half of `tree` with the levels above the states in its first.
    pub fn build_tree(&self, fold: Fold, tree: &Buffer<u8>) -> Result<()> {
        let (width, [_, name, _]) = fold.facts();
        let leaves = tree.len() / width / 2;
        let (mut start, mut nodes) = (0, leaves);
        while nodes > 1 {
            let level =
                self.address(&tree.slice(start * width..(start + nodes + nodes / 2) * width));
            // SAFETY: the slice has this level and the next.
            unsafe {
                launch!(
                    self,
                    name,
                    Grid::threads(nodes / 2),
                    level,
                    count(nodes),
                    fold.key(self, leaves)
                )?
            };
            (start, nodes) = (start + nodes, nodes / 2);
        }
        Ok(())
    }

    /// The state of each of `ranges`.
    pub fn fold_ranges(
        &self,
        fold: Fold,
        states: &Buffer<u8>,
        index: Index,
        ranges: &Ranges,
    ) -> Result<Buffer<u8>> {
        let (width, [.., name]) = fold.facts();
        assert_eq!(states.len(), ranges.rows * width * if index == Index::Tree { 2 } else { 1 });
        let out = self.alloc(ranges.len() * width)?;
        let queries = RawRangeQueries {
            states: self.address(states),
            ranges: ranges.address(self),
            out: self.address(&out),
            length: count(ranges.rows),
            range_count: count(ranges.len()),
            index: index as u32,
            unused: 0,
        };
        // SAFETY: the ranges lie within the rows, each of which has a state.
        unsafe {
            launch!(self, name, Grid::threads(ranges.len()), queries, fold.key(self, ranges.rows))?
        };
        Ok(out)
    }
}
