//! Runs ordinary tests again, in little memory or on several devices.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `SORTIE_TEST_DEVICES` | `gpu.devices` |
//! | `SORTIE_TEST_MEMORY_PART` | `gpu.memory_limit` is the input's size over this, or 64 KiB |
//!
//! The limit is the whole process's, so the second needs `--test-threads=1`.

use std::env;
use std::process::Command;

use datafusion::arrow::array::RecordBatch;
use datafusion::prelude::SessionContext;

use super::{Ran, Session};

const DEVICES: &str = "SORTIE_TEST_DEVICES";
const MEMORY_PART: &str = "SORTIE_TEST_MEMORY_PART";
/// One sort of a few rows takes about half of it.
const LEAST_KIB: usize = 64;
const RETRY: &str = "again in 1 MiB: ";
const REPORT: &str = "runs and bytes swapped: ";

pub fn configure(session: &Session) {
    if let Ok(devices) = env::var(DEVICES) {
        session.set("gpu.devices", devices);
    }
    limit_memory(session, [].iter());
}

pub fn limit_memory<'a>(session: &Session, input: impl Iterator<Item = &'a RecordBatch>) {
    let Ok(part) = env::var(MEMORY_PART) else { return };
    let columns = input.flat_map(RecordBatch::columns);
    let bytes: usize = columns.map(|it| it.to_data().get_slice_memory_size().unwrap()).sum();
    let kib = bytes / part.parse::<usize>().unwrap() / 1024;
    session.set("gpu.memory_limit", format!("{}K", kib.max(LEAST_KIB)));
}

/// Test tables are so small that a twentieth is under the 1 MiB that runs are promised to work in.
/// Returns a session with that much, if `error` is for want of it.
pub fn with_the_promised_memory(session: &Session, error: &str) -> Option<Session> {
    let lacks_room = ["of its partition at once", "outgrows the device", "but the memory limit is"];
    env::var_os(MEMORY_PART).filter(|_| lacks_room.iter().any(|words| error.contains(words)))?;
    eprintln!("{RETRY}{error}");
    let roomier = Session(SessionContext::new_with_state(session.0.state()));
    roomier.set("gpu.memory_limit", "1M");
    Some(roomier)
}

pub fn report(ran: &Ran) {
    if [DEVICES, MEMORY_PART].iter().any(|name| env::var_os(name).is_some()) {
        eprintln!("{REPORT}{} {}", ran.metric("runs"), ran.metric("bytes_swapped"));
    }
}

/// How many of the queries merged runs, swapped rows between devices, and needed 1 MiB.
pub struct Counts {
    pub merged: usize,
    pub swapped: usize,
    pub retried: usize,
}

/// Runs `tests` on so many emulated `devices`, with this part of their input's size as the limit.
pub fn run_again(tests: &[&str], devices: usize, memory_part: Option<usize>) -> Counts {
    let list: Vec<_> = (0..devices).map(|device| device.to_string()).collect();
    let mut child = Command::new("emulator/run");
    child.arg(env::current_exe().unwrap()).args(tests);
    child.args(["--exact", "--nocapture", "--test-threads=1"]);
    child.env("EMULATED_GPUS", devices.to_string()).env(DEVICES, list.join(","));
    let output = child.envs(memory_part.map(|it| (MEMORY_PART, it.to_string()))).output().unwrap();

    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    let (reports, others): (Vec<_>, Vec<_>) = text.lines().partition(|it| it.starts_with(REPORT));
    let passed = format!("ok. {} passed", tests.len());
    assert!(output.status.success() && text.contains(&passed), "{}", others.join("\n"));
    let counts = reports.iter().map(|line| line[REPORT.len()..].split_once(' ').unwrap());
    Counts {
        merged: counts.clone().filter(|(runs, _)| runs.parse::<usize>().unwrap() > 1).count(),
        swapped: counts.filter(|(_, bytes)| *bytes != "0").count(),
        retried: text.matches(RETRY).count(),
    }
}
