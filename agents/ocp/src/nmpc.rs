//! Nonlinear model predictive control: the oracle's program, solved again from the true state at every interval.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use odegym_envs::policy::{Interface, Policy, Stored};
use odegym_envs::problem::Problem;
use odegym_envs::settings;
use odegym_envs::simulator::{Feedback, View};
use odegym_envs::task::Task;
use odegym_symbolic::batch::{of_member, set_member};
use rayon::prelude::*;
use serde_json::json;

use crate::plan::Plan;
use crate::planner::Planner;
use crate::settings::Oracle;

settings! {
    /// The NMPC baseline. Training does nothing: all its work is done while it acts.
    ///
    /// If the first solve of an episode fails, so does the episode. If a later one fails or is infeasible, it solves
    /// with soft constraints; and failing that, it keeps to its previous plan.
    Nmpc {
        /// How many control intervals it looks ahead; by default, all that remain. The `final` objective is counted
        /// at the end of this window, and the final constraints only once it reaches the horizon.
        horizon: Option<usize> = None, |item| item.count(1..=1_000_000_000).map(Some);
        /// How many first guesses an episode's first solve starts from.
        guesses: usize = Oracle::default().guesses, |item| item.count(1..=10_000);
        /// The collocation points in each element.
        degree: usize = Oracle::default().degree, |item| item.count(2..=8);
        /// The most interior-point iterations in one solve.
        iterations: usize = 200, |item| item.count(1..=1_000_000);
    }
}

/// NMPC with its own model, which need not be the plant that it is evaluated on.
pub struct NmpcPolicy {
    settings: Nmpc,
    model: Arc<Problem>,
    seed: u64,
    planners: OnceLock<Vec<Planner>>,
}

impl NmpcPolicy {
    /// NMPC that plans with `model`. `seed` chooses its first guesses.
    pub fn new(settings: Nmpc, model: Arc<Problem>, seed: u64) -> Self {
        Self { settings, model, seed, planners: OnceLock::new() }
    }

    /// From a policy file, which holds the model's `definition`, to control `plant`.
    pub fn restore(settings: Nmpc, definition: &str, seed: u64, plant: &Problem) -> Result<Self, String> {
        let model = Problem::parse("model", definition).map_err(|error| format!("its model is damaged: {error}"))?;
        let names = |problem: &Problem| problem.states.iter().map(|state| state.variable.name.clone()).collect();
        let (ours, theirs): (Vec<String>, Vec<String>) = (names(&model), names(plant));
        if ours != theirs {
            return Err(format!("its states are {ours:?}, and those of `{}` are {theirs:?}", plant.name));
        }
        if model.steps < plant.steps {
            return Err(format!(
                "its model ends after {} intervals, and `{}` has {}",
                model.steps, plant.name, plant.steps
            ));
        }
        let policy = Self::new(settings, Arc::new(model), seed);
        policy.interface().check(plant).map(|()| policy)
    }

    fn interface(&self) -> Interface {
        Interface::new(&Task::Problem(self.model.clone()), true)
    }

    fn planners(&self) -> &[Planner] {
        let Nmpc { guesses, degree, iterations, .. } = self.settings;
        let oracle = Oracle { hold: true, guesses, degree, iterations, refinements: 3, ..Oracle::default() };
        self.planners.get_or_init(|| Planner::each(&oracle, &Arc::new(self.model.nominal())).collect())
    }

    /// Brings one episode's plan up to date, and gives the controls for interval `step`.
    fn decide(&self, episode: &mut Option<Episode>, step: usize, state: &[f64]) -> Result<Vec<f64>, String> {
        let remaining = self.model.steps - step;
        let window = step..step + self.settings.horizon.map_or(remaining, |horizon| horizon.min(remaining));
        if let Some(episode) = episode {
            episode.replan(&window, state);
            return Ok(episode.planner.controls(&episode.plan, step));
        }
        let mut failures = Vec::new();
        for mut planner in self.planners().iter().cloned() {
            match planner.plan(&window, state, self.seed) {
                Ok(plan) => {
                    let Episode { planner, plan, .. } = episode.insert(Episode { planner, soft: None, plan });
                    return Ok(planner.controls(plan, step));
                }
                Err(reason) => failures.push(reason),
            }
        }
        Err(format!("NMPC found no first plan from the start {state:?}: {}", Planner::explain(failures)))
    }
}

/// One episode's planners and its latest plan.
#[derive(Clone)]
struct Episode {
    planner: Planner,
    /// Compiled when it is first needed.
    soft: Option<Planner>,
    plan: Plan,
}

impl Episode {
    /// A plant that is not the model can reach states from which no plan is feasible. Feedback must not end there.
    fn replan(&mut self, window: &Range<usize>, state: &[f64]) {
        let next = self.planner.replan(&self.plan, window, state).ok().or_else(|| {
            self.soft = self.soft.take().or_else(|| self.planner.softened());
            let soft = self.soft.as_mut()?.replan(&self.plan.without_multipliers(), window, state);
            soft.ok().map(|plan| plan.without_multipliers())
        });
        if let Some(next) = next {
            self.plan = next;
        }
    }
}

impl Policy for NmpcPolicy {
    fn holds(&self) -> bool {
        true
    }

    fn plans_online(&self) -> bool {
        true
    }

    fn controller(&self) -> Box<dyn Feedback + '_> {
        Box::new(Controller { policy: self, episodes: Vec::new(), failure: None })
    }

    fn stored(&self) -> Option<Stored> {
        let Self { settings, model, seed, .. } = self;
        let header = json!({ "kind": "nmpc", "settings": settings, "definition": model.definition, "seed": seed });
        Some(Stored { header, interface: self.interface(), values: Vec::new() })
    }
}

struct Controller<'a> {
    policy: &'a NmpcPolicy,
    episodes: Vec<Option<Episode>>,
    failure: Option<String>,
}

impl Feedback for Controller<'_> {
    fn act(&mut self, view: &View, controls: &mut [f64]) {
        let (policy, batch) = (self.policy, view.time.len());
        self.episodes.resize(batch, None);
        let decide = |(member, episode): (usize, &mut Option<Episode>)| {
            let step = ((view.time[member] / policy.model.interval()).round() as usize).min(policy.model.steps - 1);
            policy.decide(episode, step, &of_member(view.states, member, batch).collect::<Vec<_>>())
        };
        let decisions: Vec<_> = self.episodes.par_iter_mut().enumerate().map(decide).collect();
        controls.fill(f64::NAN);
        for (member, decision) in decisions.into_iter().enumerate() {
            match decision {
                Ok(values) => set_member(controls, member, batch, values),
                Err(reason) => self.failure = self.failure.take().or(Some(reason)),
            }
        }
    }

    fn failure(&self) -> Option<String> {
        self.failure.clone()
    }
}
