//! Zstandard's blocks as the kernels take them. `kernels/zstd.cuh` explains their fields.

use std::cmp::Reverse;

use super::abi::{self, ABSENT, Literals, Section, Task, ZstdJob_Part as Part, ZstdRoom};
use crate::device::launch::count;
use crate::device::tuning::RELAY_JOBS;

#[allow(clippy::derivable_impls, reason = "the enum is generated")]
impl Default for Literals {
    fn default() -> Literals {
        Literals::Raw
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FrameEnd {
    pub size: Option<u32>,
    pub checksum_at: Option<u32>,
}

/// A block that is not compressed is told as one with literals alone.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ZstdBlock {
    pub kind: Literals,
    pub literal_count: u32,
    pub sequence_count: u32,
    pub literals: Section,
    /// The literals that begin with the Huffman tree: these, or an earlier block's.
    pub tree: Section,
    /// From the byte of modes on: the sequences that describe each of the three tables, then this
    /// block's.
    pub sequences: [Section; 4],
    pub frame_end: Option<FrameEnd>,
}

impl ZstdBlock {
    pub const MOST_BYTES: u32 = abi::MOST_BLOCK_BYTES;

    /// Whether the kernels stay within an input of `size` bytes, whatever those are.
    pub fn suits(&self, size: usize) -> bool {
        let is_there = |part: &Section| part.start as usize + part.size as usize <= size;
        let has_literals = match self.kind {
            Literals::Raw => self.literals.size == self.literal_count,
            Literals::Repeated => self.literals.size == 1,
            Literals::OneStream => self.literal_count >= 1,
            Literals::FourStreams => self.literal_count >= 6,
        };
        has_literals
            && self.literal_count as u64 + 3 * self.sequence_count as u64 <= Self::MOST_BYTES.into()
            && [self.literals, self.tree].iter().chain(&self.sequences).all(is_there)
            && (self.tree.start != self.literals.start || self.tree.size <= self.literals.size)
            && (self.sequence_count == 0 || self.sequences.iter().all(|part| part.size > 0))
            && self.checksum_at().is_none_or(|start| is_there(&Section { start, size: 4 }))
    }

    fn checksum_at(&self) -> Option<u32> {
        self.frame_end?.checksum_at
    }
}

/// The blocks of a batch, and the lengths of their temporaries.
#[derive(Default)]
pub(super) struct ZstdPlan {
    pub blocks: Vec<abi::ZstdBlock>,
    pub literals: usize,
    pub steps: usize,
    /// For each part but the idle one: how long each job takes, and its block.
    jobs: [Vec<(Reverse<u32>, u32)>; 3],
}

impl ZstdPlan {
    /// Adds the blocks of the packet that is `item`, from `input` bytes to `output`. Also returns
    /// whether it needs expanding.
    pub fn add(
        &mut self,
        item: usize,
        blocks: &[ZstdBlock],
        input: usize,
        output: usize,
    ) -> (ZstdRoom, bool) {
        let first_block = self.blocks.len();
        let (mut literals, mut steps) = (0, 0);
        for block in blocks {
            assert!(block.suits(input), "{block:?} does not suit {input} bytes");
            self.add_block(block, [item, literals, steps].map(count));
            literals += block.literal_count as usize;
            steps += block.sequence_count as usize + 1;
        }
        assert!(literals <= output, "the literals may be written to the output");
        if steps == blocks.len() {
            (literals, steps) = (0, 0);
        }
        let room = ZstdRoom {
            first_literal: self.literals as u64,
            first_step: self.steps as u64,
            first_block: count(first_block),
            blocks: count(blocks.len()),
            steps: count(steps),
            padding: 0,
        };
        (self.literals, self.steps) = (self.literals + literals, self.steps + steps);
        (room, steps > 0)
    }

    fn add_block(&mut self, block: &ZstdBlock, [packet, first_literal, first_step]: [u32; 3]) {
        let ZstdBlock { kind, literal_count, sequence_count, frame_end, .. } = *block;
        // To copy any literals is quicker than to decode any.
        let decoding = if matches!(kind, Literals::OneStream | Literals::FourStreams) {
            ZstdBlock::MOST_BYTES
        } else {
            0
        };
        let lengths =
            [decoding + literal_count, sequence_count, block.checksum_at().is_some().into()];
        for (jobs, length) in self.jobs.iter_mut().zip(lengths).filter(|(_, length)| *length > 0) {
            jobs.push((Reverse(length), count(self.blocks.len())));
        }
        self.blocks.push(abi::ZstdBlock {
            packet,
            first_literal,
            first_step,
            kind,
            literal_count,
            sequence_count,
            literals: block.literals,
            tree: block.tree,
            sequences: block.sequences,
            ends_frame: frame_end.is_some().into(),
            frame_size: frame_end.and_then(|end| end.size).unwrap_or(ABSENT),
            checksum_at: block.checksum_at().unwrap_or(ABSENT),
            padding: 0,
        });
    }

    pub fn tasks_to_read(&mut self) -> Vec<Task> {
        [self.tasks(Part::SEQUENCES), self.tasks(Part::LITERALS)].concat()
    }

    pub fn tasks_to_check(&mut self) -> Vec<Task> {
        self.tasks(Part::CHECKSUM)
    }

    /// The longest jobs start first, and each relay's are alike. Idle ones fill the last.
    fn tasks(&mut self, part: Part) -> Vec<Task> {
        let jobs = &mut self.jobs[part as usize];
        jobs.sort_unstable();
        let mut tasks: Vec<_> =
            jobs.iter().map(|&(_, item)| Task { item, tile: part as u32 }).collect();
        if let Some(&last) = tasks.last() {
            let idle = Task { tile: Part::IDLE as u32, ..last };
            tasks.resize(tasks.len().next_multiple_of(RELAY_JOBS), idle);
        }
        tasks
    }
}
