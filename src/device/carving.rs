//! Work that makes many allocations of a few megabytes, as a scan does, carves them from large blocks.
//!
//! The driver's pool serves such allocations by mapping its pages anew, under a lock that all
//! threads share. That took half of a narrow scan's time, and nearly all of a wide one's.
//!
//! A block counts against the limit whole, and goes back to the driver with its last carving.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::buffer::Buffer;
use super::free_list::FreeList;
use super::stream::{Event, Stream};
use crate::error::Result;

/// The driver is quick with smaller allocations, and larger ones are few.
const CARVED_BYTES: RangeInclusive<usize> = 256 << 10..=128 << 20;
/// Work that makes no more than this many has no blocks.
const FEW: usize = 8;
/// Each block is as large as all before it, within these bounds.
const BLOCK_BYTES: RangeInclusive<usize> = 128 << 20..=1 << 30;
/// And within this part of the memory limit.
const LIMIT_PART: usize = 32;
/// A block has room for at least so many of the allocation that it is made for.
const FEWEST_CARVINGS: usize = 4;
/// As the driver's.
const ALIGNMENT: usize = 256;

/// Those of one piece of work.
#[derive(Default)]
pub struct Blocks {
    requests: usize,
    live: Vec<Weak<Block>>,
}

struct Block {
    memory: Buffer<u8>,
    room: Mutex<Room>,
}

struct Room {
    free: FreeList,
    /// Ranges that are free once their events have passed.
    leaving: VecDeque<(Range<usize>, Vec<Event>)>,
}

/// A range of a block, which any stream may use at once.
pub struct Carving {
    block: Arc<Block>,
    range: Range<usize>,
}

impl Stream {
    /// `None` if the driver should allocate these bytes. It does once memory is scarce, since it
    /// leaves no gaps.
    pub(super) fn carve(&self, bytes: usize) -> Result<Option<Carving>> {
        if !CARVED_BYTES.contains(&bytes) || self.quota().is_some() {
            return Ok(None);
        }
        let mut blocks = self.account().blocks.lock();
        blocks.requests += 1;
        blocks.live.retain(|block| block.strong_count() > 0);
        let mut held = 0;
        for block in blocks.live.iter().filter_map(Weak::upgrade) {
            held += block.memory.len();
            if let Some(carving) = block.carve(bytes)? {
                return Ok(Some(carving));
            }
        }
        let limit = self.memory_limit();
        let size = held.clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end()).min(limit / LIMIT_PART);
        if blocks.requests <= FEW || size < FEWEST_CARVINGS * bytes || self.free_bytes() < limit / 2
        {
            return Ok(None);
        }
        let block = match Block::new(self.sibling()?, size) {
            Err(error) if error.allows_fallback() => return Ok(None),
            block => Arc::new(block?),
        };
        blocks.live.push(Arc::downgrade(&block));
        block.carve(bytes)
    }
}

impl Block {
    /// `home` is idle, and stays so until the block is freed.
    fn new(home: Stream, bytes: usize) -> Result<Block> {
        let memory = home.alloc_from_driver(bytes)?;
        home.synchronize()?;
        let room = Room { free: FreeList::whole(bytes), leaving: VecDeque::new() };
        Ok(Block { memory, room: Mutex::new(room) })
    }

    fn carve(self: &Arc<Self>, bytes: usize) -> Result<Option<Carving>> {
        let mut room = self.room.lock();
        loop {
            if let Some(start) = room.free.take(bytes, ALIGNMENT) {
                return Ok(Some(Carving { block: Arc::clone(self), range: start..start + bytes }));
            }
            let Some((range, events)) = room.leaving.front() else { return Ok(None) };
            for event in events {
                if !event.has_passed()? {
                    return Ok(None);
                }
            }
            let range = range.clone();
            room.leaving.pop_front();
            room.free.give(range);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let home = self.memory.home();
        let mut events = self.room.get_mut().leaving.iter().flat_map(|(_, events)| events);
        if events.any(|event| home.follow(event).or_else(|_| event.synchronize()).is_err()) {
            std::mem::forget(self.memory.clone()); // The device might still use it.
        }
    }
}

impl Carving {
    pub fn address(&self) -> u64 {
        let memory = &self.block.memory;
        memory.home().address(memory) + self.range.start as u64
    }

    /// The range is free once the work that `users` have queued has ended.
    pub fn give_back<'a>(self, users: impl Iterator<Item = &'a Stream>) -> Result<()> {
        let ends = users
            .map(|user| user.record().map(Some).or_else(|_| user.synchronize().map(|()| None)));
        match ends.filter_map(Result::transpose).collect() {
            Ok(ends) => self.block.room.lock().leaving.push_back((self.range, ends)),
            Err(error) => {
                std::mem::forget(self.block); // The device might still use it.
                return Err(error);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use rand::prelude::*;

    use super::*;
    use crate::testing;

    /// Fills are still queued when their buffers are dropped, and must not reach the next tenant.
    #[test]
    fn carvings_are_reused_once_every_stream_is_done_with_them() {
        let first = testing::stream();
        let streams = [first.sibling().unwrap(), first.sibling().unwrap(), first];
        let (mut random, mut live) = (StdRng::seed_from_u64(1), Vec::new());
        for mark in 0..200 {
            let [home, guest] = [(); 2].map(|()| streams.choose(&mut random).unwrap());
            let buffer = home.alloc::<u8>(random.random_range(1 << 20..2 << 20)).unwrap();
            home.fill(&buffer, mark).and_then(|()| home.synchronize()).unwrap();
            live.push((buffer, mark));
            if live.len() > 10 {
                let (buffer, mark) = live.swap_remove(random.random_range(0..live.len()));
                assert!(home.read(&buffer).unwrap() == vec![mark; buffer.len()]);
                guest.fill(&buffer, u8::MAX).unwrap();
            }
        }
        let (usage, block) = (streams[0].usage(), *BLOCK_BYTES.start());
        assert!((block..2 * block).contains(&usage.peak.load(Relaxed)));
        drop(live);
        assert_eq!(usage.held.load(Relaxed), 0);
    }
}
