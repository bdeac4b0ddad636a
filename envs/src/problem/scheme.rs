//! A solver's tolerances and longest step, from a problem's scales and equations.

use odegym_ode::Scheme;
use odegym_symbolic::expr::Expr;

use super::solver::SolverSettings;
use super::{Constraint, Problem, State};

/// Where equations depend on time, training takes at least this many steps over the horizon.
pub(super) const TRAINING_RESOLUTION: f64 = 200.0;

impl Problem {
    /// The horizon over `resolution` if any equation depends on time, and otherwise no limit. Error control alone would
    /// step over a short pulse.
    pub(crate) fn longest_step(&self, resolution: f64) -> f64 {
        let constraints = self.path_constraints.iter().map(Constraint::excess);
        let all: Expr = self.rates().into_iter().chain(constraints).chain([self.objective.running.clone()]).sum();
        if all.depends_on(std::slice::from_ref(&self.time)) { self.horizon / resolution } else { f64::INFINITY }
    }

    /// The scheme for the states followed by integrals of the given typical sizes.
    pub fn scheme(&self, solver: SolverSettings, integrals: &[f64]) -> Scheme {
        // A positive state keeps its relative accuracy almost all the way to zero.
        let floor = |state: &State| if state.positive { 1e-80 } else { 1.0 };
        let states = self.states.iter().zip(&self.scales.states);
        let states = states.map(|(state, scale)| floor(state) * solver.atol.unwrap_or(solver.rtol * scale.nominal));
        let absolute = states.chain(integrals.iter().map(|size| solver.rtol * size)).collect();
        Scheme {
            method: solver.method,
            relative: solver.rtol,
            absolute,
            states: self.states.len(),
            horizon: self.horizon,
            longest_step: self.longest_step(TRAINING_RESOLUTION),
        }
    }
}
