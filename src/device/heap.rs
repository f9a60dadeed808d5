//! Device memory that is carved from large blocks, which the process keeps from query to query.
//!
//! The driver's pool serves a large allocation by mapping its pages anew, under a lock that all
//! threads share. That would take half of a narrow scan's time, and a millisecond for each column.
//! Small allocations are quick, but a join makes thousands, and each takes that lock too. Here, neither
//! an allocation nor a free calls the driver: freed ranges gather behind a fence, for which the janitor waits.
//!
//! A block that has any suballocation counts against the limit whole. One that has none counts for
//! nothing, and goes back to the driver when the device is idle or its memory is wanted.

use std::mem::take;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use super::fence::Fence;
use super::free_list::FreeList;
use super::gpu::Gpu;
use super::janitor;
use super::stream::{RawStream, Stream};
use crate::error::Result;

/// Work that has asked for no more than this in all is not worth a new block.
const LITTLE: usize = 32 << 20;
/// A new block is this part of the heap, within the bounds below, unless one suballocation needs more.
const GROWTH_PART: usize = 8;
const BLOCK_BYTES: RangeInclusive<usize> = 128 << 20..=1 << 30;
/// No block takes more than this part of the memory limit.
const LIMIT_PART: usize = 32;
/// Memory is scarce once less than this part of the limit is free. With a lower threshold, the gaps in the
/// blocks would leave a key range no room to concatenate its rows, and it would spill.
const SCARCE_PART: usize = 4;
/// A suballocation is aligned as the driver's allocations are.
const ALIGNMENT: usize = 256;
/// Freed ranges get their fence once they are this part of the heap, or were used by this many streams.
const FREED_PART: usize = 8;
const MOST_USERS: usize = 128;

/// [`LITTLE`], unless a test asks that even small queries use the heap, or that the driver's checks see
/// the ends of even large buffers.
static THRESHOLD: LazyLock<usize> =
    LazyLock::new(|| match std::env::var("SORTIE_TEST_HEAP").as_deref() {
        Ok("always") => 0,
        Ok("never") => usize::MAX,
        _ => LITTLE,
    });

#[derive(Default)]
pub struct Heap {
    /// One device's blocks, from the smallest.
    blocks: Vec<Block>,
    /// The bytes of the ranges that have no fence yet, and the streams that may still use those.
    freed_bytes: usize,
    users: Vec<Arc<RawStream>>,
}

struct Block {
    address: u64,
    bytes: usize,
    /// This stream frees the block, and has no other work.
    owner: Stream,
    suballocations: usize,
    free: FreeList,
    /// Ranges that have been given back since the last fence.
    freed: Vec<Range<usize>>,
    /// Ranges that are free once their fence has passed.
    leaving: Vec<(Vec<Range<usize>>, Arc<Fence>)>,
}

/// A range of a block, which any stream may use at once.
pub struct SubAllocation {
    block: u64,
    range: Range<usize>,
}

impl Stream {
    /// `None` if the driver should allocate these bytes. It does once memory is scarce, since it
    /// leaves no gaps.
    pub(super) fn suballocate(&self, bytes: usize) -> Result<Option<SubAllocation>> {
        let (limit, largest) = (self.memory_limit(), self.memory_limit() / LIMIT_PART);
        let bytes = bytes.next_multiple_of(ALIGNMENT);
        if !(1..=largest).contains(&bytes)
            || self.quota().is_some()
            || self.free_bytes() < limit / SCARCE_PART
        {
            return Ok(None);
        }
        let may_grow = self.account().asked_for.fetch_add(bytes, Relaxed) + bytes > *THRESHOLD;
        let mut heap = self.gpu().heap.lock();
        let suballocation = match heap.suballocate(self, bytes, largest) {
            Ok(None) if may_grow => heap.grow(self, bytes, largest),
            suballocation => suballocation,
        };
        match suballocation {
            Err(error) if error.allows_fallback() => Ok(None),
            suballocation => suballocation,
        }
    }
}

impl Heap {
    /// From a block of at most `largest` bytes: one that counts already, or else an empty one.
    fn suballocate(
        &mut self,
        stream: &Stream,
        bytes: usize,
        largest: usize,
    ) -> Result<Option<SubAllocation>> {
        for is_empty in [false, true] {
            for block in &mut self.blocks {
                if (block.suballocations == 0) == is_empty
                    && (bytes..=largest).contains(&block.bytes)
                    && let Some(suballocation) = block.suballocate(stream, bytes)?
                {
                    return Ok(Some(suballocation));
                }
            }
        }
        self.fence();
        Ok(None)
    }

    /// From a new block of at most `largest` bytes, if there is room for one.
    fn grow(
        &mut self,
        stream: &Stream,
        bytes: usize,
        largest: usize,
    ) -> Result<Option<SubAllocation>> {
        let step = *BLOCK_BYTES.start();
        let growth = (self.bytes() / GROWTH_PART).clamp(step, *BLOCK_BYTES.end());
        let size = (growth / step * step).max(bytes.next_multiple_of(step)).min(largest);
        // The heap stops at half the limit, or it would keep growing while freed ranges wait for their fences.
        if self.bytes() + size > stream.memory_limit() / 2
            || self.spare_bytes() + size > stream.unused_bytes()
        {
            return Ok(None);
        }
        let place = self.blocks.partition_point(|block| block.bytes <= size);
        self.blocks.insert(place, Block::new(stream.sibling()?, size)?);
        self.blocks[place].suballocate(stream, bytes)
    }

