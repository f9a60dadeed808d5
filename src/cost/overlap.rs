//! The time of a pipeline: equal chunks pass through stages that each serve one chunk at a time.

/// When the last of `chunks` leaves, if each takes `stages` and at most `in_flight` are under way.
///
/// The first takes all the stages. Each of the others follows by the slowest stage, unless it must
/// wait for the buffer of the chunk `in_flight` before it.
pub fn overlapped(stages: &[f64], chunks: f64, in_flight: usize) -> f64 {
    let (all, slowest) = (stages.iter().sum::<f64>(), stages.iter().copied().fold(0.0, f64::max));
    let (others, in_flight) = (chunks - 1.0, in_flight as f64);
    let by_buffers = (others / in_flight).floor() * all + others % in_flight * slowest;
    all + by_buffers.max(others * slowest)
}

/// The period of stages that share threads or memory with little slack between them. Each is held
/// up whenever another is late, so it is their maximum with the corners rounded.
pub fn jostled(stages: &[f64]) -> f64 {
    stages.iter().map(|stage| stage.powi(4)).sum::<f64>().powf(0.25)
}

/// The fewest chunks in flight that keep the slowest stage busy, and one more against jitter.
pub fn enough_in_flight(stages: &[f64]) -> usize {
    let slowest = stages.iter().copied().fold(0.0, f64::max);
    (stages.iter().sum::<f64>() / slowest).ceil() as usize + 1
}

/// The candidate that takes least time; of equals, the first.
pub fn fastest<T>(candidates: impl IntoIterator<Item = T>, time: impl Fn(&T) -> f64) -> T {
    let timed = candidates.into_iter().map(|candidate| (time(&candidate), candidate));
    timed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a candidate").1
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn simulate(stages: &[f64], chunks: usize, in_flight: usize) -> f64 {
        let (mut stage_free, mut left_at) = (vec![0.0; stages.len()], Vec::new());
        for chunk in 0..chunks {
            let mut clock: f64 = chunk.checked_sub(in_flight).map_or(0.0, |owner| left_at[owner]);
            for (free, length) in stage_free.iter_mut().zip(stages) {
                clock = clock.max(*free) + length;
                *free = clock;
            }
            left_at.push(clock);
        }
        left_at[chunks - 1]
    }

    #[test]
    fn a_pipeline_takes_as_long_as_in_a_simulation() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..2000 {
            let stages: Vec<f64> =
                (0..random.random_range(1..5)).map(|_| random.random()).collect();
            let (chunks, in_flight) = (random.random_range(1..40), random.random_range(1..6));
            let predicted = overlapped(&stages, chunks as f64, in_flight);
            assert!((predicted - simulate(&stages, chunks, in_flight)).abs() < 1e-9, "{stages:?}");

            let unbounded = simulate(&stages, chunks, chunks);
            assert!(simulate(&stages, chunks, enough_in_flight(&stages) - 1) < unbounded + 1e-9);
        }
    }
}
