//! Launches `checksum.cu`, `decompress.cu`, `zstd.cu`, `runs.cu`, `plain.cu` and `deltas.cu` over a
//! batch of pages: one upload, each kernel at most once, and one wait.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::abi::{self, IndexRoom, Task, ZstdRoom};
use super::page::PageRoom;
use super::page_steps::{STEPS, Step, list_tasks};
use super::zstd::ZstdPlan;
use super::{Codec, Encoding, Levels, Outcome, Packet, Page, SelectedRows};
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::{
    BYTE_TILE, CHECKSUM_TILE, COPY_TILE, SLICE_BYTES, THREADS, VALUE_TILE, WAYPOINT_BYTES,
};
use crate::device::{Buffer, Plain, Stream, Transfer};
use crate::error::Result;

/// What the kernels will be told, and the lengths of their temporaries.
#[derive(Default)]
struct Plan {
    packets: Vec<abi::Packet>,
    pages: Vec<abi::Page>,
    /// For each step, its pages or packets, and how many tiles each has.
    work: [Vec<(u32, u32)>; STEPS.len()],
    /// For each step. Its waypoints are used up by the next, so all share one array.
    waypoints: [usize; STEPS.len()],
    inputs: usize,
    outputs: usize,
    lists: usize,
    zstd: ZstdPlan,
}

impl Plan {
    fn add_work(&mut self, step: Step, item: usize, tiles: usize) {
        if tiles > 0 {
            self.work[step as usize].push((count(item), count(tiles)));
        }
    }

    /// Has `step` parse up to `bytes` bytes, at any alignment, for `output_tiles` blocks to expand.
    fn add_index(
        &mut self,
        step: Step,
        item: usize,
        bytes: usize,
        output_tiles: usize,
    ) -> IndexRoom {
        let room = IndexRoom {
            waypoints: count(self.waypoints[step as usize]),
            inputs: count(self.inputs),
            outputs: count(self.outputs),
        };
        let slices = (bytes + 15).div_ceil(SLICE_BYTES);
        self.add_work(step, item, slices.div_ceil(THREADS));
        // Strings are written as they are parsed.
        if !matches!(step, Step::ReadStrings) {
            self.waypoints[step as usize] += slices * SLICE_BYTES / WAYPOINT_BYTES;
        }
        self.inputs += slices.div_ceil(THREADS);
        self.outputs += output_tiles;
        room
    }

    fn add_list(&mut self, length: usize) -> usize {
        self.lists += length;
        self.lists - length
    }

    fn add_packet(&mut self, stream: &Stream, packet: &Packet) {
        let (item, bytes) = (self.packets.len(), packet.input.len());
        let tiles = packet.output.len().div_ceil(BYTE_TILE);
        let mut decompress = |index, expand| {
            self.add_work(expand, item, tiles);
            self.add_index(index, item, bytes, tiles)
        };
        let (mut room, mut zstd) = <(IndexRoom, ZstdRoom)>::default();
        match &packet.codec {
            Codec::Snappy => room = decompress(Step::IndexSnappy, Step::ExpandSnappy),
            Codec::Lz4 => room = decompress(Step::IndexLz4, Step::ExpandLz4),
            Codec::Zstd(blocks) => {
                let has_copies;
                (zstd, has_copies) = self.zstd.add(item, blocks, bytes, packet.output.len());
                let tiles = if has_copies { tiles } else { 0 };
                self.add_work(Step::LinkZstd, item, 1);
                self.add_work(Step::ExpandZstd, item, tiles);
                room.outputs = count(self.outputs);
                self.outputs += tiles;
            }
            Codec::None => self.add_work(Step::CopyPackets, item, bytes.div_ceil(COPY_TILE)),
        }
        self.packets.push(packet.raw(stream, self.pages.len(), room, zstd));
    }

    fn take_tasks(&mut self, step: Step, tiles_wait: bool) -> Vec<Task> {
        match step {
            Step::ReadZstd => self.zstd.tasks_to_read(),
            Step::CheckZstd => self.zstd.tasks_to_check(),
            _ => list_tasks(std::mem::take(&mut self.work[step as usize]), tiles_wait),
        }
    }

    fn add_page(&mut self, stream: &Stream, page: &Page, selection: abi::Marks) {
        if let Some((stored, _)) = &page.checksum {
            // The expected checksum counts as one more word.
            self.add_work(Step::CheckPages, self.pages.len(), stored.len() / CHECKSUM_TILE + 1);
        }
        page.packets.iter().for_each(|packet| self.add_packet(stream, packet));
        let room = if page.rows() > 0 { self.add_values(page) } else { PageRoom::default() };
        self.pages.push(page.raw(stream, &room, selection));
    }

    fn add_values(&mut self, page: &Page) -> PageRoom {
        let (item, rows, bytes) = (self.pages.len(), page.rows(), page.bytes.len());
        let (mut room, tiles) = (PageRoom::default(), rows.div_ceil(VALUE_TILE));
        if let Some(nulls) = &page.nulls {
            let bytes = if nulls.levels == Levels::Prefixed { bytes } else { nulls.bytes.len() };
            room.level_index = self.add_index(Step::IndexLevels, item, bytes, tiles);
            room.row_list = self.add_list(rows);
            self.add_work(Step::ReadLevels, item, tiles);
        }
        match page.encoding {
            Encoding::Plain | Encoding::PlainBits | Encoding::Split => {
                self.add_work(Step::ReadPlain, item, tiles);
            }
            Encoding::PlainStrings => {
                room.value_index = self.add_index(Step::ReadStrings, item, bytes, 0);
            }
            Encoding::Dictionary | Encoding::Codes | Encoding::BitRuns => {
                room.value_index = self.add_index(Step::IndexRuns, item, bytes, tiles);
                let is_coded = page.encoding == Encoding::Codes;
                self.add_work(if is_coded { Step::ReadCodes } else { Step::ReadRuns }, item, tiles);
            }
            Encoding::Deltas => self.add_work(Step::ReadDeltas, item, 1),
            Encoding::DeltaLengths | Encoding::DeltaStrings => {
                room.lengths = self.add_list(2 * rows);
                self.add_work(Step::ReadDeltas, item, 1);
            }
        }
        room
    }
}

