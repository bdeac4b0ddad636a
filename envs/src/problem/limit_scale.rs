//! The default scale of a constraint. It is made of differences in the constraint's excess, so it depends neither on the
//! unit nor on where its zero lies.

use std::slice::from_ref;

use odegym_symbolic::expr::Enclosure;

use super::{Constraint, Problem};
use crate::statistics::{order_statistic, sorted};

/// A distance below this fraction of the terms' size is rounding.
const ROUNDING: f64 = 1e-12;
/// A movement that grows by more than this, ever faster, each time the time doubles, is a runaway.
const RUNAWAY: f64 = 100.0;

/// What one probe has shown of a constraint.
#[derive(Clone, Default)]
pub(super) struct Reach {
    /// Its distance from the limit, had nothing moved from the start.
    pub slack: f64,
    /// The furthest that the states and the controls have moved it so far.
    pub moved: f64,
    /// That, at times of which each is twice the last.
    pub doublings: Vec<f64>,
}

impl Reach {
    /// How far the probe moved it, leaving out a runaway: `m² / (m at twice the time)` is bounded under exponential growth.
    fn movement(&self) -> f64 {
        let (mut most, mut last_growth) = (0.0_f64, 0.0);
        for pair in self.doublings.windows(2).filter(|pair| pair[0] > 0.0) {
            let growth = pair[1] / pair[0];
            most = most.max(pair[0] / growth);
            if growth > RUNAWAY && growth > last_growth && last_growth > 0.0 {
                break;
            }
            last_growth = growth;
        }
        if most > 0.0 { most } else { self.moved }
    }
}

/// The least of: the distance from the limit at the start, how far the probes move the constraint, and the most by which
/// any state could break it. Each counts only if it is neither zero nor infinite.
pub(super) fn default_scale(problem: &Problem, constraint: &Constraint, probes: &[Reach]) -> f64 {
    let violation = Constraint { scale: 1.0, ..constraint.clone() }.violation();
    let (size, anywhere) =
        (problem.nominal_magnitudes(from_ref(&violation))[0], problem.ranges(|_| [f64::NEG_INFINITY, f64::INFINITY]));
    let counts = |distance: &f64| distance.is_finite() && *distance > ROUNDING * size;
    let typical =
        |of: fn(&Reach) -> f64, fraction| order_statistic(&sorted(probes.iter().map(of).filter(counts)), fraction);
    let worst = Enclosure::new(from_ref(&violation)).over(|symbol| anywhere[symbol]).of(&violation)[1];
    let distances = [typical(|probe| probe.slack, 0.5), typical(Reach::movement, 0.75), Some(worst).filter(counts)];
    distances.into_iter().flatten().reduce(f64::min).unwrap_or(1.0)
}
