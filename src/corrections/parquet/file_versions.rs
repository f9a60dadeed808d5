//! DataFusion opens a file anew for each read, so a scan can mix the rows of two versions. Its caches
//! know a file by its path, size and time alone, whatever the store. It ignores page checksums, and
//! believes any `sorting_columns`.
//!
//! Here a query settles on one version of each file while it is planned. The statistics and the
//! ordering then come from that version's footer, and the reader checks versions and checksums.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::Statistics;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::parquet::file::metadata::PageIndexPolicy;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::with_source;
use crate::files::{
    CheckedReaders, Store, StoredFile, is_encrypted, selects_rows, sort_order, with_statistics,
};
use crate::printed::reads_from_store;

/// The version of each file that the scans of one query read, by its URL.
#[derive(Debug, Default)]
pub struct Versions(Mutex<HashMap<String, Arc<StoredFile>>>);

/// The scan with our reader, or `None` if its table needs another.
pub fn with_checked_reader(
    config: &FileScanConfig,
    source: &ParquetSource,
    runtime: &RuntimeEnv,
) -> Result<Option<FileScanConfig>> {
    let factory = source.parquet_file_reader_factory();
    if is_encrypted(source) || factory.is_some_and(|it| !reads_from_store(it.as_ref())) {
        return Ok(None);
    }
    let readers = Arc::new(CheckedReaders(Store::at(&config.object_store_url, runtime)?));
    Ok(Some(with_source(config, source.clone().with_parquet_file_reader_factory(readers))))
}

pub async fn correct(
    config: &FileScanConfig,
    source: &ParquetSource,
    state: &dyn Session,
    versions: &Versions,
) -> Result<FileScanConfig> {
    let runtime = state.runtime_env();
    let Some(mut config) = with_checked_reader(config, source, runtime)? else {
        return Ok(config.clone());
    };
    let scan = Scan {
        store: Store::at(&config.object_store_url, runtime)?,
        config: &config,
        versions,
        size_hint: source.table_parquet_options().global.metadata_size_hint,
        // A `ListingTable` always has a factory. With an adapter, names would not find the columns.
        trusts_footers: source.parquet_file_reader_factory().is_some()
            && config.expr_adapter_factory.is_none(),
        has_old_listings: runtime
            .cache_manager
            .get_list_files_cache()
            .is_some_and(|it| !it.is_empty()),
    };
    let listed = || config.file_groups.iter().flat_map(FileGroup::iter);
    let settling: Vec<_> = listed().map(|file| Box::pin(scan.settle(file))).collect();
    let at_once = state.config_options().execution.meta_fetch_concurrency.get();
    let files: Vec<_> = stream::iter(settling).buffered(at_once).try_collect().await?;

    let is_stale = listed().zip(&files).any(|(old, new)| old.statistics != new.statistics);
    let orderings = config.output_ordering.iter().map(|keys| borne_out(keys, listed(), &files));
    config.output_ordering = orderings.filter_map(LexOrdering::new).collect();
    let mut files = files.into_iter();
    for group in &mut config.file_groups {
        let statistics = group.file_statistics(None).cloned();
        *group = FileGroup::new(files.by_ref().take(group.len()).collect());
        if let Some(statistics) = statistics {
            *group = std::mem::take(group).with_statistics(Arc::new(statistics));
        }
    }
    if !is_stale {
        return Ok(config);
    }
    // A table that stops listing files at a limit has no exact count.
    let is_whole = config.statistics().num_rows.is_exact() == Some(true);
    let (groups, schema) = (config.file_groups.clone(), source.table_schema());
    Ok(with_statistics(FileScanConfigBuilder::from(config), groups, schema, is_whole)?.build())
}

/// The part of `keys` that stands. An ordering that no footer gave is the table's own declaration.
fn borne_out<'a>(
    keys: &[PhysicalSortExpr],
    listed: impl Iterator<Item = &'a PartitionedFile>,
    settled: &[PartitionedFile],
) -> Vec<PhysicalSortExpr> {
    let mut kept = keys.to_vec();
    for (listed, settled) in listed.zip(settled) {
        if !listed.ordering.as_ref().is_some_and(|claimed| claimed.starts_with(keys)) {
            return keys.to_vec();
        }
        sort_order::keep_common(&mut kept, settled.ordering.as_deref().unwrap_or_default());
    }
    kept
}

struct Scan<'a> {
    store: Store,
    config: &'a FileScanConfig,
    versions: &'a Versions,
    size_hint: Option<usize>,
    /// Whether the files' statistics are meant to be those of their footers.
    trusts_footers: bool,
    has_old_listings: bool,
}

impl Scan<'_> {
    async fn settle(&self, listed: &PartitionedFile) -> Result<PartitionedFile> {
        let mut file = listed.clone();
        let stored = self.version_of(&file).await;
        let stored =
            stored.map_err(|cause| cause.context(format!("cannot read {}", file.path())))?;
        // A table that has pinned this very version has taken all else from its footer too.
        if file.extensions.get::<StoredFile>().is_some_and(|it| std::ptr::eq(it, &*stored)) {
            return Ok(file);
        }
        if let Some(range) = file.range.as_mut().filter(|it| it.end as u64 >= file.object_meta.size)
        {
            range.end = stored.meta.size as i64;
        }
        stored.pin(&mut file);

        // A footer that cannot be read proves nothing. The scan reports the cause.
        let schema = self.config.file_schema();
        if file.ordering.is_some() {
            let footer = stored.footer(self.size_hint, PageIndexPolicy::Skip).await.ok();
            file.ordering = footer.and_then(|it| LexOrdering::new(sort_order::proven(&it, schema)));
        }
        let has_counts = file.statistics.as_ref().and_then(|it| it.num_rows.get_value()).is_some();
        if has_counts && self.trusts_footers && !selects_rows(&file) && file.range.is_none() {
            let statistics = match stored.summary(schema, self.size_hint).await {
                Ok(summary) => {
                    file.extensions.insert_arc(Arc::clone(&summary.sizes));
                    Arc::clone(&summary.statistics)
                }
                Err(_) => Arc::new(Statistics::new_unknown(schema)),
            };
            file = file.with_statistics(statistics);
        }
        Ok(file)
    }

    async fn version_of(&self, file: &PartitionedFile) -> Result<Arc<StoredFile>> {
        let pinned = file.extensions.get_arc::<StoredFile>();
        let found = match &pinned {
            Some(pinned) => Arc::clone(pinned),
            None if self.has_old_listings => Box::pin(self.store.current(file.path())).await?,
            None => Box::pin(self.store.listed(&file.object_meta)).await?,
        };
        let url = format!("{}{}", self.store.url, file.path());
        let first = Arc::clone(self.versions.0.lock().entry(url).or_insert(Arc::clone(&found)));
        if let Some(pinned) = pinned {
            first.check(&pinned.meta).await?;
        }
        Ok(first)
    }
}
