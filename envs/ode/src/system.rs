//! The two forms in which equations are given to a solver: as a function, or as expressions.

use odegym_symbolic::expr::Expr;
use odegym_symbolic::kernel::Kernel;

use crate::events::Switch;
use crate::stepping::Step;

/// The right-hand side of an ODE.
pub trait System {
    /// Writes the rate of every row. A system that can be differentiated keeps what it needs of this under `slot`.
    fn rates(&mut self, slot: usize, time: &[f64], states: &[f64], rates: &mut [f64]);

    /// Writes the rows that the scheme says are [watched](crate::Watched).
    fn watch(&mut self, _time: &[f64], _states: &[f64], _values: &mut [f64]) {}

    /// Sees each change of modes within a span.
    fn switched(&mut self, _switch: &Switch) {}

    /// Sees each step that is taken.
    fn accepted(&mut self, _step: &Step) {}
}

/// A system whose rates can be differentiated.
pub trait Differentiable: System {
    /// Pulls a cotangent of the rates back to the states, at the point last evaluated in `slot`.
    ///
    /// With `accumulate`, it also adds the cotangent of its own parameters to their running total.
    fn pull_back(&mut self, slot: usize, of_rates: &[f64], of_states: &mut [f64], accumulate: bool);
}

/// Rates as expressions of time, states and inputs that are held through a span.
pub struct Equations<'a> {
    /// The symbol of time.
    pub time: &'a Expr,
    /// The symbols of the states.
    pub states: &'a [Expr],
    /// The symbols of the held inputs.
    pub held: &'a [Expr],
    /// The rate of every row.
    pub rates: &'a [Expr],
    /// The rows that the scheme says are [watched](crate::Watched).
    pub watched: &'a [Expr],
}

impl Equations<'_> {
    /// Compiles (time, states, held inputs) to `outputs`.
    pub(crate) fn compile(&self, outputs: &[Expr]) -> Kernel {
        Kernel::new(&[std::slice::from_ref(self.time), self.states, self.held], &[outputs])
    }
}
