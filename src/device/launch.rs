//! Starting a kernel.

use std::ffi::c_void;

use cudarc::driver::sys;

use super::buffer::Plain;
use super::stream::Stream;
use super::trace::Activity;
use super::tuning::THREADS;
use crate::error::Result;

/// The shape of a launch.
#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: usize,
    /// The grid's second dimension.
    pub layers: usize,
    pub threads: usize,
    pub shared_bytes: usize,
}

impl Grid {
    pub fn blocks(blocks: usize) -> Grid {
        Grid { blocks, layers: 1, threads: THREADS, shared_bytes: 0 }
    }

    /// A thread for each of `count` things.
    pub fn threads(count: usize) -> Grid {
        Self::blocks(count.div_ceil(THREADS))
    }
}

/// A count as a kernel takes it.
pub fn count(value: usize) -> u32 {
    u32::try_from(value).expect("counts are bounded by MAX_ROWS")
}

pub fn argument<T: Plain>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

/// `launch!(stream, name, grid, arguments...)` queues a kernel. It needs an `unsafe` block: the
/// arguments must match the kernel's parameters, and meet the contract in its comment.
macro_rules! launch {
    ($stream:expr, $name:expr, $grid:expr, $($argument:expr),+ $(,)?) => {
        $stream.launch($name, $grid, &mut [$($crate::device::launch::argument(&$argument)),+])
    };
}
pub(super) use launch;

impl Stream {
    /// # Safety
    ///
    /// See [`launch!`].
    pub(super) unsafe fn launch(
        &self,
        name: &'static str,
        grid: Grid,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(()); // CUDA rejects a grid of no blocks.
        }
        let function = self.gpu().function(name, grid.shared_bytes)?;
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        let launch = || unsafe {
            sys::cuLaunchKernel(
                function,
                count(grid.blocks),
                count(grid.layers),
                1,
                count(grid.threads),
                1,
                1,
                count(grid.shared_bytes),
                self.raw(),
                arguments.as_mut_ptr(),
                std::ptr::null_mut(),
            )
        };
        self.traced(Activity::Kernel(name), || self.gpu().call(name, launch))
    }
}
