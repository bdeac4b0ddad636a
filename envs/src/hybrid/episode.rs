//! The one loop over an episode's control intervals. Whatever happens between two spans of the solver happens here.

use std::ops::Range;

use super::Hybrid;
use super::timetable::pieces;

/// What the loop drives: the simulator, a probe rollout, or the forward pass of an adjoint.
pub trait Dynamics {
    /// Why it cannot go on.
    type Error;

    /// Chooses the controls as the span that begins at `time` opens. It is the `first` of its interval, or a later one.
    fn act(&mut self, time: f64, first: bool) -> Result<(), Self::Error>;

    /// Solves the equations across `span`, in which nothing switches by time alone.
    fn integrate(&mut self, span: Range<f64>) -> Result<(), Self::Error>;

    /// Adds the terms that count once `steps` intervals have passed.
    fn end_interval(&mut self, steps: usize) -> Result<(), Self::Error>;

    /// Each episode's seed, and rows that begin with the states of [`Hybrid::problem`].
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

impl Hybrid {
    /// Takes `dynamics` through the control intervals `steps`. The random variables of the first must have been drawn.
    pub fn run_intervals<D: Dynamics>(
        &self,
        dynamics: &mut D,
        steps: Range<usize>,
        stops: Stops,
    ) -> Result<(), D::Error> {
        let problem = &self.given;
        let (stride, parts) = match stops {
            Stops::Within(parts) => (1, parts),
            Stops::Every(stride) => (stride, 1),
        };
        for step in steps.step_by(stride) {
            let time = |part: usize| problem.time_after(step as f64 + (part * stride) as f64 / parts as f64);
            for part in 0..parts {
                dynamics.act(time(part), part == 0)?;
                for piece in pieces(time(part)..time(part + 1), &self.times, problem.horizon) {
                    if let Some(row) = self.clock {
                        let (seeds, states) = dynamics.batch();
                        states[row * seeds.len()..][..seeds.len()].fill(piece.start.midpoint(piece.end));
                    }
                    dynamics.integrate(piece)?;
                }
            }
            dynamics.end_interval(step + stride)?;
            let (seeds, states) = dynamics.batch();
            problem.draw(step + stride, seeds, states);
        }
        Ok(())
    }
}
