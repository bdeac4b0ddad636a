//! Lowering one loss, by AdamW or by L-BFGS.

use std::f64::consts::PI;
use std::ops::ControlFlow;

use odegym_nn::length;

use super::lbfgs;
use super::loss::Evaluation;
use super::penalty::Coefficients;
use super::settings::Optimizer;
use super::state::Descent;
use super::training::{Length, Training};

/// How often a round of AdamW offers its policy for selection.
const SELECTIONS_PER_ROUND: f64 = 10.0;

/// The network's weights that the chosen optimiser reaches from `theta`, in round number `round`.
pub(super) fn minimize(
    training: &mut Training,
    theta: &[f64],
    coefficients: &Coefficients,
    round: usize,
    iterations: Length,
) -> Vec<f64> {
    match training.settings.optimizer {
        // Later rounds only refine, and their steeper barriers need shorter steps.
        Optimizer::Adamw => {
            adamw(training, theta, coefficients, iterations, training.settings.rate / (1 + round) as f64)
        }
        Optimizer::Lbfgs => lbfgs(training, theta, coefficients, iterations),
    }
}

/// AdamW, with a fresh batch at each step, and a rate that falls to zero along a cosine.
pub(super) fn adamw(
    training: &mut Training,
    theta: &[f64],
    coefficients: &Coefficients,
    steps: Length,
    first_rate: f64,
) -> Vec<f64> {
    let mut descent =
        training.interrupted_descent().unwrap_or_else(|| Descent::new(theta, training.settings.weight_decay));
    while let Some(done) = training.fraction_done(descent.step, steps) {
        let Descent { step, theta, last_good, adam, selections } = &mut descent;
        *step += 1;
        training.next_batch();
        match training.evaluate(theta, coefficients) {
            Ok(Evaluation { gradient, .. }) => {
                training.report(steps, done, theta);
                last_good.copy_from_slice(theta);
                // Through a long horizon the gradient's length varies by orders of magnitude; its direction is sound.
                let unit = length(&gradient).max(f64::MIN_POSITIVE).recip();
                adam.step(theta, &gradient, unit, first_rate * 0.5 * (1.0 + (PI * done).cos()));
            }
            // The last step went too far, so half of it is taken back.
            Err(_) => theta.iter_mut().zip(&*last_good).for_each(|(weight, good)| *weight = 0.5 * (*weight + good)),
        }
        if matches!(steps, Length::Nominal(_)) && done * SELECTIONS_PER_ROUND >= *selections {
            *selections += 1.0;
            training.consider(last_good);
        }
        training.offer_checkpoint(Some(&descent));
    }
    descent.last_good
}

/// L-BFGS on the current batch, with the weight decay as a term of the loss.
fn lbfgs(training: &mut Training, theta: &[f64], coefficients: &Coefficients, iterations: Length) -> Vec<f64> {
    let (decay, mut evaluations, mut lowest) = (training.settings.weight_decay, 0, f64::INFINITY);
    // There is no use in solving a round much more finely than its barrier distorts the problem.
    let tolerance = if training.problem.is_constrained() { (1e-3 * coefficients.alpha).max(1e-6) } else { 1e-6 };
    let minimum = lbfgs::minimize(theta, tolerance, |theta| {
        let Some(done) = training.fraction_done(evaluations, iterations) else { return ControlFlow::Break(()) };
        evaluations += 1;
        let Ok(Evaluation { cost, penalty, mut gradient, .. }) = training.evaluate(theta, coefficients) else {
            return ControlFlow::Continue(None);
        };
        gradient.iter_mut().zip(theta).for_each(|(derivative, weight)| *derivative += decay * weight);
        let loss = cost + penalty + 0.5 * decay * length(theta).powi(2);
        if loss < lowest {
            lowest = loss;
            training.report(iterations, done, theta);
        }
        ControlFlow::Continue(Some((loss, gradient)))
    });
    minimum.unwrap_or_else(|| theta.to_vec())
}
