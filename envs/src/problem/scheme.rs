//! A solver's tolerances, from a problem's scales and equations.

use std::slice::from_ref;

use odegym_ode::Scheme;
use odegym_symbolic::expr::Enclosure;

use super::solver::SolverSettings;
use super::{Problem, State};

/// A state that matters however small it is keeps its relative accuracy down to this fraction of its absolute tolerance.
const FLOOR: f64 = 1e-80;
/// At this fraction of their sizes, states that can die out move by at most [`VANISHING_RATE`] of them in an episode.
const VANISHING: f64 = 1e-60;
const VANISHING_RATE: f64 = 1e-45;
/// Along a longer chain of states that feed each other, no such states are looked for.
const LONGEST_CHAIN: usize = 50;

impl State {
    /// The factor on its absolute tolerance.
    pub(crate) fn floor(&self) -> f64 {
        if self.positive || self.can_regrow { FLOOR } else { 1.0 }
    }
}

impl Problem {
    /// The scheme for the states followed by integrals of the given typical sizes.
    pub fn scheme(&self, solver: SolverSettings, integrals: &[f64]) -> Scheme {
        let nominal = self.scales.states.iter().map(|scale| scale.nominal).chain(integrals.iter().copied()).collect();
        let mut scheme = Scheme::new(solver.method, solver.rtol, nominal, self.states.len(), self.horizon);
        for (absolute, state) in scheme.absolute.iter_mut().zip(&self.states) {
            *absolute = solver.atol.unwrap_or(*absolute) * state.floor();
        }
        scheme
    }

    /// Marks the states that can fall by any number of decades and return: populations that have no source but each other.
    pub(super) fn find_regrowing_states(&mut self) {
        let (rates, mut ranges) = (self.rates(), self.ranges(|scale| [scale.size; 2]));
        let (mut enclosure, all) =
            (Enclosure::new(&rates), self.states.iter().zip(&self.scales.states).zip(&self.starts.ranges));
        let mut group: Vec<_> = all.filter(|(_, [low, _])| *low >= 0.0).map(|(state, _)| state).collect();
        let settled = (0..LONGEST_CHAIN).any(|_| {
            let mut ranges = ranges.clone();
            ranges.extend(
                group.iter().map(|(state, scale)| (state.variable.symbol.clone(), [VANISHING * scale.size; 2])),
            );
            let (bounds, before) = (enclosure.over(|symbol| ranges[symbol]), group.len());
            group.retain(|(state, scale)| {
                bounds.of(&state.rate).iter().all(|rate| rate.abs() * self.horizon <= VANISHING_RATE * scale.size)
            });
            group.len() == before
        });
        // Where the other states' terms can cancel, rounding leaves a tiny state no relative accuracy to keep.
        ranges = self.ranges(|scale| [1e-3 * scale.size, scale.size]);
        group.retain(|(state, _)| {
            let at_zero = |symbol: &_| if *symbol == state.variable.symbol { [0.0; 2] } else { ranges[symbol] };
            settled
                && !state.rate.is_zero()
                && Enclosure::new(from_ref(&state.rate)).over(at_zero).of(&state.rate)[0] >= 0.0
        });
        let found: rustc_hash::FxHashSet<_> = group.iter().map(|(state, _)| state.variable.symbol.clone()).collect();
        self.states.iter_mut().for_each(|state| state.can_regrow = found.contains(&state.variable.symbol));
    }
}
