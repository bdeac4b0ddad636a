//! The solver that a problem asks for.

use odegym_ode::Method;

/// The solver for stepping and training.
#[derive(Clone, Copy, Debug)]
pub struct SolverSettings {
    /// How to step.
    pub method: Method,
    /// The relative tolerance of the methods with error control.
    pub rtol: f64,
    /// Their absolute tolerance. By default that is `rtol` times each state's typical size.
    pub atol: Option<f64>,
    /// Whether the evaluator must use this solver too.
    pub defines_problem: bool,
    /// Whether the implicit method took over in the probe rollouts. This only tunes the work; it never chooses the method.
    pub stiff: bool,
}

impl SolverSettings {
    /// The evaluator's first relative tolerance.
    pub const EVALUATION_RTOL: f64 = 1e-9;

    /// These settings with error control at `rtol`, and the default absolute tolerances.
    pub fn tightened(self, rtol: f64) -> Self {
        let method = if self.method.fixed_step().is_some() { Method::Adaptive } else { self.method };
        Self { method, rtol, atol: None, ..self }
    }

    /// How many episodes to solve together, at most `most`. BDF solves one episode at a time, so batching does not speed it up.
    pub fn batch_size(self, most: usize) -> usize {
        if self.stiff { 1 } else { most }
    }
}
