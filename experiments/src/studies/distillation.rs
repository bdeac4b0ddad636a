//! An agent's best policy, turned into short laws.

use std::path::Path;

use odegym_agents::policy::Law;
use odegym_envs::evaluation::{Score, Trajectory};
use odegym_envs::input::{InputError, Item};
use odegym_envs::task::Task;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::record::{Finding, Study};
use super::subject::Subject;
use crate::distill::{self, Candidate};
use crate::judge;
use crate::run::{Run, Watcher};
use crate::store::Error;

/// An explicit law and how good it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundLaw {
    /// One formula for each control.
    pub formulas: Vec<String>,
    /// How many of its numbers are tuned.
    pub constants: usize,
    /// Its difference from the policy, as a fraction of the controls' ranges.
    pub fit_error: f64,
    /// The evaluator's score.
    pub score: Score,
    /// Its first evaluation episode.
    pub trajectory: Option<Trajectory>,
}

/// The laws distilled from one run's policy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Distilled {
    /// The run's agent.
    pub agent: String,
    /// The run's seed.
    pub seed: u64,
    /// The policy's own score.
    pub policy: Score,
    /// The laws, from simple to accurate.
    pub laws: Vec<FoundLaw>,
    /// A given law, before and after its numbers were tuned.
    pub retuned: Option<[FoundLaw; 2]>,
}

impl Finding for Distilled {
    const KEY: &str = "distill";

    fn is_among(tables: &Item, study: &Study) -> bool {
        let name = |table: &Item| Some(study_name(table.get("env")?.text().ok()?, table.get("agent")?.text().ok()?));
        tables.one_or_more().iter().filter_map(name).any(|name| name == study.name)
    }
}

/// Distillations have no names of their own.
pub(super) fn study_name(env: &str, agent: &str) -> String {
    format!("{env}-{agent}")
}

#[derive(Clone)]
pub(super) struct Distillation {
    pub subject: Subject,
    retune: Option<Law>,
}

impl Distillation {
    pub fn read(table: &Item, runs: &[Run]) -> Result<Self, InputError> {
        table.with_keys(&["env", "agent", "retune"])?;
        let subject = Subject::read(table.require("env")?, table.require("agent")?, runs)?;
        Ok(Self { retune: table.get("retune").map(|law| Law::read(&subject.problem, law)).transpose()?, subject })
    }

    pub fn complete(&self, folder: &Path, runs: &[Run], watcher: &dyn Watcher) -> Result<(), Error> {
        let Subject { env, agent, problem } = &self.subject;
        let run = self.subject.best_run(folder, runs);
        let inputs = json!({ "run": run.as_ref().ok().map(|run| (&run.spec, run.outcome.score())), "retune": self.retune.as_ref().map(Law::formulas) });
        Study { name: study_name(env, agent), env: env.clone(), inputs }.complete(folder, || {
            watcher.working_on(&format!("short laws for {agent} on {env}"));
            let (run, text) = (run?, |error: odegym_envs::SimulationError| error.to_string());
            let policy = run.policy(problem)?;
            let found = |Candidate { law, constants, fit_error, score }| FoundLaw {
                formulas: law.formulas().to_vec(),
                constants,
                fit_error,
                score,
                trajectory: judge::sampled_trajectory(problem, &law),
            };
            let retuned =
                self.retune.as_ref().map(|law| distill::retune(problem, &*policy, law)).transpose().map_err(text)?;
            Ok(Distilled {
                agent: agent.clone(),
                seed: run.spec.seed,
                policy: judge::evaluation(&Task::Problem(problem.clone()), judge::EPISODES, None)
                    .score(&*policy)
                    .map_err(text)?,
                laws: distill::distill(problem, &*policy).map_err(text)?.into_iter().map(found).collect(),
                retuned: retuned.map(|law| [law.before, law.after].map(found)),
            })
        })
    }
}
