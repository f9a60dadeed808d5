//! The kernels that decode a batch of pages, and how their work is dealt out to blocks.

use super::abi::{self, Task};
use crate::device::launch::{Grid, Kernel};
use crate::device::tuning::{DELTA_THREADS, RELAY_JOBS, WARP, ZSTD_TILES_AT_ONCE};

#[derive(Clone, Copy)]
pub enum Step {
    CheckPages,
    CopyPackets,
    IndexSnappy,
    ExpandSnappy,
    IndexLz4,
    ExpandLz4,
    ReadZstd,
    LinkZstd,
    ExpandZstd,
    CheckZstd,
    IndexLevels,
    ReadLevels,
    ReadPlain,
    ReadStrings,
    ReadDeltas,
    IndexRuns,
    ReadRuns,
    ReadCodes,
}

type PageKernel = Kernel<fn(abi::PageBatch)>;

/// In the order of their launches and numbers: each step, its kernel, and whether its tiles wait
/// for earlier ones of the same page.
pub const STEPS: [(Step, PageKernel, bool); 18] = [
    (Step::CheckPages, abi::check_pages, false),
    (Step::CopyPackets, abi::copy_packets, false),
    (Step::IndexSnappy, abi::index_snappy, true),
    (Step::ExpandSnappy, abi::expand_snappy, true),
    (Step::IndexLz4, abi::index_lz4, true),
    (Step::ExpandLz4, abi::expand_lz4, true),
    (Step::ReadZstd, abi::read_zstd, false),
    (Step::LinkZstd, abi::link_zstd, false),
    (Step::ExpandZstd, abi::expand_zstd, true),
    (Step::CheckZstd, abi::check_zstd, false),
    (Step::IndexLevels, abi::index_levels, true),
    (Step::ReadLevels, abi::read_levels, true),
    (Step::ReadPlain, abi::read_plain, false),
    (Step::ReadStrings, abi::read_strings, true),
    (Step::ReadDeltas, abi::read_delta_pages, false),
    (Step::IndexRuns, abi::index_runs, true),
    (Step::ReadRuns, abi::read_runs, false),
    (Step::ReadCodes, abi::read_codes, false),
];

impl Step {
    /// The kernel that takes this step's place in a batch with a selection, if the step writes rows.
    pub fn selecting_kernel(self) -> Option<PageKernel> {
        match self {
            Step::ReadLevels => Some(abi::read_levels_selected),
            Step::ReadPlain => Some(abi::read_plain_selected),
            Step::ReadStrings => Some(abi::read_strings_selected),
            Step::ReadDeltas => Some(abi::read_delta_pages_selected),
            Step::ReadRuns => Some(abi::read_runs_selected),
            _ => None,
        }
    }

    pub fn grid(self, tasks: &[Task]) -> Grid {
        match self {
            Step::ReadDeltas => Grid { threads: DELTA_THREADS, ..Grid::blocks(tasks.len()) },
            Step::ReadZstd | Step::CheckZstd => {
                Grid { threads: (1 + RELAY_JOBS) * WARP, ..Grid::blocks(tasks.len() / RELAY_JOBS) }
            }
            // Its blocks draw tasks until none is left. The last is of the longest page.
            Step::ExpandZstd => {
                let longest = tasks.last().map_or(0, |task| task.tile as usize + 1);
                let rounds = longest.max(ZSTD_TILES_AT_ONCE);
                Grid::blocks((tasks.len() * ZSTD_TILES_AT_ONCE).div_ceil(rounds))
            }
            _ => Grid::blocks(tasks.len()),
        }
    }
}

/// Tiles that wait for each other are dealt out a page at a time, so that few of them have to.
/// Others stay together, and keep their dictionary in the cache.
pub fn list_tasks(mut work: Vec<(u32, u32)>, tiles_wait: bool) -> Vec<Task> {
    let mut tasks = Vec::with_capacity(work.iter().map(|(_, tiles)| *tiles as usize).sum());
    if !tiles_wait {
        for (item, tiles) in work {
            tasks.extend((0..tiles).map(|tile| Task { item, tile }));
        }
        return tasks;
    }
    let mut tile = 0;
    while !work.is_empty() {
        tasks.extend(work.iter().map(|&(item, _)| Task { item, tile }));
        tile += 1;
        work.retain(|&(_, tiles)| tiles > tile);
    }
    tasks
}
