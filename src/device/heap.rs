//! Device memory that is carved from large blocks, which the process keeps from query to query.
//!
//! The driver's pool serves a large allocation by mapping its pages anew, under a lock that all
//! threads share. That would take half of a narrow scan's time, and a millisecond for each column.
//!
//! A block that has any suballocation counts against the limit whole. One that has none counts for
//! nothing, and goes back to the driver when the device is idle or its memory is wanted.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use super::free_list::FreeList;
use super::gpu::Gpu;
use super::stream::{Event, Stream};
use crate::error::Result;

/// The driver is quick with smaller allocations.
const SMALLEST_SUBALLOCATION: usize = 256 << 10;
/// Work that has asked for no more than this in all is not worth a block.
const LITTLE: usize = 32 << 20;
/// Each block is as large as all before it, within these bounds, unless one suballocation needs more.
const BLOCK_BYTES: RangeInclusive<usize> = 128 << 20..=1 << 30;
/// No block takes more than this part of the memory limit.
const LIMIT_PART: usize = 32;
/// As the driver's.
const ALIGNMENT: usize = 256;

/// [`SMALLEST_SUBALLOCATION`] and [`LITTLE`], unless a test asks that even small queries use the heap, or
/// that the driver's checks see the ends of even large buffers.
static THRESHOLDS: LazyLock<(usize, usize)> =
    LazyLock::new(|| match std::env::var("SORTIE_TEST_HEAP").as_deref() {
        Ok("always") => (1, 0),
        Ok("never") => (usize::MAX, usize::MAX),
        _ => (SMALLEST_SUBALLOCATION, LITTLE),
    });

/// One device's blocks, from the smallest.
#[derive(Default)]
pub struct Heap(Vec<Block>);

struct Block {
    address: u64,
    bytes: usize,
    /// It frees the block, and has no other work.
    owner: Stream,
    suballocations: usize,
    free: FreeList,
    /// Ranges that are free once their events have passed.
    leaving: VecDeque<(Range<usize>, Vec<Event>)>,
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
        let (smallest, little) = *THRESHOLDS;
        if !(smallest..=largest).contains(&bytes)
            || self.quota().is_some()
            || self.account().asked_for.fetch_add(bytes, Relaxed) + bytes <= little
            || self.free_bytes() < limit / 2
        {
            return Ok(None);
        }
        match self.gpu().heap.lock().suballocate(self, bytes, largest) {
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
            for block in &mut self.0 {
                if (block.suballocations == 0) == is_empty
                    && (bytes..=largest).contains(&block.bytes)
                    && let Some(suballocation) = block.suballocate(stream, bytes)?
                {
                    return Ok(Some(suballocation));
                }
            }
        }
        let (all, step) = (self.0.iter().map(|block| block.bytes).sum(), *BLOCK_BYTES.start());
        let size = usize::clamp(all, step, *BLOCK_BYTES.end()).max(bytes.next_multiple_of(step));
        let size = size.min(largest);
        if self.spare_bytes() + size > stream.unused_bytes() {
            return Ok(None);
        }
        let place = self.0.partition_point(|block| block.bytes <= size);
        self.0.insert(place, Block::new(stream.sibling()?, size)?);
        self.0[place].suballocate(stream, bytes)
    }

    /// The bytes of the blocks that have no suballocation.
    pub fn spare_bytes(&self) -> usize {
        self.0.iter().filter(|block| block.suballocations == 0).map(|block| block.bytes).sum()
    }
}

impl Gpu {
    /// Gives the blocks that have no suballocation back to the driver, and tells whether there were any.
    /// Waits for the work that last used them.
    pub(super) fn release_spare_blocks(&self) -> bool {
        let spare: Vec<_> =
            self.heap.lock().0.extract_if(.., |block| block.suballocations == 0).collect();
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
        let block =
            Block { address, bytes, owner, suballocations: 0, free, leaving: VecDeque::new() };
        match block.owner.synchronize() {
            Ok(()) => Ok(block),
            Err(error) => block.release().and(Err(error)),
        }
    }

    fn suballocate(&mut self, stream: &Stream, bytes: usize) -> Result<Option<SubAllocation>> {
        self.reclaim()?;
        let Some(start) = self.free.take(bytes, ALIGNMENT) else { return Ok(None) };
        if self.suballocations == 0 {
            stream.charge(self.bytes).inspect_err(|_| self.free.give(start..start + bytes))?;
        }
        self.suballocations += 1;
        Ok(Some(SubAllocation { block: self.address, range: start..start + bytes }))
    }

    fn reclaim(&mut self) -> Result<()> {
        while let Some((range, events)) = self.leaving.front() {
            for event in events {
                if !event.has_passed()? {
                    return Ok(());
                }
            }
            self.free.give(range.clone());
            self.leaving.pop_front();
        }
        Ok(())
    }

    fn release(&self) -> Result<()> {
        self.leaving.iter().flat_map(|(_, events)| events).try_for_each(Event::synchronize)?;
        // SAFETY: no suballocation is left, and the work that used any has ended.
        unsafe { self.owner.give_to_pool(self.address)? };
        self.owner.synchronize()
    }
}

impl SubAllocation {
    pub fn address(&self) -> u64 {
        self.block + self.range.start as u64
    }

    /// The range is free once the work that `users` have queued has ended. After an error the
    /// device might still use it, so its block is kept for good.
    pub fn give_back<'a>(self, gpu: &Gpu, users: impl Iterator<Item = &'a Stream>) -> Result<()> {
        let ends = users
            .map(|user| user.record().map(Some).or_else(|_| user.synchronize().map(|()| None)));
        let ends = ends.filter_map(Result::transpose).collect::<Result<_>>()?;
        let mut heap = gpu.heap.lock();
        let block = heap.0.iter_mut().find(|block| block.address == self.block);
        let block = block.expect("a block outlasts its suballocations");
        block.leaving.push_back((self.range, ends));
        block.suballocations -= 1;
        if block.suballocations == 0 {
            block.owner.refund(block.bytes);
        }
        Ok(())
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
        assert!(carved.iter().all(|at| gpu.heap.lock().0.iter().any(|block| is_in(block, at))));
        carved.sort_unstable();
        assert!(carved.windows(2).any(|pair| pair[1] - pair[0] < 1 << 20), "none was reused");
        drop(live);
        assert_eq!(streams[0].usage().held.load(Relaxed), 0);
    }
}
