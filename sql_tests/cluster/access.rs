//! Tokens, users and addresses.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;

/// What a worker that refuses to start says.
fn refusal(mut sortie: Command, flags: &[&str]) -> String {
    let output = sortie.arg("worker").args(flags).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]));
    String::from_utf8(output.stderr).unwrap()
}

fn without_token() -> Command {
    let mut command = sortie(0);
    command.env_remove("SORTIE_TOKEN");
    command
}

#[test]
fn a_worker_starts_only_where_and_how_it_safely_can() {
    // Reserved for documentation, so that no machine could listen there even if it were allowed.
    for address in ["192.0.2.1:7410", "[2001:db8::1]:7410"] {
        let error = refusal(without_token(), &["--listen", address]);
        assert!(error.contains("needs a token"), "{error}");
    }
    for token in ["", "too-short", "long enough but with spaces"] {
        let mut command = sortie(0);
        command.env("SORTIE_TOKEN", token);
        let error = refusal(command, &["--listen", "127.0.0.1:0"]);
        assert!(error.contains("at least 16") && (token.is_empty() || !error.contains(token)));
    }
    let taken = Process::start(0, &[]);
    for (flags, reason) in [
        (["--listen", &taken.address], "cannot listen at"),
        (["--listen", "7410"], "cannot listen at '7410'"),
        (["--token-file", "no/such/file"], "no/such/file"),
        (["--set", "gpu.speed=11"], "there is no option gpu.speed"),
    ] {
        let error = refusal(sortie(0), &flags);
        assert!(error.contains(reason), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn callers_must_have_the_token() {
    let folder = Folder::new();
    let file = folder.write("token", format!("{TOKEN}\n").as_bytes());
    let worker =
        Process::at("127.0.0.1:0", without_token(), &["--token-file", file.to_str().unwrap()]);
    let (sql, longer) = ("SELECT sum(k) FROM t", format!("{TOKEN}4"));
    let (lacks, differs) = ("If it has a token, its caller needs the same", "it has another token");
    for (token, reason) in [(None, lacks), (Some(&TOKEN[1..]), differs), (Some(&longer), differs)] {
        let spread = Spread::ledger(Cluster::new([&worker.address], token).unwrap()).await;
        let error = spread.coordinator.error(sql).await;
        assert!(error.contains(&worker.address) && error.contains(reason), "{error}");
        assert!(!error.contains(&TOKEN[1..]), "{error}");
    }
    let spread = Spread::ledger(cluster_of(std::slice::from_ref(&worker))).await;
    spread.check_spread(sql).await;
    assert!(!format!("{:?}", spread.coordinator.0.state()).contains(TOKEN));
}

/// Only root can start a caller as another user. The owner's half runs for anyone.
#[test]
fn with_no_token_a_worker_serves_only_its_own_user() {
    const NOBODY: u32 = 65534;
    let (worker, folder) = (Process::at("127.0.0.1:0", without_token(), &[]), Folder::new());
    std::fs::set_permissions(folder.0.path(), Permissions::from_mode(0o755)).unwrap();
    for name in ["a.csv", "b.csv"] {
        let file = folder.write(name, format!("n\n{}", "7\n".repeat(500)).as_bytes());
        std::fs::set_permissions(file, Permissions::from_mode(0o644)).unwrap();
    }
    // Another user may have no access to the folders that the program is in.
    let program = File::open(env!("CARGO_BIN_EXE_sortie")).unwrap();
    let sum_as = |user, address: &str| {
        let mut sortie = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
        sortie.uid(user).env_clear().current_dir(folder.0.path());
        sortie.args(["--format=csv", "--workers", address, "-c"]).arg(
            "SET cluster.spread = always; SET cluster.task_bytes = '0.1K';
             SET datafusion.execution.target_partitions = 2;
             EXPLAIN SELECT sum(n) FROM '*.csv'; SELECT sum(n) AS total FROM '*.csv'",
        );
        let output = sortie.output().unwrap();
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
    };
    let owner = unsafe { libc::geteuid() };
    let [out, err] = sum_as(owner, &worker.address);
    assert!(out.contains("ClusterExec") && out.ends_with("total\n7000\n"), "{out}{err}");
    if owner == 0 {
        let [out, err] = sum_as(owner, &relay(&worker.address, Some(NOBODY), &Arc::default()));
        assert!(!out.contains("7000") && err.contains("only the user who started it"), "{err}");
        let [out, err] = sum_as(NOBODY, &worker.address);
        assert!(!out.contains("7000") && err.contains("it is another user's"), "{err}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_must_have_the_token_too() {
    let workers = [Process::start(0, &[]), Process::at("127.0.0.1:0", without_token(), &[])];
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "auto");
    let error = spread.coordinator.error(RANKS).await;
    assert!(error.contains(&format!("worker {} is not trusted", workers[1].address)), "{error}");
}

/// Passes connections on to `target`, and adds what crosses them to `capture`. Returns its own address.
/// Root can have it call as another `user`.
fn relay(target: &str, user: Option<u32>, capture: &Arc<Mutex<Vec<u8>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, target, capture) =
        (listener.local_addr().unwrap(), target.to_string(), Arc::clone(capture));
    let pass = move |mut from: TcpStream, mut to: TcpStream| {
        let (capture, mut bytes) = (Arc::clone(&capture), [0; 1 << 16]);
        std::thread::spawn(move || {
            while let Ok(length @ 1..) = from.read(&mut bytes) {
                capture.lock().extend(&bytes[..length]);
                let _ = to.write_all(&bytes[..length]);
            }
            let _ = to.shutdown(Shutdown::Write);
        });
    };
    std::thread::spawn(move || {
        user.inspect(|user| _ = unsafe { libc::setfsuid(*user) }); // That is for this thread alone.
        for caller in listener.incoming().flatten() {
            let worker = TcpStream::connect(&target).unwrap();
            pass(caller.try_clone().unwrap(), worker.try_clone().unwrap());
            pass(worker, caller);
        }
    });
    address.to_string()
}

/// Without a token, the same capture shows the plan and the rows.
#[tokio::test(flavor = "multi_thread")]
async fn the_network_carries_no_token_plan_or_row_in_clear() {
    for token in [Some(TOKEN), None] {
        let start = |()| {
            Process::at(
                "127.0.0.1:0",
                if token.is_some() { sortie(0) } else { without_token() },
                &[],
            )
        };
        let (workers, capture) = ([(); 2].map(start), Arc::default());
        let relays = workers.each_ref().map(|worker| relay(&worker.address, None, &capture));
        let spread = Spread::ledger(Cluster::new(relays, token).unwrap()).await;
        spread.coordinator.set("gpu.placement", "auto");
        let ranked = "SELECT id, s, rank() OVER (PARTITION BY k ORDER BY id) FROM t ORDER BY id";
        assert!(spread.check_spread(ranked).await.text().contains("NetworkShuffleExec"));

        let capture = String::from_utf8_lossy(&capture.lock()).into_owned();
        assert!(capture.len() > 50_000 && !capture.contains(TOKEN));
        assert_eq!([".parquet", "----------"].map(|it| capture.contains(it)), [token.is_none(); 2]);
    }
}

#[test]
fn an_address_is_a_host_and_a_port() {
    for address in ["node:7410", "10.0.0.1:80", "[::1]:7410"] {
        Cluster::new([address], None).unwrap();
    }
    for address in ["", "node", ":7410", "node:99999", "http://node:7410", "me@node:7410", "a b:1"]
    {
        let error = Cluster::new([address], None).unwrap_err().to_string();
        assert!(error.contains("host:port"), "{address}: {error}");
    }
    assert!(Cluster::new([""; 0], None).is_err());
}
