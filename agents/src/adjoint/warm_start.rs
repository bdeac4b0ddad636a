//! Where the rounds begin: random weights, fitted to a reference profile, then trained without constraints.

use odegym_envs::evaluation::{Score, Scorer, Work};
use odegym_envs::policy::{Interface, Profile};
use odegym_envs::problem::{Goal, Objective, Problem, Starts, random_profile};
use odegym_envs::random::{Generator, Stream};
use odegym_envs::simulator::{Accuracy, SimulationError};
use odegym_envs::task::Task;
use odegym_ocp::Oracle;
use odegym_symbolic::expr::Expr;
use rand::RngExt;

use super::minimize::{adamw, minimize};
use super::penalty::Coefficients;
use super::settings::{Optimizer, Reference};
use super::training::{Length, Training};
use crate::agent::TrainError;

/// The paper's gain for the first weights of the hidden layers.
const HIDDEN_GAIN: f64 = 5.0 / 3.0;
/// How often a draw is repeated while the dynamics fail under it.
const RETRIES: u8 = 11;
/// The fit goes through this many time windows, each longer than the last, with this many steps of AdamW in each.
const WINDOWS: usize = 5;
const STEPS_PER_WINDOW: usize = 60;
/// The reference is followed along straight lines between this many times.
const KNOTS: usize = 25;
/// How many random profiles the multi-start tries, and the most straight pieces in one.
const PROFILES: usize = 200;
const MOST_PIECES: usize = 4;

