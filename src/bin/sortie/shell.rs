//! The interactive shell.

use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Editor};

use crate::completion::Completion;
use crate::session::Session;
use crate::{Result, script};

const HELP: &str = "\
End each statement with a semicolon. Tab completes; Ctrl-C cancels; Ctrl-D or \\q leaves.
  SELECT * FROM 'file.parquet' ORDER BY x;   query a Parquet, CSV or JSON file
  COPY (SELECT ...) TO 'out.parquet';        write one
  EXPLAIN SELECT ...;                        see what runs on the GPU, or why not
  SET gpu.placement = always;                auto, always, require or never
  \\d                                         list the tables
  \\d trips, \\d 'file.parquet'                list the columns of one";

const TABLES: &str = "SELECT table_name AS name, table_type AS type FROM information_schema.tables
    WHERE table_schema <> 'information_schema' ORDER BY 1";

pub async fn run(session: &Session) -> Result<()> {
    if !session.printer.quiet {
        eprintln!("sortie {}. Type \\? for help.", env!("CARGO_PKG_VERSION"));
    }
    let config = Config::builder().completion_type(CompletionType::List).build();
    let mut editor = Editor::<_, DefaultHistory>::with_config(config)?;
    // A history that cannot be read or saved is no reason to refuse work.
    let history = std::env::home_dir().unwrap_or_default().join(".sortie_history");
    let _ = editor.load_history(&history);

    let mut text = String::new();
    loop {
        let context = session.connection.context.clone();
        editor.set_helper(Some(Completion { context, earlier: text.clone() }));
        match editor.readline(if text.is_empty() { "sortie> " } else { "     .. " }) {
            Ok(line) => text.extend([line.as_str(), "\n"]),
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        let sql = match text.trim().trim_end_matches(';') {
            "" => None,
            "\\q" | "quit" | "exit" => return Ok(()),
            "\\d" => Some(TABLES.to_string()),
            command if command.starts_with("\\d ") => Some(command.replacen("\\d", "DESCRIBE", 1)),
            command if command == "help" || command.starts_with('\\') => {
                eprintln!("{HELP}");
                None
            }
            _ if !script::is_complete(&text) => continue,
            _ => Some(text.clone()),
        };
        if let Some(sql) = sql {
            editor.add_history_entry(text.trim())?;
            let _ = editor.append_history(&history);
            if let Err(error) = session.run(&sql).await {
                eprintln!("Error: {error}");
            }
        }
        text.clear();
    }
}
