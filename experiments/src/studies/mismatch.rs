//! Policies that were trained on one model, evaluated on others.

use std::path::Path;
use std::sync::Arc;

use odegym_envs::evaluation::Score;
use odegym_envs::input::{InputError, Item};
use odegym_envs::policy::Policy;
use odegym_envs::problem::{self, Problem, ProblemFile, essence};
use odegym_envs::task::Task;
use odegym_ocp::Oracle;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::{Finding, Study};
use super::subject::{Subject, finished_runs, problem_named};
use crate::judge;
use crate::paired::Series;
use crate::references::{Player, Rival, Solver};
use crate::run::{Record, Run, Watcher};
use crate::store::Error;

/// The most episodes of a world that the oracle solves. The others are estimated from those.
const MOST_SOLVED: usize = 64;

/// How the policies of one problem fare as one of its keys changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mismatch {
    /// The key.
    pub key: String,
    /// One world for each of its values.
    pub worlds: Vec<World>,
}

/// The changed problem at one value of the key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct World {
    /// The value.
    pub value: Value,
    /// The mean objective of the oracle that knows of the change and of every draw, or of a policy that does better.
    pub optimum: Option<f64>,
    /// Each agent's name, and a score for each of its runs; `None` where the run or the dynamics failed.
    pub agents: Vec<(String, Vec<Option<Score>>)>,
}

impl World {
    /// Its value, as a user would write it.
    pub fn label(&self) -> String {
        self.value.as_str().map_or(self.value.to_string(), String::from)
    }
}

impl Finding for Mismatch {
    const KEY: &str = "mismatch";
}

#[derive(Clone)]
pub(super) struct MismatchTest {
    name: String,
    env: String,
    trained_on: Arc<Problem>,
    key: String,
    worlds: Vec<(Value, Arc<Problem>)>,
    agents: Vec<String>,
    episodes: usize,
    finds_optima: bool,
}

impl MismatchTest {
    pub fn read(table: &Item, runs: &[Run]) -> Result<Self, InputError> {
        table.with_keys(&["env", "key", "values", "set", "agents", "episodes", "optimum"])?;
        let (env, key, values) = (table.require("env")?, table.require("key")?, table.require("values")?);
        let (name, trained_on) = problem_named(env, runs)?;
        let assignment = Item::parse("", &format!("{} = 0", key.text()?)).ok();
        let parts = std::iter::successors(assignment.as_ref(), |table| table.table().ok()?.values().next());
        let path: Vec<&str> = parts.skip(1).map(|part| part.key.as_str()).collect();
        if !path.first().is_some_and(|first| problem::KEYS[1..].contains(first)) {
            return Err(key.must_be("a key of the problem, such as \"parameters.mu\""));
        }
        let world = |value: &Item| {
            let mut file = ProblemFile::parse(name, &trained_on.definition)?;
            table.get("set").into_iter().try_for_each(|set| set.table().map(|_| file.change(set.clone())))?;
            file.change(value.under(&path));
            let changed = file.into_problem()?;
            if outline(&changed) != outline(trained_on) {
                let message =
                    "a changed problem must keep its states, controls, measurements, goal, `horizon` and `steps`";
                return Err(value.place.error(message));
            }
            Ok((json!(value), Arc::new(changed)))
        };
        let mut agents: Vec<String> = match table.get("agents") {
            Some(agents) => agents
                .one_or_more()
                .iter()
                .map(|agent| Ok(Subject::read(env, agent, runs)?.agent))
                .collect::<Result<_, InputError>>()?,
            None => runs.iter().filter(|run| run.spec.env == *name).map(|run| run.spec.agent.clone()).collect(),
        };
        agents.dedup();
        let worlds: Vec<_> = values.one_or_more().iter().map(world).collect::<Result<_, _>>()?;
        Ok(Self {
            name: table.key.clone(),
            env: name.clone(),
            trained_on: trained_on.clone(),
            key: path.join("."),
            worlds: Some(worlds)
                .filter(|worlds| !worlds.is_empty())
                .ok_or_else(|| values.must_be("at least one value"))?,
            agents,
            episodes: table
                .get("episodes")
                .map_or(Ok(judge::OPTIMUM_EPISODES), |count| count.count(1..=judge::MAX_EPISODES))?,
            finds_optima: table.get("optimum").map_or(Ok(true), Item::flag)?,
        })
    }

