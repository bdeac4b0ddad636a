//! Episodes under arbitrary controls, which show what a problem does before any agent has met it.

use rand::RngExt;

use super::Problem;
use crate::random::{Generator, Stream};

/// How many probes a problem is put through.
pub const PROBES: usize = 12;

/// The start and the controls of one such episode. They depend only on the problem and the probe's number.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    problem: &'a Problem,
    number: usize,
}

impl<'a> Probe<'a> {
    /// Probes 0 to 2 hold the controls lowest, midway and highest. Each later one draws them once more often.
    pub fn new(problem: &'a Problem, number: usize) -> Self {
        Self { problem, number }
    }

    /// The seed of its episode.
    pub fn seed(self) -> u64 {
        Stream::Probe.seed(&[self.number as u64])
    }

    /// The states that it starts from.
    pub fn start(self) -> Vec<f64> {
        self.problem.starts.draw([self.seed()])
    }

    /// Its controls in each interval, without end.
    pub fn controls(self) -> impl Iterator<Item = Vec<f64>> + use<'a> {
        let Self { problem, number } = self;
        let generator = Stream::Probe.generator(&[number as u64, 1]);
        random_profile(generator, problem.controls.len(), problem.steps, number.saturating_sub(2).max(1)).map(
            move |fractions| {
                let level = |drawn: f64| if number > 2 { drawn } else { number as f64 / 2.0 };
                problem
                    .controls
                    .iter()
                    .zip(fractions)
                    .map(|(control, drawn)| control.at_fraction(level(drawn)))
                    .collect()
            },
        )
    }
}

/// Controls at one knot after another, as fractions of their ranges. They are drawn `draws` times in every so many `knots`.
pub fn random_profile(
    mut generator: Generator,
    controls: usize,
    knots: usize,
    draws: usize,
) -> impl Iterator<Item = Vec<f64>> {
    let levels = std::iter::repeat_with(move || (0..controls).map(|_| generator.random()).collect::<Vec<f64>>());
    levels.flat_map(move |level| std::iter::repeat_n(level, knots.div_ceil(draws)))
}
