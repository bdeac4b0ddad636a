//! Where episodes begin.

use rand::{RngExt, SeedableRng};

use crate::random::Generator;

/// Where episodes begin: each state is drawn uniformly from its range, which may be a single value.
#[derive(Clone, Debug, PartialEq)]
pub struct Starts(pub Vec<[f64; 2]>);

impl Starts {
    /// The single start at `states`.
    pub fn at(states: &[f64]) -> Self {
        Self(states.iter().map(|&state| [state; 2]).collect())
    }

    /// Whether episodes can begin in different places.
    pub fn are_random(&self) -> bool {
        self.0.iter().any(|[low, high]| low != high)
    }

    /// The rows of states for one member per seed.
    pub fn draw(&self, seeds: impl IntoIterator<Item = u64>) -> Vec<f64> {
        let mut generators: Vec<Generator> = seeds.into_iter().map(Generator::seed_from_u64).collect();
        let mut states = Vec::with_capacity(self.0.len() * generators.len());
        for [low, high] in &self.0 {
            states.extend(generators.iter_mut().map(|generator| low + (high - low) * generator.random::<f64>()));
        }
        states
    }
}
