//! Where a problem would like its states to be, if they could simply be put there.

use odegym_envs::evaluation::Rank;
use odegym_envs::problem::Objective;
use odegym_envs::random::Stream;
use odegym_symbolic::batch::set_member;
use odegym_symbolic::expr::{Expr, operands_first};
use odegym_symbolic::kernel::Kernel;
use rand::RngExt;

use crate::evolution::{BROOD, Landscape, select};
use crate::model::Model;

/// A target is sought within this many widths of a state's centre, or this many nominal sizes of its start if it ran away.
const REACH: f64 = 3.0;
/// A target may miss the constraints by this.
const NEARLY: f64 = 1e-2;
const GENERATIONS: usize = 8;

/// The cost and the violation of resting at a point.
struct Resting {
    /// (all the states and controls) to those two.
    kernel: Kernel,
    /// The start, with the controls midway.
    point: Vec<f64>,
    /// The entries of that which matter, and their ranges.
    free: Vec<(usize, [f64; 2])>,
}

impl Resting {
    fn at(&self, fractions: &[f64]) -> Vec<f64> {
        let mut point = self.point.clone();
        self.free
            .iter()
            .zip(fractions)
            .for_each(|(&(index, [low, high]), part)| point[index] = low + part * (high - low));
        point
    }
}

impl Landscape for Resting {
    fn channels(&self) -> usize {
        self.free.len()
    }

    fn ranks(&mut self, points: &[Vec<f64>]) -> Option<Vec<Rank>> {
        let batch = points.len();
        let (mut rows, mut costs, mut violations) =
            (vec![0.0; self.point.len() * batch], vec![0.0; batch], vec![0.0; batch]);
        points.iter().enumerate().for_each(|(member, point)| set_member(&mut rows, member, batch, self.at(point)));
        self.kernel.run(batch, [&rows], [&mut costs, &mut violations]);
        let rank = |(cost, violation): (f64, f64)| match (cost + violation).is_finite() {
            true => Rank::new(violation <= NEARLY, cost, violation),
            false => Rank::Failed,
        };
        Some(costs.into_iter().zip(violations).map(rank).collect())
    }
}

/// The states and controls at which the objective's terms are best and the constraints hold, at the horizon. States that
/// none of those mention stay at the `start`.
pub(super) fn find(model: &Model, start: &[f64], seed: u64) -> Vec<f64> {
    let problem = &model.problem;
    let Objective { goal, running, per_step, terminal } = &problem.objective;
    let cost = (running * problem.horizon + per_step * problem.steps as f64 + terminal) * goal.cost_sign();
    let limits = problem.path_constraints.iter().chain(&problem.final_constraints);
    let roots = [cost, limits.map(|limit| limit.violation().max(0.0)).sum::<Expr>()];
    let roots =
        odegym_symbolic::expr::substitute(&roots, std::slice::from_ref(&problem.time), &[problem.horizon.into()]);
    let (symbols, mentioned) =
        (&problem.symbols()[1..], std::collections::HashSet::<_>::from_iter(operands_first(&roots)));

    let states = problem.scales.states.iter().zip(&problem.states).zip(start).map(|((scale, state), &start)| {
        let (centre, width) = if scale.has_run_away() { (start, scale.nominal) } else { (scale.centre, scale.width) };
        let lowest = if state.positive || state.can_regrow { 0.0 } else { f64::NEG_INFINITY };
        [(centre - REACH * width).min(start).max(lowest), (centre + REACH * width).max(start)]
    });
    let ranges = states.chain(problem.controls.iter().map(|control| [control.min, control.max]));
    let mut resting = Resting {
        kernel: Kernel::new(&[symbols], &[&roots[..1], &roots[1..]]),
        point: start.iter().copied().chain(problem.controls.iter().map(|control| control.at_fraction(0.5))).collect(),
        free: ranges.enumerate().filter(|&(index, _)| mentioned.contains(&symbols[index])).collect(),
    };
    if resting.free.is_empty() {
        return resting.point;
    }
    let mut generator = Stream::Agent.generator(&[seed, 2]);
    let here = resting.free.iter().map(|&(index, [low, high])| (resting.point[index] - low) / (high - low)).collect();
    let drawn = (1..BROOD).map(|_| resting.free.iter().map(|_| generator.random()).collect());
    let founders = std::iter::once(here).chain(drawn).collect();
    let best = select(&mut resting, founders, 1, GENERATIONS, &mut generator).remove(0);
    resting.at(&best.fractions)
}
