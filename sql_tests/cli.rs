//! The command line, as a child process.

mod ending;
mod terminal;

use std::io::Write;
use std::process::{Command, Stdio};

use tempfile::TempDir;

struct Shell(TempDir);

struct Output {
    code: i32,
    out: String,
    err: String,
}

impl Shell {
    /// In a folder with `t.parquet`.
    fn new() -> Shell {
        let shell = Shell(TempDir::new().unwrap());
        let rows = "VALUES (2, 'b, \"c\"'), (3, NULL), (1, 'a')";
        shell.ok(&["-c", &format!("COPY (SELECT * FROM ({rows}) v(n, s)) TO 't.parquet'")]);
        shell
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sortie"));
        command.args(arguments).current_dir(&self.0);
        command.env("XDG_CACHE_HOME", self.0.path().join("cache"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn pipe(&self, arguments: &[&str], input: &str) -> Output {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    fn ok(&self, arguments: &[&str]) -> Output {
        let output = self.pipe(arguments, "");
        assert_eq!(output.code, 0, "{}", output.err);
        output
    }
}

const SORT: &str = "SET gpu.placement = require; SELECT * FROM 't.parquet' ORDER BY n";

#[test]
fn prints_each_format() {
    let shell = Shell::new();
    let print = |format| shell.ok(&["-q", "--format", format, "-c", SORT]);
    insta::assert_snapshot!(print("table").out, @r#"
    +---+--------+
    | n | s      |
    +---+--------+
    | 1 | a      |
    | 2 | b, "c" |
    | 3 | NULL   |
    +---+--------+
    "#);
    assert_eq!(print("csv").out, "n,s\n1,a\n2,\"b, \"\"c\"\"\"\n3,\n");
    let json = r#"[{"n":1,"s":"a"},{"n":2,"s":"b, \"c\""},{"n":3,"s":null}]"#;
    assert_eq!(print("json").out.trim(), json);
    assert_eq!(print("jsonl").out, json[1..].replace("},", "}\n").replace(']', "\n"));
    assert_eq!(print("csv").err, "");

    let in_batches =
        ["-q", "--format=json", "-c", "SET datafusion.execution.batch_size = 2", "-c", SORT];
    assert_eq!(shell.ok(&in_batches).out.trim(), json);
    let none = shell.ok(&["--format", "none", "-c", SORT]);
    assert!(
        none.out.is_empty() && none.err.contains("3 row(s) fetched.\nElapsed "),
        "{}",
        none.err
    );
    let cut = shell.ok(&["-q", "--maxrows", "1", "-c", SORT]);
    assert!(!cut.out.contains('2') && cut.err.contains("3 row(s) fetched. (First 1 shown"));
}

#[test]
fn reads_scripts_as_editors_save_them_and_from_a_pipe() {
    let shell = Shell::new();
    let script =
        "\u{feff}-- a comment; with a semicolon\r\nSELECT 'a;b' AS x;\r\n\r\nSELECT 2 AS y";
    shell.write("script.sql", script);
    assert_eq!(shell.ok(&["--format=csv", "-f", "script.sql"]).out, "x\na;b\ny\n2\n");
    assert_eq!(shell.pipe(&["--format=csv"], script).out, "x\na;b\ny\n2\n");
}

#[test]
fn reads_data_from_a_pipe_any_number_of_times() {
    let shell = Shell::new();
    let piped = |sql: &str, data: &str| shell.pipe(&["-q", "--format=csv", "-c", sql], data);
    let twice =
        "SELECT sum(a.n * b.n) AS n FROM read_csv('/dev/stdin') a, read_csv('/dev/stdin') b";
    assert_eq!(piped(twice, "\u{feff}n;s\r\n1;a\r\n2;b\r\n").out, "n\n9\n");
    assert_eq!(piped("SELECT * FROM read_json('/dev/stdin')", "{\"n\": 1}\n").out, "n\n1\n");
    assert!(
        piped("SELECT * FROM '/dev/stdin'", "n\n1\n").err.contains("FROM read_csv('/dev/stdin')")
    );
    assert!(piped(twice, "").err.contains("cannot read '/dev/stdin': it is empty"));

    let sort = SORT.replace("t.parquet", "/dev/stdin");
    let file = std::fs::File::open(shell.0.path().join("t.parquet")).unwrap();
    let sorted = shell.command(&["--format=csv", "-c", &sort]).stdin(file).output().unwrap();
    assert_eq!(sorted.stdout, shell.ok(&["--format=csv", "-c", SORT]).out.as_bytes());
}

#[test]
fn the_example_compacts_a_lake_into_files_of_consecutive_ranges() {
    let (shell, example) =
        (Shell::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/examples/compact.sql"));
    let output = shell.ok(&["--format=csv", "-c", "SET gpu.placement = require", "-f", example]);
    assert!(output.out.ends_with("90000,90000\n"), "{}", output.out);
    let day = shell.0.path().join("example_compacted/day=2026-03-02");
    let mut files = Vec::from_iter(day.read_dir().unwrap().map(|file| file.unwrap().path()));
    files.sort();
    let keys = files.iter().flat_map(|file| {
        let sql = format!("SELECT zone * 100000 + id FROM '{}'", file.display());
        let in_order = "SET datafusion.execution.target_partitions = 1";
        let rows = shell.ok(&["--format=csv", "-c", in_order, "-c", &sql]).out;
        Vec::from_iter(rows.lines().skip(1).map(|key| key.parse::<u64>().unwrap()))
    });
    let keys = Vec::from_iter(keys);
    assert!(files.len() > 1 && keys.len() == 30_000 && keys.is_sorted(), "{files:?}");
}

#[test]
fn a_caret_shows_a_syntax_error() {
    let shell = Shell::new();
    let long = format!("SELECT {}* FROM FROM t", "1, ".repeat(500));
    for (sql, end) in [
        ("SELECT 1;\r\n\tSELECT 'é' 1 2;", "\n   SELECT 'é' 1 2;\n              ^\n"),
        ("SELECT (1 +\n", "\n  SELECT (1 +\n             ^\n"),
        ("SELECT 'open", "\n  SELECT 'open\n         ^\n"),
        (&format!("{long} )"), &format!("FROM t )\n{:>53}\n", "^")),
    ] {
        let output = shell.pipe(&["-c", sql], "");
        assert!(output.code == 1 && output.err.ends_with(end), "{}", output.err);
    }
}

#[test]
fn lists_the_devices_or_says_why_there_is_none() {
    let devices = |environment: &[(&str, &str)]| {
        let mut command = Command::new("emulator/run");
        command.args([env!("CARGO_BIN_EXE_sortie"), "devices"]).envs(environment.iter().copied());
        let output = command.output().unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    let listed = "GPU 0: Emulated GPU, 8.0 GiB\nGPU 1: Emulated GPU, 512.0 MiB\n".to_string();
    assert_eq!(devices(&[("EMULATED_GPUS", "2"), ("EMULATED_MIB_1", "512")]), (true, listed));
    for (variable, cause) in [
        (("EMULATED_POOLS", "0"), "8.0 GiB. It cannot be used: GPU 0 has no memory pools"),
        (("EMULATED_CUDA_VERSION", "12020"), "driver 550 or later"),
    ] {
        let (has_any, text) = devices(&[variable]);
        assert!(!has_any && text.contains(cause), "{text}");
    }
}

#[test]
fn bad_input_ends_the_run_with_its_cause() {
    let shell = Shell::new();
    let whole = std::fs::read(shell.0.path().join("t.parquet")).unwrap();
    shell.write("cut.parquet", &whole[..whole.len() - 20]);
    shell.write("garbled.parquet", [&whole[..4], &[0xff; 40], &whole[44..]].concat());
    let footer_length = whole.len() - 8;
    shell.write("overlong.parquet", [&whole[..footer_length], &[0, 0, 1, 0], b"PAR1"].concat());
    shell.write("latin.sql", b"SELECT '\xe9'");
    for (arguments, cause) in [
        (
            ["-c", "SELECT * FROM 'missing.parquet' ORDER BY 1"],
            "no table or file 'missing.parquet'",
        ),
        (["-c", "SELECT * FROM 'cut.parquet' ORDER BY 1"], "Corrupt footer"),
        (
            ["-c", "SET gpu.placement = require; SELECT * FROM 'garbled.parquet' ORDER BY 1"],
            "cannot read column n of",
        ),
        (["-c", "SELECT * FROM 't.parquet' ORDER BY nope"], "nope"),
        (["-c", "SELECT * FROM 'overlong.parquet'"], "Error: "),
        (["-c", "SELEC 1"], "SELEC"),
        (["-c", "SELECT * FROM t.parquet"], "in single quotes"),
        (["-c", "SELECT * FROM read_csv_auto('t.csv')"], "in single quotes"),
        (
            ["-c", "SET gpu.profile = none; SELECT * FROM 't.parquet' ORDER BY n"],
            "Error: the profile",
        ),
        (["-c", "SET gpu.placement = fast"], "not 'fast'"),
        (["-f", "missing.sql"], "cannot read missing.sql"),
        (["-f", "latin.sql"], "valid UTF-8"),
        (["--memory-limit", "lots"], "a size such as"),
        (["--format", "xml"], "possible values"),
    ] {
        let later = if arguments[0] == "-f" { "missing.sql" } else { "SELECT 'went on'" };
        let output = shell.pipe(
            &[&arguments[..], &[if arguments[0] == "-f" { "-f" } else { "-c" }, later]].concat(),
            "",
        );
        assert!(
            matches!(output.code, 1 | 2) && output.out.is_empty(),
            "{arguments:?}: {}",
            output.err
        );
        assert!(output.err.contains(cause), "{arguments:?}: {}", output.err);
    }
}

#[test]
fn says_once_that_there_is_no_gpu() {
    let sort = "SELECT n FROM 't.parquet' ORDER BY n DESC";
    let shell = Shell::new();
    let mut command = shell.command(&[
        "--format=csv",
        "-c",
        "SET gpu.placement = always",
        "-c",
        sort,
        "-c",
        sort,
    ]);
    // This hides the emulator, or else the real devices.
    let output =
        command.env_remove("LD_LIBRARY_PATH").env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
    assert_eq!(output.stdout, b"n\n3\n2\n1\nn\n3\n2\n1\n");
    assert_eq!(String::from_utf8_lossy(&output.stderr).matches("no usable GPU").count(), 1);
}

#[test]
fn ctrl_c_cancels() {
    let shell = Shell::new();
    let endless = "SELECT * FROM range(1000000000000)"; // It fills the pipe, which nobody reads.
    let mut child = shell.command(&["-q", "--format=csv", "-c", endless]).spawn().unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    let _unread = child.stdout.take();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(130), &b"Error: cancelled\n"[..]));
}

#[test]
fn calibrate_saves_a_profile_that_queries_use_and_never_write() {
    let shell = Shell::new();
    let sort = ["-c", "SET gpu.placement = require; SELECT * FROM 't.parquet' ORDER BY n"];
    let cache = shell.0.path().join("cache");
    assert!(shell.ok(&sort).out.contains("| 1 | a") && !cache.exists());

    let Output { out, err, .. } = shell.ok(&["calibrate"]);
    assert!(err.contains("Timing queries over 2048 rows") && out.contains("GB/s"), "{err}{out}");
    let saved = out.lines().last().unwrap().strip_prefix("Saved as ").unwrap();
    assert!(saved.starts_with(cache.to_str().unwrap()), "{saved}");
    assert!(!shell.ok(&sort).err.contains("profile"));
    shell.ok(&["-c", &format!("SET gpu.profile = '{saved}'"), sort[0], sort[1]]);

    std::fs::write(saved, "{").unwrap();
    let Output { out, err, .. } = shell.ok(&sort);
    assert!(out.contains("| 1 | a") && err.contains(&format!("{saved} is damaged")), "{err}");
}

#[test]
fn the_timeline_shows_the_last_statement_that_used_the_gpu() {
    let shell = Shell::new();
    let sql = "SET gpu.placement = require; SELECT * FROM 't.parquet' ORDER BY n;
               SELECT rank() OVER (ORDER BY n) FROM 't.parquet'; SELECT 1";
    shell.ok(&["--timeline", "t.svg", "-c", sql]);
    let svg = std::fs::read_to_string(shell.0.path().join("t.svg")).unwrap();
    for part in ["GpuWindowExec", "predicted", "stream 1", "<title>radix_pass_32</title>", " ms<"] {
        assert!(svg.contains(part), "{part} in {svg}");
    }
    assert!(!svg.contains("GpuSortExec") && !svg.contains("NaN"));

    let unused = shell.ok(&["--timeline", "none.svg", "-c", "SELECT 1"]);
    assert!(unused.err.contains("no statement used the GPU, so none.svg"), "{}", unused.err);
    let unwritable = shell.pipe(&["--timeline", "no/folder.svg", "-c", sql], "");
    assert!(unwritable.code == 1 && unwritable.err.contains("cannot write no/folder.svg"));
}

#[test]
fn reads_partitioned_folders_patterns_and_text_files() {
    let shell = Shell::new();
    let csv =
        |sql: &str| shell.ok(&["--format=csv", "-c", "SET gpu.placement = require", "-c", sql]).out;
    csv("COPY (SELECT n * 5 AS n, s AS \"Name\" FROM 't.parquet') TO 'hive/' \
         STORED AS PARQUET PARTITIONED BY (n)");
    shell.write("hive/_SUCCESS", "{}");
    for name in ["hive", "hive/*/*.parquet"] {
        let sort = format!("SELECT n, Name FROM '{name}' WHERE n <> 10 ORDER BY n");
        assert_eq!(csv(&sort), "n,Name\n5,a\n15,\n");
    }
    for name in ["t.csv", "t.json"] {
        csv(&format!("COPY (SELECT n FROM 't.parquet') TO '{name}'"));
        assert_eq!(csv(&format!("SELECT n FROM '{name}' ORDER BY n")), "n\n1\n2\n3\n");
    }

    shell.write("t.csv", "n;s\n2;b\n1;a\n");
    csv("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv' OPTIONS (delimiter ';');
         COPY (SELECT * FROM t ORDER BY n) TO 'u.csv'");
    assert_eq!(csv("SELECT * FROM 'u.csv'"), "n,s\n1,a\n2,b\n");
}

#[test]
fn a_copy_that_fails_leaves_the_old_file() {
    let shell = Shell::new();
    let failing = "SELECT value, 1 / (value - 900000) AS n FROM range(1000000)";
    let names = ["kept.arrow", "kept.csv", "kept.json", "kept.parquet"];
    for name in names {
        shell.write(name, "old");
        let copy = shell.pipe(&["-c", &format!("COPY ({failing}) TO '{name}'")], "");
        assert!(copy.code == 1 && copy.err.contains("Divide by zero"), "{}", copy.err);
        assert_eq!(std::fs::read(shell.0.path().join(name)).unwrap(), b"old", "{name}");
    }
    let copy = shell.pipe(&["-c", "COPY (SELECT [1]) TO 'kept.csv'"], "");
    assert!(copy.code == 1 && copy.err.contains("not supported in CSV"), "{}", copy.err);
    assert_eq!(std::fs::read(shell.0.path().join("kept.csv")).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(&shell.0).unwrap().count(), names.len() + 1);
}

#[test]
fn copy_names_files_as_from_does() {
    let shell = Shell::new();
    let home = TempDir::new().unwrap();
    let run = |sql: String| {
        let output = shell.command(&["--format=csv", "-c", &sql]).env("HOME", home.path()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    let copy = |target: &str| run(format!("COPY (SELECT 1 AS n, 2 AS m) TO {target}"));
    for name in ["a.csv.gz", "b.TSV", "c.jsonl.zst", "d.pq"] {
        copy(&format!("'~/{name}'"));
        assert_eq!(run(format!("SELECT n, m FROM '~/{name}'")), b"n,m\n1,2\n", "{name}");
    }
    copy("'~/own.tsv' STORED AS CSV OPTIONS (delimiter ';')");
    assert_eq!(std::fs::read(home.path().join("own.tsv")).unwrap(), b"n;m\n1;2\n");
}
