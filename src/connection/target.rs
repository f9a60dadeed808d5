//! `COPY` reads the name of its target as `FROM` would.

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::Value;

use crate::files::names::{Ending, Format};
use crate::tables::in_home;

/// Expands `~`, and adds what the ending tells. The statement's own format and options hold.
pub fn complete(statement: &mut Statement) {
    let copy = match statement {
        Statement::CopyTo(copy) => copy,
        Statement::Explain(explain) => return complete(&mut explain.statement),
        _ => return,
    };
    if let Some((home, rest)) = in_home(&copy.target) {
        copy.target = format!("{}/{rest}", home.display());
    }
    let ending = Ending::of(copy.target.rsplit('/').next().unwrap_or_default());
    let format = copy.stored_as.take().or(ending.format.map(|it| it.to_string()));
    let named = format.as_deref().and_then(Format::named);
    let is_text = matches!(named, Some(Format::Csv | Format::Json));
    let implied = [
        ("compression", ending.compression.filter(|_| is_text).map(|it| it.to_string())),
        ("delimiter", (ending.has_tabs && named == Some(Format::Csv)).then(|| "\t".to_string())),
    ];
    let implied =
        implied.into_iter().filter_map(|(key, value)| Some((format!("format.{key}"), value?)));
    // Of two values for an option, the later one counts.
    copy.options.splice(..0, implied.map(|(key, value)| (key, Value::SingleQuotedString(value))));
    copy.stored_as = format;
}
