//! What a shard that can spill keeps for that.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::runs::{RunGenerator, RunStore};
use crate::cost::Workload;
use crate::error::Error;

pub struct Spilling {
    pub store: Arc<RunStore>,
    pub plan: OnceLock<(Workload, usize)>,
    /// This is locked before the buffered rows, and for as long as runs are being formed.
    pub generator: Mutex<Option<RunGenerator>>,
    /// This is locked before the generator, and for as long as a request is being served.
    pub requests: Mutex<Requests>,
}

/// Whether a shard spills at the request of other work.
#[derive(Default)]
pub enum Requests {
    #[default]
    Served,
    /// The shard has all its rows.
    Refused,
    /// Serving one failed and may have lost rows, so the shard's own query must fail.
    Failed(Error),
}

impl Spilling {
    pub fn new(store: Arc<RunStore>) -> Spilling {
        let (plan, generator, requests) = Default::default();
        Spilling { store, plan, generator, requests }
    }

    pub fn count(&self) -> usize {
        self.generator.lock().as_ref().map_or(0, RunGenerator::count)
    }
}
