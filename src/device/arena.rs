//! A mapping of host memory, which can be pinned for the devices.

use std::{io, ptr, slice, thread};

use cudarc::driver::sys;
use parking_lot::Mutex;

use super::free_list::FreeList;
use super::gpu::Gpu;
use crate::error::Result;

const PAGE: usize = 4096;

pub struct Arena {
    pub base: *mut u8,
    pub len: usize,
    pub pinned_by: Option<&'static Gpu>,
    /// Empty unless it is pinned.
    pub free: Mutex<FreeList>,
}

// SAFETY: the mapping belongs to no thread. Once an arena is shared, references to its bytes come
// only from `HostBuffer`s, whose ranges never overlap and which follow Rust's rules of borrowing.
unsafe impl Send for Arena {}
// SAFETY: as above.
unsafe impl Sync for Arena {}

impl Arena {
    pub fn map(len: usize) -> io::Result<Arena> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping aliases nothing, and the advice changes no contents.
        let base = unsafe {
            let base = libc::mmap(ptr::null_mut(), len, access, private, -1, 0);
            if base == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            libc::madvise(base, len, libc::MADV_HUGEPAGE);
            base
        };
        Ok(Arena { base: base.cast(), len, pinned_by: None, free: Mutex::default() })
    }

    /// Touching huge pages in parallel and then registering them is several times faster than
    /// `cuMemHostAlloc`.
    pub fn pin(mut self, gpu: &'static Gpu) -> Result<Arena> {
        let threads = thread::available_parallelism().map_or(1, usize::from);
        // SAFETY: the mapping is new, and nothing else refers to it.
        let bytes = unsafe { slice::from_raw_parts_mut(self.base, self.len) };
        thread::scope(|scope| {
            for part in bytes.chunks_mut(self.len.div_ceil(threads).next_multiple_of(2 << 20)) {
                scope.spawn(|| part.iter_mut().step_by(PAGE).for_each(|byte| *byte = 1));
            }
        });
        // SAFETY: the advice changes nothing in this process. `fork.rs` says why it is given. The
        // first is preferred, since it leaves no hole that the child could map something else into.
        unsafe {
            if libc::madvise(self.base.cast(), self.len, libc::MADV_WIPEONFORK) != 0 {
                libc::madvise(self.base.cast(), self.len, libc::MADV_DONTFORK);
            }
        }
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the range stays mapped until `drop` has unregistered it.
        gpu.call("cuMemHostRegister", || unsafe {
            sys::cuMemHostRegister_v2(self.base.cast(), self.len, flags)
        })?;
        self.pinned_by = Some(gpu);
        *self.free.get_mut() = FreeList::whole(self.len);
        Ok(self)
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: no buffer is left, so neither the host nor a transfer uses the range.
        unsafe {
            if let Some(gpu) = self.pinned_by {
                let unregister = || sys::cuMemHostUnregister(self.base.cast());
                let _ = gpu.call("cuMemHostUnregister", unregister);
            }
            libc::munmap(self.base.cast(), self.len);
        }
    }
}
