//! Where episodes begin.

use odegym_symbolic::expr::{Expr, values};
use rand::{RngExt, SeedableRng};

use super::uncertainty::RandomVariable;
use crate::random::Generator;

/// Where episodes begin: each state is drawn uniformly from its range, which may be a single value.
#[derive(Clone, Debug, PartialEq)]
pub struct Starts {
    /// Each state's range, with any uncertain parameter at its nominal value.
    pub ranges: Vec<[f64; 2]>,
    /// The states whose ranges depend on random variables, and the ends of those ranges.
    pub(super) uncertain: Vec<(usize, [Expr; 2])>,
    pub(super) variables: Vec<RandomVariable>,
}

impl Starts {
    /// Starts within these `ranges`, one for each state.
    pub fn within(ranges: Vec<[f64; 2]>) -> Self {
        Self { ranges, uncertain: Vec::new(), variables: Vec::new() }
    }

    /// The single start at `states`.
    pub fn at(states: &[f64]) -> Self {
        Self::within(states.iter().map(|&state| [state; 2]).collect())
    }

    /// Whether episodes can begin in different places.
    pub fn are_random(&self) -> bool {
        !self.uncertain.is_empty() || self.ranges.iter().any(|[low, high]| low != high)
    }

    /// The rows of states for one member per seed. An uncertain parameter has the value that the seed's episode gives it.
    pub fn draw(&self, seeds: impl IntoIterator<Item = u64>) -> Vec<f64> {
        let seeds: Vec<u64> = seeds.into_iter().collect();
        let (mut states, mut ranges) = (vec![0.0; self.ranges.len() * seeds.len()], self.ranges.clone());
        let ends: Vec<Expr> = self.uncertain.iter().flat_map(|(_, ends)| ends.clone()).collect();
        for (member, &seed) in seeds.iter().enumerate() {
            if !ends.is_empty() {
                let drawn = |variable: &RandomVariable| (variable.symbol.clone(), variable.draw(seed, 0, 0.0, 0.0));
                let (symbols, drawn): (Vec<_>, Vec<_>) = self.variables.iter().map(drawn).unzip();
                let values = values(&ends, &symbols, &drawn);
                self.uncertain.iter().for_each(|(state, ends)| ranges[*state] = ends.each_ref().map(|end| values[end]));
            }
            let mut generator = Generator::seed_from_u64(seed);
            for (state, [low, high]) in states[member..].iter_mut().step_by(seeds.len()).zip(&ranges) {
                *state = low + (high - low) * generator.random::<f64>();
            }
        }
        states
    }
}
