//! The time of copies, alone and against traffic the other way (Anastasiadis et al., CoCoPeLia).

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Direction {
    /// The fixed time of each copy in a series, beyond that of its bytes.
    pub latency: f64,
    pub bandwidth: f64,
    /// How many times longer a copy takes while the other direction is busy.
    pub slowdown: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub up: Direction,
    pub down: Direction,
}

impl Direction {
    /// The time of a copy that starts beside one the other way. Both are slowed until either ends.
    pub fn against(&self, bytes: f64, opposite: &Direction, opposite_bytes: f64) -> f64 {
        let slowed = bytes / self.bandwidth * self.slowdown;
        let shared = slowed.min(opposite_bytes / opposite.bandwidth * opposite.slowdown);
        self.latency + shared + (slowed - shared) / self.slowdown
    }

    /// The time of a copy that takes turns with `neighbours` others, of which half go each way.
    pub fn among(&self, bytes: f64, opposite: &Direction, neighbours: f64) -> f64 {
        let opposed = (neighbours / 2.0).min(1.0);
        (1.0 + neighbours / 2.0) * self.against(bytes, opposite, bytes * opposed)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn opposite_copies_take_as_long_as_in_a_simulation() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let ways = [(); 2].map(|()| Direction {
                latency: 0.0,
                bandwidth: random.random_range(1.0..3.0),
                slowdown: random.random_range(1.0..2.0),
            });
            let bytes = [random.random_range(1.0..9.0), random.random_range(0.0..9.0)];
            let (mut left, mut clock, tick) = (bytes, 0.0, 1e-3);
            while left[0] > 0.0 {
                let both_run = left[1] > 0.0;
                for (left, way) in left.iter_mut().zip(&ways) {
                    *left -= tick * way.bandwidth / if both_run { way.slowdown } else { 1.0 };
                }
                clock += tick;
            }
            let predicted = ways[0].against(bytes[0], &ways[1], bytes[1]);
            assert!((predicted - clock).abs() < 3.0 * tick, "{predicted} for {clock}");
        }
    }
}
