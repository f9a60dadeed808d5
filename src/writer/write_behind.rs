//! Threads that write to local files. A file system takes several files at once many times faster than one.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use super::transaction::Output;

const THREADS: usize = 4;
/// Each write that waits may keep a file open.
const WAITING_WRITES: usize = 32;

/// Dropping it skips the writes that have not begun, and waits for the others.
#[derive(Default)]
pub struct WriteBehind {
    threads: Vec<(SyncSender<Waiting>, JoinHandle<()>)>,
    /// The first write that failed, and its file's number. It ends all writing.
    failure: Arc<OnceLock<(usize, io::Error)>>,
}

type Waiting = (usize, Arc<File>, Output);

impl WriteBehind {
    /// Queues `output` after the earlier writes to the file of this `number`.
    pub fn write(&mut self, number: usize, file: &Arc<File>, output: Output) -> io::Result<()> {
        while self.threads.len() <= number % THREADS {
            let ((sender, writes), failure) =
                (sync_channel::<Waiting>(WAITING_WRITES), Arc::clone(&self.failure));
            let write_all = move || {
                for (number, file, output) in
                    writes.into_iter().take_while(|_| failure.get().is_none())
                {
                    if let Err(cause) =
                        output.parts.iter().try_for_each(|part| (&*file).write_all(part))
                    {
                        let _ = failure.set((number, cause));
                    }
                }
            };
            self.threads.push((
                sender,
                std::thread::Builder::new().name("sortie-writer".into()).spawn(write_all)?,
            ));
        }
        // A thread stops receiving only after a failure.
        let _ = self.threads[number % THREADS].0.send((number, Arc::clone(file), output));
        Ok(())
    }

    /// Waits for all writes.
    pub fn finish(&mut self) {
        let (senders, threads): (Vec<_>, Vec<_>) = self.threads.drain(..).unzip();
        drop(senders);
        threads.into_iter().for_each(|thread| thread.join().expect("a write does not panic"));
    }

    /// The number of the file to which a write has failed so far, and why.
    pub fn failure(&self) -> Option<(usize, io::Error)> {
        self.failure
            .get()
            .map(|(number, cause)| (*number, io::Error::new(cause.kind(), cause.to_string())))
    }
}

impl Drop for WriteBehind {
    fn drop(&mut self) {
        let _ = self.failure.set((0, io::ErrorKind::Interrupted.into()));
        self.finish();
    }
}
