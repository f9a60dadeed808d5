//! A build side on each device that has probe rows, so that those need not leave it.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::JoinSide;
use datafusion::physical_plan::metrics::Count;
use parking_lot::Mutex;

use super::on_gpu::{DeviceBuild, Probed};
use crate::device::{Resources, Stream};
use crate::error::Result;
use crate::exec::DeviceBatch;
use crate::operators::driver::Driver;

pub struct Replicas {
    pub first: Arc<DeviceBuild>,
    /// If there may be copies: the limits on their devices, and their number.
    copying: Option<(Resources, Count)>,
    /// The other devices so far, each with the build side that serves it.
    others: Mutex<Vec<(usize, Arc<DeviceBuild>)>>,
}

impl From<DeviceBuild> for Replicas {
    /// This build side serves all devices.
    fn from(only: DeviceBuild) -> Replicas {
        Replicas { first: Arc::new(only), copying: None, others: Mutex::default() }
    }
}

impl Replicas {
    /// Copies `first` as it is needed, unless the join marks its rows: those marks are on one device.
    pub fn on_demand(first: DeviceBuild, driver: &Driver) -> Replicas {
        let may_copy = first.spec.alone(JoinSide::Left).is_none();
        let copying = may_copy.then(|| (driver.resources(), driver.counter("build_copies")));
        Replicas { copying, ..first.into() }
    }

    /// Like [`DeviceBuild::probe`], on the device of `batch` if the build side fits there too.
    pub fn probe(&self, batch: &DeviceBatch, rows: Range<usize>, is_late: bool) -> Result<Probed> {
        self.serving(batch.device())?.probe(batch, rows, is_late)
    }

    fn serving(&self, device: usize) -> Result<Arc<DeviceBuild>> {
        let copying = self.copying.as_ref().filter(|_| device != self.first.rows.device());
        let Some((resources, copies)) = copying else { return Ok(Arc::clone(&self.first)) };
        let mut others = self.others.lock();
        if let Some((_, build)) = others.iter().find(|(served, _)| *served == device) {
            return Ok(Arc::clone(build));
        }
        let copy = Stream::open(resources.on(device)).and_then(|it| self.first.copy_to(&it));
        let build = match copy.inspect(|_| copies.add(1)) {
            Err(reason) if reason.allows_fallback() => Arc::clone(&self.first),
            copy => Arc::new(copy?),
        };
        others.push((device, Arc::clone(&build)));
        Ok(build)
    }
}
