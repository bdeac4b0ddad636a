//! The estimators, against values from rliable 1.2, SciPy and NumPy on the same scores.

use odegym_envs::statistics::quantile;
use odegym_experiments::statistics::{
    estimate, estimate_each, interquartile_mean, performance_profile, probability_of_improvement,
};

/// Ten runs on each of three problems, for two agents. There are ties within and between them.
fn scores() -> [Vec<Vec<f64>>; 2] {
    let table =
        |score: fn(u8, u8) -> f64| (0..3).map(|problem| (0..10).map(|run| score(run, problem)).collect()).collect();
    [
        table(|run, problem| f64::from((run * 7 + problem * 3) % 11) / 10.0 * (0.6 + 0.2 * f64::from(problem))),
        table(|run, problem| f64::from((run * 5 + problem * 2 + 1) % 7) / 8.0),
    ]
}

fn assert_near(ours: impl IntoIterator<Item = f64>, theirs: &[f64], tolerance: f64) {
    let ours: Vec<f64> = ours.into_iter().collect();
    assert!(
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < tolerance),
        "{ours:?} and {theirs:?}"
    );
}

#[test]
fn point_estimates_are_exact() {
    let [x, y] = scores();
    assert_near(
        [interquartile_mean(&x), interquartile_mean(&[x[0][..7].to_vec()]), probability_of_improvement(&x, &y)],
        &[0.3675, 0.324, 0.48],
        1e-12,
    );
    assert_near(performance_profile(&x, &[0.11, 0.5, 0.75]), &[0.8, 0.3, 0.1], 1e-12);
    assert_near([0.025, 0.3].map(|fraction| quantile(x[1].clone(), fraction)), &[0.018, 0.216], 1e-12);
}

#[test]
fn intervals_agree_to_the_noise_of_resampling() {
    let [x, y] = scores();
    assert_near(estimate(&x, interquartile_mean).interval.unwrap(), &[0.25, 0.485], 0.01);
    let chance = estimate(&[x.clone(), y].concat(), |both| probability_of_improvement(&both[..3], &both[3..]));
    assert_near(chance.interval.unwrap(), &[0.3267, 0.625], 0.015);
    let fractions = estimate_each(&x, |scores| performance_profile(scores, &[0.11, 0.5, 0.75]));
    assert_near(
        fractions.iter().flat_map(|fraction| fraction.interval.unwrap()),
        &[0.6333, 0.9333, 0.1333, 0.4667, 0.0, 0.2],
        0.04,
    );
}

#[test]
fn few_seeds_get_no_interval_and_lost_runs_rank_last() {
    assert_eq!(estimate(&[vec![1.0; 9], vec![1.0; 4]], interquartile_mean).interval, None);
    let with_losses =
        |count: usize| estimate(&[[vec![1.0; 8 - count], vec![f64::INFINITY; count]].concat()], interquartile_mean);
    assert_eq!(
        (with_losses(2).value, with_losses(2).interval, with_losses(3).value),
        (1.0, Some([1.0, f64::INFINITY]), f64::INFINITY)
    );
}
