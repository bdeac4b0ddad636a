//! The implicit steps of one member, each with the polynomial that interpolates it.

use odegym_symbolic::batch::of_member;
use odegym_symbolic::expr::{Expr, gradient};
use odegym_symbolic::kernel::Kernel;

use crate::stepping::Step;

/// A step's *samples* are how far the states have moved at these fractions of it. They fix a polynomial of degree five.
pub(super) const FRACTIONS: [f64; 5] = [0.1, 0.35, 0.65, 0.9, 1.0];

/// Compiles (fraction, size, start, samples) to the states at that fraction of a step.
pub(super) fn interpolant(states: usize) -> Kernel {
    lagrange(states, false)
}

/// Like [`interpolant`], but to the states' rates of change.
pub(super) fn interpolant_slope(states: usize) -> Kernel {
    lagrange(states, true)
}

fn lagrange(states: usize, slope: bool) -> Kernel {
    let (fraction, size) = ([Expr::symbol("fraction")], [Expr::symbol("h")]);
    let (start, samples) = (Expr::symbols("y", states), Expr::symbols("sample", FRACTIONS.len() * states));
    let weights = FRACTIONS.map(|node| {
        let others = FRACTIONS.into_iter().chain([0.0]).filter(|&other| other != node);
        let weight =
            others.fold(1.0.into(), |product: Expr, other| product * (&fraction[0] - other) * (node - other).recip());
        if slope { &gradient(&weight, &fraction)[0] / &size[0] } else { weight }
    });
    let value = |row: usize| {
        let sum: Expr = samples[row..].iter().step_by(states).zip(&weights).map(|(sample, by)| sample * by).sum();
        if slope { sum } else { &start[row] + sum }
    };
    Kernel::new(&[&fraction, &size, &start, &samples], &[&(0..states).map(value).collect::<Vec<_>>()])
}

/// Steps in order of time. Each is a *record*: its time, its size, the rows at its start, and any samples.
#[derive(Clone, Default)]
pub(crate) struct Track {
    times: Vec<f64>,
    records: Vec<f64>,
    width: usize,
}

impl Track {
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    pub fn truncate(&mut self, steps: usize) {
        self.times.truncate(steps);
        self.records.truncate(steps * self.width);
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    /// When each step began.
    pub fn times(&self) -> &[f64] {
        &self.times
    }

    pub fn size(&self, index: usize) -> f64 {
        self.record(index)[1]
    }

    pub fn record(&self, index: usize) -> &[f64] {
        &self.records[index * self.width..][..self.width]
    }

    pub fn push(&mut self, time: f64, size: f64, start_and_samples: impl Iterator<Item = f64>) {
        let before = self.records.len();
        self.times.push(time);
        self.records.extend([time, size].into_iter().chain(start_and_samples));
        self.width = self.records.len() - before;
    }

    /// Adds a member's part of an implicit step, if the member moved.
    pub fn push_member(&mut self, step: &Step, member: usize) {
        if step.size[member] > 0.0 {
            let [start, samples] = [step.start, step.slopes].map(|rows| of_member(rows, member, step.time.len()));
            self.push(step.time[member], step.size[member], start.chain(samples));
        }
    }

    /// Runs an [`interpolant`] or its slope at a fraction of a step.
    pub fn interpolate(&self, kernel: &Kernel, index: usize, fraction: f64, states: &mut [f64]) {
        let record = self.record(index);
        let samples = &record[self.width - FRACTIONS.len() * states.len()..];
        kernel.run(1, [&[fraction], &record[1..], &record[2..], samples], [states]);
    }
}
