//! `--timeline`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sortie::Timeline;

use crate::Result;

pub struct Picture {
    pub timeline: Arc<Timeline>,
    file: PathBuf,
    is_due: AtomicBool,
}

impl Picture {
    pub fn new(file: PathBuf) -> Arc<Picture> {
        Arc::new(Picture { timeline: Arc::default(), file, is_due: AtomicBool::new(true) })
    }

    /// Forgets a statement that failed or was cancelled.
    pub fn clear(&self) {
        let _ = self.timeline.take_svg();
    }

    /// Writes the file if the last statement used the GPU.
    pub fn draw(&self) -> Result<()> {
        let Some(svg) = self.timeline.take_svg()? else { return Ok(()) };
        self.is_due.store(false, Relaxed);
        let written = std::fs::write(&self.file, svg);
        Ok(written.map_err(|error| format!("cannot write {}: {error}", self.file.display()))?)
    }
}

impl Drop for Picture {
    fn drop(&mut self) {
        if *self.is_due.get_mut() {
            log::warn!("no statement used the GPU, so {} was not written", self.file.display());
        }
    }
}
