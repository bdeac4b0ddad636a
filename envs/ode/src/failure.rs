//! Why a solve stopped, and which row is to blame.

use std::ops::Range;

use crate::scheme::Scheme;

/// Why a solve stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    /// A value or a rate is NaN or infinite.
    #[error("is undefined or infinite")]
    NotFinite,
    /// A rate overflowed, or the step size fell to rounding level.
    #[error("blows up")]
    BlowUp,
    /// The step limit was reached.
    #[error("needs too many solver steps (it is stiff, chatters or blows up)")]
    StepLimit,
}

/// A solve that could not go on.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("row {row} {cause} at t = {time}")]
pub struct SolveError {
    /// The row at fault.
    pub row: usize,
    /// The member of the batch that failed.
    pub member: usize,
    /// How far it had come.
    pub time: f64,
    /// What happened.
    pub cause: Cause,
}

/// The row to blame for a failure, given how many tolerances each is out by.
pub(super) fn worst_row(scheme: &Scheme, error: impl Fn(usize) -> f64) -> usize {
    let worst = |rows: Range<usize>| rows.max_by(|&a, &b| error(a).total_cmp(&error(b))).unwrap_or(0);
    // An integral of a state that blows up grows faster than the state, but is not the cause.
    let (state, any) = (worst(0..scheme.states), worst(0..scheme.rows()));
    if error(state) > 1e-6 * error(any) { state } else { any }
}

/// The first of some rates that is not finite, and what that means.
pub(super) fn first_fault(rates: &[f64]) -> Option<(usize, Cause)> {
    let index = rates.iter().position(|rate| !rate.is_finite())?;
    Some((index, if rates[index].is_nan() { Cause::NotFinite } else { Cause::BlowUp }))
}
