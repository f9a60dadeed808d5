//! What a program sets up once: its threads, and where panics and warnings go.

use std::{io, panic, thread};

use tokio::runtime::Runtime;

use crate::device::{self, host};
use crate::operators::query_threads;

/// The threads that run a program's statements.
pub fn runtime() -> io::Result<Runtime> {
    // The Parquet reader panics on some damaged files, and a statement reports that as its error.
    // Nothing would report a panic of the main thread.
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match thread::current().name() {
        Some("main") => print(panic),
        _ => log::debug!("{panic}"),
    }));
    host::limit_malloc_arenas();
    query_threads()
}

/// Whether the process has looked for a GPU, and found one. This does not start the driver.
pub fn has_found_a_gpu() -> bool {
    device::has_started() && device::device_count().is_ok_and(|count| count > 0)
}

/// Passes the library's warnings, which say why work stayed on or moved to the CPU, to `tell`, on
/// whichever thread they arise. It does nothing if the process has a logger already.
pub fn on_warning(tell: fn(String)) {
    if log::set_logger(Box::leak(Box::new(Warnings(tell)))).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

struct Warnings(fn(String));

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("sortie")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            self.0(record.args().to_string());
        }
    }

    fn flush(&self) {}
}
