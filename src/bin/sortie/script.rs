//! SQL text: reading it, and telling when a statement is complete.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::Result;

pub fn read_file(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    read(&name, File::open(path).map_err(|error| format!("cannot read {name}: {error}"))?)
}

/// Reads UTF-8, with or without the byte order mark that Windows editors put first.
pub fn read(name: &str, source: impl Read) -> Result<String> {
    let text =
        io::read_to_string(source).map_err(|error| format!("cannot read {name}: {error}"))?;
    Ok(text.trim_start_matches('\u{feff}').to_string())
}

/// Whether the shell should run `text` or wait for another line. A semicolon in an open string or
/// comment ends nothing.
pub fn is_complete(text: &str) -> bool {
    match Tokenizer::new(&GenericDialect, text).tokenize() {
        Ok(tokens) => {
            let last = tokens.iter().rfind(|token| !matches!(token, Token::Whitespace(_)));
            last.is_none_or(|token| *token == Token::SemiColon)
        }
        Err(error) => !error.message.contains("Unterminated") && !error.message.contains("EOF"),
    }
}
