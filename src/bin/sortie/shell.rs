//! The interactive shell.

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::session::Session;
use crate::{Result, script};

const HELP: &str = "\
End each statement with a semicolon. Ctrl-C cancels; Ctrl-D or \\q leaves.
  SELECT * FROM 'file.parquet' ORDER BY x;   query a Parquet, CSV or JSON file
  COPY (SELECT ...) TO 'out.parquet';        write one
  EXPLAIN SELECT ...;                        see what runs on the GPU, or why not
  SET gpu.placement = always;                auto, always, require or never";

pub async fn run(session: &Session) -> Result<()> {
    if !session.printer.quiet {
        eprintln!("sortie {}. Type \\? for help.", env!("CARGO_PKG_VERSION"));
    }
    let mut editor = DefaultEditor::new()?;
    // A history that cannot be read or saved is no reason to refuse work.
    let history = std::env::home_dir().unwrap_or_default().join(".sortie_history");
    let _ = editor.load_history(&history);

    let mut text = String::new();
    loop {
        match editor.readline(if text.is_empty() { "sortie> " } else { "     .. " }) {
            Ok(line) => text.extend([line.as_str(), "\n"]),
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        match text.trim().trim_end_matches(';') {
            "" => {}
            "\\q" | "quit" | "exit" => return Ok(()),
            command if command == "help" || command.starts_with('\\') => eprintln!("{HELP}"),
            _ if !script::is_complete(&text) => continue,
            _ => {
                editor.add_history_entry(text.trim())?;
                let _ = editor.append_history(&history);
                if let Err(error) = session.run(&text).await {
                    eprintln!("Error: {error}");
                }
            }
        }
        text.clear();
    }
}
