//! Estimators across training seeds. Each run counts once, however many episodes its score is a mean over.
//!
//! A *stratum* is one problem's values, one for each seed. The error from the sampling of starts, which all its seeds share, comes
//! from [`crate::paired`].

use odegym_envs::random::Stream;
use odegym_envs::statistics::{mean, quantile, sorted};
use rand::RngExt;
use rand_distr::StandardNormal;

/// With fewer seeds than this in any stratum, a bootstrap interval would be far too narrow, and none is given.
pub const MIN_SEEDS: usize = 5;
const RESAMPLES: usize = 2000;

/// The mean of all the values, without the lowest and the highest quarter.
pub fn interquartile_mean(strata: &[Vec<f64>]) -> f64 {
    let values = sorted(strata.iter().flatten().copied());
    mean(&values[values.len() / 4..values.len() - values.len() / 4])
}

/// The chance that a run of `ours` scores higher than a run of `theirs` on the same problem, ties counting half.
pub fn probability_of_improvement(ours: &[Vec<f64>], theirs: &[Vec<f64>]) -> f64 {
    let on_problem = |(ours, theirs): (&Vec<f64>, &Vec<f64>)| {
        let theirs = sorted(theirs.iter().copied());
        let halves = ours
            .iter()
            .map(|our| theirs.partition_point(|their| their < our) + theirs.partition_point(|their| their <= our));
        halves.sum::<usize>() as f64 / (2 * ours.len() * theirs.len()) as f64
    };
    mean(&ours.iter().zip(theirs).map(on_problem).collect::<Vec<_>>())
}

/// For each threshold, the fraction of runs that score above it. Every problem counts equally.
pub fn performance_profile(strata: &[Vec<f64>], thresholds: &[f64]) -> Vec<f64> {
    let strata: Vec<Vec<f64>> = strata.iter().map(|scores| sorted(scores.iter().copied())).collect();
    let above = |scores: &Vec<f64>, threshold: f64| {
        1.0 - scores.partition_point(|&score| score <= threshold) as f64 / scores.len() as f64
    };
    thresholds
        .iter()
        .map(|&threshold| strata.iter().map(|scores| above(scores, threshold)).sum::<f64>() / strata.len() as f64)
        .collect()
}

/// A statistic, and its 95% interval if there are enough seeds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The statistic of the values themselves.
    pub value: f64,
    /// It covers the seeds and the starts.
    pub interval: Option<[f64; 2]>,
    /// Where there is none: the 95% margin for the starts alone.
    pub margin: f64,
}

impl Estimate {
    /// With its interval cut to the values that the statistic can take.
    pub fn within(self, least: f64, most: f64) -> Self {
        Self { interval: self.interval.map(|ends| ends.map(|end| end.clamp(least, most))), ..self }
    }
}

/// One problem's values.
#[derive(Clone, Debug, PartialEq)]
pub struct Stratum {
    /// One for each seed.
    pub values: Vec<f64>,
    /// The standard error that they share, from having the same random starts.
    pub error: f64,
}

impl From<Vec<f64>> for Stratum {
    fn from(values: Vec<f64>) -> Self {
        Self { values, error: 0.0 }
    }
}

/// The normal distribution's 97.5% quantile.
pub const NORMAL_QUANTILE: f64 = 1.959_963_985;

/// How many times further out that quantile lies in Student's distribution, by the Cornish–Fisher expansion.
pub fn student_factor(freedom: usize) -> f64 {
    let square = NORMAL_QUANTILE.powi(2);
    let terms = [
        (square + 1.0) / 4.0,
        ((5.0 * square + 16.0) * square + 3.0) / 96.0,
        (((3.0 * square + 19.0) * square + 17.0) * square - 15.0) / 384.0,
        ((((79.0 * square + 776.0) * square + 1482.0) * square - 1920.0) * square - 945.0) / 92160.0,
    ];
    1.0 + terms.iter().rev().fold(0.0, |sum, term| (sum + term) / freedom as f64)
}

/// Estimates each entry of `statistic` by a bootstrap of every stratum's seeds, each resample shifted by a draw of their shared
/// error. The resamples are always the same.
///
/// With few seeds the percentile interval is too narrow, so each of its arms is stretched as Student's t would stretch it.
pub fn estimate_each(strata: &[Stratum], statistic: impl Fn(&[Vec<f64>]) -> Vec<f64>) -> Vec<Estimate> {
    let mut resampled: Vec<Vec<f64>> = strata.iter().map(|stratum| stratum.values.clone()).collect();
    let (values, seeds) = (statistic(&resampled), resampled.iter().map(Vec::len).min().unwrap_or(0));
    let enough = seeds >= MIN_SEEDS;
    // An interquartile mean learns its spread from the middle seeds alone.
    let stretch =
        if enough { student_factor(seeds - seeds / 4 - 1) * (seeds as f64 / (seeds - 1) as f64).sqrt() } else { 1.0 };
    let mut generator = Stream::Bootstrap.generator(&[]);
    let mut resample = || {
        for (new, Stratum { values, error }) in resampled.iter_mut().zip(strata) {
            let shift = error / stretch * generator.sample::<f64, _>(StandardNormal);
            for (index, slot) in new.iter_mut().enumerate() {
                *slot = values[if enough { generator.random_range(0..values.len()) } else { index }] + shift;
            }
        }
        statistic(&resampled)
    };
    let count = if enough || strata.iter().any(|stratum| stratum.error > 0.0) { RESAMPLES } else { 1 };
    let resamples: Vec<Vec<f64>> = (0..count).map(|_| resample()).collect();
    let of_entry = |(entry, value): (usize, f64)| {
        let ends = [0.025, 0.975].map(|fraction| quantile(resamples.iter().map(|resample| resample[entry]), fraction));
        let [low, high] = ends.map(|end| if value.is_finite() { value + stretch * (end - value) } else { end });
        Estimate {
            value,
            interval: enough.then_some([low, high]),
            margin: if enough || !value.is_finite() { 0.0 } else { (high - low) / 2.0 },
        }
    };
    values.into_iter().enumerate().map(of_entry).collect()
}

/// [`estimate_each`] for a single number.
pub fn estimate(strata: &[Stratum], statistic: impl Fn(&[Vec<f64>]) -> f64) -> Estimate {
    estimate_each(strata, |strata| vec![statistic(strata)])[0]
}