/// Draws several networks and warms each up. Returns the one whose loss is then lowest.
///
/// The first draw's objective sets the scale of `coefficients`.
pub(super) fn best_draw(training: &mut Training, coefficients: &mut Coefficients) -> Result<Vec<f64>, TrainError> {
    let mut generator = Stream::Agent.generator(&[training.seed]);
    let first = draw(training, coefficients, &mut generator)?;
    if let Some(score) = training.consider(&first) {
        coefficients.rescale(score.objective, training.problem);
    }
    let mut candidates = vec![warm_up(training, first, coefficients)?];
    for _ in 1..training.settings.draws {
        let Ok(drawn) = draw(training, coefficients, &mut generator) else { break };
        candidates.push(warm_up(training, drawn, coefficients)?);
    }
    let with_loss = |theta: Vec<f64>| {
        (training.evaluate(&theta, coefficients).map_or(f64::INFINITY, |loss| loss.cost + loss.penalty), theta)
    };
    Ok(candidates.into_iter().map(with_loss).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a first draw").1)
}

/// Random weights under which the dynamics hold up. Each attempt after the first is quieter, and off centre.
fn draw(
    training: &mut Training,
    coefficients: &Coefficients,
    generator: &mut Generator,
) -> Result<Vec<f64>, SimulationError> {
    let shape = training.shape().clone();
    let theta = shape.glorot(HIDDEN_GAIN, 1.0, generator);
    let Err(first_failure) = training.evaluate(&theta, coefficients) else { return Ok(theta) };
    for retry in 0..RETRIES {
        let mut theta = shape.glorot(HIDDEN_GAIN, 0.1, generator);
        let biases = theta.iter_mut().rev().take(shape.outputs());
        biases.for_each(|bias| *bias = 0.5 * f64::from(retry) * generator.random_range(-1.0..1.0));
        if training.evaluate(&theta, coefficients).is_ok() {
            return Ok(theta);
        }
    }
    Err(first_failure)
}

/// Improves the weights `theta` in the ways that the settings ask for.
fn warm_up(training: &mut Training, mut theta: Vec<f64>, coefficients: &Coefficients) -> Result<Vec<f64>, TrainError> {
    let (settings, problem) = (training.settings, training.problem);
    let mut steps = Length::AtMost(if settings.optimizer == Optimizer::Lbfgs { settings.warm_up } else { 0 });
    if let Some(reference) = reference(training)? {
        (theta, steps) = (precondition(training, theta, &reference), Length::AtMost(0));
    }
    if settings.unconstrained_first && problem.is_constrained() {
        let free = problem.unconstrained();
        let coefficients = Coefficients::first(&free, 0.0, 1.0);
        return Ok(training.on_other_problem(free, |training| {
            let warm = adamw(training, &theta, &coefficients, steps, settings.rate);
            minimize(training, &warm, &coefficients, 0, Length::AtMost(settings.iterations))
        }));
    }
    Ok(adamw(training, &theta, coefficients, steps, settings.rate))
}

/// The profile to fit the network to, if the settings ask for one.
fn reference(training: &mut Training) -> Result<Option<Profile>, TrainError> {
    let (settings, problem) = (training.settings, training.problem);
    let start = problem.starts.draw([Stream::Training.seed(&[training.seed])]);
    Ok(match settings.precondition {
        Reference::None => None,
        Reference::Profiles => Some(best_random_profile(training, &start)?),
        Reference::Collocation => {
            let solution = Oracle { hold: settings.hold, ..Oracle::coarse() }.solve(problem, &start, training.seed)?;
            training.charge(solution.work);
            Some(solution.profile)
        }
    })
}

/// The paper's preconditioning: fits the network to `reference`, on time windows that grow to the whole horizon.
fn precondition(training: &mut Training, mut theta: Vec<f64>, reference: &Profile) -> Vec<f64> {
    let (problem, rate) = (training.problem, training.settings.rate);
    for window in 1..=WINDOWS {
        let imitation = imitation(problem, reference, (window * problem.steps).div_ceil(WINDOWS));
        let coefficients = Coefficients::first(&imitation, 0.0, 1.0);
        theta = training.on_other_problem(imitation, |training| {
            adamw(training, &theta, &coefficients, Length::AtMost(STEPS_PER_WINDOW), rate)
        });
    }
    theta
}

/// The problem of following `reference` through the first `steps` intervals: the mean squared distance, in ranges.
fn imitation(problem: &Problem, reference: &Profile, steps: usize) -> Problem {
    let (horizon, spacing) = (problem.time_after(steps as f64), problem.horizon / (KNOTS - 1) as f64);
    let knots: Vec<Vec<f64>> = (0..KNOTS).map(|knot| reference.at(knot as f64 * spacing).collect()).collect();
    let distances = problem.controls.iter().enumerate().map(|(index, control)| {
        let rises = knots.windows(2).zip(0..).map(|(pair, knot)| {
            (&problem.time / spacing - f64::from(knot)).max(0.0).min(1.0) * (pair[1][index] - pair[0][index])
        });
        ((&control.variable.symbol - knots[0][index] - rises.sum::<Expr>()) / (control.max - control.min)).pow(2.0)
    });
    let objective = Objective {
        goal: Goal::Minimize,
        running: distances.sum::<Expr>() / horizon,
        per_step: 0.0.into(),
        terminal: 0.0.into(),
    };
    let mut imitation = Problem { horizon, steps, objective, ..problem.unconstrained() };
    imitation.scales.nominal_objective = 1.0;
    imitation
}

/// The best of many random profiles from `start`: feasible first, then by objective.
fn best_random_profile(training: &mut Training, start: &[f64]) -> Result<Profile, TrainError> {
    let (problem, task) = (training.problem, Task::Problem(training.problem.clone()));
    let mut scorer = Scorer::new(&task, Accuracy::Training, Stream::Training, 1, Some(Starts::at(start)));
    let mut best = None::<(Score, Profile)>;
    for number in 0..PROFILES {
        let pieces = 1 + number % MOST_PIECES;
        let times = (0..=pieces).map(|knot| problem.horizon * knot as f64 / pieces as f64).collect();
        let generator = Stream::Agent.generator(&[training.seed, 1, number as u64]);
        let fractions = random_profile(generator, problem.controls.len(), 1, 1).take(pieces + 1).flatten();
        let values =
            fractions.zip(problem.controls.iter().cycle()).map(|(drawn, control)| control.at_fraction(drawn)).collect();
        let profile = Profile::new(Interface::new(&task, false), times, values).map_err(TrainError::Failed)?;
        if let Ok(score) = scorer.score(&profile)
            && best.as_ref().is_none_or(|(best, _)| score.beats(best, problem.objective.goal))
        {
            best = Some((score, profile));
        }
    }
    training.charge(Work { model_evaluations: scorer.evaluations(), ..Work::default() });
    best.map(|(_, profile)| profile)
        .ok_or_else(|| TrainError::Failed("the dynamics failed under every random profile".into()))
}
