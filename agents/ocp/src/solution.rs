//! What the oracle returns.

use odegym_envs::evaluation::{Score, Work};
use odegym_envs::policy::Profile;

/// Why the oracle gave no profile.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoOptimum(pub(crate) String);

/// A locally optimal profile from one start.
#[derive(Clone, Debug)]
pub struct Solution {
    /// The controls over time.
    pub profile: Profile,
    /// The evaluator's score of the profile; or the program's own, if it needs feedback.
    pub score: Score,
    /// Whether the dynamics are too unstable for the profile to be followed in open loop. The optimum is then confirmed by
    /// simulating each element from the state that the program gives at its start.
    pub needs_feedback: bool,
    /// What it cost, with the simulations that guided the refinement.
    pub work: Work,
}

impl Solution {
    /// The profile as a policy, unless it cannot be followed.
    pub fn in_open_loop(self) -> Result<Profile, NoOptimum> {
        let optimum = self.score.objective as f32;
        let unstable =
            || format!("the optimum is {optimum:?}, but the plant is too unstable to follow it without feedback");
        (!self.needs_feedback).then_some(self.profile).ok_or_else(|| NoOptimum(unstable()))
    }
}
