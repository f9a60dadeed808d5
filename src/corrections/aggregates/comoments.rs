//! The statistics of pairs: the correlation, the covariances and the regressions. `Comoments` in
//! `kernels/folds.cuh` and `statistic_of` in `kernels/aggregate.cu` do the same on the GPU.

use crate::device::kernels::Bivariate;

/// What DataFusion's aggregate of this name computes, if it is a statistic of pairs.
pub fn bivariate_named(name: &str) -> Option<Bivariate> {
    Some(match name {
        "corr" => Bivariate::Correlation,
        "covar_samp" => Bivariate::SampleCovariance,
        "covar_pop" => Bivariate::PopulationCovariance,
        "regr_slope" => Bivariate::Slope,
        "regr_intercept" => Bivariate::Intercept,
        "regr_r2" => Bivariate::RSquared,
        "regr_avgx" => Bivariate::MeanX,
        "regr_avgy" => Bivariate::MeanY,
        "regr_sxx" => Bivariate::SumXX,
        "regr_syy" => Bivariate::SumYY,
        "regr_sxy" => Bivariate::SumXY,
        _ => return None,
    })
}

/// The means of some pairs, and the sums of the products of their deviations from those means.
#[derive(Clone, Copy, Debug, Default)]
pub struct Comoments {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Comoments {
    /// The names of its numbers, in the order of [`Self::numbers`].
    pub const NAMES: [&str; 6] = ["count", "x", "y", "xx", "yy", "xy"];

    pub fn of(x: f64, y: f64) -> Comoments {
        let [dx, dy] = [x, y].map(|value| if value.is_finite() { 0.0 } else { f64::NAN });
        Comoments { count: 1.0, x, y, xx: dx, yy: dy, xy: dx + dy }
    }

    pub fn from_numbers([count, x, y, xx, yy, xy]: [f64; 6]) -> Comoments {
        Comoments { count, x, y, xx, yy, xy }
    }

    pub fn numbers(self) -> [f64; 6] {
        [self.count, self.x, self.y, self.xx, self.yy, self.xy]
    }

    /// The update of Chan, Golub and LeVeque, under which equal values have a variance of exactly 0.
    pub fn merged(self, other: Comoments) -> Comoments {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, dx, dy) = (self.count + other.count, other.x - self.x, other.y - self.y);
        let share = other.count / count;
        let weight = self.count * share;
        Comoments {
            count,
            x: mean_between(self.x, other.x, share),
            y: mean_between(self.y, other.y, share),
            xx: self.xx + other.xx + dx * dx * weight,
            yy: self.yy + other.yy + dy * dy * weight,
            xy: self.xy + other.xy + dx * dy * weight,
        }
    }

    pub fn statistic(self, function: Bivariate) -> Option<f64> {
        let Comoments { count, x, y, xx, yy, xy } = self;
        let slope = (count > 1.0 && xx != 0.0).then(|| xy / xx);
        match function {
            _ if count == 0.0 => None,
            // As in DataFusion, a NaN in only one of the two arguments gives a null.
            Bivariate::Correlation => (xx != 0.0 && yy != 0.0 && xx.is_nan() == yy.is_nan())
                .then(|| within_one(xy / xx.sqrt() / yy.sqrt())),
            Bivariate::SampleCovariance => (count > 1.0).then(|| xy / (count - 1.0)),
            Bivariate::PopulationCovariance => Some(xy / count),
            Bivariate::Slope => slope,
            Bivariate::Intercept => slope.map(|slope| y - slope * x),
            Bivariate::RSquared => {
                slope.filter(|_| yy != 0.0).map(|slope| within_one(slope * xy / yy))
            }
            Bivariate::MeanX => Some(x),
            Bivariate::MeanY => Some(y),
            Bivariate::SumXX => Some(xx),
            Bivariate::SumYY => Some(yy),
            Bivariate::SumXY => Some(xy),
        }
    }
}

/// Rounding can carry a correlation past its bounds. A NaN stays one.
fn within_one(value: f64) -> f64 {
    value.clamp(-1.0, 1.0)
}

/// Equal means stay exactly as they are, and an infinite one stays infinite in either order.
fn mean_between(a: f64, b: f64, share: f64) -> f64 {
    let gap = b - a;
    if gap.is_finite() { a + gap * share } else { a * (1.0 - share) + b * share }
}
