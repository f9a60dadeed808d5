use super::abi;
use super::{Entries, Order};
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::{SHARE, WARP, WARPSORT_BINS, WARPSORT_TILE};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Here an order decides between entries with equal words, before their row numbers do.
impl Order {
    /// Picks one of a kernel's variants: for narrow words, wide words, and whole keys.
    fn choose<T>(&self, entries: &Entries, [narrow, wide, by_key]: [T; 3]) -> T {
        if self.is_empty() {
            return entries.words.choose(narrow, wide);
        }
        assert_eq!(entries.words.width(), 8, "whole keys are compared behind wide words");
        by_key
    }
}

/// The segments too long for a warp.
pub struct Bins {
    /// Bin `b` has segments of up to `2 * SHARE << b` entries.
    pub middle: Vec<Buffer<abi::Tile>>,
    /// The tiles of segments longer than a block can sort.
    pub long: Buffer<abi::Tile>,
    pub longest: usize,
}

/// A warp and shared memory for each share of a tile of `most` entries.
fn block_per_tile(entries: &Entries, tiles: &Buffer<abi::Tile>, most: usize) -> Grid {
    Grid {
        threads: most / SHARE * WARP,
        shared_bytes: most * (entries.words.width() + 4),
        ..Grid::blocks(tiles.len())
    }
}

impl Stream {
    /// Sorts the segments that fit a warp, and bins the others. `offsets` ascends, and its last
    /// value is at most the number of entries.
    pub fn sort_short_segments(
        &self,
        entries: &Entries,
        offsets: &Buffer<u32>,
        order: &Order,
    ) -> Result<Bins> {
        // A bin's tiles hold, on average, over half of what they can.
        let room = |bin: usize| entries.len() / (SHARE << bin.min(WARPSORT_BINS - 1));
        let lists = (0..=WARPSORT_BINS).map(|bin| self.alloc::<abi::Tile>(room(bin)));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let census = self.zeros::<abi::Census>(1)?;
        let tiles = std::array::from_fn(|bin| self.address(&lists[bin]));
        let bins = abi::Bins { tiles, census: self.address(&census) };

        let by_key = order.raw(self, entries.len());
        let kernel = order.choose(
            entries,
            [
                abi::sort_short_segments_32,
                abi::sort_short_segments_64,
                abi::sort_short_segments_by_key,
            ],
        );
        let (grid, segments) = (Grid::threads(offsets.len() - 1), count(offsets.len() - 1));
        let (entries, offsets) = (entries.raw(self), self.address(offsets));
        // SAFETY: the segments lie within the entries and do not overlap, so the lists have room.
        unsafe { launch!(self, kernel, grid, entries, offsets, segments, bins, by_key)? };

        let census = self.read(&census)?[0];
        let filled = lists.iter().zip(census.tiles).map(|(list, len)| list.slice(0..len as usize));
        let mut middle: Vec<_> = filled.collect();
        let long = middle.pop().expect("the last bin is the long one");
        Ok(Bins { middle, long, longest: census.longest as usize })
    }

    /// Sorts each of `tiles`, none longer than `most`, with a block. Tiles of long segments may go
    /// to `spare`, from where an odd number of merges brings them back; others never do.
    pub fn sort_tiles(
        &self,
        [entries, spare]: [&Entries; 2],
        tiles: &Buffer<abi::Tile>,
        most: usize,
        order: &Order,
    ) -> Result<()> {
        let by_key = order.raw(self, entries.len());
        let kernel =
            order.choose(entries, [abi::sort_tiles_32, abi::sort_tiles_64, abi::sort_tiles_by_key]);
        let grid = block_per_tile(entries, tiles, most);
        let sides = self.sides(entries, spare);
        // SAFETY: the tiles lie within both sides, and a block has a warp and room for each share.
        unsafe { launch!(self, kernel, grid, sides, self.address(tiles), by_key) }
    }

    /// Merges the long segments' runs of `width` entries in pairs.
    pub fn merge_runs(
        &self,
        [entries, spare]: [&Entries; 2],
        tiles: &Buffer<abi::Tile>,
        width: usize,
        order: &Order,
    ) -> Result<()> {
        let splitters = self.alloc::<u32>(tiles.len())?;
        let round = abi::MergeRound {
            sides: self.sides(entries, spare),
            tiles: self.address(tiles),
            splitters: self.address(&splitters),
            tile_count: count(tiles.len()),
            width: count(width),
        };
        let by_key = order.raw(self, entries.len());
        let find = order.choose(
            entries,
            [abi::find_splitters_32, abi::find_splitters_64, abi::find_splitters_by_key],
        );
        let merge = order
            .choose(entries, [abi::merge_tiles_32, abi::merge_tiles_64, abi::merge_tiles_by_key]);
        // SAFETY: the tiles lie within both sides, and each has a splitter. The runs are
        // sorted by `order`, so the splitters ascend and each block stays within its runs.
        unsafe {
            launch!(self, find, Grid::threads(tiles.len()), round, by_key)?;
            launch!(self, merge, block_per_tile(entries, tiles, WARPSORT_TILE), round, by_key)
        }
    }

    fn sides(&self, entries: &Entries, spare: &Entries) -> abi::Sides {
        assert!(spare.len() == entries.len() && spare.words.width() == entries.words.width());
        abi::Sides { entries: entries.raw(self), spare: spare.raw(self) }
    }
}
