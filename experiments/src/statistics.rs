//! Estimators across training seeds. Each run counts once, however many episodes its score is a mean over.
//!
//! A *stratum* is one problem's values, one for each seed.

use odegym_envs::random::Stream;
use odegym_envs::statistics::{mean, quantile, sorted};
use rand::RngExt;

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
    /// The percentile interval of a stratified bootstrap.
    pub interval: Option<[f64; 2]>,
}

/// Estimates each entry of `statistic`, resampling every stratum's seeds apart. The resamples are always the same.
pub fn estimate_each(strata: &[Vec<f64>], statistic: impl Fn(&[Vec<f64>]) -> Vec<f64>) -> Vec<Estimate> {
    let enough = strata.iter().all(|stratum| stratum.len() >= MIN_SEEDS);
    let (mut generator, mut resampled) = (Stream::Bootstrap.generator(&[]), strata.to_vec());
    let mut resample = || {
        for (new, old) in resampled.iter_mut().zip(strata) {
            new.fill_with(|| old[generator.random_range(0..old.len())]);
        }
        statistic(&resampled)
    };
    let resamples: Vec<Vec<f64>> = (0..if enough { RESAMPLES } else { 0 }).map(|_| resample()).collect();
    let interval = |entry: usize| {
        [0.025, 0.975].map(|fraction| quantile(resamples.iter().map(|resample| resample[entry]), fraction))
    };
    statistic(strata)
        .into_iter()
        .enumerate()
        .map(|(entry, value)| Estimate { value, interval: enough.then(|| interval(entry)) })
        .collect()
}

/// [`estimate_each`] for a single number.
pub fn estimate(strata: &[Vec<f64>], statistic: impl Fn(&[Vec<f64>]) -> f64) -> Estimate {
    estimate_each(strata, |strata| vec![statistic(strata)])[0]
}
