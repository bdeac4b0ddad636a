//! The one loop over an episode's control intervals. Whatever happens between two spans of the solver happens here.

use std::ops::Range;

use super::Problem;

/// What the loop drives: the simulator, a probe rollout, or the forward pass of an adjoint.
pub trait Dynamics {
    /// Why it cannot go on.
    type Error;

    /// Chooses the controls as the span that begins at `time` opens. It is the `first` of its interval, or a later one.
    fn act(&mut self, time: f64, first: bool) -> Result<(), Self::Error>;

    /// Solves the equations across `span`.
    fn integrate(&mut self, span: Range<f64>) -> Result<(), Self::Error>;

    /// Adds the terms that count once `steps` intervals have passed.
    fn end_interval(&mut self, steps: usize) -> Result<(), Self::Error>;

    /// Each episode's seed, and rows that begin with the states of [`Problem::augmented`].
    fn batch(&mut self) -> (&[u64], &mut [f64]);
}

/// Where the solver stops.
#[derive(Clone, Copy, Debug)]
pub enum Stops {
    /// At the ends of this many equal parts of each control interval.
    Within(usize),
    /// After this many control intervals, between which nothing may happen.
    Every(usize),
}

impl Problem {
    /// Takes `dynamics` through the control intervals `steps`. The random variables of the first must have been drawn.
    pub fn run_intervals<D: Dynamics>(
        &self,
        dynamics: &mut D,
        steps: Range<usize>,
        stops: Stops,
    ) -> Result<(), D::Error> {
        let (stride, parts) = match stops {
            Stops::Within(parts) => (1, parts),
            Stops::Every(stride) => (stride, 1),
        };
        for step in steps.step_by(stride) {
            let time = |part: usize| self.time_after(step as f64 + (part * stride) as f64 / parts as f64);
            for part in 0..parts {
                dynamics.act(time(part), part == 0)?;
                dynamics.integrate(time(part)..time(part + 1))?;
            }
            dynamics.end_interval(step + stride)?;
            let (seeds, states) = dynamics.batch();
            self.draw(step + stride, seeds, states);
        }
        Ok(())
    }
}
