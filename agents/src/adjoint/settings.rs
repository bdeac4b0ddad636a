//! The adjoint agent's settings, and how those that are left open are chosen.

use std::sync::Arc;

use odegym_envs::policy::Interface;
use odegym_envs::problem::{MAX_INTERVALS, Problem};
use odegym_envs::settings;
use odegym_envs::task::Task;
use odegym_ode::AdjointMethod;

use crate::agent::TrainError;
use crate::policy::NetworkPolicy;
use crate::training::{features, hidden_layers};

/// How each round's loss is minimised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Optimizer {
    /// AdamW on unit-length gradients, with fresh starts at every step.
    Adamw,
    /// L-BFGS, on one fixed batch of starts.
    Lbfgs,
}

/// How the barrier tightens between rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    /// α and δ shrink together.
    Joint,
    /// δ shrinks until the penalty is comparable to the objective; where that is too steep, α rises instead.
    Paper,
}

/// The open-loop profile that the network is first fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reference {
    /// No fit.
    None,
    /// The oracle's, on its coarsest mesh.
    Collocation,
    /// The best of many random profiles.
    Profiles,
}

settings! {
    /// The adjoint agent. A setting of `None` is chosen from the problem's structure.
    AdjointAgent {
        /// The widths of the hidden layers.
        hidden: Vec<usize> = vec![16, 16], hidden_layers;
        /// Whether to hold each action for a control interval, even where the problem allows continuous feedback.
        hold: bool = false, |item| item.flag();
        /// Which adjoint gives the gradient.
        gradient: AdjointMethod = AdjointMethod::Discrete,
            |item| item.choice(&[("discrete", AdjointMethod::Discrete), ("continuous", AdjointMethod::Continuous)]);
        /// Truncates the gradient to windows of this many control intervals, as chaos may call for. By default it is whole.
        window: Option<usize> = None, |item| item.count(1..=MAX_INTERVALS).map(Some);
        /// L-BFGS where nothing is random and the gradient is whole, and otherwise AdamW.
        optimizer: Option<Optimizer> = None, |item| item.choice(&[("adamw", Some(Optimizer::Adamw)), ("lbfgs", Some(Optimizer::Lbfgs))]);
        /// How many random episodes each gradient is a mean over.
        batch: usize = 8, |item| item.count(1..=65_536);
        /// The most rounds, between which the barrier tightens.
        rounds: Option<usize> = None, |item| item.count(1..=1000).map(Some);
        /// The most gradients in a round.
        iterations: Option<usize> = None, |item| item.count(1..=100_000_000).map(Some);
        /// Steps of AdamW before the first round of L-BFGS, whose long steps can saturate an untrained network.
        warm_up: usize = 100, |item| item.count(0..=100_000_000);
        /// How many networks are drawn and warmed up. The best goes on, which guards against local optima.
        draws: Option<usize> = None, |item| item.count(1..=10_000).map(Some);
        /// AdamW's first learning rate. It falls to zero along a cosine.
        rate: f64 = 2e-2, |item| item.number(1e-12..=10.0);
        /// The factor of half the squared weights in L-BFGS's loss, and AdamW's decoupled decay.
        weight_decay: f64 = 1e-6, |item| item.number(0.0..=1.0);
        /// How the barrier tightens.
        schedule: Schedule = Schedule::Joint, |item| item.choice(&[("joint", Schedule::Joint), ("paper", Schedule::Paper)]);
        /// The barrier's first weight, relative to the objective.
        alpha: Option<f64> = None, |item| item.number(1e-12..=1e6).map(Some);
        /// The slack, in units of a constraint's scale, below which the barrier is first relaxed.
        delta: Option<f64> = None, |item| item.number(1e-12..=1e6).map(Some);
        /// The factor by which the barrier tightens.
        shrink: Option<f64> = None, |item| item.number(0.01..=0.99).map(Some);
        /// What to fit the network to first, on growing time windows. The fit replaces the warm-up.
        precondition: Reference = Reference::None, |item| {
            item.choice(&[("none", Reference::None), ("collocation", Reference::Collocation), ("profiles", Reference::Profiles)])
        };
        /// Whether to solve the problem without its constraints first, and start the rounds from there.
        unconstrained_first: bool = false, |item| item.flag();
    }
}

/// The settings of an [`AdjointAgent`] with nothing left open, as a run uses and records them.
#[derive(serde::Serialize)]
#[expect(missing_docs, reason = "the fields are those of `AdjointAgent`")]
pub struct Resolved {
    hidden: Vec<usize>,
    pub hold: bool,
    pub gradient: AdjointMethod,
    pub window: Option<usize>,
    pub optimizer: Optimizer,
    pub batch: usize,
    pub rounds: usize,
    pub iterations: usize,
    pub warm_up: usize,
    pub draws: usize,
    pub rate: f64,
    pub weight_decay: f64,
    pub schedule: Schedule,
    pub alpha: f64,
    pub delta: f64,
    pub shrink: f64,
    pub precondition: Reference,
    pub unconstrained_first: bool,
}

impl AdjointAgent {
    /// These settings, with each `None` chosen for `problem`.
    pub fn resolved(&self, problem: &Problem) -> Resolved {
        let random = problem.is_random();
        let optimizer =
            self.optimizer.unwrap_or(if random || self.window.is_some() { Optimizer::Adamw } else { Optimizer::Lbfgs });
        let (rounds, iterations) = match (optimizer, problem.is_constrained()) {
            (Optimizer::Lbfgs, true) => (12, 1000),
            (Optimizer::Lbfgs, false) => (8, 1000),
            (Optimizer::Adamw, true) => (6, 500),
            (Optimizer::Adamw, false) => (1, 3000),
        };
        let (alpha, delta, shrink) = match self.schedule {
            Schedule::Joint => (0.03, 0.1, 0.3),
            Schedule::Paper => (2e-4, 0.5, 0.7),
        };
        let draws = if self.precondition == Reference::None && !self.unconstrained_first { 8 } else { 3 };
        Resolved {
            hidden: self.hidden.clone(),
            hold: self.hold || problem.sampled,
            gradient: self.gradient,
            window: self.window,
            optimizer,
            batch: if random { self.batch } else { 1 },
            rounds: self.rounds.unwrap_or(rounds),
            iterations: self.iterations.unwrap_or(iterations),
            warm_up: self.warm_up,
            draws: self.draws.unwrap_or(draws),
            rate: self.rate,
            weight_decay: self.weight_decay,
            schedule: self.schedule,
            alpha: self.alpha.unwrap_or(alpha),
            delta: self.delta.unwrap_or(delta),
            shrink: self.shrink.unwrap_or(shrink),
            precondition: self.precondition,
            unconstrained_first: self.unconstrained_first,
        }
    }
}

impl Resolved {
    /// The policy with no weights yet.
    pub fn template(&self, problem: &Arc<Problem>) -> Result<NetworkPolicy, TrainError> {
        let task = &Task::Problem(problem.clone());
        NetworkPolicy::blank(Interface::new(task, self.hold), features::encoder(task), &self.hidden)
            .map_err(TrainError::Failed)
    }
}
