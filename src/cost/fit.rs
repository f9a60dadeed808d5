//! Finds the unit costs with which the model best explains measured runs.

use std::sync::Arc;

use super::{Machine, Pace, Profile, Workload};

/// How hard a unit is pulled toward its default, which decides those that no sample tells apart.
const PRIOR_WEIGHT: f64 = 0.1;

/// A workload that has run in a warm process.
#[derive(Clone, Debug)]
pub enum Sample {
    Gpu { workload: Workload, pace: Pace, stages: [f64; 3] },
    Cpu { workload: Workload, seconds: f64 },
}

impl Sample {
    /// How many times too long the prediction is.
    pub fn ratio(&self, machine: &Machine) -> f64 {
        match self {
            Sample::Gpu { workload, pace, stages } => {
                machine.stages(workload, pace).iter().sum::<f64>() / stages.iter().sum::<f64>()
            }
            Sample::Cpu { workload, seconds } => machine.on_cpu(workload) / seconds,
        }
    }

    /// Its error in all, and a part of that of each stage, which tells the units apart.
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

/// A square for small errors, but no more than linear for those of a run that was disturbed.
fn penalty(ratio: f64) -> f64 {
    ratio.ln().hypot(0.05)
}

/// The machine's profile with other units. Each in turn is scaled while that helps, by ever smaller
/// factors: the model has maxima and roundings, and so no gradient to follow.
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
