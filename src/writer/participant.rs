//! One process's part in a write that several processes commit together.

use std::fmt;

use parking_lot::Mutex;

use super::transaction::Transaction;

/// A sink that has a participant leaves its files with it, prepared but still hidden. Dropping the
/// participant removes them.
pub struct Participant {
    pub(super) stem: String,
    prepared: Mutex<Option<Box<dyn Transaction>>>,
}

impl Participant {
    /// The names of its files begin with `stem`.
    #[cfg(feature = "cluster")]
    pub fn new(stem: String) -> Participant {
        Participant { stem, prepared: Mutex::default() }
    }

    pub(super) fn keep(&self, prepared: Box<dyn Transaction>) {
        *self.prepared.lock() = Some(prepared);
    }

    /// Makes the files appear. This blocks.
    #[cfg(feature = "cluster")]
    pub fn commit(&self) -> datafusion::error::Result<()> {
        let Some(mut prepared) = self.prepared.lock().take() else {
            return datafusion::common::exec_err!("it has no files that are ready to be committed");
        };
        prepared.commit(&[])
    }
}

/// A rollback blocks, and so cannot run on the thread of a query.
impl Drop for Participant {
    fn drop(&mut self) {
        if let Some(prepared) = self.prepared.get_mut().take() {
            std::thread::spawn(move || drop(prepared));
        }
    }
}

impl fmt::Debug for Participant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Participant").field(&self.stem).finish()
    }
}
