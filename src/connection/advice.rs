//! Errors as the user reads them: the cause, and what to do about it.

use std::error::Error;
use std::fmt::Display;
use std::iter::successors;

use datafusion::error::DataFusionError;

use crate::files::names::Ending;
use crate::printed::{misses_a_reading_function, missing_table, syntax_error};
use crate::tables::STDIN;

const CREDENTIALS: &str = "Credentials for S3 come from the environment: AWS_ACCESS_KEY_ID, \
    AWS_SECRET_ACCESS_KEY, AWS_REGION, and AWS_ENDPOINT_URL for a server other than Amazon's.";

/// At most this much of a line is shown with a syntax error.
const SHOWN_CHARACTERS: usize = 100;

/// What to do if a thread cannot be started.
pub const THREAD_LIMITS: &str = "Raise the limit on memory (ulimit -v) or on processes (ulimit -u), \
    or ask for fewer threads with TOKIO_WORKER_THREADS";

/// The message of `error`, with a remedy where one is known.
pub fn describe(error: &DataFusionError) -> String {
    if let Some(name) = unknown_table(error) {
        return format!("there is no table or file '{name}'");
    }
    let mut text = match error {
        DataFusionError::Plan(text) => text.clone(),
        // The name of the optimizer rule that failed.
        DataFusionError::Context(rule, cause) if rule.starts_with("Gpu") => return describe(cause),
        DataFusionError::External(cause) if cause.is::<crate::Error>() => cause.to_string(),
        error => error.to_string(),
    };
    // An HTTP client leaves out why it could not send a request.
    let causes = successors(Some(error as &dyn Error), |&error| error.source());
    if let Some(first) = causes.last().filter(|_| text.ends_with("error sending request")) {
        text += &format!(": {first}");
    }
    let says = |words: &[&str]| words.iter().any(|words| text.contains(words));
    let is_from_s3 = says(&["necessary privileges", "valid authentication", "S3 error"]);
    if is_from_s3 && says(&["401", "403 ", "region"]) || says(&["namespace \"aws\""]) {
        format!("{text}\n{CREDENTIALS}")
    } else if misses_a_reading_function(&text) || is_unquoted_file(&text) {
        format!("{text}\nA file is named in single quotes: FROM 'trips.parquet'.")
    } else if says(&[STDIN]) && says(&["Parquet"]) {
        format!("{text}\nText needs its format named: FROM read_csv('{STDIN}'), or read_json.")
    } else {
        text
    }
}

/// Like [`describe`], for an error in parsing `sql`, with the line at fault and a caret below it.
pub fn describe_syntax(error: &DataFusionError, sql: &str) -> String {
    let Some((cause, place)) = syntax_error(error) else { return describe(error) };
    let (line, column) = match place {
        Some((line, column)) => (sql.lines().nth(line - 1).unwrap_or_default(), column - 1),
        None => sql.trim_end().lines().last().map_or(("", 0), |it| (it, it.chars().count())),
    };
    let skipped = column.saturating_sub(SHOWN_CHARACTERS / 2);
    let shown = line.chars().skip(skipped).take(SHOWN_CHARACTERS);
    let shown: String = shown.map(|it| if it.is_control() { ' ' } else { it }).collect();
    format!("{cause}\n  {shown}\n  {:>1$}", "^", column - skipped + 1)
}

/// Whether `message` is about a table such as `trips.parquet`, which SQL takes for a schema's.
fn is_unquoted_file(message: &str) -> bool {
    missing_table(message).is_some_and(|name| Ending::of(name).format.is_some())
}

/// The message of a statement whose task panicked.
pub fn describe_panic(panic: impl Display) -> String {
    let panic = panic.to_string();
    // These are the words of Tokio and of the standard library.
    if ["spawn worker thread", "spawn thread"].iter().any(|words| panic.contains(words)) {
        return format!("cannot start a thread: {panic}. {THREAD_LIMITS}.");
    }
    format!("a file is damaged, or this is a bug: {panic}")
}

fn unknown_table(error: &DataFusionError) -> Option<&str> {
    let DataFusionError::Plan(text) = error.find_root() else { return None };
    missing_table(text)?.strip_prefix("datafusion.public.")
}
