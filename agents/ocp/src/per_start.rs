//! The oracle as a policy for random starts: it solves for each episode's start, and plays that profile.

use std::sync::Arc;

use odegym_envs::policy::{Interface, Policy, Stored};
use odegym_envs::problem::Problem;
use odegym_envs::simulator::{Feedback, View};
use odegym_envs::task::Task;
use odegym_symbolic::batch::{of_member, set_member};
use rayon::prelude::*;

use crate::settings::Oracle;
use crate::solution::Solution;

/// The oracle as a policy for random starts.
pub struct PerStart {
    settings: Oracle,
    problem: Arc<Problem>,
    seed: u64,
}

impl PerStart {
    /// The oracle of `problem`. `seed` chooses its first guesses.
    pub fn new(settings: Oracle, problem: Arc<Problem>, seed: u64) -> Self {
        Self { settings, problem, seed }
    }

    fn solutions(&self, view: &View) -> Result<Vec<Solution>, String> {
        if view.time.iter().any(|&time| time != 0.0) {
            return Err("the oracle must be shown the states at t = 0 first".into());
        }
        let solve = |member: usize| {
            let start: Vec<f64> = of_member(view.states, member, view.time.len()).collect();
            let solution = self.settings.solve(&self.problem, &start, self.seed);
            solution.map_err(|error| format!("from the start {start:?}, {error}"))
        };
        // Collected in order first, so that the failure reported does not depend on the threads.
        let outcomes: Vec<_> = (0..view.time.len()).into_par_iter().map(solve).collect();
        outcomes.into_iter().collect()
    }
}

impl Policy for PerStart {
    fn holds(&self) -> bool {
        self.settings.hold || self.problem.sampled
    }

    fn plans_online(&self) -> bool {
        true
    }

    fn controller(&self) -> Box<dyn Feedback + '_> {
        Box::new(Player { policy: self, solutions: None })
    }

    fn stored(&self) -> Option<Stored> {
        let header = serde_json::json!({ "kind": "oracle", "settings": self.settings, "seed": self.seed });
        let interface = Interface::new(&Task::Problem(self.problem.clone()), self.holds());
        Some(Stored { header, interface, values: Vec::new() })
    }
}

struct Player<'a> {
    policy: &'a PerStart,
    /// One for each member, once the starts have been seen.
    solutions: Option<Result<Vec<Solution>, String>>,
}

impl Feedback for Player<'_> {
    fn act(&mut self, view: &View, controls: &mut [f64]) {
        let Ok(solutions) = self.solutions.get_or_insert_with(|| self.policy.solutions(view)) else {
            return controls.fill(f64::NAN);
        };
        let batch = view.time.len();
        for (member, (Solution { profile, tracker, .. }, &time)) in solutions.iter().zip(view.time).enumerate() {
            match tracker {
                Some(tracker) => {
                    set_member(controls, member, batch, tracker.at(time, of_member(view.states, member, batch)))
                }
                None => set_member(controls, member, batch, profile.at(time)),
            }
        }
    }

    fn failure(&self) -> Option<String> {
        self.solutions.as_ref()?.as_ref().err().cloned()
    }
}
