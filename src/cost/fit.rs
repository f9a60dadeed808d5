//! Finds the unit costs with which the model best explains measured runs.

use std::sync::Arc;

use super::{Machine, Pace, Profile, Workload};

/// How hard a unit cost is pulled toward its default. This settles units that no sample separates.
const PRIOR_WEIGHT: f64 = 0.1;

/// A workload that has run in a warm process.
#[derive(Clone, Debug)]
pub enum Sample {
    Gpu { workload: Workload, pace: Pace, stages: [f64; 3] },
    Cpu { workload: Workload, seconds: f64 },
}

impl Sample {
    /// The predicted time divided by the measured time.
    pub fn ratio(&self, machine: &Machine) -> f64 {
        match self {
            Sample::Gpu { workload, pace, stages } => {
                machine.stages(workload, pace).iter().sum::<f64>() / stages.iter().sum::<f64>()
            }
            Sample::Cpu { workload, seconds } => machine.on_cpu(workload) / seconds,
        }
    }

    /// The error of the total time plus each stage's weighted error, which tells the units apart.
    fn misfit(&self, machine: &Machine) -> f64 {
        let Sample::Gpu { workload, pace, stages } = self else {
            return penalty(self.ratio(machine));
        };
        let predicted = machine.stages(workload, pace);
        let [sum, measured] = [predicted, *stages].map(|stages| stages.iter().sum::<f64>());
        let by_stage = predicted.iter().zip(stages).map(|(own, of)| own * penalty(own / of));
        penalty(sum / measured) + by_stage.sum::<f64>() / sum
    }
}

/// The penalty is quadratic for small errors, but only linear for those of a disturbed run.
fn penalty(ratio: f64) -> f64 {
    ratio.ln().hypot(0.05)
}

/// Returns the machine's profile with its unit costs fitted to `samples`. Each unit in turn is
/// scaled while that helps, by ever smaller factors: the model has maxima and roundings, and so no
/// gradient to follow.
pub fn fit(machine: &Machine, samples: &[Sample]) -> Profile {
    let mut prior = machine.profile.units.clone();
    let prior = prior.each();
    let loss = |profile: &mut Profile| {
        let machine = Machine { profile: Arc::new(profile.clone()), ..machine.warm() };
        let units = profile.units.each().into_iter().zip(&prior);
        let drift: f64 = units.map(|(unit, prior)| (*unit / **prior).ln().powi(2)).sum();
        samples.iter().map(|sample| sample.misfit(&machine)).sum::<f64>() + PRIOR_WEIGHT * drift
    };
    let mut best = Profile::clone(&machine.profile);
    let mut least = loss(&mut best);
    for step in [1.5, 1.2, 1.08, 1.03] {
        loop {
            let before = least;
            for (unit, factor) in
                (0..prior.len()).flat_map(|unit| [(unit, step), (unit, 1.0 / step)])
            {
                let mut trial = best.clone();
                *trial.units.each()[unit] *= factor;
                let loss = loss(&mut trial);
                if loss < least {
                    (best, least) = (trial, loss);
                }
            }
            if least >= 0.9999 * before {
                break;
            }
        }
    }
    best
}
