//! Policies: maps from time and measurements to controls.

mod interface;
mod profile;

use std::sync::Arc;

use crate::problem::Problem;
use crate::simulator::{Drive, Feedback};

pub use interface::{Bounds, Interface};
pub use profile::Profile;

/// The contents of a policy file.
#[derive(Clone, Debug)]
pub struct Stored {
    /// An object with the `kind` of policy, and whatever else that kind needs in its header.
    pub header: serde_json::Value,
    /// What it reads and writes.
    pub interface: Interface,
    /// Its weights or its knots.
    pub values: Vec<f64>,
}

/// A way to choose controls.
pub trait Policy: Send + Sync {
    /// Whether it acts once in each control interval and holds its action, instead of acting at every instant.
    fn holds(&self) -> bool;

    /// A controller for one batch of episodes. One that holds its actions is called once for each interval, in order,
    /// and may keep state. One that does not is called at any times, and must not.
    fn controller(&self) -> Box<dyn Feedback + '_>;

    /// Whether it solves an optimisation problem while it acts, which makes each episode costly.
    fn plans_online(&self) -> bool {
        false
    }

    /// What to write to a policy file, if it is of a kind that can be loaded again.
    fn stored(&self) -> Option<Stored> {
        None
    }
}

impl Policy for Arc<dyn Policy> {
    fn holds(&self) -> bool {
        (**self).holds()
    }

    fn controller(&self) -> Box<dyn Feedback + '_> {
        (**self).controller()
    }

    fn plans_online(&self) -> bool {
        (**self).plans_online()
    }

    fn stored(&self) -> Option<Stored> {
        (**self).stored()
    }
}

/// Whether `policy`'s actions are held on `problem`: by its own choice, or because the problem's feedback is sampled.
pub fn is_held(policy: &dyn Policy, problem: &Problem) -> bool {
    policy.holds() || problem.sampled
}

/// How a simulator should consult `policy`'s `controller` on `problem`.
pub fn drive<'a>(policy: &dyn Policy, controller: &'a mut dyn Feedback, problem: &Problem) -> Drive<'a> {
    if is_held(policy, problem) { Drive::Sampled(controller) } else { Drive::Continuous(controller) }
}
