//! Whether work that the GPU supports should run there.

use std::sync::{Arc, Once};

use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlanProperties;

use super::regions::reading_below;
use super::size::Size;
use super::{GpuOptions, Placement, Plan};
use crate::cost::{Estimate, Kind, Machine, Step, Workload};
use crate::device::{self, CachePolicy, Resources};
use crate::error::Error;
use crate::operators::{Decision, OnCpuExec, Settings, note_loss, note_lost_speedup, refusal};

/// The most that an operator buffers on the host before it knows where it will run.
const LONGEST_TRIAL_BYTES: f64 = (1 << 30) as f64;

/// The options of one query, as they bear on placement.
pub struct Placer<'a> {
    pub options: &'a GpuOptions,
    pub config: &'a ConfigOptions,
}

#[derive(Clone)]
pub enum Choice {
    Gpu(Settings),
    /// `outrun` is the work, if the GPU could do it but the CPU is faster.
    Cpu {
        reason: String,
        outrun: Option<Workload>,
    },
}

impl Placer<'_> {
    pub fn is_auto(&self) -> bool {
        self.options.placement == Placement::Auto
    }

    /// The workload of `step` over so many `rows`, in the middle of a region and over all partitions.
    pub fn within_region(&self, step: Step, rows: f64) -> Workload {
        let partitions = self.config.execution.target_partitions as f64;
        Workload {
            sources: partitions,
            partitions,
            starts_on_device: true,
            ends_on_device: true,
            ..Workload::of(vec![step], rows)
        }
    }

    /// The settings for an operator of whose input nothing is known.
    pub fn settings(&self) -> Settings {
        let GpuOptions { memory_limit, pinned_limit, chunk_rows, .. } = *self.options;
        let listed = self.listed_devices();
        let device = listed.map_or_else(device::preferred, |listed| listed[0]);
        let any_device = listed.is_none();
        Settings {
            resources: Resources { device, any_device, memory_limit, pinned_limit, name: "" },
            devices: listed.map(Arc::from),
            spreads: self.options.devices.is_some() && !self.is_auto(),
            chunk_rows: (chunk_rows > 0).then_some(chunk_rows),
            cache: CachePolicy::starting_now(self.options.cache_limit),
            required: self.options.placement == Placement::Require,
            profile: self.options.profile.as_deref().map(Arc::from),
            expected_rows: 0,
            decision: None,
        }
    }

    fn listed_devices(&self) -> Option<&[usize]> {
        self.options.devices.as_deref().map(|listed| if listed.is_empty() { &[0] } else { listed })
    }

    /// Why no work on `input` can run on the GPU. This starts the driver.
    pub fn objection(&self, input: &Plan) -> Option<Error> {
        if input.boundedness().is_unbounded() {
            return Some(Error::Unsupported("its input never ends".to_string()));
        }
        match self.listed_devices() {
            Some(listed) => listed.iter().find_map(|device| device::probe(*device).err()),
            None => device::on_any(device::probe).err(),
        }
    }

    /// Where a chain of `steps` runs over `input`, of which each of so many `sinks` takes a share.
    pub fn judge(&self, steps: Vec<Step>, input: &Plan, sinks: usize) -> Result<Choice> {
        let size = Size::of(input)?.shared_by(sinks);
        let workload = Workload {
            batch_rows: self.config.execution.batch_size.get() as f64,
            sources: (input.output_partitioning().partition_count() / sinks).max(1) as f64,
            partitions: self.config.execution.target_partitions as f64,
            reading: if self.is_auto() { reading_below(input, &self.settings())? } else { None },
            ..Workload::of(steps, size.estimate.or(size.most).unwrap_or(0) as f64)
        };
        let settings = Settings { expected_rows: workload.rows as usize, ..self.settings() };
        self.settle(input, || {
            if !self.is_auto() || input.boundedness().is_unbounded() {
                return Ok(Choice::Gpu(settings.clone()));
            }
            let machine = settings.machine()?.alone().shared_by(sinks as f64);
            Ok(weigh(&machine, &workload, size, settings.clone()))
        })
    }

    /// Where work runs that has this `estimate` and no trial, and whose top operator is `root`.
    pub fn judge_whole(
        &self,
        estimate: impl Fn(&Machine) -> Estimate,
        root: &Plan,
    ) -> Result<Choice> {
        self.settle(root, || {
            let machine = self.settings().machine()?.alone();
            let (warm, estimate) = (|| estimate(&machine.warm()), estimate(&machine));
            if estimate.favours_gpu() {
                return Ok(Choice::Gpu(Settings {
                    decision: Some(Decision::Gpu(estimate)),
                    ..self.settings()
                }));
            }
            note_loss(&self.settings(), warm(), estimate.gpu, || 0.0);
            Ok(Choice::Cpu { reason: estimate.as_objection(&machine), outrun: None })
        })
    }

    /// The choice that `weigh` makes, unless that is a GPU and none can work on `input`. The driver starts
    /// only for work that is sure to need it, since that takes longer than a small query. The work is then
    /// weighed again, for the GPU that was found.
    fn settle(&self, input: &Plan, weigh: impl Fn() -> Result<Choice>) -> Result<Choice> {
        let was_informed = device::has_started();
        let choice = weigh()?;
        let Choice::Gpu(Settings { decision, .. }) = &choice else { return Ok(choice) };
        let is_in_doubt = matches!(decision, Some(Decision::Trial { .. } | Decision::WithScan(_)));
        if is_in_doubt && !was_informed && device::is_installed() {
            return Ok(choice);
        }
        match self.objection(input) {
            Some(reason) => Ok(self.against(&reason)),
            None if was_informed => Ok(choice),
            None => weigh(),
        }
    }

    /// Where work on `input` runs that is not weighed.
    pub fn unweighed(&self, input: &Plan) -> Choice {
        self.objection(input)
            .map_or_else(|| Choice::Gpu(self.settings()), |reason| self.against(&reason))
    }

    fn against(&self, reason: &Error) -> Choice {
        if let (Error::NoGpu(_), false) = (reason, self.options.placement == Placement::Require) {
            static SAID: Once = Once::new();
            SAID.call_once(|| log::warn!("{reason}; queries run on the CPU"));
        }
        Choice::Cpu { reason: reason.to_string(), outrun: None }
    }

    /// Leaves `plan` on the CPU with a note of the reason, or refuses to if the GPU is required.
    pub fn leave_on_cpu(
        &self,
        plan: &Plan,
        reason: String,
        outrun: Option<Workload>,
    ) -> Result<Plan> {
        if self.options.placement == Placement::Require {
            return Err(refusal(plan.name(), &Error::Unsupported(reason)));
        }
        self.note(plan, reason, outrun)
    }

    /// Leaves `plan` on the CPU with a note of the reason, under any placement.
    pub fn note(&self, plan: &Plan, reason: String, outrun: Option<Workload>) -> Result<Plan> {
        if let Some(workload) = outrun {
            note_lost_speedup(&self.settings(), &workload)?;
        }
        Ok(Arc::new(OnCpuExec { input: Arc::clone(plan), reason }))
    }
}

