//! The library's warnings, which say why work stayed on or moved to the CPU. They wait here for a
//! Python thread, so that no thread of a query ever needs the GIL.

use parking_lot::Mutex;
use pyo3::prelude::*;

struct Notes(Mutex<Vec<String>>);

static NOTES: Notes = Notes(Mutex::new(Vec::new()));

impl log::Log for Notes {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("sortie")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            self.0.lock().push(record.args().to_string());
        }
    }

    fn flush(&self) {}
}

pub fn start() {
    if log::set_logger(&NOTES).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// Passes them on to Python's `logging`.
pub fn deliver(py: Python) -> PyResult<()> {
    let notes = std::mem::take(&mut *NOTES.0.lock());
    for note in notes {
        let logger = py.import("logging")?.call_method1("getLogger", ("sortie",))?;
        logger.call_method1("warning", (note,))?;
    }
    Ok(())
}
