//! Joins of dictionaries with more values between them than their keys can number.

use crate::support::Session;
use crate::support::emulator::isolated;

#[test]
fn joined_dictionaries() {
    super::check("joined_dictionaries", |_| {});
}

#[test]
fn a_join_that_moves_to_the_cpu_is_corrected() {
    let name = "corrections::joined_dictionaries::a_join_that_moves_to_the_cpu_is_corrected";
    isolated(name, &[], async {
        let session = Session::with(&[("gpu.placement", "always"), ("gpu.memory_limit", "1K")]);
        let rows = |start| {
            let label = "arrow_cast('k' || value, 'Dictionary(Int8, Utf8)')";
            format!("SELECT {label} AS d FROM range({start}, 180, 2)")
        };
        session.run(&format!("CREATE TABLE t AS {}", rows(0))).await;
        session.run(&format!("INSERT INTO t {}", rows(1))).await;
        session.run(&format!("CREATE TABLE u AS {}", rows(1))).await;
        let ran = session.run("SELECT count(*) FROM t WHERE d NOT IN (SELECT d FROM u)").await;
        assert!(ran.ids() == [90] && ran.metric("cpu_fallbacks") > 0, "{}", ran.text());
    });
}
