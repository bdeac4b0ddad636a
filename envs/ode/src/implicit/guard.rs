//! Noticing that the stiffness has collapsed since the last Jacobian, as when a valve shuts.
//!
//! The library keeps a Jacobian until Newton's iteration fails. But one that is far too large makes every correction
//! tiny, so that any prediction passes as converged and as accurate, and the solution is silently wrong.

use super::rates::Rates;
use crate::scheme::Scheme;

/// States are nudged by about this fraction of their size: well above rounding, yet seldom across a kink.
const NUDGE: f64 = 1e-12;
/// A Jacobian may overstate a response by this factor. Newton's error is then still about a tolerance.
const MOST_OVERSTATED: f64 = 10.0;

pub(super) struct Guard {
    /// For each state, the size below which its tolerance is absolute.
    small: Vec<f64>,
    /// The last Jacobian's entries that are not zero: row, column and value.
    entries: Vec<(usize, usize, f64)>,
    /// The time at which they were last found sound.
    checked: f64,
    nudges: Vec<f64>,
    predicted: Vec<f64>,
    nudged: Vec<f64>,
    response: Vec<f64>,
}

impl Guard {
    pub fn new(scheme: &Scheme) -> Self {
        let [nudges, predicted, nudged] = std::array::from_fn(|_| vec![0.0; scheme.states]);
        let (small, response) = (scheme.small_states(), vec![0.0; scheme.rows()]);
        Self { small, entries: Vec::new(), checked: f64::NAN, nudges, predicted, nudged, response }
    }

    pub fn remember(&mut self, columns: &[f64]) {
        self.entries.clear();
        for (column, values) in columns.chunks_exact(self.response.len()).enumerate() {
            let of_states = values[..self.small.len()].iter().enumerate().filter(|&(_, &value)| value != 0.0);
            self.entries.extend(of_states.map(|(row, &value)| (row, column, value)));
        }
        self.checked = f64::NAN;
    }

    /// Whether the last Jacobian will do for a `step` that ends at these `states`, where the rates are `slopes`.
    pub fn trusts(&mut self, rates: &mut dyn Rates, time: f64, step: f64, states: &[f64], slopes: &[f64]) -> bool {
        if time == self.checked {
            return true;
        }
        for (row, nudge) in self.nudges.iter_mut().enumerate() {
            // Uneven sizes and signs keep a row's terms from cancelling.
            *nudge = NUDGE * [1.0, -0.53, 0.31, -1.7, 0.73][row % 5] * states[row].abs().max(self.small[row]);
        }
        self.predicted.fill(0.0);
        self.entries.iter().for_each(|&(row, column, value)| self.predicted[row] += value * self.nudges[column]);
        // Only a response that is stiff over this step, and is not lost to rounding, needs to be confirmed.
        for ((predicted, nudge), slope) in self.predicted.iter_mut().zip(&self.nudges).zip(slopes) {
            let least = (MOST_OVERSTATED * nudge.abs() / step).max(100.0 * f64::EPSILON * slope.abs());
            *predicted = if predicted.abs() > least { predicted.abs() } else { 0.0 };
        }
        // At a kink, the Jacobian holds on one side only.
        let trusted = self.all_confirmed()
            || [1.0, -1.0].into_iter().any(|side| {
                self.confirm(rates, time, side, states, slopes);
                self.all_confirmed()
            });
        self.checked = if trusted { time } else { f64::NAN };
        trusted
    }

    fn all_confirmed(&self) -> bool {
        self.predicted.iter().all(|&unconfirmed| unconfirmed == 0.0)
    }

    /// Strikes out each predicted response that the rates really show.
    fn confirm(&mut self, rates: &mut dyn Rates, time: f64, side: f64, states: &[f64], slopes: &[f64]) {
        for ((nudged, state), nudge) in self.nudged.iter_mut().zip(states).zip(&self.nudges) {
            *nudged = state + side * nudge;
        }
        rates.rates(time, &self.nudged, &mut self.response);
        for ((predicted, response), slope) in self.predicted.iter_mut().zip(&self.response).zip(slopes) {
            if MOST_OVERSTATED * (response - slope).abs() >= *predicted {
                *predicted = 0.0;
            }
        }
    }
}
