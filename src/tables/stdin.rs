//! Standard input as a file. A table is read more than once, so the input is copied to a temporary file, which
//! has no name and lasts as long as the process.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::OnceLock;

use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;

pub const STDIN: &str = "/dev/stdin";

/// The path of the copy. The first call waits for the end of the input.
pub fn copy_of_stdin() -> Result<PathBuf> {
    static COPY: OnceLock<io::Result<File>> = OnceLock::new();
    match COPY.get_or_init(copy) {
        Ok(file) => Ok(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()),
        Err(cause) => Err(plan_datafusion_err!("cannot read '{STDIN}': {cause}")),
    }
}

fn copy() -> io::Result<File> {
    if io::stdin().is_terminal() {
        return Err(io::Error::other("it is a terminal. Pipe the data in"));
    }
    let mut file = tempfile::tempfile()?;
    match io::copy(&mut io::stdin().lock(), &mut file)? {
        0 => Err(io::Error::other("it is empty, or the statements were read from it")),
        _ => Ok(file),
    }
}
