//! A problem as an environment. Observations are its measurements, and actions are its controls, held for an interval.

use std::sync::Arc;

use ndarray::Array1;

use super::{Env, EnvError, Space, Step, check_shape};
use crate::problem::Problem;
use crate::simulator::{Accuracy, Drive, Episodes, Simulator};

impl Problem {
    /// The measurements, which are unbounded.
    pub fn observation_space(&self) -> Space {
        Space::new(self.measurements.keys().map(|name| (name, f64::NEG_INFINITY, f64::INFINITY)))
    }

    /// The controls and their bounds.
    pub fn action_space(&self) -> Space {
        Space::new(self.controls.iter().map(|control| (&control.variable.name, control.min, control.max)))
    }

    pub(super) fn reward(&self, objective: f64) -> f64 {
        -self.objective.goal.cost_sign() * objective
    }
}

/// One episode of a problem at a time. Actions beyond the bounds are clipped.
#[derive(Clone)]
pub struct ProblemEnv {
    simulator: Simulator,
    episode: Option<Episodes>,
}

impl ProblemEnv {
    /// Compiles a problem.
    pub fn new(problem: Arc<Problem>) -> Self {
        Self { simulator: Simulator::new(problem, Accuracy::Training), episode: None }
    }
}

impl Env for ProblemEnv {
    fn observation_space(&self) -> Space {
        self.simulator.problem().observation_space()
    }

    fn action_space(&self) -> Space {
        self.simulator.problem().action_space()
    }

    fn reset(&mut self, seed: u64) -> Array1<f64> {
        let episode = self.episode.insert(self.simulator.start(&self.simulator.problem().starts.draw([seed]), &[seed]));
        self.simulator.measure(episode).to_vec().into()
    }

    fn step(&mut self, action: &[f64]) -> Result<Step, EnvError> {
        check_shape(
            &ndarray::aview1(action).insert_axis(ndarray::Axis(1)),
            self.simulator.problem().controls.len(),
            1,
        )?;
        let mut episode = self.episode.take().ok_or(EnvError::NeedsReset)?;
        self.simulator.advance(&mut episode, Drive::Given(action))?;
        let observation = self.simulator.measure(&episode).to_vec().into();
        let problem = self.simulator.problem();
        let (reward, terminated) = (problem.reward(episode.objective[0]), episode.step == problem.steps);
        let step = Step { observation, reward, terminated, truncated: false, violation: episode.violation[0] };
        self.episode = (!terminated).then_some(episode);
        Ok(step)
    }
}
