//! SIGTERM ends the process as it would with no handler, but a `COPY` first removes its files.

use std::{io, process, thread};

use sortie::connection;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::SetOnce;

static TERMINATED: SetOnce<()> = SetOnce::const_new();

/// On a thread of its own, since the others may all be computing or waiting for a terminal.
pub fn handle_termination() -> io::Result<()> {
    let end = async {
        signal(SignalKind::terminate())?.recv().await;
        let _ = TERMINATED.set(());
        connection::finish_writes().await;
        process::exit(143)
    };
    // If this fails, the signal keeps its default effect.
    let wait =
        || -> io::Result<()> { Builder::new_current_thread().enable_all().build()?.block_on(end) };
    thread::Builder::new().spawn(wait).map(drop)
}

/// Cancels `work` on SIGTERM, and then waits for the process to end.
pub async fn until_terminated<T>(work: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        _ = TERMINATED.wait() => {}
        outcome = work => return outcome,
    }
    std::future::pending().await
}