/// An estimate of the rows counts only where no trial could settle the matter.
fn weigh(machine: &Machine, workload: &Workload, size: Size, settings: Settings) -> Choice {
    let on_gpu = |decision| Choice::Gpu(Settings { decision: Some(decision), ..settings });
    let longest_trial = LONGEST_TRIAL_BYTES / workload.steps[0].input.bytes.max(1.0);
    let most = size.most.map_or(longest_trial, |most| longest_trial.min(most as f64));
    // A trial counts only rows that a scan has left to the CPU.
    let from_host = Workload { reading: None, ..workload.clone() };
    if !size.is_exact
        && let Some(break_even) = machine.break_even(&from_host, most)
    {
        return on_gpu(Decision::Trial { break_even, chain: Arc::new(from_host) });
    }
    let workload =
        if size.estimate.is_some() { workload.clone() } else { workload.with_rows(most) };
    match machine.estimate(&workload) {
        estimate if !estimate.favours_gpu() => {
            // The first rows will tell how many groups there are.
            if let Some(chain) = with_many_groups(from_host)
                && let Some(break_even) = machine.break_even(&chain, most)
            {
                return on_gpu(Decision::Trial { break_even, chain: Arc::new(chain) });
            }
            let outrun = size.estimate.map(|_| workload);
            Choice::Cpu { reason: estimate.as_objection(machine), outrun }
        }
        estimate if !size.is_exact && workload.reading.is_some() => {
            on_gpu(Decision::WithScan(estimate))
        }
        estimate => on_gpu(Decision::Gpu(estimate)),
    }
}

/// `workload` with a group for every four rows, which favours the GPU, if it begins with a hashed GROUP BY
/// that has keys.
fn with_many_groups(mut workload: Workload) -> Option<Workload> {
    let first = &mut workload.steps[0];
    first.kept = 0.25;
    (matches!(first.kind, Kind::Aggregate { .. }) && first.keys.count > 0.0).then_some(workload)
}
