//! Signals, closed pipes and limits, and what they leave behind.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use super::*;
use crate::support::files::until;

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = folder.as_ref().read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

/// Runs `sortie` until it has a file open in `folder`, signals it, and returns its exit status.
async fn interrupt(mut sortie: Command, folder: &Path, signal: i32) -> Option<i32> {
    struct Running(std::process::Child);
    impl Drop for Running {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let mut child = Running(sortie.spawn().unwrap());
    let is_there =
        |link: &PathBuf| link.read_link().is_ok_and(|file| file.parent() == Some(folder));
    until(|| entries(format!("/proc/{}/fd", child.0.id())).iter().any(is_there)).await;
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.0.id() as i32, signal) };
    child.0.wait().unwrap().code()
}

#[tokio::test]
async fn an_interrupted_copy_leaves_no_file() {
    let (shell, folder) = (Shell::new(), TempDir::new().unwrap());
    let folder = folder.path().canonicalize().unwrap();
    for (name, signal, code) in [("a.csv", libc::SIGINT, 130), ("a.parquet", libc::SIGTERM, 143)] {
        let sql = format!(
            "SET datafusion.execution.objectstore_writer_buffer_size = 1000;
             COPY (SELECT * FROM range(1000000000000)) TO '{}'",
            folder.join(name).display()
        );
        assert_eq!(interrupt(shell.command(&["-c", &sql]), &folder, signal).await, Some(code));
        assert_eq!(entries(&folder), [] as [PathBuf; 0]);
    }
}

#[tokio::test]
async fn spill_files_do_not_outlive_the_process() {
    let (shell, folder) = (Shell::new(), TempDir::new().unwrap());
    let folder = folder.path().canonicalize().unwrap();
    let sort = "SELECT repeat('x', 2000) || value FROM range(1000000000000) ORDER BY -value";
    let named = format!("SET datafusion.runtime.temp_directory = '{}'", folder.display());
    let on_gpu = "SET gpu.placement = require; SET gpu.memory_limit = '1M'";
    for (setting, signal) in [
        ("SET gpu.placement = never", libc::SIGINT),
        (on_gpu, libc::SIGKILL),
        (&named, libc::SIGTERM),
    ] {
        let small = "SET datafusion.execution.batch_size = 64;
                     SET datafusion.execution.target_partitions = 1;
                     SET datafusion.execution.sort_spill_reservation_bytes = 100000;
                     SET gpu.placement = never";
        let mut sortie = shell.command(&["-m", "4M", "-c", small, "-c", setting, "-c", sort]);
        sortie.envs((setting != named).then_some(("TMPDIR", &folder)));
        interrupt(sortie, &folder, signal).await;
        assert_eq!(entries(&folder), [] as [PathBuf; 0], "{setting}");
    }
}

#[test]
fn spilled_rows_come_back_and_count_against_the_disk_limit() {
    let shell = Shell::new();
    let small = "SET datafusion.execution.batch_size = 64; SET gpu.placement = never;
                 SET datafusion.execution.target_partitions = 1;
                 SET datafusion.execution.sort_spill_reservation_bytes = 100000";
    let sort =
        "SELECT value, repeat('x', 2000 + value % 2) FROM range(2000) ORDER BY value % 2000 DESC";
    let on_gpu = "SET gpu.placement = require; SET gpu.memory_limit = '1M'";
    for setting in ["SET gpu.placement = never", on_gpu] {
        let run = |limit: &str| {
            let limit = format!("SET datafusion.runtime.max_temp_directory_size = '{limit}'");
            let script = [small, setting, &limit, sort].join(";");
            shell.pipe(&["-q", "--format=csv", "-m", "3M", "-c", &script], "")
        };
        let Output { out, err, .. } = run("1G");
        let values = out.lines().skip(1).map(|line| line.split_once(',').unwrap().0.parse());
        assert!(values.eq((0..2000).rev().map(Ok)), "{setting}: {err}");
        let refused = run("100K");
        assert!(
            refused.err.contains("max_temp_directory_size, which is 100.0 KB"),
            "{}",
            refused.err
        );
    }
}

#[test]
fn statements_still_run_once_the_reader_has_gone() {
    let shell = Shell::new();
    let sql = "SELECT * FROM range(1000000000000); COPY (SELECT 7 AS n) TO 'after.csv'";
    let mut child = shell.command(&["--format=csv", "-c", sql, "-c", "SELECT 1"]).spawn().unwrap();
    drop(child.stderr.take());
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert_eq!(std::fs::read(shell.0.path().join("after.csv")).unwrap(), b"n\n7\n");
}

#[test]
fn many_threads_fit_a_limited_address_space() {
    let shell = Shell::new();
    let run = |threads: &str, bytes| {
        let sql = "SET gpu.placement = never; SELECT sum(n) AS s FROM 't.parquet'";
        let mut sortie = shell.command(&["-q", "--format=csv", "-c", sql]);
        sortie.env("MALLOC_ARENA_MAX", "256"); // As on a machine with 32 cores.
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        let set_limit = move || match unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        };
        let output = unsafe { sortie.env("TOKIO_WORKER_THREADS", threads).pre_exec(set_limit) };
        let output = output.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(run("64", 8 << 30), "s\n6\n");
    let error = run("2000", 2 << 30);
    assert!(error.contains("ulimit -v") && !error.contains("damaged"), "{error}");
}
