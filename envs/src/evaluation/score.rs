//! How a policy did, and the one order in which results are ranked.

use std::cmp::Ordering;

use odegym_symbolic::number::{Precision, rounded, significant};
use serde::{Deserialize, Serialize};

use super::confirm::AGREEMENT;
use crate::problem::{FEASIBILITY_TOLERANCE, Goal};

/// How a policy did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The mean over episodes, in the problem's own sign.
    pub objective: f64,
    /// The evaluator's estimate of its own error in that. There is none for a black box, or a solver that defines its problem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
    /// The worst scaled violation in any episode.
    pub violation: f64,
    /// Whether that is within [`FEASIBILITY_TOLERANCE`].
    pub feasible: bool,
    /// How many of the episodes are feasible.
    pub feasible_episodes: usize,
    /// Each episode's objective.
    pub episodes: Vec<f64>,
}

impl Score {
    /// The score of episodes with these objectives and these worst violations.
    pub fn new(episodes: Vec<f64>, violations: &[f64]) -> Self {
        let objective = episodes.iter().sum::<f64>() / episodes.len() as f64;
        let feasible_episodes = violations.iter().filter(|&&violation| violation <= FEASIBILITY_TOLERANCE).count();
        let violation = violations.iter().copied().fold(0.0, f64::max);
        Self {
            objective,
            error: None,
            violation,
            feasible: feasible_episodes == episodes.len(),
            feasible_episodes,
            episodes,
        }
    }

    /// The error of an objective that could not be confirmed to six digits; zero for any other.
    pub fn doubt(&self) -> f64 {
        self.error.filter(|&error| error > AGREEMENT * self.objective.abs()).unwrap_or(0.0)
    }

    /// The objective, with only the digits that are known.
    pub fn objective_text(&self) -> String {
        match self.doubt() {
            0.0 => format!("{:?}", rounded(self.objective, 7)),
            doubt => format!(
                "{} ± {}",
                Precision::new(self.objective, doubt, doubt).format(self.objective),
                significant(doubt, 1)
            ),
        }
    }

    /// Where it stands among other scores for this `goal`.
    pub fn rank(&self, goal: Goal) -> Rank {
        Rank::new(self.feasible, goal.cost_sign() * self.objective, self.violation)
    }

    /// Whether this outranks `other`.
    pub fn beats(&self, other: &Self, goal: Goal) -> bool {
        self.rank(goal) < other.rank(goal)
    }
}

/// The order of merit, best first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Rank {
    /// Feasible results, by their cost.
    Feasible(f64),
    /// Then the others, by their violation.
    Infeasible(f64),
    /// Then those without a score.
    Failed,
}

impl Rank {
    /// The rank of a result with this `cost` and this `violation`.
    pub fn new(feasible: bool, cost: f64, violation: f64) -> Self {
        if feasible { Self::Feasible(cost) } else { Self::Infeasible(violation) }
    }

    /// The order for sorting.
    pub fn compare(self, other: Self) -> Ordering {
        self.partial_cmp(&other).unwrap_or(Ordering::Equal)
    }

    /// This rank, worse by a `fraction` of its size.
    pub fn relaxed(self, fraction: f64) -> Self {
        match self {
            Self::Feasible(cost) => Self::Feasible(cost + fraction * cost.abs()),
            Self::Infeasible(violation) => Self::Infeasible(violation * (1.0 + fraction)),
            Self::Failed => Self::Failed,
        }
    }

    /// A number in the same order. Costs are compressed below 710, the logarithm of the largest number.
    pub fn as_number(self) -> f64 {
        match self {
            Self::Feasible(cost) => cost.asinh(),
            Self::Infeasible(violation) => 1e3 + violation.asinh(),
            Self::Failed => 2e3,
        }
    }
}
