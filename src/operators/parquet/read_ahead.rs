//! Uploads a scan's column chunks while its query is still being planned. The scan finds them among
//! the [shared](super::io) uploads.
//!
//! No result depends on a read-ahead, since a scan prunes for itself, and reads whatever it does not find.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use tokio::runtime::Handle;

use super::NAME;
use super::io::Scanner;
use super::listing::{RowGroup, by_file, list_row_groups};
use super::plan::{ScanPlan, ScanPolicy};
use super::scan_size::{ScanCost, ScanSize};
use super::stock::StockScan;
use crate::device::Resources;
use crate::operators::settings::Settings;
use crate::tasks::blocking;

/// A read-ahead ends after this long at the latest, so a plan that never runs holds no device memory.
const LIFETIME: Duration = Duration::from_secs(1);

/// While a clone of this lasts, the shared uploads of the scan's files are kept.
#[derive(Clone, Debug)]
pub struct ReadAhead {
    is_stopped: Arc<AtomicBool>,
    _until_dropped: Sender<Infallible>,
}

impl ReadAhead {
    /// Reads ahead for the scan that `stock` returns. `stock` is called on a new thread, so the planner does not wait.
    pub fn begin(
        stock: impl FnOnce() -> StockScan + Send + 'static,
        settings: Settings,
        context: Arc<TaskContext>,
    ) -> Option<ReadAhead> {
        let (runtime, (sender, receiver)) = (Handle::try_current().ok()?, channel());
        let is_stopped = Arc::default();
        let own = Arc::clone(&is_stopped);
        // The runtime may have no timer, so a thread keeps the time.
        let oversee = move || {
            let _within = runtime.enter();
            let plan = ScanPlan::new(stock(), settings, ScanPolicy::alone(true, true), None);
            let _task = SpawnedTask::spawn(read(plan, context, own));
            let _ = receiver.recv_timeout(LIFETIME);
        };
        thread::Builder::new().name("sortie-read-ahead".to_string()).spawn(oversee).ok()?;
        Some(ReadAhead { is_stopped, _until_dropped: sender })
    }

    /// Begins no further transfer, since a scan that knows better what it needs has taken over.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }
}

/// Returns the row groups, whose open files keep the uploads. The scan will meet any error for itself.
async fn read(
    plan: ScanPlan,
    context: Arc<TaskContext>,
    is_stopped: Arc<AtomicBool>,
) -> Result<Vec<RowGroup>> {
    let row_groups = list_row_groups(&plan, &context).await?.concat();
    let columns = plan.all_columns();
    let size = ScanSize::of(&row_groups, &columns);
    let cost = ScanCost::new(&size, &plan.settings)?;
    if size.on_gpu.values > 0.0 && cost.estimate(size.rows, None).favours_gpu() {
        let resources = Resources { name: NAME, ..plan.settings.resources };
        let (shape, _) = cost.shape(&resources);
        let scanner = blocking(move || Scanner::open(resources, shape)).await??;
        let chunks = by_file(&row_groups).map(|of_file| {
            let chunks = of_file.iter().flat_map(|row_group| row_group.chunks(&columns));
            (&of_file[0].file.chunks, chunks.collect())
        });
        scanner.fetch_ahead(chunks.collect(), &is_stopped).await;
    }
    Ok(row_groups)
}
