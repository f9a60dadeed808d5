//! Asks a store for many things at once.

use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream};

/// How many requests for listings, versions or footers are under way at once.
const REQUESTS_AT_ONCE: usize = 32;

/// Runs `tasks`, several at once, and returns their results in order.
pub async fn each<T>(
    tasks: impl IntoIterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    // A task may take kilobytes, and is moved several times before it runs.
    let tasks = Vec::from_iter(tasks.into_iter().map(Box::pin));
    stream::iter(tasks).buffered(REQUESTS_AT_ONCE).try_collect().await
}
