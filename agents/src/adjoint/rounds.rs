//! Fiacco–McCormick rounds: minimise the objective plus a barrier, tighten the barrier, and repeat.

use odegym_envs::evaluation::Score;
use odegym_envs::problem::FEASIBILITY_TOLERANCE;

use super::minimize::minimize;
use super::penalty::Coefficients;
use super::settings::{Optimizer, Schedule};
use super::state::Round;
use super::training::{Length, Training};
use super::warm_start;
use crate::agent::{TrainError, Trained};

/// A barrier this light costs about this fraction of the objective, so a feasible policy is then as good as it gets.
const LIGHTEST_BARRIER: f64 = 1e-4;
/// A round that makes a feasible policy worse by this fraction of the objective has collapsed, and is undone.
const COLLAPSE: f64 = 0.02;
/// A round that leaves this fraction of the violation has stalled.
const STALLED: f64 = 0.7;
/// The solver's tolerance is not tightened once it is this fine.
const FINEST_TOLERANCE: f64 = 1e-9;
/// The ratios of penalty to objective that the paper's rule calls comparable.
const COMPARABLE: std::ops::RangeInclusive<f64> = 0.1..=10.0;
/// The most times that its δ shrinks between two rounds. Once no constraint fails, no δ makes the two comparable.
const MOST_SHRINKS: usize = 4;

pub(super) fn train(mut training: Training) -> Result<Trained, TrainError> {
    let (settings, problem) = (training.settings, training.problem);
    let mut round = match training.resume() {
        Some(interrupted) => interrupted,
        None => first_round(&mut training)?,
    };
    while round.number < settings.rounds && training.begin_round(&round) {
        // 1. Minimise the objective plus the barrier, from where the last round ended.
        let iterations = Length::Nominal(settings.iterations);
        let theta = minimize(&mut training, &round.theta, &round.coefficients, round.number, iterations);

        // 2. Score the policy on the problem itself. A round that fails or collapses is undone.
        let Some(score) = training.consider(&theta).filter(|score| gain(&round, score) > -COLLAPSE) else {
            let Some(retry) = more_gently(round) else { break };
            round = retry;
            continue;
        };
        training.end_round(&theta, &round.coefficients);

        // 3. Stop once the policy is feasible, and neither another round nor a lighter barrier would improve it.
        let may_lighten = problem.is_constrained()
            && settings.schedule == Schedule::Joint
            && round.coefficients.alpha > LIGHTEST_BARRIER;
        if score.feasible && gain(&round, &score) < LIGHTEST_BARRIER && !may_lighten {
            break;
        }

        // 4. Tighten the barrier, relative to the objective's new size.
        let (mut coefficients, shrink) = (round.coefficients.clone(), round.shrink);
        update_multipliers(&mut training, &theta, &mut coefficients, shrink);
        coefficients.rescale(score.objective, problem);
        match settings.schedule {
            Schedule::Joint => tighten_jointly(&mut coefficients, score.feasible, shrink),
            Schedule::Paper => tighten_as_in_the_paper(&mut training, &theta, &mut coefficients, shrink),
        }
        let rtol = next_tolerance(&round, &score, settings.optimizer);
        round = Round {
            number: round.number + 1,
            theta,
            coefficients,
            rtol,
            shrink,
            accepted: Some((score, round.coefficients)),
        };
    }
    training.finish()
}

/// A warmed-up network, and a barrier in proportion to its objective.
fn first_round(training: &mut Training) -> Result<Round, TrainError> {
    let (settings, problem) = (training.settings, training.problem);
    let mut coefficients = Coefficients::first(problem, settings.alpha, settings.delta);
    training.allow(0);
    let theta = warm_start::best_draw(training, &mut coefficients)?;
    if let Some(score) = training.consider(&theta) {
        coefficients.rescale(score.objective, problem);
    }
    if settings.schedule == Schedule::Paper {
        tighten_as_in_the_paper(training, &theta, &mut coefficients, settings.shrink);
    }
    Ok(Round { number: 0, theta, coefficients, rtol: problem.solver.rtol, shrink: settings.shrink, accepted: None })
}

/// The fraction of the objective that a round has gained on the last one accepted; infinite unless that one was feasible.
fn gain(round: &Round, score: &Score) -> f64 {
    match &round.accepted {
        Some((before, _)) if before.feasible => round.coefficients.objective * (before.objective - score.objective),
        _ => f64::INFINITY,
    }
}

/// The `failed` round again, with a barrier only half as far from the last one accepted; `None` if none was.
fn more_gently(failed: Round) -> Option<Round> {
    let ((_, before), shrink) = (failed.accepted.as_ref()?, failed.shrink.sqrt());
    let (alpha, delta) = ((before.alpha * failed.coefficients.alpha).sqrt(), before.delta * shrink);
    let coefficients = Coefficients { alpha, delta, ..before.clone() };
    Some(Round { number: failed.number + 1, coefficients, shrink, ..failed })
}

/// Shrinks α and δ together. A barrier pushes back with about α / δ, so while an inequality fails only δ shrinks.
/// With equalities it may be one of those that fails, so α always shrinks.
fn tighten_jointly(coefficients: &mut Coefficients, feasible: bool, shrink: f64) {
    coefficients.delta *= shrink;
    if feasible || !coefficients.multipliers.is_empty() {
        coefficients.alpha *= shrink;
    }
}

/// Shrinks δ until penalty and objective are comparable again. Where that is too steep, raises α instead.
fn tighten_as_in_the_paper(training: &mut Training, theta: &[f64], coefficients: &mut Coefficients, shrink: f64) {
    for shrinks in 0..MOST_SHRINKS {
        let tighter = Coefficients { delta: coefficients.delta * shrink, ..coefficients.clone() };
        let ratio = training.evaluate(theta, &tighter).map_or(f64::INFINITY, |loss| (loss.penalty / loss.cost).abs());
        if ratio > *COMPARABLE.end() {
            coefficients.alpha /= if shrinks == 0 { shrink } else { 1.0 };
            return;
        }
        *coefficients = tighter;
        if COMPARABLE.contains(&ratio) {
            return;
        }
    }
}

/// The augmented Lagrangian's step: each multiplier takes over the pull of its squared residual.
fn update_multipliers(training: &mut Training, theta: &[f64], coefficients: &mut Coefficients, shrink: f64) {
    if coefficients.multipliers.is_empty() {
        return;
    }
    let Ok(loss) = training.evaluate(theta, coefficients) else { return };
    for (multiplier, residual) in coefficients.multipliers.iter_mut().zip(&loss.residuals) {
        *multiplier += coefficients.penalty_parameter * residual;
    }
    if loss.residuals.iter().any(|residual| residual.abs() > 0.1 * FEASIBILITY_TOLERANCE) {
        coefficients.penalty_parameter /= shrink;
    }
}

/// A steep policy makes the solver's error rough, and a line search then stalls short of feasibility.
fn next_tolerance(round: &Round, score: &Score, optimizer: Optimizer) -> f64 {
    let stalled = !score.feasible
        && round.accepted.as_ref().is_some_and(|(before, _)| score.violation > STALLED * before.violation);
    let finer = stalled && optimizer == Optimizer::Lbfgs && round.rtol > FINEST_TOLERANCE;
    if finer { round.rtol / 100.0 } else { round.rtol }
}
