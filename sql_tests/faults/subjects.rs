//! Small queries that between them take every path, and what none of them may leave behind.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use sortie::Timeline;
use tempfile::NamedTempFile;

use crate::encoding::File;
use crate::key_ranges::with_slow_pinning;
use crate::pipelines::with_slow_sorting;
use crate::support::files::{Folder, encode, row_groups_of, until};
use crate::support::ledger::{ledger, ledger_table, scattered};
use crate::support::random::Random;
use crate::support::{Ran, Session, assert_same, emulator, rows_of};
use crate::writing::contents;

pub const SORT: &str = "SELECT * FROM t ORDER BY c0 DESC, c1, id";

/// `always` or `never`, whatever the size of a buffer.
pub const HEAP: &str = "SORTIE_TEST_HEAP";

/// Where the rows of `t` come from.
#[derive(Clone, Copy)]
enum Source {
    Memory,
    Parquet,
    /// The same file, under a profile by which its sort is worth a pipeline.
    PipelinedParquet,
    /// Too many for the device.
    Ledger,
    /// Too many for the memory pool too.
    SpilledLedger,
    /// Too many for the device, in a file, with strings of up to so many bytes.
    LargeParquet(usize),
}

pub struct Subject {
    pub sql: &'static str,
    source: Source,
    options: &'static [(&'static str, &'static str)],
    /// A metric that is not zero if the query takes the path that it is here for.
    proof: &'static str,
    /// Whether the CPU can take over from any allocation.
    pub always_recovers: bool,
    has_timeline: bool,
    /// With these, the query's rows are written as Parquet to a folder, and read from there.
    copy_options: Option<&'static str>,
}

const fn in_memory(sql: &'static str) -> Subject {
    Subject {
        sql,
        source: Source::Memory,
        options: &[],
        proof: "bytes_uploaded",
        always_recovers: true,
        has_timeline: false,
        copy_options: None,
    }
}

pub const OPERATORS: [Subject; 13] = [
    in_memory(SORT),
    in_memory("SELECT * FROM t ORDER BY c1, id % 7, id LIMIT 20"),
    in_memory(
        "SELECT id, c0, sum(c1) FILTER (WHERE c4) OVER w, lag(c2) OVER w, rank() OVER (PARTITION BY c4 ORDER BY c1, id) AS r
         FROM t WINDOW w AS (ORDER BY id RANGE 3 PRECEDING) QUALIFY r < 20 ORDER BY c4, c1, id",
    ),
    in_memory(
        "SELECT c4, median(c1), array_agg(c0 ORDER BY id DESC), count(*) FROM t GROUP BY c4 ORDER BY c4",
    ),
    in_memory(
        "SELECT id, count(DISTINCT c0) OVER w, percentile_disc(c1, 0.5) OVER w FROM t
         WINDOW w AS (PARTITION BY id / 3 ORDER BY id ROWS 1 PRECEDING) ORDER BY id",
    ),
    Subject {
        proof: "rows_evaluated_on_gpu",
        ..in_memory(
            "SELECT c0, c1 + 1 FROM (SELECT * FROM t ORDER BY c2, id LIMIT 110) WHERE c4 ORDER BY id % 7, id",
        )
    },
    Subject {
        proof: "rows_aggregated_on_gpu",
        ..in_memory(
            "SELECT c4, count(c0), min(c0), sum(id), avg(id / 4.0), bit_or(id), avg(id::DECIMAL(30, 2)) FILTER (WHERE id > 9)
             FROM t GROUP BY c4 ORDER BY c4",
        )
    },
    Subject {
        proof: "rows_aggregated_on_gpu",
        ..in_memory("SELECT c4, grouping(c4) AS g, sum(id) FROM t GROUP BY ROLLUP (c4) ORDER BY c4, g")
    },
    in_memory(
        "SELECT a.id, b.id AS j, b.c0 FROM t a FULL JOIN t b ON a.id / 3 = b.id / 2 AND a.c1 < b.c1 ORDER BY 1, 2",
    ),
    Subject {
        options: &[("datafusion.optimizer.join_reordering", "false")],
        ..in_memory(
            "SELECT b.id, a.c0, a.c2, a.c3, b.c1 FROM t c JOIN (t a JOIN t b ON a.id = b.id) ON c.id = b.id WHERE c.c4 ORDER BY 1",
        )
    },
    in_memory("SELECT id, c0 FROM t WHERE id NOT IN (SELECT id / 2 FROM t WHERE c4) ORDER BY id"),
    in_memory("SELECT id, array_sort(c3) FROM t ORDER BY id"),
    in_memory("SELECT * FROM bfs('t', 'id', 'c1', range(120), 'both')"),
];

/// Pageable buffers are unmapped as they are freed, so a copy that outlives one crashes.
pub const TRACED: [Subject; 1] = [Subject {
    options: &[("gpu.pinned_limit", "0")],
    has_timeline: true,
    ..in_memory("SELECT id FROM t ORDER BY -id")
}];

