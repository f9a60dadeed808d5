//! The crate's error type.

use std::fmt;
use std::time::Duration;

use arrow::error::ArrowError;

/// The result of work on a GPU.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why work on a GPU could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no driver, no such device, or one that is too old or has failed.
    #[error("no usable GPU: {0}")]
    NoGpu(String),

    /// The work does not fit the device's memory, or the limit set on it.
    #[error("{}", describe_shortage(*device, *needed, *limit, *is_device_full, holders))]
    #[non_exhaustive]
    OutOfMemory {
        /// The device's number.
        device: usize,
        /// The bytes that this process held on it, and those it asked for.
        needed: usize,
        /// The limit that this exceeds, or `None` if the driver refused.
        limit: Option<usize>,
        /// Whether the device had no more to give, so that a higher limit would not help.
        is_device_full: bool,
        /// The process's other work that holds a part of that limit, from the largest.
        holders: Vec<Holder>,
    },

    /// The input is of a type or size that the GPU path does not take.
    #[error("{0}")]
    Unsupported(String),

    /// A column of a Parquet file is damaged, or could not be read.
    #[error("cannot read column {column} of {file}: {cause}")]
    #[non_exhaustive]
    BadFile {
        /// The file's path in its store.
        file: String,
        /// The column's name, or several names if the fault may lie with any.
        column: String,
        /// What is wrong.
        cause: String,
    },

    /// A call to the CUDA driver failed.
    #[error("{call} failed: {message}")]
    #[non_exhaustive]
    Driver {
        /// The driver function or kernel.
        call: &'static str,
        /// The driver's description of the fault.
        message: String,
    },

    /// A profile cannot be read or written, or is for another GPU.
    #[error("{0}")]
    Profile(String),

    /// The arguments are invalid, or Arrow failed on the host.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

/// A piece of work that holds device memory: an operator, or a call of [`compute`](crate::compute).
#[derive(Debug)]
pub struct Holder {
    pub(crate) name: &'static str,
    pub(crate) bytes: usize,
    pub(crate) age: Duration,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {}, started {} s ago", self.name, Bytes(self.bytes), self.age.as_secs())
    }
}

impl Error {
    /// Whether the rows are intact after it, so that the CPU can finish the work.
    pub(crate) fn allows_fallback(&self) -> bool {
        matches!(self, Error::NoGpu(_) | Error::OutOfMemory { .. } | Error::Unsupported(_))
    }

    /// Whether working on fewer rows at a time may help. It does not if the driver refuses memory
    /// that the device has free.
    pub(crate) fn is_over_limit(&self) -> bool {
        matches!(self, Error::OutOfMemory { limit: Some(_), .. })
    }

    /// The same from a `step` that has lost rows by it, which the CPU cannot make up for.
    pub(crate) fn losing_rows(self, step: &'static str) -> Error {
        match self {
            Error::OutOfMemory { .. } => {
                Error::Driver { call: step, message: "out of memory".to_string() }
            }
            other => other,
        }
    }
}

fn describe_shortage(
    device: usize,
    needed: usize,
    limit: Option<usize>,
    is_device_full: bool,
    holders: &[Holder],
) -> String {
    const MOST_NAMED: usize = 3;
    let held: usize = holders.iter().map(|holder| holder.bytes).sum();
    let need = format!("it needs at least {} on GPU {device}", Bytes(needed.saturating_sub(held)));
    let Some(limit) = limit.map(Bytes) else {
        return format!("{need}, but the device has no more free");
    };
    let shortage = match is_device_full {
        true => format!("{need}, but the device has only {limit} for this process"),
        false => format!("{need}, but the memory limit is {limit}"),
    };
    if holders.is_empty() {
        return shortage;
    }
    let mut named: Vec<_> = holders.iter().take(MOST_NAMED).map(Holder::to_string).collect();
    if holders.len() > MOST_NAMED {
        named.push(format!("{} more", holders.len() - MOST_NAMED));
    }
    format!(
        "{shortage}, and other work holds {} of that until its rows are read or dropped ({})",
        Bytes(held),
        named.join("; ")
    )
}

/// A size as people read it.
pub(crate) struct Bytes(pub usize);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
        match units.into_iter().find(|(_, size)| self.0 >= *size) {
            Some((unit, size)) => write!(f, "{:.1} {unit}", self.0 as f64 / size as f64),
            None => write!(f, "{} bytes", self.0),
        }
    }
}
