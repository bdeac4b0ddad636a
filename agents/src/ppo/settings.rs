//! PPO's settings.

use odegym_envs::input::InputError;
use odegym_envs::settings;
use odegym_envs::task::Task;
use odegym_nn::{Backend, Device};

use crate::training::hidden_layers;

/// The most samples in one rollout.
const MAX_ROLLOUT_SAMPLES: usize = 1 << 24;

settings! {
    /// The PPO agent. A setting of `None` is chosen from the problem's structure.
    Ppo {
        /// Whose kernels run the networks' updates.
        networks: Backend = Backend::DEFAULT, |item| item.choice(&[("libtorch", Backend::Libtorch), ("fused", Backend::Fused)]);
        /// Where libtorch keeps the networks.
        device: Device = Device::Cpu, |item| item.choice(&[("cpu", Device::Cpu), ("cuda", Device::Cuda)]);
        /// The widths of the hidden layers, of both actor and critic.
        hidden: Vec<usize> = vec![32, 32], hidden_layers;
        /// The budget of environment steps. It is spent in whole rollouts, and never exceeded.
        steps: usize = 3_000_000, |item| item.count(1..=1 << 50);
        /// How many environments step together.
        envs: usize = 64, |item| item.count(1..=1 << 16);
        /// How many steps each takes between updates.
        rollout: usize = 128, |item| item.count(1..=1 << 20);
        /// How many samples each gradient step uses.
        minibatch: usize = 512, |item| item.count(1..=1 << 24);
        /// How often each sample is used.
        epochs: usize = 4, |item| item.count(1..=1000);
        /// Adam's first learning rate. It falls linearly to zero.
        rate: f64 = 5e-3, |item| item.number(1e-12..=10.0);
        /// The discount: 1 for a problem, whose horizon is finite, and 0.99 for a black box.
        gamma: Option<f64> = None, |item| item.number(0.0..=1.0).map(Some);
        /// How far advantages trust sampled rewards over the critic.
        lambda: f64 = 0.97, |item| item.number(0.0..=1.0);
        /// How far a ratio of probabilities may move from 1 and still be rewarded.
        clip: f64 = 0.2, |item| item.number(1e-6..=10.0);
        /// The longest gradient of each network.
        max_gradient_norm: f64 = 0.5, |item| item.number(1e-12..=1e12);
        /// The exploration's first standard deviation, before squashing.
        noise: f64 = 1.2, |item| item.number(1e-6..=100.0);
        /// Its last. It falls geometrically, so that the policy ends up tuned to act without noise.
        final_noise: f64 = 0.07, |item| item.number(1e-6..=100.0);
        /// The first Lagrange multiplier, which is the cost of a unit violation for one step, relative to the rewards of one environment's first rollout.
        penalty: f64 = 0.005, |item| item.number(0.0..=1e12);
        /// How far the multiplier's logarithm can move during the whole of training.
        penalty_rate: f64 = 25.0, |item| item.number(0.0..=1e6);
    }
}

impl Ppo {
    /// γ on `task`.
    pub(super) fn discount(&self, task: &Task) -> f64 {
        self.gamma.unwrap_or(if task.problem().is_some() { 1.0 } else { 0.99 })
    }

    /// These settings, checked against each other and completed for `task`.
    pub(super) fn resolved(&self, task: &Task) -> Result<Self, InputError> {
        self.networks.check(self.device, "ppo").map_err(InputError::new)?;
        let (_, actions) = task.spaces();
        let fault = if self.steps < self.envs {
            format!(
                "`ppo.steps` is {}, which is less than one step for each of the {} `ppo.envs`",
                self.steps, self.envs
            )
        } else if self.envs * self.rollout > MAX_ROLLOUT_SAMPLES {
            format!("`ppo.envs` times `ppo.rollout` must be at most {MAX_ROLLOUT_SAMPLES}")
        } else if !actions.low.iter().chain(&actions.high).all(|bound| bound.is_finite()) {
            "PPO needs finite bounds on every action".into()
        } else {
            let rollout = self.rollout.min(self.steps / self.envs);
            return Ok(Self { gamma: Some(self.discount(task)), rollout, ..self.clone() });
        };
        Err(InputError::new(fault))
    }
}