const fn from_parquet(sql: &'static str, proof: &'static str) -> Subject {
    Subject {
        source: Source::Parquet,
        options: &[("gpu.chunk_rows", "60")],
        proof,
        ..in_memory(sql)
    }
}

pub const SCANS: [Subject; 5] = [
    Subject {
        options: &[("gpu.chunk_rows", "20"), ("datafusion.execution.target_partitions", "1")],
        ..from_parquet(
            "SELECT id, c0 FROM t JOIN (SELECT id * 37 AS id FROM t ORDER BY id LIMIT 3 OFFSET 1) u USING (id) ORDER BY id",
            "gpu_columns",
        )
    },
    from_parquet("SELECT id, c0, c3 FROM t ORDER BY id DESC", "cpu_columns"),
    Subject {
        options: &[("gpu.chunk_rows", "60"), ("gpu.share_scans", "false")],
        ..from_parquet("SELECT id FROM t WHERE id % 3 > 0 ORDER BY -id", "rows_evaluated_on_gpu")
    },
    from_parquet(
        "SELECT id, c0, c2, c3 FROM t WHERE (c2 IS NULL OR c2 > 'a') AND id % 3 > 0 ORDER BY id DESC",
        "entries_evaluated",
    ),
    from_parquet(
        "SELECT id, c0, c2 FROM t ORDER BY id * 7 % 120 LIMIT 1",
        "row_groups_pruned_top_k",
    ),
];

pub const PIPELINES: [Subject; 1] = [Subject {
    source: Source::PipelinedParquet,
    ..from_parquet("SELECT id, c0 FROM t ORDER BY id * 7 % 120", "pipelined_ranges")
}];

const fn in_runs(sql: &'static str) -> Subject {
    let options = &[("gpu.memory_limit", "64K")];
    Subject { source: Source::Ledger, options, proof: "runs", ..in_memory(sql) }
}

pub const IN_RUNS: [Subject; 7] = [
    Subject {
        source: Source::LargeParquet(30),
        options: &[("gpu.memory_limit", "512K")],
        proof: "packed_bytes",
        ..in_memory("SELECT * FROM t ORDER BY k, id")
    },
    Subject {
        source: Source::LargeParquet(80),
        options: &[("gpu.memory_limit", "512K")],
        proof: "rows_tested_by_join",
        ..in_memory("SELECT * FROM t ORDER BY k, id")
    },
    Subject {
        proof: "passes",
        ..in_runs("SELECT count(*), sum(a.k), max(b.s) FROM t a FULL JOIN t b ON a.id = b.id * 2")
    },
    Subject {
        source: Source::SpilledLedger,
        proof: "spilled_bytes",
        // The CPU's sort needs a larger pool.
        always_recovers: false,
        ..in_runs("SELECT * FROM t ORDER BY k, id")
    },
    in_runs("SELECT k, median(id), max(s) FROM t GROUP BY k ORDER BY k"),
    in_runs("SELECT id, count(*), max(s) FROM t GROUP BY id ORDER BY id"),
    // Not while a partition is half out.
    Subject {
        always_recovers: false,
        ..in_runs(
            "SELECT id, rank() OVER w, max(s) OVER w FROM t WINDOW w AS (ORDER BY id) ORDER BY id",
        )
    },
];

const fn on_two_devices(sql: &'static str) -> Subject {
    Subject { options: &[("gpu.devices", "0,1")], proof: "bytes_swapped", ..in_memory(sql) }
}

pub const ON_DEVICES: [Subject; 3] = [
    on_two_devices("SELECT id, c0 FROM t ORDER BY c1, id"),
    on_two_devices("SELECT id, rank() OVER (PARTITION BY c1 ORDER BY id) FROM t ORDER BY c1, id"),
    Subject {
        options: &[("gpu.devices", "0,1"), ("gpu.memory_limit", "64K")],
        ..in_runs("SELECT * FROM t ORDER BY k, id")
    },
];

pub const WRITES: [Subject; 2] = [
    Subject {
        proof: "column_chunks_on_gpu",
        copy_options: Some("OPTIONS (overwrite true, max_row_group_size 70)"),
        ..in_memory("SELECT * FROM t ORDER BY id DESC")
    },
    Subject {
        proof: "column_chunks_on_gpu",
        copy_options: Some(
            "PARTITIONED BY (k) OPTIONS (overwrite true, compression snappy, writer_version '2.0',
             bloom_filter_on_write true, bloom_filter_ndv 50)",
        ),
        ..from_parquet("SELECT id, c0, id / 70 AS k FROM t ORDER BY k, id", "")
    },
];

fn table() -> RecordBatch {
    let types = ["Utf8", "Int16", "Dictionary(Int32, Utf8)", "List(Int32)", "Boolean"];
    Random::new(11).table(&types.map(|name| name.parse().unwrap()), 120)
}

