//! Whether an operator that the GPU supports should run there.

use std::sync::{Arc, Once};

use datafusion::error::Result;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};

use super::{GpuOptions, Placement};
use crate::device::{self, Resources};
use crate::error::Error;
use crate::operators::{OnCpuExec, Settings, refusal};

/// Under `auto`, smaller inputs stay on the CPU, and so never pay for a context.
const FEWEST_ROWS: usize = 1_000_000;

/// Under `auto`, a top-k of fewer rows stays on the CPU, whose heap keeps up with any scan.
const SMALLEST_FETCH: usize = 1_000;

/// The options of one query, as they bear on placement.
pub struct Placer<'a>(pub &'a GpuOptions);

impl Placer<'_> {
    pub fn settings(&self) -> Settings {
        let GpuOptions { placement, memory_limit, pinned_limit, ref devices, chunk_rows } = *self.0;
        let device = devices.iter().flatten().next().copied().unwrap_or(0);
        Settings {
            resources: Resources { device, memory_limit, pinned_limit },
            chunk_rows: (chunk_rows > 0).then_some(chunk_rows),
            required: placement == Placement::Require,
        }
    }

    /// Why work on `input`, of which `fetch` rows are wanted, should stay on the CPU. The driver
    /// is asked last, since starting it takes longer than a small query.
    pub fn objection(
        &self,
        input: &dyn ExecutionPlan,
        fetch: Option<usize>,
    ) -> Result<Option<Error>> {
        let reason = |text: String| Ok(Some(Error::Unsupported(text)));
        if input.properties().boundedness.is_unbounded() {
            return reason("its input never ends".to_string());
        }
        if self.0.placement == Placement::Auto {
            let statistics = StatisticsContext::new().compute(input, &StatisticsArgs::new())?;
            match statistics.num_rows.get_value() {
                None => return reason("the size of its input is unknown".to_string()),
                Some(&rows) if rows < FEWEST_ROWS => {
                    return reason(format!("about {rows} rows are too few for the GPU"));
                }
                Some(_) => {}
            }
            if let Some(fetch) = fetch.filter(|fetch| *fetch < SMALLEST_FETCH) {
                return reason(format!(
                    "the CPU finds the first {fetch} rows as fast as it reads them"
                ));
            }
        }
        let mut devices = self.0.devices.as_deref().unwrap_or(&[0]).iter();
        Ok(devices.try_for_each(|device| device::probe(*device).map(drop)).err())
    }

    /// Leaves `plan` on the CPU with a note of the reason, or refuses to if the GPU is required.
    pub fn leave_on_cpu(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        reason: &Error,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if self.0.placement == Placement::Require {
            return Err(refusal(plan.name(), reason));
        }
        if let Error::NoGpu(_) = reason {
            static SAID: Once = Once::new();
            SAID.call_once(|| log::warn!("{reason}; queries run on the CPU"));
        }
        Ok(Arc::new(OnCpuExec { input: plan, reason: reason.to_string() }))
    }
}
