//! Nonlinear model predictive control: the oracle's program, solved again from the true state at every interval.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use odegym_envs::policy::{Interface, Policy, Stored};
use odegym_envs::problem::{FEASIBILITY_TOLERANCE, Problem};
use odegym_envs::settings;
use odegym_envs::simulator::{Feedback, View};
use odegym_envs::task::Task;
use odegym_symbolic::batch::{of_member, set_member};
use rayon::prelude::*;
use serde_json::json;

use crate::flow::Flaws;
use crate::guess;
use crate::interior_point::suggestion;
use crate::plan::Plan;
use crate::planner::Planner;
use crate::refine::{Judge, parts};
use crate::settings::Oracle;
use crate::shooting::Shooting;
use crate::solve::collocated;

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
        guesses: usize = 6, |item| item.count(1..=10_000);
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
    planner: OnceLock<Planner>,
}

impl NmpcPolicy {
    /// NMPC that plans with `model`. `seed` chooses its first guesses.
    pub fn new(settings: Nmpc, model: Arc<Problem>, seed: u64) -> Self {
        Self { settings, model, seed, planner: OnceLock::new() }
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

    fn planner(&self) -> &Planner {
        let Nmpc { guesses, degree, iterations, .. } = self.settings;
        let oracle =
            Oracle { hold: true, guesses, degree, iterations, refinements: 8, tolerance: 1e-3, ..Oracle::default() };
        self.planner.get_or_init(|| Planner::new(&oracle, &Arc::new(collocated(&self.model))))
    }

    /// Brings one episode's plan up to date, and gives the controls for interval `step`.
    fn decide(&self, episode: &mut Option<Episode>, step: usize, state: &[f64]) -> Result<Vec<f64>, String> {
        let remaining = self.model.steps - step;
        let window = step..step + self.settings.horizon.map_or(remaining, |horizon| horizon.min(remaining));
        match episode {
            Some(episode) => episode.replan(&window, state),
            None => *episode = Some(self.first_plan(&window, state)?),
        }
        Ok(episode.iter().flat_map(|episode| episode.plan.controls_at(step as f64)).collect())
    }

    fn first_plan(&self, window: &Range<usize>, start: &[f64]) -> Result<Episode, String> {
        let mut planner = self.planner().clone();
        // The global search ranks whole episodes.
        let mut shooting =
            (window.len() == self.model.steps).then(|| Shooting::new(&planner.model.problem, start, self.seed));
        let guesses = guess::first(&planner.model, start, self.settings.guesses, self.seed, shooting.as_mut());
        let found = planner.search(&mut Unconfirmed, planner.first_mesh(window), start, &guesses);
        let ((), plan) = found.map_err(|reason| {
            let hint = if shooting.is_some_and(|search| search.leader.is_none()) {
                suggestion(&reason, &self.model)
            } else {
                ""
            };
            format!("NMPC found no first plan from the start {start:?}: {reason}{hint}")
        })?;
        Ok(Episode { planner, soft: None, plan })
    }
}

/// NMPC asks no evaluator. It accepts a plan whose elements are each nearly right.
struct Unconfirmed;

impl Judge for Unconfirmed {
    type Accepted = ();

    fn judge(&mut self, planner: &mut Planner, plan: &Plan, _: f64, _: f64) -> Result<(), (String, Vec<usize>)> {
        const ALLOWED: Flaws = Flaws { error: 1e-3, violation: FEASIBILITY_TOLERANCE / 10.0 };
        let parts = parts(&planner.flow.flaws(plan), ALLOWED, planner.settings.degree);
        if parts.iter().all(|&parts| parts == 1) {
            Ok(())
        } else {
            Err(("simulation still departs from it".into(), parts))
        }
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
        let last = &self.plan;
        let guess = Plan { cost: f64::NAN, ..last.moved(last.mesh.completed(window, &last.model.jumps), state) };
        // A plan that could not be refined to the end is better than none.
        let solved = |planner: &mut Planner, guess| {
            Some(planner.refine(&mut Unconfirmed, guess, f64::INFINITY).plan).filter(|plan| !plan.cost.is_nan())
        };
        let next = solved(&mut self.planner, guess.clone()).or_else(|| {
            self.soft = self.soft.take().or_else(|| self.planner.softened());
            let soft = self.soft.as_mut()?;
            let plan = solved(soft, Plan { model: soft.model.clone(), ..guess.without_multipliers() })?;
            Some(Plan { model: self.planner.model.clone(), ..plan.without_multipliers() })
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
