//! Uncertain parameters, disturbances and noise, against the moments of their distributions.

use std::sync::Arc;

use ndarray::Array2;
use odegym_envs::env::{BatchEnv, Env, ProblemBatch, ProblemEnv, episode_seed};
use odegym_envs::problem::Problem;

use crate::common::problem;

/// Each state adds up one quantity, and each interval has length 1.
const FILE: &str = r#"horizon = 3
steps = 3
parameters = { gain = 2, wind = 1 }
states = { a = { start = "gain", rate = "gain" }, b = { start = 0, rate = "wind" }, c = { start = 0, rate = "u" }, d = { start = 5, rate = 0 } }
controls.u = { min = -10, max = 10 }
objective = { goal = "minimize", running = "u" }

[uncertainty]
parameters.gain = [1, 4]
disturbances.wind = { size = 0.5, time = 2 }
actuators.u = 0.3
sensors.d = "0.04 * d"
"#;
const ENVS: usize = 20_000;

/// The observations before each step and after the last, with one column for each environment.
fn observations(problem: &Arc<Problem>, envs: usize, seed: u64, action: f64) -> Vec<Array2<f64>> {
    let mut batch = ProblemBatch::new(problem.clone(), envs);
    let first = batch.reset(seed).measured.clone();
    let later =
        (0..3).map(|_| batch.step(Array2::from_elem((1, envs), action).view()).unwrap().reached.measured.clone());
    std::iter::once(first).chain(later).collect()
}

#[test]
fn each_source_has_its_mean_spread_and_memory() {
    let seen = observations(&problem(FILE), ENVS, 0, 1.0);
    assert!(seen[0].row(0).std(0.0) > 0.8, "a start takes the drawn value");
    for (row, mean, scale, correlation) in
        [(0, 2.5, 0.75_f64.sqrt(), 1.0), (1, 1.0, 0.5, (-0.5_f64).exp()), (2, 1.0, 0.3, 0.0), (3, 5.0, 0.2, 0.0)]
    {
        let in_interval = |step: usize| {
            if row == 3 { seen[step].row(3).to_owned() } else { &seen[step + 1].row(row) - &seen[step].row(row) }
        };
        let [first, second] = [0, 1].map(|step| (in_interval(step) - mean) / scale);
        for standard in [&first, &second] {
            assert!(standard.mean().unwrap().abs() < 0.03 && (standard.std(0.0) - 1.0).abs() < 0.03, "row {row}");
        }
        assert!((first.dot(&second) / ENVS as f64 - correlation).abs() < 0.03, "row {row}");
    }
}

#[test]
fn a_noisy_actuator_stays_within_its_bounds() {
    let applied = observations(&problem(FILE), 1000, 0, 10.0)[1].row(2).to_owned();
    let at_bound = applied.iter().filter(|&&value| (value - 10.0).abs() < 1e-9).count();
    assert!(applied.iter().all(|&value| value < 10.0 + 1e-9) && (400..600).contains(&at_bound));
}

#[test]
fn equal_seeds_give_equal_episodes_alone_and_in_a_batch() {
    let problem = problem(FILE);
    let batch = observations(&problem, 200, 7, 1.0);
    assert_eq!(batch, observations(&problem, 200, 7, 1.0));
    let other = observations(&problem, 200, 8, 1.0);
    assert!(batch[3].slice(ndarray::s![..4, ..]).iter().zip(&other[3]).all(|(ours, theirs)| ours != theirs));
    let mut env = ProblemEnv::new(problem);
    assert_eq!(env.reset(episode_seed(7, 150, 0)), batch[0].column(150));
    (1..4).for_each(|step| assert_eq!(env.step(&[1.0]).unwrap().observation, batch[step].column(150)));
}

#[test]
fn one_source_does_not_change_the_draws_of_another() {
    let [all, fewer] =
        [FILE, &FILE.replace("parameters.gain = [1, 4]", "")].map(|text| observations(&problem(text), 8, 0, 1.0));
    assert!((&all[3].row(1) - &fewer[3].row(1)).iter().all(|difference| difference.abs() < 1e-12));
}

#[test]
fn the_nominal_problem_is_the_file_without_its_uncertainty() {
    let (nominal, plain) = (problem(FILE).nominal(), problem(FILE.split("[uncertainty]").next().unwrap()));
    assert_eq!((nominal.equations(), nominal.is_random()), (plain.equations(), false));
}

#[test]
fn only_what_exists_can_vary() {
    for (right, wrong, cause) in [
        ("parameters.gain = [", "parameters.gian = [", "did you mean `gain`"),
        ("[1, 4]", "3", "`[low, high]`"),
        ("sensors.d", "sensors.u", "`u` is not a measurement"),
        ("\"0.04 * d\"", "\"u\"", "without controls"),
        ("actuators.u", "actuators.a", "`a` is not a control"),
        (", time = 2", "", "needs `time`"),
    ] {
        let message = Problem::parse("file", &FILE.replace(right, wrong)).unwrap_err().to_string();
        assert!(message.contains(cause), "{wrong}: {message}");
    }
}

#[test]
fn a_batch_for_learning_ends_only_the_episode_that_blows_up() {
    let problem = problem(
        "horizon = 4\nsteps = 2\nstates.x = { start = 1, rate = 'u * x^2' }\ncontrols.u = { min = -1, max = 1 }\n\
         objective = { goal = 'minimize', final = 'x' }",
    );
    let actions = ndarray::array![[-1.0, 1.0, 0.0]];
    let mut batches = [ProblemBatch::new, ProblemBatch::for_learning].map(|make| make(problem.clone(), 3));
    batches.iter_mut().for_each(|batch| _ = batch.reset(0));
    assert!(batches[0].step(actions.view()).is_err());
    let step = batches[1].step(actions.view()).unwrap();
    assert!(step.terminated == [false, true, false] && step.rewards[1] < 0.0);
    assert!((step.next.measured[[0, 0]] - 1.0 / 3.0).abs() < 1e-5 && step.next.measured[[0, 1]] == 1.0);
}
