//! A scan's part on one device. Its consumer says which device wants which rows, so each has them
//! come over its own link.

use std::sync::Arc;
use std::time::Instant;

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use tokio::sync::{Mutex, Semaphore};

use super::NAME;
use super::allowance::Allowance;
use crate::device::Resources;
use crate::operators::Timeline;
use crate::operators::host::reserve;
use crate::pipeline::scan::{ScanShape, Scanner};
use crate::tasks::blocking;

pub struct Station {
    pub scanner: Scanner,
    /// One for each batch that may be under way.
    pub turns: Semaphore,
    pub allowance: Allowance,
    _slabs: MemoryReservation,
}

/// What it takes to open one.
#[derive(Clone)]
pub struct Blueprint {
    pub resources: Resources,
    pub shape: ScanShape,
    pub upload_bytes: usize,
    pub context: Arc<TaskContext>,
    pub began: Instant,
    pub predicted_seconds: f64,
}

impl Blueprint {
    /// Waits for the device's context if this is its first use.
    fn open(self, resources: Resources) -> crate::Result<Arc<Station>> {
        let Blueprint { shape, context, .. } = self;
        let slabs = MemoryConsumer::new(NAME).register(context.memory_pool());
        let slab_bytes = (shape.readers + shape.transfers) * shape.transfer_bytes;
        reserve(&slabs, slab_bytes.min(self.upload_bytes))?;
        let scanner = Scanner::open(Resources { name: NAME, ..resources }, shape)?;
        let track = Timeline::follow(&context, NAME, self.began, scanner.stream())?;
        track.inspect(|track| track.predict([self.predicted_seconds, 0.0, 0.0], false));
        Ok(Arc::new(Station {
            turns: Semaphore::new(shape.streams),
            allowance: Allowance::within(scanner.stream().memory_limit()),
            scanner,
            _slabs: slabs,
        }))
    }
}

pub struct Stations {
    pub blueprint: Blueprint,
    first: Arc<Station>,
    /// Each with the device that it serves.
    others: Mutex<Vec<(usize, Arc<Station>)>>,
}

impl Stations {
    /// With that of the scan's own device. The inner error is the GPU's.
    pub async fn open(blueprint: Blueprint) -> Result<crate::Result<Stations>> {
        let (copy, resources) = (blueprint.clone(), blueprint.resources);
        let first = blocking(move || copy.open(resources)).await?;
        Ok(first.map(|first| Stations { blueprint, first, others: Mutex::default() }))
    }

    /// The first stands in for one that cannot be opened, and its rows then go from peer to peer.
    pub async fn on(&self, device: Option<usize>) -> Result<Arc<Station>> {
        let Some(device) = device.filter(|device| *device != self.first.scanner.stream().device())
        else {
            return Ok(Arc::clone(&self.first));
        };
        let mut others = self.others.lock().await;
        if let Some((_, station)) = others.iter().find(|(served, _)| *served == device) {
            return Ok(Arc::clone(station));
        }
        let (blueprint, resources) = (self.blueprint.clone(), self.blueprint.resources.on(device));
        let station = match blocking(move || blueprint.open(resources)).await? {
            Err(reason) if reason.allows_fallback() => Arc::clone(&self.first),
            opened => opened?,
        };
        others.push((device, Arc::clone(&station)));
        Ok(station)
    }
}
