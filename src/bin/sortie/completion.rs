//! What the Tab key offers in the shell: files within quotes, and elsewhere tables, columns and keywords.

use std::collections::BTreeSet;
use std::time::Duration;

use datafusion::common::TableReference;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::utils::quote_identifier;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::keywords::ALL_KEYWORDS;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};
use tokio::runtime::Handle;

/// A file that takes longer to open has no columns to offer.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Completion {
    pub context: SessionContext,
    /// The lines of the statement before the one that is being edited.
    pub earlier: String,
}

impl Completion {
    /// The session's tables and their columns, and the columns of the local files that `statement` names.
    fn names(&self, statement: &str) -> BTreeSet<String> {
        let options = self.context.copied_config().options().catalog.clone();
        let catalog = self.context.catalog(&options.default_catalog);
        let schema = catalog.and_then(|catalog| catalog.schema(&options.default_schema));
        let tables = schema.map(|schema| schema.table_names()).unwrap_or_default();
        let quoted = statement.split('\'').skip(1).step_by(2).filter(|it| !it.contains("://"));

        let mut names = BTreeSet::from_iter(tables.iter().cloned());
        for table in tables.iter().map(String::as_str).chain(quoted) {
            let (context, table) = (self.context.clone(), TableReference::bare(table));
            let opening = SpawnedTask::spawn(async move { context.table_provider(table).await });
            let opened = async { tokio::time::timeout(PATIENCE, opening.join()).await };
            if let Ok(Ok(Ok(table))) =
                tokio::task::block_in_place(|| Handle::current().block_on(opened))
            {
                names.extend(table.schema().fields().iter().map(|field| field.name().clone()));
            }
        }
        names
    }
}

impl Completer for Completion {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let before = &line[..at];
        if before.matches('\'').count() % 2 == 1 {
            return FilenameCompleter::new().complete_path(line, at);
        }
        let start = before.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_').len();
        let typed = &before[start..];
        let fits = |word: &str| word.to_lowercase().starts_with(&typed.to_lowercase());

        let names = self.names(&format!("{}{line}", self.earlier));
        let names = names.iter().filter(|name| fits(name)).map(|name| spell(name));
        // Some of the thousand keywords fit any letter or two, and would hide the names.
        let mut words = Vec::from_iter(names);
        if words.is_empty() && !typed.is_empty() {
            let is_lower = typed.chars().any(char::is_lowercase);
            let in_its_case = |it: &&str| if is_lower { it.to_lowercase() } else { it.to_string() };
            words.extend(ALL_KEYWORDS.iter().filter(|it| fits(it)).map(in_its_case));
        }
        let pairs = words.into_iter().map(|word| Pair { display: word.clone(), replacement: word });
        Ok((start, pairs.collect()))
    }
}

/// `name` as it is written in SQL. The shell matches names in any case, so capitals need no quotes.
fn spell(name: &str) -> String {
    let folded = name.to_ascii_lowercase();
    if quote_identifier(&folded) == folded {
        name.to_string()
    } else {
        quote_identifier(name).into()
    }
}

impl Helper for Completion {}
impl Highlighter for Completion {}
impl Validator for Completion {}

impl Hinter for Completion {
    type Hint = String;
}
