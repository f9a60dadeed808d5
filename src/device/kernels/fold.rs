use super::abi::{self, Index};
use super::{Order, Ranges};
use crate::device::launch::{Address, Grid, Kernel, count, launch};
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
    Comoments,
    BitAnd,
    BitOr,
    BitXor,
    /// Over row numbers of the key's table, or `NO_ROW`.
    FirstByKey(&'a Order),
}

/// The bytes of one state of a fold, and its kernels.
struct Kernels {
    width: usize,
    scan: Kernel<fn(abi::Scan, abi::ByKey)>,
    build_level: Kernel<fn(Address, u32, abi::ByKey)>,
    fold_ranges: Kernel<fn(abi::RangeQueries, abi::ByKey)>,
}

impl Fold<'_> {
    fn kernels(self) -> Kernels {
        use abi::*;
        let (width, scan, build_level, fold_ranges) = match self {
            Fold::Sum64 => (8, scan_sum_64, build_level_sum_64, fold_ranges_sum_64),
            Fold::Sum128 => (16, scan_sum_128, build_level_sum_128, fold_ranges_sum_128),
            Fold::Sum256 => (32, scan_sum_256, build_level_sum_256, fold_ranges_sum_256),
            Fold::Sum384 => (48, scan_sum_384, build_level_sum_384, fold_ranges_sum_384),
            Fold::SumFloat => (8, scan_sum_float, build_level_sum_float, fold_ranges_sum_float),
            Fold::Moments => (24, scan_moments, build_level_moments, fold_ranges_moments),
            Fold::Comoments => (48, scan_comoments, build_level_comoments, fold_ranges_comoments),
            Fold::BitAnd => (8, scan_bit_and, build_level_bit_and, fold_ranges_bit_and),
            Fold::BitOr => (8, scan_bit_or, build_level_bit_or, fold_ranges_bit_or),
            Fold::BitXor => (8, scan_bit_xor, build_level_bit_xor, fold_ranges_bit_xor),
            Fold::FirstByKey(_) => {
                (4, scan_first_by_key, build_level_first_by_key, fold_ranges_first_by_key)
            }
        };
        Kernels { width, scan, build_level, fold_ranges }
    }

    pub fn width(self) -> usize {
        self.kernels().width
    }

    /// The states that one block of a scan takes.
    fn scan_tile(self) -> usize {
        THREADS * ((SCAN_BYTES_PER_THREAD / self.width()) | 1).min(31)
    }

    fn key(self, stream: &Stream, rows: usize) -> abi::ByKey {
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

impl Stream {
    /// Scans `states` in place, starting afresh at each of `heads`, which marks the end too.
    pub fn scan(
        &self,
        fold: Fold,
        states: &Buffer<u8>,
        heads: Option<&Buffer<u32>>,
        prefixes: Prefixes,
    ) -> Result<()> {
        let Kernels { width, scan: kernel, .. } = fold.kernels();
        let length = states.len() / width;
        assert!(
            states.is_aligned_to(super::unit_of(width))
                && heads.iter().all(|heads| heads.len() > length / 32)
        );
        let grid = Grid::blocks(length.div_ceil(fold.scan_tile()));
        let status = self.zeros::<u64>((1 + grid.blocks) * width / 4)?;
        let scan = abi::Scan {
            states: self.address(states),
            heads: self.address_or_null(heads),
            status: self.address(&status),
            length: count(length),
            backward: prefixes.backward.into(),
            exclusive: prefixes.exclusive.into(),
        };
        // SAFETY: there are `length` states, each with a bit, and `status` is zeroed for each tile.
        unsafe { launch!(self, kernel, grid, scan, fold.key(self, length)) }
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
        let Kernels { width, build_level, .. } = fold.kernels();
        let leaves = tree.len() / width / 2;
        let (mut start, mut nodes) = (0, leaves);
        while nodes > 1 {
            let level =
                self.address(&tree.slice(start * width..(start + nodes + nodes / 2) * width));
            // SAFETY: the slice has this level and the next.
            unsafe {
                launch!(
                    self,
                    build_level,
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

    /// The state of each of `ranges`. `states` is an inclusive scan, if every range that is not empty
    /// begins at a head (forward) or ends at one (backward), or else a tree of [`Self::build_tree`].
    pub fn fold_ranges(
        &self,
        fold: Fold,
        states: &Buffer<u8>,
        index: Index,
        ranges: &Ranges,
    ) -> Result<Buffer<u8>> {
        let Kernels { width, fold_ranges, .. } = fold.kernels();
        assert_eq!(states.len(), ranges.rows * width * if index == Index::Tree { 2 } else { 1 });
        let out = self.alloc(ranges.len() * width)?;
        let queries = abi::RangeQueries {
            states: self.address(states),
            ranges: ranges.address(self),
            out: self.address(&out),
            length: count(ranges.rows),
            range_count: count(ranges.len()),
            index,
            unused: 0,
        };
        // SAFETY: the ranges lie within the rows, each of which has a state.
        unsafe {
            launch!(
                self,
                fold_ranges,
                Grid::threads(ranges.len()),
                queries,
                fold.key(self, ranges.rows)
            )?
        };
        Ok(out)
    }
}
