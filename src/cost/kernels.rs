//! The time of kernels by their occupancy, alone and on several streams at once (after Li et al.).
//!
//! Blocks are dealt evenly, so the model follows one multiprocessor: the busiest.

use serde::{Deserialize, Serialize};

/// The resources that a multiprocessor has, or that one thread block needs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub blocks: u32,
    pub threads: u32,
    pub registers: u32,
    pub shared_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub multiprocessors: u32,
    pub room: Room,
    pub cache_bytes: u32,
    /// The bandwidth of device memory, reads and writes together.
    pub bandwidth: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub blocks: u64,
    pub block: Room,
    /// The time that a block takes when it has a multiprocessor to itself.
    pub latency: f64,
    /// The part of `latency` in which a block keeps the multiprocessor's execution units busy.
    pub busy: f64,
    pub bytes: f64,
}

impl Room {
    /// The driver allots registers 8 to a thread at a time, and keeps 1 KiB of shared memory.
    pub fn of_block(threads: u32, registers_each: u32, shared_bytes: u32) -> Room {
        let registers = threads * registers_each.next_multiple_of(8);
        Room { blocks: 1, threads, registers, shared_bytes: shared_bytes + 1024 }
    }

    fn parts(&self) -> [u32; 4] {
        [self.blocks, self.threads, self.registers, self.shared_bytes]
    }

    /// How many more of `block` fit beside the blocks that are already running.
    fn fits(&self, block: &Room, beside: impl Iterator<Item = (Room, u64)> + Clone) -> u64 {
        let by_part = (0..4).map(|part| {
            let taken = beside.clone().map(|(block, count)| u64::from(block.parts()[part]) * count);
            u64::from(self.parts()[part]).saturating_sub(taken.sum())
                / u64::from(block.parts()[part].max(1))
        });
        by_part.min().expect("there are parts")
    }
}

/// Blocks of one kernel that started together.
struct Cohort<'a> {
    kernel: &'a Kernel,
    blocks: u64,
    /// The part of their latency that is still to come.
    left: f64,
}

impl Device {
    /// The time of one kernel: full waves of resident blocks and a last partial one, unless memory
    /// bandwidth is the limit.
    pub fn alone(&self, kernel: &Kernel) -> f64 {
        let resident = self.room.fits(&kernel.block, [].into_iter()).max(1);
        let share = kernel.blocks.div_ceil(self.multiprocessors.into());
        let wave = |blocks| kernel.latency.max(blocks as f64 * kernel.busy);
        let last = if share.is_multiple_of(resident) { 0.0 } else { wave(share % resident) };
        ((share / resident) as f64 * wave(resident) + last).max(kernel.bytes / self.bandwidth)
    }

    /// The time of kernels that are launched in this order, each on its own stream. Blocks start in
    /// launch order while they fit, and those that run share the multiprocessor's units.
    pub fn together(&self, kernels: &[Kernel]) -> f64 {
        let mut waiting = self.deal(kernels);
        let (mut running, mut clock) = (Vec::<Cohort>::new(), 0.0);
        loop {
            for (kernel, waiting) in kernels.iter().zip(&mut waiting).filter(|(_, n)| **n > 0) {
                let beside = running.iter().map(|cohort| (cohort.kernel.block, cohort.blocks));
                let least = u64::from(running.is_empty());
                let blocks = self.room.fits(&kernel.block, beside).max(least).min(*waiting);
                running.extend((blocks > 0).then_some(Cohort {
                    kernel,
                    blocks,
                    left: kernel.latency,
                }));
                *waiting -= blocks;
                if *waiting > 0 {
                    break;
                }
            }
            let Some(step) = running.iter().map(|cohort| cohort.left).reduce(f64::min) else {
                break;
            };
            let load = |Cohort { kernel, blocks, .. }: &Cohort| {
                *blocks as f64 * kernel.busy / kernel.latency
            };
            clock += step * running.iter().map(load).sum::<f64>().max(1.0);
            running.iter_mut().for_each(|cohort| cohort.left -= step);
            running.retain(|cohort| cohort.left > 0.0);
        }
        let memory = kernels.iter().map(|kernel| kernel.bytes).sum::<f64>() / self.bandwidth;
        kernels.iter().map(|kernel| self.alone(kernel)).fold(memory.max(clock), f64::max)
    }

    /// How many blocks of each kernel the first multiprocessor gets, if all are dealt round-robin.
    fn deal(&self, kernels: &[Kernel]) -> Vec<u64> {
        let share_of = |blocks: u64| blocks.div_ceil(self.multiprocessors.into());
        let shares = kernels.iter().scan(0, |dealt, kernel| {
            let before = share_of(*dealt);
            *dealt += kernel.blocks;
            Some(share_of(*dealt) - before)
        });
        shares.collect()
    }
}