    /// Puts the freed ranges behind a fence.
    fn fence(&mut self) {
        if take(&mut self.freed_bytes) == 0 {
            return;
        }
        let fence = Arc::new(Fence::after(take(&mut self.users)));
        for block in self.blocks.iter_mut().filter(|block| !block.freed.is_empty()) {
            block.leaving.push((take(&mut block.freed), Arc::clone(&fence)));
        }
        janitor::wait_for(fence);
    }

    fn bytes(&self) -> usize {
        self.blocks.iter().map(|block| block.bytes).sum()
    }

    /// The bytes of the blocks that have no suballocation.
    pub fn spare_bytes(&self) -> usize {
        self.blocks.iter().filter(|block| block.suballocations == 0).map(|block| block.bytes).sum()
    }
}

impl Gpu {
    /// Gives the blocks that have no suballocation back to the driver, and tells whether there were any.
    /// Waits for the work that last used them.
    pub(super) fn release_spare_blocks(&self) -> bool {
        let mut heap = self.heap.lock();
        heap.fence();
        let spare: Vec<_> = heap.blocks.extract_if(.., |block| block.suballocations == 0).collect();
        drop(heap);
        for block in &spare {
            if let Err(error) = block.release() {
                log::debug!("device memory could not be freed: {error}");
            }
        }
        !spare.is_empty()
    }
}

impl Block {
    fn new(owner: Stream, bytes: usize) -> Result<Block> {
        let (address, free) = (owner.take_from_pool(bytes)?, FreeList::whole(bytes));
        let (freed, leaving) = Default::default();
        let block = Block { address, bytes, owner, suballocations: 0, free, freed, leaving };
        match block.owner.synchronize() {
            Ok(()) => Ok(block),
            Err(error) => block.release().and(Err(error)),
        }
    }

    fn suballocate(&mut self, stream: &Stream, bytes: usize) -> Result<Option<SubAllocation>> {
        let left = self.leaving.extract_if(.., |(_, fence)| fence.has_passed());
        left.flat_map(|(ranges, _)| ranges).for_each(|range| self.free.give(range));
        let Some(start) = self.free.take(bytes, ALIGNMENT) else { return Ok(None) };
        if self.suballocations == 0 {
            stream.charge(self.bytes).inspect_err(|_| self.free.give(start..start + bytes))?;
        }
        self.suballocations += 1;
        Ok(Some(SubAllocation { block: self.address, range: start..start + bytes }))
    }

    fn release(&self) -> Result<()> {
        self.leaving.iter().try_for_each(|(_, fence)| fence.wait())?;
        // SAFETY: no suballocation is left, and the work that used any has ended.
        unsafe { self.owner.give_to_pool(self.address)? };
        self.owner.synchronize()
    }
}

impl SubAllocation {
    pub fn address(&self) -> u64 {
        self.block + self.range.start as u64
    }

    /// The range is free once the work that `users` have queued has ended.
    pub fn give_back<'a>(self, gpu: &Gpu, users: impl Iterator<Item = &'a Stream>) {
        let mut heap = gpu.heap.lock();
        for user in users.map(Stream::raw_stream) {
            if !heap.users.iter().any(|known| Arc::ptr_eq(known, user)) {
                heap.users.push(Arc::clone(user));
            }
        }
        heap.freed_bytes += self.range.len();
        let block = heap.blocks.iter_mut().find(|block| block.address == self.block);
        let block = block.expect("a block outlasts its suballocations");
        block.freed.push(self.range);
        block.suballocations -= 1;
        if block.suballocations == 0 {
            block.owner.refund(block.bytes);
        }
        if heap.freed_bytes >= heap.bytes() / FREED_PART || heap.users.len() >= MOST_USERS {
            heap.fence();
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::testing;

    /// Fills are still queued when their buffers are dropped, and must not reach the next tenant.
    #[test]
    fn suballocations_are_reused_once_every_stream_is_done_with_them() {
        let first = testing::stream();
        let streams = [first.sibling().unwrap(), first.sibling().unwrap(), first];
        let (mut random, mut live) = (StdRng::seed_from_u64(1), Vec::new());
        let mut addresses = Vec::new();
        for mark in 0..200 {
            let [owner, user] = [(); 2].map(|()| streams.choose(&mut random).unwrap());
            let buffer = owner.alloc::<u8>(random.random_range(1 << 20..2 << 20)).unwrap();
            owner.fill(&buffer, mark).and_then(|()| owner.synchronize()).unwrap();
            addresses.push(owner.address(&buffer));
            live.push((buffer, mark));
            if live.len() > 10 {
                let (buffer, mark) = live.swap_remove(random.random_range(0..live.len()));
                assert!(owner.read(&buffer).unwrap() == vec![mark; buffer.len()]);
                user.fill(&buffer, u8::MAX).unwrap();
            }
        }
        let (mut carved, gpu) = (addresses.split_off(100), streams[0].gpu());
        let is_in =
            |block: &Block, at| (block.address..block.address + block.bytes as u64).contains(at);
        assert!(
            carved.iter().all(|at| gpu.heap.lock().blocks.iter().any(|block| is_in(block, at)))
        );
        carved.sort_unstable();
        assert!(carved.windows(2).any(|pair| pair[1] - pair[0] < 1 << 20), "none was reused");
        drop(live);
        assert_eq!(streams[0].usage().held.load(Relaxed), 0);
    }
}
