//! Queries through worker processes on loopback, each with emulated GPUs of its own or with none.

mod access;
mod answers;
mod failures;
mod placement;
mod ranges;
mod shuffles;
mod stages;
mod worth;
mod writes;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::ParquetReadOptions;
use sortie::Cluster;

use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::ledger::{ledger, scattered};
use crate::support::profile::profile;
use crate::support::{Ran, Session, assert_same};

const TOKEN: &str = "only-for-this-test-0123";

/// The command line, with so many emulated GPUs and with the token.
fn sortie(gpus: usize) -> Command {
    let mut command = Command::new("emulator/run");
    command.arg(env!("CARGO_BIN_EXE_sortie")).stdin(Stdio::null());
    command.env("EMULATED_GPUS", gpus.to_string()).env("SORTIE_TOKEN", TOKEN);
    command
}

struct Process {
    child: Child,
    address: String,
}

impl Process {
    fn start(gpus: usize, flags: &[&str]) -> Process {
        Process::at("127.0.0.1:0", sortie(gpus), flags)
    }

    fn at(address: &str, mut sortie: Command, flags: &[&str]) -> Process {
        sortie.args(["worker", "--listen", address]).args(flags);
        let child = sortie.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut process, mut line) = (Process { child, address: String::new() }, String::new());
        BufReader::new(process.child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        process.address = line.trim().strip_prefix("Listening at ").expect("it starts").to_string();
        process
    }

    fn signal(&self, signal: libc::c_int) {
        assert_eq!(unsafe { libc::kill(self.child.id() as libc::pid_t, signal) }, 0);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// Workers with so many GPUs each.
fn start<const N: usize>(gpus: [usize; N]) -> [Process; N] {
    gpus.map(|gpus| Process::start(gpus, &[]))
}

/// Two workers with a GPU each. The first has a profile in `folder` by which this `unit` of the CPU's work is slow.
fn start_with_one_slow_cpu(folder: &Folder, unit: &str) -> [Process; 2] {
    let slow_cpu = profile(&[(unit, 1.0)]).to_string();
    let own = format!("gpu.profile={}", folder.write("slow.json", slow_cpu.as_bytes()).display());
    [Process::start(1, &["--set", &own]), Process::start(1, &[])]
}

fn cluster_of(workers: &[Process]) -> Cluster {
    Cluster::new(workers.iter().map(|worker| &worker.address), Some(TOKEN)).unwrap()
}

/// The tables of a session as Parquet files, and a coordinator that requires GPUs for them.
struct Spread {
    coordinator: Session,
    oracle: Session,
    folder: Folder,
}

impl Spread {
    async fn new(local: &Session, cluster: Cluster) -> Spread {
        let (coordinator, oracle, folder) = (Session::gpu(), local.cpu(), Folder::new());
        cluster.attach(&coordinator.0);
        coordinator.set("cluster.spread", "always");
        coordinator.set("cluster.task_bytes", "0.1K");
        coordinator.set("cluster.merge_rows", 0);
        coordinator.set("datafusion.execution.target_partitions", 2);
        for name in local.0.catalog("datafusion").unwrap().schema("public").unwrap().table_names() {
            let Ran { plan, mut batches } = oracle.run(&format!("SELECT * FROM {name}")).await;
            // One small file would make one partition, and so one task.
            batches.resize(batches.len().max(2), RecordBatch::new_empty(plan.schema()));
            for (number, batch) in batches.iter().enumerate() {
                let file = encode(batch, row_groups_of(batch.num_rows() / 4 + 1));
                folder.write(&format!("{name}/{number}.parquet"), &file);
            }
            let (path, schema) = (format!("{}{name}/", folder.path()), plan.schema());
            let options = ParquetReadOptions::default().schema(&schema);
            coordinator.0.register_parquet(&name, path, options).await.unwrap();
        }
        Spread { coordinator, oracle, folder }
    }

    async fn ledger(cluster: Cluster) -> Spread {
        Spread::new(&ledger(2000, 2, 20, scattered), cluster).await
    }

    /// Runs `sql`, whose rows have one order, and compares them with stock's from memory.
    async fn check(&self, sql: &str) -> Ran {
        let ran = self.coordinator.run(sql).await;
        let case = format!("{sql}\n{}", ran.text());
        assert_same(&ran.rows(), &self.oracle.run(sql).await.rows(), &case);
        ran
    }

    /// As [`Self::check`], and the query ran on the workers.
    async fn check_spread(&self, sql: &str) -> Ran {
        let ran = self.check(sql).await;
        assert!(!ran.workers_with("TaskExec", |_| true).is_empty(), "{sql}\n{}", ran.text());
        ran
    }
}

impl Ran {
    /// The parts of the plan that begin at an `operator`, from the top down.
    fn nodes(&self, operator: &str) -> Vec<Ran> {
        let part = |plan: &Arc<dyn ExecutionPlan>| Ran { plan: plan.clone(), batches: Vec::new() };
        let own = (self.plan.name() == operator).then(|| part(&self.plan));
        let below = self.plan.children().into_iter().flat_map(|child| part(child).nodes(operator));
        own.into_iter().chain(below).collect()
    }

    /// The addresses of the workers whose tasks had an `operator` that passes `test`.
    fn workers_with(&self, operator: &str, test: fn(&Ran) -> bool) -> BTreeSet<String> {
        let tasks = self.nodes("TaskExec").into_iter();
        let tasks = tasks.filter(|task| task.nodes(operator).iter().any(test));
        let address = |task: Ran| Some(task.text().lines().next()?.split_once("worker=")?.1.into());
        tasks.filter_map(address).collect()
    }

    /// Those on whose GPUs an `operator` ran, without the CPU's help.
    fn ran_on_gpus(&self, operator: &str) -> BTreeSet<String> {
        self.workers_with(operator, Ran::used_the_gpu)
    }
}

fn addresses<'a>(workers: impl IntoIterator<Item = &'a Process>) -> BTreeSet<String> {
    workers.into_iter().map(|worker| worker.address.clone()).collect()
}

/// A window over a shuffle, below a sort.
const RANKS: &str = "SELECT id, rank() OVER (PARTITION BY k ORDER BY id DESC) FROM t ORDER BY id";
/// Eight billion rows, which start to come at once.
const ENDLESS: &str = "SELECT a.id + b.id + c.id AS n FROM t a, t b, t c";