/// Arrays that go up in one copy.
#[derive(Default)]
struct Manifest<'a> {
    arrays: Vec<&'a [u8]>,
    bytes: usize,
}

impl<'a> Manifest<'a> {
    fn add<T: Plain>(&mut self, values: &'a [T]) -> Range<usize> {
        let start = self.bytes;
        self.arrays.push(values.as_bytes());
        self.bytes += size_of_val(values);
        start..self.bytes
    }

    fn upload(&self, stream: &Stream) -> Result<(Buffer<u8>, Transfer)> {
        let (mut staged, sent) = (stream.host_buffer(self.bytes)?, stream.alloc(self.bytes)?);
        let mut end = 0;
        for array in &self.arrays {
            end += array.len();
            staged[end - array.len()..end].copy_from_slice(array);
        }
        stream.upload(staged, &sent).map(|upload| (sent, upload))
    }
}

impl Stream {
    /// Decompresses and decodes `pages`, and waits to learn the outcome of each. Where that has a
    /// fault, the page's output is garbage, and so is that of the pages whose dictionary it is.
    pub fn decode_pages(
        &self,
        pages: &[Page],
        selected: Option<&SelectedRows>,
    ) -> Result<Vec<Outcome>> {
        let fits = |page: &Page| {
            let (Some(rows), values) = (&page.selected_among, page.out.len() / page.cast.width)
            else {
                return true;
            };
            selected.is_some_and(|it| rows.end <= it.among() && it.count() <= values)
        };
        assert!(pages.iter().all(fits), "each selected row has a place");
        let selection = selected.map(|selected| selected.raw(self)).unwrap_or_default();
        let packets = Vec::with_capacity(pages.iter().map(|page| page.packets.len()).sum());
        let mut plan = Plan { packets, pages: Vec::with_capacity(pages.len()), ..Plan::default() };
        pages.iter().for_each(|page| plan.add_page(self, page, selection));
        let tasks = STEPS.map(|(step, _, tiles_wait)| plan.take_tasks(step, tiles_wait));
        let mut manifest = Manifest::default();
        let described = [
            manifest.add(&plan.packets),
            manifest.add(&plan.pages),
            manifest.add(&plan.zstd.blocks),
        ];
        let launches = STEPS.map(|(step, kernel, _)| {
            let tasks = &tasks[step as usize];
            let kernel = selected.and(step.selecting_kernel()).unwrap_or(kernel);
            (kernel, step.grid(tasks), manifest.add(tasks))
        });

        let (sent, upload) = manifest.upload(self)?;
        let outcomes = self.zeros::<Outcome>(pages.len())?;
        let links = self.zeros::<u64>(STEPS.len() + plan.inputs + plan.outputs)?;
        let (waypoints, lists) = (
            self.alloc::<abi::Waypoint>(plan.waypoints.into_iter().fold(0, usize::max))?,
            self.alloc::<u32>(plan.lists)?,
        );
        let (states, steps, literals) = (
            self.alloc::<abi::ZstdBlockState>(plan.zstd.blocks.len())?,
            self.alloc::<abi::ZstdStep>(plan.zstd.steps)?,
            self.alloc::<u8>(plan.zstd.literals)?,
        );

        let link_at = |index: usize| self.address(&links.slice(index..links.len()));
        let [packets, pages, blocks] = described.map(|range| self.address(&sent.slice(range)));
        for (step, (kernel, grid, tasks)) in launches.into_iter().enumerate() {
            let tasks: Buffer<Task> = sent.slice(tasks).cast();
            let batch = abi::PageBatch {
                tasks: self.address(&tasks),
                started: link_at(step),
                packets,
                pages,
                outcomes: self.address(&outcomes),
                waypoints: self.address(&waypoints),
                inputs: link_at(STEPS.len()),
                outputs: link_at(STEPS.len() + plan.inputs),
                lists: self.address(&lists),
                zstd: abi::ZstdArrays {
                    blocks,
                    states: self.address(&states),
                    steps: self.address(&steps),
                    literals: self.address(&literals),
                },
                task_count: tasks.len() as u64,
            };
            // SAFETY: the grid suits the tasks, and the plan has room for what their pages and
            // packets need. It has checked their buffers; the kernels check their contents.
            unsafe { launch!(self, kernel, grid, batch)? };
        }
        let outcomes = self.read_asleep(&outcomes)?;
        upload.wait().map(|_| outcomes)
    }

    /// A bitmap of the bytes that are not zero.
    pub fn pack_booleans(&self, bytes: &Buffer<u8>) -> Result<Buffer<u32>> {
        let bits = self.alloc(bytes.len().div_ceil(32))?;
        let (grid, length) = (Grid::threads(bytes.len()), count(bytes.len()));
        // SAFETY: each byte has a bit.
        unsafe {
            launch!(
                self,
                abi::pack_booleans,
                grid,
                self.address(bytes),
                length,
                self.address(&bits)
            )?
        };
        Ok(bits)
    }
}
