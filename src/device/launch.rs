//! Starting a kernel.

use std::ffi::c_void;

use cudarc::driver::sys;

use super::buffer::Plain;
use super::stream::Stream;
use super::trace::Activity;
use super::tuning::THREADS;
use crate::error::Result;

/// A place in device memory. Zero is the null pointer.
pub type Address = u64;

/// A kernel whose parameters are those of the function pointer `F`.
#[derive(Clone, Copy)]
pub struct Kernel<F> {
    pub name: &'static str,
    /// This is always `None`. [`launch!`] writes a call of it, for the compiler to check.
    pub signature: Option<F>,
}

impl<F> Kernel<F> {
    pub const fn named(name: &'static str) -> Kernel<F> {
        Kernel { name, signature: None }
    }
}

/// The shape of a launch.
#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: usize,
    /// The grid's second dimension.
    pub layers: usize,
    pub threads: usize,
    pub shared_bytes: usize,
    /// Whether the blocks wait for one another, and so must all run at once. The kernel then gets
    /// fewer of them if the device, or this process's share of it, does not hold so many.
    pub is_cooperative: bool,
}

impl Grid {
    pub fn blocks(blocks: usize) -> Grid {
        Grid { blocks, layers: 1, threads: THREADS, shared_bytes: 0, is_cooperative: false }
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

/// `launch!(stream, kernel, grid, arguments...)` queues a [`Kernel`]. It needs an `unsafe` block: the
/// arguments must meet the contract in the kernel's comment.
macro_rules! launch {
    ($stream:expr, $kernel:expr, $grid:expr, $($argument:expr),+ $(,)?) => {{
        let kernel = $kernel;
        if let Some(signature) = kernel.signature {
            signature($($argument),+);
        }
        $stream.launch(kernel.name, $grid, &mut [$($crate::device::launch::argument(&$argument)),+])
    }};
}
pub(super) use launch;

/// Launches a kernel that has a thread for each of `count` results, and takes that number first.
macro_rules! for_each {
    ($stream:expr, $kernel:expr, $count:expr, $($argument:expr),+) => {
        launch!($stream, $kernel, Grid::threads($count), count($count), $($argument),+)
    };
}
pub(super) use for_each;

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
        let [mut x, y, threads, shared] =
            [grid.blocks, grid.layers, grid.threads, grid.shared_bytes].map(count);
        let (stream, arguments, extra) = (self.raw(), arguments.as_mut_ptr(), std::ptr::null_mut());
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        let launch = || unsafe {
            if !grid.is_cooperative {
                return sys::cuLaunchKernel(
                    function, x, y, 1, threads, 1, 1, shared, stream, arguments, extra,
                );
            }
            loop {
                match sys::cuLaunchCooperativeKernel(
                    function, x, y, 1, threads, 1, 1, shared, stream, arguments,
                ) {
                    sys::CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE if x > 1 => x /= 2,
                    status => return status,
                }
            }
        };
        self.traced(Activity::Kernel(name), || self.gpu().call(name, launch))
    }
}
