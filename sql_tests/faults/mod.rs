//! Missing devices, failing driver calls, and cancellation.

mod calls;
mod cancelling;
mod devices;
mod memory;
mod process;
mod sharing;
mod subjects;
