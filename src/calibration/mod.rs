//! Measures a machine for the cost model: its hardware directly, and the unit costs of sortie's
//! and DataFusion's operators by fitting the model to sample queries.

mod samples;
mod table;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::error::Result;

use self::samples::{SIZES, Sampler};
use crate::cost::{Direction, Machine, Profile, Sample, fit};
use crate::exec::{Saved, machine, measure_hardware};
use crate::tasks::blocking;

/// A profile of this machine and one of its GPUs, as `sortie calibrate` makes it. It displays as a
/// summary.
///
/// ```no_run
/// # async fn example() -> datafusion::error::Result<()> {
/// let calibration = sortie::Calibration::run(0, |step| eprintln!("{step}")).await?;
/// println!("{calibration}Saved as {}", calibration.save(None)?.display());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Calibration {
    saved: Saved,
    machine: Machine,
    samples: Vec<Sample>,
}

impl Calibration {
    /// Measures GPU number `device`, which takes a few seconds and 2 GiB of host memory, and
    /// reports each step to `progress`. The machine should be idle, and the runtime should have all
    /// cores.
    pub async fn run(device: usize, mut progress: impl FnMut(&str)) -> Result<Calibration> {
        progress("Measuring the link and the memory");
        let mut saved = blocking(move || measure_hardware(device)).await??;
        let mut sampler = Sampler::new(device);
        for rows in SIZES {
            if sampler.is_done() {
                break;
            }
            progress(&format!("Timing queries over {rows} rows"));
            sampler.run_all(rows).await?;
        }
        progress("Fitting the model");
        let mut machine =
            Machine { profile: Arc::new(saved.profile), ..machine(device, None)?.warm() };
        let samples = sampler.into_samples();
        saved.profile = fit(&machine, &samples);
        machine.profile = Arc::new(saved.profile.clone());
        Ok(Calibration { saved, machine, samples })
    }

    /// Writes the profile to `path`, for the option `gpu.profile`, and returns where it went.
    /// Without a path it goes to the user's cache folder, where every later process finds it.
    pub fn save(&self, path: Option<&Path>) -> crate::Result<PathBuf> {
        self.saved.write(path)
    }

    /// How many samples of a kind there are, and the model's median error on them in percent.
    fn error_on(&self, is_of_kind: impl Fn(&&Sample) -> bool) -> (usize, f64) {
        let samples = self.samples.iter().filter(is_of_kind);
        let mut errors: Vec<_> =
            samples.map(|sample| (sample.ratio(&self.machine) - 1.0).abs()).collect();
        errors.sort_by(f64::total_cmp);
        (errors.len(), 100.0 * errors[errors.len() / 2])
    }

    fn break_even(&self, machine: &Machine) -> String {
        let found = machine.break_even(&samples::plain_sort(machine.cores), 1e9);
        found.map_or("never".to_string(), |estimate| format!("from {} rows", estimate.rows))
    }
}

impl fmt::Display for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Profile { link, device, host, .. }, machine) = (&self.saved.profile, &self.machine);
        let rate = |bytes: f64| format!("{:.1} GB/s", bytes / 1e9);
        let way = |Direction { latency, bandwidth, slowdown }| {
            let (rate, latency) = (rate(bandwidth), latency * 1e6);
            format!("{rate} and {latency:.1} µs a copy; {slowdown:.2} times as long in duplex")
        };
        let error = |(count, percent)| format!("{percent:.0}% at the median of {count} queries");
        let is_gpu = |sample: &&Sample| matches!(sample, Sample::Gpu { .. });
        let cold = Machine { has_context: false, free_pinned_bytes: 0.0, ..machine.clone() };
        let (one, all) = (rate(host.copy_bandwidth), rate(host.total_copy_bandwidth));
        let (warm, cold) = (self.break_even(machine), self.break_even(&cold));
        let lines = [
            ("GPU", format!("{}, {} multiprocessors", self.saved.gpu, device.multiprocessors)),
            ("Device memory", rate(device.bandwidth)),
            ("Upload", way(link.up)),
            ("Download", way(link.down)),
            ("Staging", format!("{one} on one core, {all} on {}", machine.cores)),
            ("Pinning", rate(host.pin_bandwidth)),
            ("Context", format!("{:.2} s", host.context)),
            ("Error on the GPU", error(self.error_on(is_gpu))),
            ("Error on the CPU", error(self.error_on(|sample| !is_gpu(sample)))),
            ("GPU sorts integers", format!("{warm}; in a fresh process, {cold}")),
        ];
        lines.iter().try_for_each(|(label, value)| writeln!(f, "{label:20}{value}"))
    }
}
