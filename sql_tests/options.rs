//! `with_gpu()` and the `gpu.` options.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::prelude::{SessionConfig, SessionContext};
use sortie::SessionStateBuilderExt;

use crate::support::Session;

async fn show(session: &Session, option: &str) -> String {
    let ran = session.run(&format!("SHOW gpu.{option}")).await;
    ran.batches[0].column(1).as_string::<i32>().value(0).to_string()
}

#[tokio::test]
async fn each_option_is_set_and_shown() {
    let session = Session::with(&[]);
    for (option, default, written, shown) in [
        ("placement", "auto", "ALWAYS", "always"),
        ("memory_limit", "auto", "'1.5G'", "1536M"),
        ("pinned_limit", "auto", "'512K'", "512K"),
        ("devices", "all", "'0, 2'", "0,2"),
        ("chunk_rows", "0", "4096", "4096"),
        ("profile", "auto", "'My Profiles/H100.json'", "My Profiles/H100.json"),
        ("share_scans", "true", "FALSE", "false"),
        ("cache_limit", "0", "'4G'", "4G"),
    ] {
        assert_eq!(show(&session, option).await, default);
        session.run(&format!("SET gpu.{option} = {written}")).await;
        assert_eq!(show(&session, option).await, shown);
        session.run(&format!("SET gpu.{option} = '{default}'")).await;
        assert_eq!(show(&session, option).await, default);
    }
}

#[tokio::test]
async fn a_bad_value_is_named_and_changes_nothing() {
    let session = Session::with(&[]);
    for (option, value, wanted) in [
        ("placement", "sometimes", "auto, always, require or never"),
        ("memory_limit", "8 gigs", "a size such as"),
        ("memory_limit", "-1G", "a size such as"),
        ("pinned_limit", "", "a size such as"),
        ("devices", "0,,1", "a list such as"),
        ("chunk_rows", "-5", "a number of rows"),
        ("share_scans", "2", "true or false"),
        ("cache_limit", "auto", "0 or a size such as"),
    ] {
        let before = show(&session, option).await;
        let error = session.error(&format!("SET gpu.{option} = '{value}'")).await;
        assert!([option, value, wanted].iter().all(|part| error.contains(part)), "{error}");
        assert_eq!(show(&session, option).await, before);
    }
    let error = session.error("SET gpu.speed = 11").await;
    assert!(error.contains("no option gpu.speed") && error.contains("gpu.placement"), "{error}");
}

#[test]
fn with_gpu_keeps_what_is_there_and_installs_once() {
    let builder = || {
        SessionStateBuilder::new()
            .with_config(SessionConfig::new().with_batch_size(77))
            .with_physical_optimizer_rule(Arc::new(JoinSelection::new()))
    };
    let names = |builder: SessionStateBuilder| -> Vec<String> {
        let state = builder.build();
        assert_eq!(state.config().batch_size(), 77);
        state.physical_optimizers().iter().map(|rule| rule.name().to_string()).collect()
    };
    let (mut expected, installed) = (names(builder()), names(builder().with_gpu()));
    assert_eq!(names(builder().with_gpu().with_gpu()), installed);
    for (ours, before) in [("GpuWindowsAndGroups", "WindowTopN"), ("GpuSorts", "SanityCheckPlan")] {
        let place = expected.iter().position(|name| name == before).unwrap();
        expected.insert(place, ours.to_string());
    }
    let without_corrections: Vec<_> =
        installed.iter().filter(|name| expected.contains(name)).collect();
    assert_eq!(without_corrections, expected.iter().collect::<Vec<_>>());
}

#[tokio::test]
async fn a_later_with_config_is_an_error_that_says_so() {
    let state = SessionStateBuilder::new().with_gpu().with_config(SessionConfig::new()).build();
    let error = Session(SessionContext::new_with_state(state)).error("SELECT 1").await;
    assert!(error.contains("call with_gpu() after it"), "{error}");
}
