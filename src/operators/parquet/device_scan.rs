//! A scan's state on each device. The consumer says which device wants which rows, so that each
//! device receives its rows over its own link.

use std::sync::Arc;
use std::time::Instant;

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use tokio::sync::{Mutex, Semaphore};

use super::NAME;
use super::budget::ScanBudget;
use crate::device::Resources;
use crate::operators::Timeline;
use crate::operators::driver::reserve;
use crate::operators::parquet::io::{ScanShape, Scanner};
use crate::tasks::{blocking, in_place};

pub struct DeviceScan {
    pub scanner: Scanner,
    /// Limits how many batches are fetched or decoded at once.
    pub turns: Semaphore,
    pub budget: ScanBudget,
    _slabs: MemoryReservation,
}

#[derive(Clone)]
pub struct ScanConfig {
    pub resources: Resources,
    pub shape: ScanShape,
    pub upload_bytes: usize,
    pub context: Arc<TaskContext>,
    pub began: Instant,
    pub predicted_seconds: f64,
    /// The scan's share of the device memory that all scans may take.
    pub memory_share: f64,
}

impl ScanConfig {
    /// Opens the scan on a device, and waits for the device's context on its first use.
    fn open(self, resources: Resources) -> crate::Result<Arc<DeviceScan>> {
        let ScanConfig { shape, context, .. } = self;
        let slabs = MemoryConsumer::new(NAME).register(context.memory_pool());
        let slab_bytes = (shape.readers + shape.transfers) * shape.transfer_bytes;
        reserve(&slabs, slab_bytes.min(self.upload_bytes))?;
        let scanner = Scanner::open(Resources { name: NAME, ..resources }, shape)?;
        let track = Timeline::follow(&context, NAME, self.began, scanner.stream())?;
        track.inspect(|track| track.predict([self.predicted_seconds, 0.0, 0.0], false));
        Ok(Arc::new(DeviceScan {
            turns: Semaphore::new(shape.streams),
            budget: ScanBudget::within(scanner.stream().memory_limit(), self.memory_share),
            scanner,
            _slabs: slabs,
        }))
    }
}

pub struct DeviceScans {
    pub config: ScanConfig,
    /// The first device's memory limit when the scan opened.
    pub memory_limit: usize,
    first: Arc<DeviceScan>,
    /// The scans on other devices, each with the ordinal of the device that it serves.
    others: Mutex<Vec<(usize, Arc<DeviceScan>)>>,
}

impl DeviceScans {
    /// Opens the scan on the operator's own device. The inner error is the GPU's.
    pub async fn open(config: ScanConfig) -> Result<crate::Result<DeviceScans>> {
        let (copy, resources) = (config.clone(), config.resources);
        let first = in_place(move || copy.open(resources)).await?;
        Ok(first.map(|first| {
            let memory_limit = first.scanner.stream().memory_limit();
            DeviceScans { config, memory_limit, first, others: Mutex::default() }
        }))
    }

    /// Returns the scan on `device`, or the first scan if that fails to open, for a peer copy.
    pub async fn on(&self, device: Option<usize>) -> Result<Arc<DeviceScan>> {
        let Some(device) = device.filter(|device| *device != self.first.scanner.stream().device())
        else {
            return Ok(Arc::clone(&self.first));
        };
        let mut others = self.others.lock().await;
        if let Some((_, device_scan)) = others.iter().find(|(served, _)| *served == device) {
            return Ok(Arc::clone(device_scan));
        }
        let (config, resources) = (self.config.clone(), self.config.resources.on(device));
        let device_scan = match blocking(move || config.open(resources)).await? {
            Err(reason) if reason.allows_fallback() => Arc::clone(&self.first),
            opened => opened?,
        };
        others.push((device, Arc::clone(&device_scan)));
        Ok(device_scan)
    }
}
