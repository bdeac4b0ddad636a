//! Costs on the same starts: their means, and the errors that come from the sampling of those starts.

use odegym_envs::statistics::{Moments, mean};

use crate::statistics::student_factor;

/// Costs are skewed, so the error of a mean over `n` starts is enlarged by this over `n`.
const SKEW_ALLOWANCE: f64 = 8.0;

/// A cost for each start. Where only some were worth the work, the others are predicted.
#[derive(Clone, Debug)]
pub struct Series {
    /// The costs.
    pub values: Vec<f64>,
    /// The standard error of their mean that comes from the prediction.
    own_error: f64,
    /// That which comes from the errors of the series that it was predicted from, each under its number.
    inherited: [f64; 2],
}

fn enlarged(error: f64, samples: usize, freedom: usize) -> f64 {
    error * student_factor(freedom.max(1)) * (1.0 + SKEW_ALLOWANCE / samples as f64)
}

impl Series {
    /// Costs that are all known.
    pub fn whole(values: Vec<f64>) -> Self {
        Self { values, own_error: 0.0, inherited: [0.0; 2] }
    }

    /// The least of some `series` of one length, on each start.
    pub fn envelope(series: impl IntoIterator<Item = Vec<f64>>) -> Option<Self> {
        let least = |ours: Vec<f64>, theirs: Vec<f64>| ours.into_iter().zip(theirs).map(|(a, b)| a.min(b)).collect();
        series.into_iter().reduce(least).map(Self::whole)
    }

    /// The mean of some `series` of one length, on each start.
    pub fn average(series: &[Self]) -> Option<Self> {
        let of = |part: &dyn Fn(&Self) -> f64| series.iter().map(part).sum::<f64>() / series.len() as f64;
        let values = (0..series.first()?.values.len()).map(|start| of(&|one| one.values[start])).collect();
        Some(Self {
            values,
            own_error: of(&|one| one.own_error),
            inherited: [0, 1].map(|source| of(&|one| one.inherited[source])),
        })
    }

    /// The costs that are `known` on some of the first starts, carried over to all of a `companion`'s by the straight line
    /// that best fits their pairs. `None` if too few are known.
    pub fn completed(known: &[Option<f64>], companion: &Self) -> Option<Self> {
        let (theirs, ours): (Vec<f64>, Vec<f64>) =
            companion.values.iter().zip(known).filter_map(|(theirs, ours)| Some((theirs, (*ours)?))).unzip();
        let count = ours.len();
        if count == companion.values.len() {
            return Some(Self::whole(ours));
        }
        let (freedom, [our_mean, their_mean]) =
            (count.checked_sub(2).filter(|&freedom| freedom > 0)?, [mean(&ours), mean(&theirs)]);
        let centred = || ours.iter().zip(&theirs).map(|(ours, theirs)| (ours - our_mean, theirs - their_mean));
        let spread: f64 = centred().map(|(_, theirs)| theirs * theirs).sum();
        let variance = |slope: f64, leverage: f64| {
            let residuals: f64 = centred().map(|(ours, theirs)| (ours - slope * theirs).powi(2)).sum();
            (slope, residuals / freedom as f64 * (1.0 / count as f64 + leverage))
        };
        let fitted = centred().map(|(ours, theirs)| ours * theirs).sum::<f64>() / spread;
        let (line, flat) = (variance(fitted, (companion.mean() - their_mean).powi(2) / spread), variance(0.0, 0.0));
        // A companion that says nothing of these costs, or runs wild on other starts, is of no use.
        let (slope, variance) = if line.1 < flat.1 { line } else { flat };
        let value = |(start, theirs): (usize, &f64)| {
            known.get(start).copied().flatten().unwrap_or(our_mean + slope * (theirs - their_mean))
        };
        Some(Self {
            values: companion.values.iter().enumerate().map(value).collect(),
            own_error: enlarged(variance.sqrt(), count, freedom),
            inherited: companion.inherited.map(|error| slope * error),
        })
    }

    /// This series as the source of this `number`, 0 or 1. Its error then cancels against those that are predicted from it.
    pub fn into_source(mut self, number: usize) -> Self {
        self.inherited[number] += std::mem::take(&mut self.own_error);
        self
    }

    /// Keeps each cost on one side of `bound`'s: `f64::min` for below.
    pub fn bound(&mut self, bound: &Self, side: fn(f64, f64) -> f64) {
        self.values.iter_mut().zip(&bound.values).for_each(|(value, &bound)| *value = side(*value, bound));
    }

    /// The mean cost.
    pub fn mean(&self) -> f64 {
        mean(&self.values)
    }

    /// The standard error of a weighted sum of means, as an estimate for all the starts that there could be.
    pub fn error_of(terms: &[(f64, &Self)]) -> f64 {
        let (sum, count) = (
            |part: &dyn Fn(&Self) -> f64| terms.iter().map(|(weight, series)| weight * part(series)).sum::<f64>(),
            terms[0].1.values.len(),
        );
        if count == 1 {
            return 0.0;
        }
        let sums: Vec<f64> = (0..count).map(|start| sum(&|series| series.values[start])).collect();
        let sampling = enlarged(Moments::of(&sums).deviation() / ((count - 1) as f64).sqrt(), count, count - 1);
        let inherited = [0, 1].map(|source| sum(&|series| series.inherited[source]));
        terms.iter().map(|(weight, series)| weight * series.own_error).chain(inherited).fold(sampling, f64::hypot)
    }
}
