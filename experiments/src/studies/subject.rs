//! What a study is of. Its names are checked against the runs, before any training.

use std::path::Path;
use std::sync::Arc;

use odegym_envs::input::{InputError, Item};
use odegym_envs::problem::Problem;
use odegym_symbolic::expr::suggestion;

use crate::run::{Record, Run, best_on_validation};

type Read<T> = Result<T, InputError>;

/// Reads the one value or the list under `key`, if there is any.
pub(super) fn each<'a, T>(table: &'a Item, key: &str, read: impl FnMut(&'a Item) -> Read<T>) -> Read<Vec<T>> {
    table.get(key).map_or(&[][..], Item::one_or_more).iter().map(read).collect()
}

/// The candidate that `item` names.
pub(super) fn named<T>(
    item: &Item,
    what: &str,
    candidates: impl Iterator<Item = T> + Clone,
    name: impl Fn(&T) -> &str,
) -> Read<T> {
    let wanted = item.text()?;
    candidates.clone().find(|candidate| name(candidate) == wanted).ok_or_else(|| {
        let mut names: Vec<String> = candidates.map(|candidate| name(&candidate).into()).collect();
        names.dedup();
        item.place.error(format!("`{wanted}` is not {what}{}", suggestion(wanted, names)))
    })
}

pub(super) fn problem_named<'a>(env: &Item, runs: &'a [Run]) -> Read<(&'a String, &'a Arc<Problem>)> {
    let problems = runs.iter().filter_map(|run| Some((&run.spec.env, run.task.problem()?)));
    named(env, "a problem of this experiment", problems, |(name, _)| name)
}

/// An agent on a problem.
#[derive(Clone)]
pub(super) struct Subject {
    pub env: String,
    pub agent: String,
    pub problem: Arc<Problem>,
}

impl Subject {
    pub fn read(env: &Item, agent: &Item, runs: &[Run]) -> Read<Self> {
        let (env, problem) = problem_named(env, runs)?;
        let on_problem = runs.iter().filter(|run| run.spec.env == *env);
        let run = named(agent, "an agent on this problem", on_problem, |run| &run.spec.agent)?;
        Ok(Self { env: env.clone(), agent: run.spec.agent.clone(), problem: problem.clone() })
    }

    /// The run whose policy is studied.
    pub fn best_run(&self, folder: &Path, runs: &[Run]) -> Result<Record, String> {
        let best = best_on_validation(&finished_runs(folder, runs, &self.env, &self.agent)).cloned();
        best.ok_or_else(|| format!("no run of {} on {} gave a policy to study", self.agent, self.env))
    }
}

/// Those of `runs` that `agent` has finished on `env`, in an experiment's folder.
pub(super) fn finished_runs(folder: &Path, runs: &[Run], env: &str, agent: &str) -> Vec<Record> {
    let own = runs.iter().filter(|run| run.spec.env == env && run.spec.agent == agent);
    own.filter_map(|run| Record::read(&folder.join(run.spec.place())).ok().flatten()).collect()
}
