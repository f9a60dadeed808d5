//! What `fork` does to the pinned pool.
//!
//! A child would share the pool's pages until either process writes to one. The writer then gets a
//! copy, so the parent could be left with other pages than those that the device reads and writes.
//! Pinned arenas are therefore not inherited. The child may still want the results that lie in
//! them, so it gets a copy of what is lent out, at the same addresses.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::{mem, process, ptr};

use super::arena::Arena;
use super::pinned::ARENAS;

/// The process that pinned the arenas.
static OWNER: OnceLock<u32> = OnceLock::new();

thread_local! {
    /// Each arena and its copy, while this thread forks.
    static COPIES: RefCell<Vec<(Arc<Arena>, Arena)>> = const { RefCell::new(Vec::new()) };
}

pub fn install_handlers() {
    OWNER.get_or_init(|| {
        // SAFETY: the handlers take no arguments, and do not unwind.
        unsafe { libc::pthread_atfork(Some(copy_arenas), Some(drop_copies), Some(adopt_copies)) };
        process::id()
    });
}

/// Runs before the fork.
extern "C" fn copy_arenas() {
    // A child's copies are ordinary memory, and its locks may be held by threads that it lacks.
    if OWNER.get() != Some(&process::id()) {
        return;
    }
    let copy_of = |arena: &Arc<Arena>| {
        let copy = Arena::map(arena.len).ok()?;
        let lent = arena.free.lock().taken(arena.len);
        for range in lent {
            // SAFETY: the range lies in both mappings. If another thread or the device is writing
            // to it, no thread of the child has its buffer, and these bytes are never looked at.
            unsafe {
                let (from, to) = (arena.base.add(range.start), copy.base.add(range.start));
                ptr::copy_nonoverlapping(from, to, range.len());
            }
        }
        Some((Arc::clone(arena), copy))
    };
    let arenas = ARENAS.lock().clone();
    COPIES.set(arenas.iter().filter_map(copy_of).collect());
}

/// Runs in the parent.
extern "C" fn drop_copies() {
    COPIES.take();
}

/// Runs in the child.
extern "C" fn adopt_copies() {
    for (arena, copy) in COPIES.take() {
        let in_place = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: the arena's range holds nothing in the child, and the copy is not unmapped again.
        unsafe { libc::mremap(copy.base.cast(), copy.len, copy.len, in_place, arena.base) };
        mem::forget((arena, copy));
    }
}
