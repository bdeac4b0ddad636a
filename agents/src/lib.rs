//! Agents, which turn a control problem into a policy.
//!
//! An [`Agent`] is given a [`Task`] and a seed. It returns a [`Policy`] and the [`Work`] that this took, while a
//! [`Monitor`] watches, sets the budget and keeps checkpoints. A [`Scorer`] rolls any policy out to a [`Score`].
//!
//! | Module | Holds |
//! |---|---|
//! | [`agent`] | The interface of an agent |
//! | [`policy`] | Networks and laws as policies; policy files, and their export |
//! | [`training`] | What the learners share: inputs, checkpoints, and the choice of the best policy |
//! | [`ppo`] | Proximal policy optimisation, from rewards alone |
//! | [`adjoint`] | A neural feedback policy trained on the model's gradients |
//! | [`oracle`], [`nmpc`], [`constant`] | The baselines |
//!
//! To follow an algorithm beside its paper, begin with `ppo/mod.rs` or `adjoint/rounds.rs`.

pub mod adjoint;
pub mod agent;
pub mod constant;
mod law;
pub mod nmpc;
pub mod oracle;
pub mod policy;
pub mod ppo;
pub mod training;

pub use odegym_envs::evaluation::{Score, Scorer, Trajectory, Work};
pub use odegym_envs::policy::Policy;
pub use odegym_envs::task::{BlackBox, Task};
pub use odegym_nn as network;

pub use agent::{Agent, AgentKind, Barrier, Knowledge, Monitor, Progress, TrainError, Trained};
pub use policy::load_policy;

/// The agents that can be named on the command line and in experiments.
pub const AGENTS: &[AgentKind] = &[ppo::KIND, adjoint::KIND, oracle::KIND, nmpc::KIND, constant::KIND];
