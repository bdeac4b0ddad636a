//! An experiment is a list of runs: problems, times agents, times seeds.

mod cluster;
mod file;
mod manifest;
mod overrides;
mod source;
mod sweep;

use std::ops::Range;
use std::sync::Arc;

use odegym_agents::agent::Agent;
use odegym_envs::input::{InputError, Item};
use odegym_envs::task::Task;
use odegym_ocp::Oracle;
use odegym_symbolic::expr::suggestion;

use crate::run::{Budget, Run, Spec};
use crate::studies::Studies;
use crate::{identity, judge};

pub(crate) use cluster::Cluster;
pub(crate) use file::stem;
pub use file::{MAX_RUNS, SHIPPED};
pub use manifest::{Manifest, Planned};
pub use overrides::Overrides;
pub(crate) use overrides::Setup;
pub(crate) use source::Source;

/// An agent under a name.
#[derive(Clone)]
pub struct Entrant {
    /// Its name in tables and folders.
    pub name: String,
    /// What kind of agent it is, such as `ppo`.
    pub kind: String,
    /// The agent.
    pub agent: Arc<dyn Agent>,
}

impl Entrant {
    /// An agent whose name is also its kind.
    pub fn new(name: &str, agent: impl Agent + 'static) -> Self {
        Self { name: name.into(), kind: name.into(), agent: Arc::new(agent) }
    }
}

/// The runs to make, and what to measure them against.
#[derive(Clone)]
pub struct Experiment {
    /// What its report says of it.
    pub manifest: Manifest,
    /// How many evaluation starts the runs added from now on are scored on.
    pub episodes: usize,
    /// The budget of the runs added from now on, for those agents that can keep one.
    pub budget: Option<Budget>,
    /// The oracle that finds each problem's optimum; `None` to go without gaps.
    pub oracle: Option<Oracle>,
    runs: Vec<Run>,
    pub(crate) studies: Studies,
    /// Whether the runs added from now on are trials of a tuning.
    pub(crate) trials: bool,
    pub(crate) slurm: Cluster,
    /// What it was loaded from, unless it was built in code.
    pub(crate) source: Option<Source>,
    /// Its file's `tune` table.
    pub(crate) tune: Option<Item>,
    /// How its file set up each agent on each problem.
    pub(crate) setups: Vec<Setup>,
}

impl Experiment {
    /// An experiment with no runs yet.
    pub fn new(name: &str) -> Self {
        let manifest = Manifest { name: name.into(), ..Manifest::default() };
        Self {
            manifest,
            episodes: judge::EPISODES,
            budget: None,
            oracle: Some(Oracle::default()),
            runs: Vec::new(),
            studies: Studies::default(),
            trials: false,
            slurm: Cluster::default(),
            source: None,
            tune: None,
            setups: Vec::new(),
        }
    }

    /// Adds a run of `named_agent` on `task`, which is called `env`, for each seed.
    pub fn add(
        &mut self,
        env: &str,
        task: &Task,
        named_agent: &Entrant,
        seeds: impl IntoIterator<Item = u64>,
    ) -> Result<(), InputError> {
        let budget = self.budget.filter(|_| named_agent.agent.keeps_budgets());
        if matches!(budget, Some(Budget::ModelEvaluations(_))) && task.problem().is_none() {
            return Err(InputError::new(format!("`{env}` has no model whose evaluations a budget could count")));
        }
        if task.problem().is_some_and(|problem| !problem.matches_definition()) {
            return Err(InputError::new(format!(
                "`{env}` was changed after it was read, so its runs would be stored under another problem's definition; change it \
                 with `ProblemFile::change` or a `Builder`"
            )));
        }
        let mut spec = Spec {
            env: env.into(),
            agent: named_agent.name.clone(),
            seed: 0,
            kind: named_agent.kind.clone(),
            settings: named_agent.agent.settings(task)?.into(),
            budget,
            knowledge: named_agent.agent.knowledge(),
            episodes: self.episodes,
            trial: self.trials,
            goal: task.goal(),
            env_sweep: None,
            agent_sweep: None,
            code: Some(identity::CODE.into()),
            own_code: None,
            problem: task.problem().map(|problem| problem.definition.as_str().into()),
        };
        spec.own_code = identity::own_code(task, spec.is_built_in());
        for (names, name) in [(&mut self.manifest.envs, &spec.env), (&mut self.manifest.agents, &spec.agent)] {
            names.extend((!names.contains(name)).then(|| name.clone()));
        }
        let (seeds, first) = (seeds.into_iter(), self.manifest.runs.len());
        self.runs.reserve(seeds.size_hint().0);
        for seed in seeds {
            self.runs.push(Run {
                spec: Spec { seed, ..spec.clone() },
                task: task.clone(),
                agent: named_agent.agent.clone(),
            });
            let end = seed.saturating_add(1);
            match self.manifest.runs[first..].last_mut().filter(|planned| planned.seeds.end == seed) {
                Some(planned) => planned.seeds.end = end,
                None => {
                    self.manifest.runs.push(Planned { env: env.into(), agent: spec.agent.clone(), seeds: seed..end })
                }
            }
        }
        Ok(())
    }

    /// Like [`Experiment::add`], on the problem that it already has under the name `env`.
    pub fn join(&mut self, env: &str, named_agent: &Entrant, seeds: Range<u64>) -> Result<(), InputError> {
        let Some(host) = self.runs.iter().find(|run| run.spec.env == env).cloned() else {
            let hint = suggestion(env, &self.manifest.envs);
            return Err(InputError::new(format!("the experiment has no problem `{env}`{hint}")));
        };
        let first = self.runs.len();
        self.add(env, &host.task, named_agent, seeds)?;
        self.runs[first..].iter_mut().for_each(|run| run.spec.env_sweep.clone_from(&host.spec.env_sweep));
        Ok(())
    }

    /// Its runs, in order.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }
}
