//! PPO's update: several epochs of minibatch steps on the actor and the critic.

use odegym_envs::random::Generator;
use odegym_envs::statistics::Moments;
use odegym_nn::{Network, SavedNetwork, Shape};
use rand::seq::SliceRandom;

use super::loss::{Surrogate, value_gradient};
use super::rollout::Rollout;
use super::settings::Ppo;

pub(super) struct Learner<'a> {
    settings: &'a Ppo,
    actor: Box<dyn Network>,
    critic: Box<dyn Network>,
    actor_inputs: usize,
    /// How many steps were refused because their gradient was not finite.
    pub refused: u64,
}

/// The actor, the critic, and the count of refused steps.
pub(super) type SavedLearner = ([SavedNetwork; 2], u64);

impl<'a> Learner<'a> {
    pub fn new(settings: &'a Ppo, [actor, critic]: &[Shape; 2], generator: &mut Generator) -> Self {
        let mut network = |shape: &Shape, last_gain: f64| {
            let weights: Vec<f32> =
                shape.glorot(1.0, last_gain, generator).into_iter().map(|weight| weight as f32).collect();
            settings.networks.network(shape, &weights, settings.device)
        };
        // A nearly silent last layer starts the actor in the middle of its range.
        Self {
            settings,
            actor: network(actor, 0.01),
            critic: network(critic, 0.1),
            actor_inputs: actor.inputs(),
            refused: 0,
        }
    }

    /// Takes a step of Adam on each minibatch of each epoch, in both networks.
    pub fn update(&mut self, rollout: &Rollout, noise: f64, rate: f64, generator: &mut Generator) {
        let mut order: Vec<u32> = (0..rollout.rewards.len() as u32).collect();
        let shuffled = |_| {
            order.shuffle(generator);
            order.clone()
        };
        let orders = (0..self.settings.epochs).map(shuffled).collect();
        let epochs = Epochs { settings: self.settings, rollout, orders, rate };
        // The two learn from the same minibatches but not from each other, so an idle core can take one.
        let (by_actor, by_critic) = rayon::join(
            || epochs.train_actor(&mut *self.actor, self.actor_inputs, noise),
            || epochs.train_critic(&mut *self.critic),
        );
        self.refused += by_actor + by_critic;
    }

    /// The actor's weights and the critic's.
    pub fn weights(&self) -> [Vec<f32>; 2] {
        [self.actor.weights(), self.critic.weights()]
    }

    pub fn save(&mut self) -> SavedLearner {
        ([self.actor.save(), self.critic.save()], self.refused)
    }

    pub fn restore(&mut self, ([actor, critic], refused): SavedLearner) {
        self.actor.restore(actor);
        self.critic.restore(critic);
        self.refused = refused;
    }
}

/// The passes of one update over its rollout. Training a network returns how many of its steps were refused.
struct Epochs<'a> {
    settings: &'a Ppo,
    rollout: &'a Rollout,
    /// The order of the samples in each epoch.
    orders: Vec<Vec<u32>>,
    rate: f64,
}

impl Epochs<'_> {
    fn minibatches(&self) -> impl Iterator<Item = &[u32]> {
        self.orders.iter().flat_map(|order| order.chunks(self.settings.minibatch))
    }

    /// Climbs the clipped surrogate objective, which is the paper's equation 7.
    fn train_actor(&self, actor: &mut dyn Network, input_rows: usize, noise: f64) -> u64 {
        let (rollout, noise, clip) = (self.rollout, noise as f32, self.settings.clip as f32);
        // Standardising over the whole rollout keeps a last minibatch of one sample meaningful.
        let all_advantages = [Moments::of(&rollout.advantages).standardize(&rollout.advantages).collect()];
        let [mut inputs, mut old_means, mut actions, mut advantages, mut of_means]: [Vec<f32>; 5] = Default::default();
        let mut refused = 0;
        for samples in self.minibatches() {
            gather(&rollout.inputs[..input_rows], samples, &mut inputs);
            gather(&rollout.means, samples, &mut old_means);
            gather(&rollout.actions, samples, &mut actions);
            gather(&all_advantages, samples, &mut advantages);
            of_means.resize(actions.len(), 0.0);

            let surrogate =
                Surrogate { actions: &actions, old_means: &old_means, advantages: &advantages, noise, clip };
            surrogate.gradient(actor.forward(&inputs), &mut of_means);
            actor.backward(&of_means);
            refused += u64::from(!actor.step(self.rate, self.settings.max_gradient_norm));
        }
        refused
    }

    /// Descends the squared error between the values and their targets.
    fn train_critic(&self, critic: &mut dyn Network) -> u64 {
        let all_targets = [self.rollout.targets.iter().map(|&target| target as f32).collect()];
        let [mut inputs, mut targets, mut of_values]: [Vec<f32>; 3] = Default::default();
        let mut refused = 0;
        for samples in self.minibatches() {
            gather(&self.rollout.inputs, samples, &mut inputs);
            gather(&all_targets, samples, &mut targets);
            of_values.resize(targets.len(), 0.0);

            value_gradient(critic.forward(&inputs), &targets, &mut of_values);
            critic.backward(&of_values);
            refused += u64::from(!critic.step(self.rate, self.settings.max_gradient_norm));
        }
        refused
    }
}

/// Fills `chosen` with the `samples` of each row.
fn gather(rows: &[Vec<f32>], samples: &[u32], chosen: &mut Vec<f32>) {
    chosen.clear();
    for row in rows {
        chosen.extend(samples.iter().map(|&sample| row[sample as usize]));
    }
}