pub fn session(placement: &str) -> Session {
    let session = Session::with(&[("gpu.placement", placement), ("gpu.chunk_rows", "25")]);
    let table = table();
    session.register(
        "t",
        vec![vec![table.slice(0, 33), table.slice(33, 37)], vec![table.slice(70, 50)]],
    );
    session
}

/// A subject that is ready to run.
pub struct Trial {
    pub session: Session,
    pub expected: Vec<Vec<u8>>,
    subject: &'static Subject,
    spills: Folder,
    target: Folder,
    _files: (Folder, Option<NamedTempFile>),
    /// Its catalog looks names up through this one.
    _origin: Session,
}

impl Trial {
    pub async fn of(subject: &'static Subject) -> Trial {
        let (spills, files) = (Folder::new(), Folder::new());
        let mut runtime = RuntimeEnvBuilder::new().with_temp_file_path(spills.path());
        if let Source::SpilledLedger = subject.source {
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(256 << 10)));
        }
        let roomy = match subject.source {
            Source::Ledger => ledger(1000, 2, 60, |id| id % 9 / 8 * id % 50),
            Source::SpilledLedger => ledger(600, 2, 600, scattered),
            _ => session("always"),
        };
        roomy.set("gpu.placement", "always");
        let session = roomy.with_runtime(runtime);
        let (file, profile) = match subject.source {
            Source::Parquet => (Some(encode(&table(), row_groups_of(20))), None),
            Source::PipelinedParquet => {
                (Some(encode(&table(), row_groups_of(20))), Some(with_slow_sorting(&session)))
            }
            Source::LargeParquet(text_bytes) => {
                session.set("gpu.chunk_rows", 0);
                let file = encode(&ledger_table(6000, text_bytes, scattered), row_groups_of(250));
                (Some(file), Some(with_slow_pinning(&session)))
            }
            _ => (None, None),
        };
        if let Some(file) = file {
            files.write("t.parquet", &file);
            session.set("datafusion.execution.target_partitions", 2);
            session.register_files(&files.path()).await;
        }
        if subject.has_timeline {
            session.0.state_ref().write().config_mut().set_extension(Arc::<Timeline>::default());
        }
        subject.options.iter().for_each(|(key, value)| session.set(key, value));
        let stock = if let Source::SpilledLedger = subject.source { &roomy } else { &session };
        let (cpu, target) = (stock.cpu(), Folder::new());
        let expected = Vec::new();
        let mut trial = Trial {
            session,
            expected,
            subject,
            spills,
            target,
            _files: (files, profile),
            _origin: roomy,
        };
        trial.expected = trial.rows_of(&cpu.run(&trial.statement()).await);
        trial
    }

    pub fn statement(&self) -> String {
        let (Subject { sql, copy_options, .. }, target) = (self.subject, self.target.path());
        copy_options.map_or(sql.to_string(), |options| {
            format!("COPY ({sql}) TO '{target}' STORED AS PARQUET {options}")
        })
    }

    /// The rows that the statement gave, or those that it wrote.
    pub fn rows_of(&self, ran: &Ran) -> Vec<Vec<u8>> {
        if self.subject.copy_options.is_some() { self.rows_written() } else { ran.rows() }
    }

    /// A write that fails leaves the files of the one before it, and no others.
    fn rows_written(&self) -> Vec<Vec<u8>> {
        let files = contents(self.target.0.path()).into_iter().filter(|(path, _)| path.is_file());
        let tables = Vec::from_iter(files.map(|(_, bytes)| File::new(bytes).table()));
        rows_of(&tables, &Vec::from_iter(0..tables[0].num_columns()))
    }

    /// With no fault, the query is right and takes its path.
    pub async fn expect_it_to_work(&self) {
        let Subject { sql, proof, .. } = self.subject;
        let ran = self.session.run_on_gpu(&self.statement()).await;
        assert_same(&self.rows_of(&ran), &self.expected, sql);
        assert!(ran.metric(proof) > 0, "{sql} has no {proof}:\n{}", ran.text());
    }

    /// Waits for other threads to give back what the last query had.
    pub async fn expect_nothing_left(&self) {
        // The heap keeps its blocks until the device is idle.
        if std::env::var_os(HEAP).is_none_or(|heap| heap != "always") {
            emulator::expect_nothing_allocated().await;
        }
        until(|| self.session.0.runtime_env().memory_pool.reserved() == 0).await;
        until(|| !has_files(self.spills.0.path())).await;
        if self.subject.copy_options.is_some() {
            assert_same(&self.rows_written(), &self.expected, self.subject.sql);
        }
    }
}

fn has_files(path: &Path) -> bool {
    match path.read_dir() {
        Ok(entries) => entries.flatten().any(|entry| has_files(&entry.path())),
        Err(_) => path.exists(),
    }
}

/// After half a minute without work, the pool unpins each arena of which no buffer is left.
pub async fn expect_nothing_pinned() {
    until(|| emulator::pinned_ranges() == 0 && emulator::live_handles() == 0).await;
}
