//! Parquet that the GPU encodes: what its files hold, and where the work runs.

mod oracle;
mod pages;
mod plans;

pub use self::oracle::File;
use crate::support::files::Folder;
use crate::support::{Ran, Session};

/// Copies the rows of `query` to one file, with these `options` if there are any.
pub async fn copy(session: &Session, query: &str, options: &str) -> (File, Ran) {
    let folder = Folder::new();
    let path = format!("{}out.parquet", folder.path());
    let options = if options.is_empty() { String::new() } else { format!("OPTIONS ({options})") };
    let ran = session.run(&format!("COPY ({query}) TO '{path}' {options}")).await;
    (File::new(std::fs::read(path).unwrap()), ran)
}

impl Ran {
    /// On the GPU, and on the CPU.
    fn encoded_chunks(&self) -> (usize, usize) {
        (self.metric("column_chunks_on_gpu"), self.metric("column_chunks_on_cpu"))
    }

    pub fn expect_all_encoded_on_gpu(&self) {
        let (on_gpu, on_cpu) = self.encoded_chunks();
        assert!(on_gpu > 0 && on_cpu == 0, "{on_gpu} and {on_cpu} chunks in\n{}", self.text());
    }
}