    pub fn complete(&self, folder: &Path, runs: &[Run], oracle: &Oracle, watcher: &dyn Watcher) -> Result<(), Error> {
        let records: Vec<_> = self.agents.iter().map(|agent| finished_runs(folder, runs, &self.env, agent)).collect();
        let inputs = json!({
            "runs": records.iter().flatten().map(|run| (&run.spec, run.outcome.score().map(|score| score.objective))).collect::<Vec<_>>(),
            "worlds": self.worlds.iter().map(|(value, problem)| (value, essence(&problem.definition))).collect::<Vec<_>>(),
            "key": self.key, "episodes": self.episodes, "optimum": self.finds_optima.then_some(oracle),
        });
        Study { name: self.name.clone(), env: self.env.clone(), inputs }.complete(folder, || {
            watcher.working_on(&format!("the mismatch in {}", self.name));
            let policies: Vec<_> = records.iter().map(|runs| self.policies(runs)).collect::<Result<_, _>>()?;
            let world = |(value, problem): &(Value, Arc<Problem>)| {
                let evaluator = judge::evaluation(&Task::Problem(problem.clone()), self.episodes, None);
                let scores = |policies: &Policies| {
                    policies.par_iter().map(|policy| evaluator.clone().score(policy.as_deref()?).ok()).collect()
                };
                let agents: Vec<(_, Vec<_>)> = self.agents.iter().cloned().zip(policies.iter().map(scores)).collect();
                let optimum = self.finds_optima.then(|| {
                    let of_agents = agents.iter().zip(&policies).flat_map(|((name, scores), policies)| {
                        let pairs = scores
                            .iter()
                            .zip(policies)
                            .filter_map(|(score, policy)| score.as_ref().zip(policy.as_deref()));
                        pairs.map(|(score, policy)| Rival { name, score, player: Player::Policy(policy) })
                    });
                    let mut solver =
                        Solver::new(oracle, problem, problem.starts.clone()).solve(self.episodes.min(MOST_SOLVED));
                    solver.restart_from(&Vec::from_iter(of_agents.filter(|rival| rival.score.feasible)));
                    best_known(
                        problem,
                        solver.objectives().ok()?,
                        agents.iter().flat_map(|(_, scores)| scores).flatten(),
                    )
                });
                World { value: value.clone(), optimum: optimum.flatten(), agents }
            };
            Ok(Mismatch { key: self.key.clone(), worlds: self.worlds.par_iter().with_max_len(1).map(world).collect() })
        })
    }

    /// The runs' policies, each with the model that it was trained on. One that plans online learns nothing from its
    /// seed and is costly, so the first stands for all.
    fn policies(&self, runs: &[Record]) -> Result<Policies, String> {
        let load = |run: &Record| run.outcome.score().map(|_| run.policy(&self.trained_on)).transpose();
        let mut policies: Policies = runs.iter().map(load).collect::<Result<_, _>>()?;
        if policies.first().is_some_and(|first| first.as_ref().is_some_and(|policy| policy.plans_online())) {
            policies.truncate(1);
        }
        Ok(policies)
    }
}

/// The mean of the best objectives in each episode, among the `optima` of the first episodes and the feasible `scores`.
fn best_known<'a>(
    problem: &Problem,
    optima: Vec<Option<f64>>,
    scores: impl Iterator<Item = &'a Score> + Clone,
) -> Option<f64> {
    let sign = problem.objective.goal.cost_sign();
    let costs = |score: &Score| Vec::from_iter(score.episodes.iter().map(|objective| sign * objective));
    let feasible = Series::envelope(scores.clone().filter(|score| score.feasible).map(costs));
    let companion = feasible
        .clone()
        .or_else(|| Series::envelope(scores.map(costs)))
        .unwrap_or(Series::whole(vec![0.0; optima.len()]));
    let mut best =
        Series::completed(&Vec::from_iter(optima.iter().map(|optimum| Some(sign * (*optimum)?))), &companion)?;
    feasible.iter().for_each(|feasible| best.bound(feasible, f64::min));
    Some(sign * best.mean())
}

/// One for each run of an agent; `None` where the run failed.
type Policies = Vec<Option<Box<dyn Policy>>>;

/// What every kind of policy relies on.
fn outline(problem: &Problem) -> impl PartialEq {
    let states: Vec<_> = problem.states.iter().map(|state| state.variable.name.clone()).collect();
    let spaces = [problem.observation_space(), problem.action_space()].map(|space| space.names);
    (states, spaces, problem.objective.goal, problem.horizon, problem.steps)
}
