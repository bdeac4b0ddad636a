//! The cost of training, in units that do not depend on the machine.

use serde::{Deserialize, Serialize};

/// What training has cost so far. The evaluator's own rollouts are never counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// Steps taken through the step/reset interface for learning.
    pub env_steps: u64,
    /// Evaluations of the right-hand side for one trajectory, the agent's own selection rollouts included.
    pub model_evaluations: u64,
    /// Evaluations of the right-hand side's derivatives for one trajectory.
    pub derivative_evaluations: u64,
    /// Updates that were refused because they were not finite.
    pub refused_updates: u64,
}

impl Work {
    /// The evaluations of the right-hand side and of its derivatives together, which is what budgets count.
    pub fn evaluations(&self) -> u64 {
        self.model_evaluations + self.derivative_evaluations
    }
}

impl std::ops::Add for Work {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            env_steps: self.env_steps + other.env_steps,
            model_evaluations: self.model_evaluations + other.model_evaluations,
            derivative_evaluations: self.derivative_evaluations + other.derivative_evaluations,
            refused_updates: self.refused_updates + other.refused_updates,
        }
    }
}
