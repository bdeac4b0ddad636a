//! The estimators, against values from rliable 1.2, SciPy and NumPy on the same scores, and their coverage by simulation.

use odegym_envs::random::{Generator, Stream};
use odegym_envs::statistics::{mean, quantile};
use odegym_experiments::paired::Series;
use odegym_experiments::statistics::{
    Estimate, NORMAL_QUANTILE, Stratum, estimate, estimate_each, interquartile_mean, performance_profile,
    probability_of_improvement, student_factor,
};
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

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

fn strata(values: &[Vec<f64>]) -> Vec<Stratum> {
    values.iter().cloned().map(Stratum::from).collect()
}

#[test]
fn intervals_are_the_bootstrap_s_with_their_arms_stretched() {
    let [x, y] = scores();
    assert_near([3, 7, 30].map(|freedom| NORMAL_QUANTILE * student_factor(freedom)), &[3.1824, 2.3646, 2.0423], 5e-3);
    let stretch = 2.3646 / 1.96 * (10.0_f64 / 9.0).sqrt();
    let unstretched = |Estimate { value, interval, .. }| interval.unwrap().map(|end| value + (end - value) / stretch);
    assert_near(unstretched(estimate(&strata(&x), interquartile_mean)), &[0.25, 0.485], 0.01);
    let chance = estimate(&strata(&[x.clone(), y].concat()), |both| probability_of_improvement(&both[..3], &both[3..]));
    assert_near(unstretched(chance), &[0.3267, 0.625], 0.015);
    let fractions = estimate_each(&strata(&x), |scores| performance_profile(scores, &[0.11, 0.5, 0.75]));
    assert_near(fractions.into_iter().flat_map(unstretched), &[0.6333, 0.9333, 0.1333, 0.4667, 0.0, 0.2], 0.04);
}

#[test]
fn few_seeds_get_no_interval_and_lost_runs_rank_last() {
    assert_eq!(estimate(&strata(&[vec![1.0; 9], vec![1.0; 4]]), interquartile_mean).interval, None);
    let with_losses = |count: usize| {
        estimate(&[[vec![1.0; 8 - count], vec![f64::INFINITY; count]].concat().into()], interquartile_mean)
    };
    assert_eq!(
        (with_losses(2).value, with_losses(2).interval, with_losses(3).value),
        (1.0, Some([1.0, f64::INFINITY]), f64::INFINITY)
    );
}

/// The map from a standard normal draw.
type Shape = fn(f64) -> f64;

const SHAPES: [(&str, Shape); 3] = [("normal", |z| z), ("log-normal", f64::exp), ("chi-squared", |z| z * z)];
const TRIALS: u64 = 2000;

fn draws(shape: Shape, count: usize, generator: &mut Generator) -> Vec<f64> {
    (0..count).map(|_| shape(generator.sample(StandardNormal))).collect()
}

/// Checks that at least 93% of the intervals that `trial` makes hold `truth`, and that they do not always.
fn assert_covers(case: &str, truth: f64, trial: impl Fn(&mut Generator) -> [f64; 2] + Sync) {
    let covers = |&number: &u64| matches!(trial(&mut Stream::Probe.generator(&[number])), [low, high] if (low..=high).contains(&truth));
    let coverage = (0..TRIALS).into_par_iter().filter(covers).count() as f64 / TRIALS as f64;
    println!("{case}: {:.1}%", 100.0 * coverage);
    assert!((0.93..1.0).contains(&coverage), "{case}: {coverage}");
}

/// The mean and the interquartile mean of a distribution.
fn centres(shape: Shape) -> [f64; 2] {
    let many = draws(shape, 2_000_000, &mut Stream::Agent.generator(&[]));
    [mean(&many), interquartile_mean(&[many])]
}

#[test]
fn intervals_cover_the_sampling_of_seeds() {
    for (name, shape) in SHAPES {
        let [_, truth] = centres(shape);
        for seeds in [5, 6, 7, 8, 10, 20] {
            assert_covers(&format!("{seeds} {name} seeds"), truth, |generator| {
                estimate(&[draws(shape, seeds, generator).into()], interquartile_mean).interval.unwrap()
            });
        }
    }
}

#[test]
fn intervals_cover_the_sampling_of_starts_too() {
    for (name, shape) in SHAPES {
        let [of_starts, of_seeds] = centres(shape);
        // The seeds matter far less than the starts, and then about as much.
        for spread in [0.01, 0.2] {
            assert_covers(
                &format!("5 seeds of spread {spread} on 256 {name} starts"),
                of_starts + spread * of_seeds,
                |generator| {
                    let starts = Series::whole(draws(shape, 256, generator));
                    let values = draws(shape, 5, generator).iter().map(|seed| starts.mean() + spread * seed).collect();
                    estimate(&[Stratum { values, error: Series::error_of(&[(1.0, &starts)]) }], interquartile_mean)
                        .interval
                        .unwrap()
                },
            );
        }
    }
}

#[test]
fn an_estimate_from_sixteen_pairs_carries_its_error() {
    for (name, shape) in SHAPES {
        let [truth, _] = centres(shape);
        assert_covers(&format!("16 {name} differences"), truth, |generator| {
            // The optimum is better than a policy by a random amount on each start, and is known on the first few.
            let policy = Series::whole(draws(|z| 100.0 + 10.0 * z, 256, generator));
            let known: Vec<_> =
                policy.values.iter().zip(draws(shape, 16, generator)).map(|(cost, lead)| Some(cost - lead)).collect();
            let optimum = Series::completed(&known, &policy).unwrap();
            let error = Series::error_of(&[(1.0, &policy), (-1.0, &optimum)]);
            [-1.0, 1.0].map(|side| policy.mean() - optimum.mean() + side * NORMAL_QUANTILE * error)
        });
    }
}
