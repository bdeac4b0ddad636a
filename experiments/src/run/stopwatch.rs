//! Timing a policy's actions.

use std::sync::Mutex;
use std::time::Instant;

use odegym_envs::policy::Policy;
use odegym_envs::simulator::{Feedback, Form, View};
use odegym_envs::statistics::{mean, quantile};

/// The most actions whose times are kept.
const MOST_TIMED: usize = 100_000;

/// A policy that notes how long each of its actions takes. It is meant for one episode at a time.
pub(super) struct Stopwatch<'a> {
    policy: &'a dyn Policy,
    times: Mutex<Vec<f64>>,
}

impl<'a> Stopwatch<'a> {
    pub fn new(policy: &'a dyn Policy) -> Self {
        Self { policy, times: Mutex::default() }
    }

    /// The time of one action. A planner's vary by nature, so that is their mean; any other's only by interruptions, so their median.
    pub fn seconds(self) -> Option<f64> {
        let times = self.times.into_inner().ok().filter(|times| !times.is_empty())?;
        Some(if self.policy.plans_online() { mean(&times) } else { quantile(times, 0.5) })
    }
}

impl Policy for Stopwatch<'_> {
    fn holds(&self) -> bool {
        self.policy.holds()
    }

    fn plans_online(&self) -> bool {
        self.policy.plans_online()
    }

    fn controller(&self) -> Box<dyn Feedback + '_> {
        Box::new(Timed { controller: self.policy.controller(), times: &self.times })
    }
}

struct Timed<'a> {
    controller: Box<dyn Feedback + 'a>,
    times: &'a Mutex<Vec<f64>>,
}

impl Feedback for Timed<'_> {
    fn act(&mut self, view: &View, controls: &mut [f64]) {
        let began = Instant::now();
        self.controller.act(view, controls);
        let seconds = began.elapsed().as_secs_f64();
        self.times
            .lock()
            .into_iter()
            .filter(|times| times.len() < MOST_TIMED)
            .for_each(|mut times| times.push(seconds));
    }

    fn failure(&self) -> Option<String> {
        self.controller.failure()
    }

    fn form(&self) -> Form<'_> {
        self.controller.form()
    }
}
