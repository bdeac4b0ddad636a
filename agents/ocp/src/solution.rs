//! What the oracle returns.

use odegym_envs::evaluation::{Score, Work};
use odegym_envs::policy::{Policy, Profile};

use crate::tracking::Tracker;

/// Why the oracle gave no optimum.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct NoOptimum {
    pub(crate) message: String,
    /// The best feasible controls that it met, if there are any. It only bounds the optimum.
    pub feasible: Option<Box<Solution>>,
}

/// The best controls that were found from one start.
#[derive(Clone, Debug)]
pub struct Solution {
    /// The controls over time.
    pub profile: Profile,
    /// The profile with feedback, where the plant is too unstable to follow it without.
    pub tracker: Option<Tracker>,
    /// The evaluator's score of [`Solution::policy`].
    pub score: Score,
    /// What it cost, with the simulations that guided the search and the refinement.
    pub work: Work,
}

impl Solution {
    /// The policy that carries it out.
    pub fn policy(&self) -> Box<dyn Policy> {
        self.tracker
            .clone()
            .map_or_else(|| Box::new(self.profile.clone()) as Box<dyn Policy>, |tracker| Box::new(tracker))
    }
}
