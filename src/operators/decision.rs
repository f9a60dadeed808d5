//! What the cost model decided for an operator.

use std::fmt;
use std::sync::Arc;

use datafusion::common::human_readable_count;

use crate::cost::{Estimate, Machine, Workload};

/// All operators of a chain have the same one.
#[derive(Clone, Debug)]
pub enum Decision {
    Gpu(Estimate),
    /// The GPU if that many rows arrive for the chain.
    Trial {
        break_even: Estimate,
        chain: Arc<Workload>,
    },
    /// The GPU if the Parquet scan below, once pruned, turns out to be worth decoding there.
    WithScan(Estimate),
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Decision::Gpu(estimate) => write!(f, "estimate=[{estimate}]"),
            Decision::WithScan(estimate) => write!(f, "on_gpu_with_its_scan=[{estimate}]"),
            Decision::Trial { break_even, .. } => write!(f, "on_gpu_from=[{break_even}]"),
        }
    }
}

impl Estimate {
    /// Why the CPU is chosen, given the `machine` that this was estimated for.
    pub fn as_objection(&self, machine: &Machine) -> String {
        let gain = if self.gpu < self.cpu { "too little" } else { "nothing" };
        let objection = format!("the GPU would gain {gain} on {self}");
        if machine.has_context {
            return objection;
        }
        let opening = time(machine.profile.host.context);
        format!("{objection} (counting {opening} to look for a GPU and open it, once a process)")
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, gpu, cpu) =
            (human_readable_count(self.rows as usize), time(self.gpu), time(self.cpu));
        write!(f, "{rows} rows: {gpu} on the GPU, {cpu} on the CPU")
    }
}

fn time(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.2} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}
