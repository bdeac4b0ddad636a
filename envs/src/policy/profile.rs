//! An open-loop profile: controls as a function of time alone.

use std::ops::{Add, Div, Mul, Sub};

use odegym_symbolic::batch::set_member;
use odegym_symbolic::expr::Expr;

use super::interface::Interface;
use super::{Policy, Stored};
use crate::simulator::{Feedback, Form, View};

/// Controls given at some times. A held profile keeps each value until the next time; any other moves linearly.
///
/// After the last time it keeps its last value.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    interface: Interface,
    times: Vec<f64>,
    values: Vec<f64>,
}

impl Profile {
    /// `times` rise from zero, and `values` has all the controls for the first time, then for the second, and so on.
    pub fn new(interface: Interface, times: Vec<f64>, values: Vec<f64>) -> Result<Self, String> {
        if times.first() != Some(&0.0) || !times.is_sorted_by(|earlier, later| earlier < later) {
            return Err("its times do not rise from zero".into());
        }
        let controls = interface.controls.len();
        if values.len() != times.len() * controls {
            return Err(format!("it has {} values for {controls} controls at {} times", values.len(), times.len()));
        }
        if !times.iter().chain(&values).all(|value| value.is_finite()) {
            return Err("its times and values are not all finite".into());
        }
        Ok(Self { interface, times, values })
    }

    /// From a file's numbers: `knots` times, then the values.
    pub fn restore(interface: Interface, knots: usize, numbers: &[f64]) -> Result<Self, String> {
        let (times, values) = numbers.split_at_checked(knots).ok_or("it has fewer times than its header says")?;
        Self::new(interface, times.to_vec(), values.to_vec())
    }

    /// Each control's value at `time`.
    pub fn at(&self, time: f64) -> impl Iterator<Item = f64> {
        self.piece(self.times.partition_point(|&known| known <= time + self.slack()).saturating_sub(1), time)
    }

    /// [`Profile::at`] as an expression for each control.
    pub fn controls(&self, time: &Expr) -> Vec<Expr> {
        let (clock, first) = (time + self.slack(), self.piece(0, time.clone()).collect());
        (1..self.times.len()).fold(first, |earlier: Vec<Expr>, knot| {
            let before = clock.less(self.times[knot]);
            let pieces = earlier.into_iter().zip(self.piece(knot, time.clone()));
            pieces.map(|(earlier, later)| before.choose(earlier, later)).collect()
        })
    }

    /// The controls on the piece that begins at `knot`, for a `time` that is a number or an expression.
    fn piece<T>(&self, knot: usize, time: T) -> impl Iterator<Item = T>
    where
        T: Clone + From<f64> + Add<Output = T> + Sub<f64, Output = T> + Mul<f64, Output = T> + Div<f64, Output = T>,
    {
        let (next, fraction) = match self.times.get(knot + 1) {
            Some(end) if !self.holds() => (knot + 1, (time - self.times[knot]) / (end - self.times[knot])),
            _ => (knot, T::from(0.0)),
        };
        let controls = self.interface.controls.len();
        let [first, last] = [knot, next].map(|knot| &self.values[knot * controls..][..controls]);
        first.iter().zip(last).map(move |(&first, &last)| T::from(first) + fraction.clone() * (last - first))
    }

    /// A clock that is early by a rounding error must not get the last interval's action.
    fn slack(&self) -> f64 {
        self.interface.hold.map_or(0.0, |hold| 1e-6 * hold)
    }
}

impl Policy for Profile {
    fn holds(&self) -> bool {
        self.interface.hold.is_some()
    }

    fn controller(&self) -> Box<dyn Feedback + '_> {
        Box::new(self)
    }

    fn stored(&self) -> Option<Stored> {
        let header = serde_json::json!({ "kind": "profile", "knots": self.times.len() });
        Some(Stored { header, interface: self.interface.clone(), values: [&self.times[..], &self.values].concat() })
    }
}

impl Feedback for &Profile {
    fn act(&mut self, view: &View, controls: &mut [f64]) {
        for (member, &time) in view.time.iter().enumerate() {
            set_member(controls, member, view.time.len(), self.at(time));
        }
    }

    fn form(&self) -> Form<'_> {
        Form::Smooth(&self.times)
    }
}
