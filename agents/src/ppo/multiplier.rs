//! State constraints for PPO: a Lagrange multiplier on violations, which rises while the noiseless policy is infeasible.

use super::rollout::Rollout;
use super::settings::Ppo;

/// While the policy is infeasible, the multiplier counts this many times over. The policy follows the multiplier with a lag, and
/// without this prompt response the two swing around each other.
const SURCHARGE: f64 = 2.0;
/// The most that the multiplier's logarithm moves at once.
const LONGEST_STEP: f64 = 0.5;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct Multiplier {
    #[serde(rename = "price")]
    value: f64,
    rate: f64,
    feasible: bool,
    /// The fraction of the budget that was spent when the multiplier last moved.
    moved_at: f64,
    /// The size of a return, which gives the multiplier its units.
    reward_scale: Option<f64>,
}

impl Multiplier {
    pub fn new(settings: &Ppo) -> Self {
        Self { value: settings.penalty, rate: settings.penalty_rate, feasible: true, moved_at: 0.0, reward_scale: None }
    }

    /// Takes each step's violation, at the current multiplier, off its reward.
    pub fn penalize(&mut self, rollout: &mut Rollout) {
        if self.reward_scale.is_none() {
            let sum: f64 = rollout.rewards.iter().map(|reward| reward.abs()).sum();
            self.reward_scale = (sum > 0.0).then(|| sum / rollout.envs as f64);
        }
        let value = self.value * self.reward_scale.unwrap_or(0.0) * if self.feasible { 1.0 } else { SURCHARGE };
        rollout
            .rewards
            .iter_mut()
            .zip(&rollout.violations)
            .for_each(|(reward, violation)| *reward -= value * violation);
    }

    /// Moves the multiplier, now that this fraction of the budget is `spent`.
    pub fn adapt(&mut self, feasible: bool, spent: f64) {
        let step = (self.rate * (spent - std::mem::replace(&mut self.moved_at, spent))).min(LONGEST_STEP);
        self.value *= if feasible { -step } else { step }.exp();
        self.feasible = feasible;
    }
}
