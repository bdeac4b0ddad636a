//! The default scale of a constraint. It is made of differences in the constraint's excess, so it depends neither on the
//! unit nor on where its zero lies.

use std::slice::from_ref;

use odegym_symbolic::expr::{Enclosure, Expr};

use super::scales::Movement;
use super::{Constraint, Problem};
use crate::statistics::{order_statistic, sorted};

/// A distance below this fraction of the terms' size is rounding.
const ROUNDING: f64 = 1e-12;

/// What one probe has shown of a constraint.
#[derive(Clone, Default)]
pub(super) struct Reach {
    /// Its distance from the limit, had nothing moved from the start.
    pub slack: f64,
    /// How far the states and the controls have moved it.
    pub movement: Movement,
}

/// A scale for each constraint, the path ones first: the lesser of its distance from the limit at the start, and the most by
/// which any state could break it. If it starts on the limit, or the limit moves in time, that is at most how far the probes
/// move it. The `rough` probes' error depends on where a zero lies, so `precise` ones are run for that.
pub(super) fn scales(problem: &Problem, rough: &[Vec<Reach>], precise: impl FnOnce() -> Vec<Vec<Reach>>) -> Vec<f64> {
    let constraints = || problem.path_constraints.iter().chain(&problem.final_constraints);
    let violations: Vec<Expr> =
        constraints().map(|limit| Constraint { scale: 1.0, ..limit.clone() }.violation()).collect();
    let (sizes, anywhere) =
        (problem.nominal_magnitudes(&violations), problem.ranges(|_| [f64::NEG_INFINITY, f64::INFINITY]));
    let (mut enclosure, precise) = (Enclosure::new(&violations), std::cell::LazyCell::new(precise));
    let bounds = enclosure.over(|symbol| anywhere[symbol]);
    let scale = |index: usize| {
        let typical = |distances: Vec<f64>, fraction: f64| {
            let counts = |distance: &f64| distance.is_finite() && *distance > ROUNDING * sizes[index];
            order_statistic(&sorted(distances.into_iter().filter(counts)), fraction)
        };
        let slack = typical(rough[index].iter().map(|probe| probe.slack).collect(), 0.5);
        let movement = (slack.is_none() || violations[index].depends_on(from_ref(&problem.time)))
            .then(|| typical(precise[index].iter().map(|probe| probe.movement.without_runaway().0).collect(), 0.75));
        let worst = typical(vec![bounds.of(&violations[index])[1]], 0.5);
        [slack, movement.flatten(), worst].into_iter().flatten().reduce(f64::min).unwrap_or(1.0)
    };
    constraints().enumerate().map(|(index, limit)| if limit.scale > 0.0 { limit.scale } else { scale(index) }).collect()
}
