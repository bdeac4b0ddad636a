//! Seeds, and the separate streams drawn from them.

use rand::{Rng, SeedableRng};

/// The project's generator. Its output is fixed by its algorithm, on every platform and in every release.
pub type Generator = rand::rngs::Xoshiro256PlusPlus;

/// What random numbers are for. Equal seeds in different streams are unrelated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Starts that agents learn from.
    Training = 1,
    /// Starts for learning curves, and for choosing among policies.
    Validation = 2,
    /// Starts for the final score.
    Evaluation = 3,
    /// An agent's initial weights and exploration.
    Agent = 4,
    /// The probe rollouts that find a problem's scales and check it.
    Probe = 5,
    /// Uncertain parameters, disturbances, and errors in sensors and actuators.
    Noise = 6,
    /// Resampling for intervals.
    Bootstrap = 7,
}

impl Stream {
    /// The seed at `path` in this stream, such as `[run, environment, episode]`.
    pub fn seed(self, path: &[u64]) -> u64 {
        let scramble = |seed| Generator::seed_from_u64(seed).next_u64();
        path.iter().fold(scramble(self as u64), |seed, &part| scramble(seed ^ part))
    }

    /// A generator started from [`Stream::seed`].
    pub fn generator(self, path: &[u64]) -> Generator {
        Generator::seed_from_u64(self.seed(path))
    }
}
