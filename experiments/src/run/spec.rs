//! What identifies a run.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use odegym_agents::AGENTS;
use odegym_agents::agent::{Description, Knowledge};
use odegym_envs::evaluation::Work;
use odegym_envs::problem::{Goal, essence};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::identity::same_problem;
use crate::store;

/// An agent's settings, as JSON. All its seeds share one copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Value", into = "Value")]
pub struct Settings(Arc<Value>);

impl Deref for Settings {
    type Target = Value;
    fn deref(&self) -> &Value {
        &self.0
    }
}

impl From<Value> for Settings {
    fn from(settings: Value) -> Self {
        Self(Arc::new(settings))
    }
}

impl From<Settings> for Value {
    fn from(settings: Settings) -> Self {
        Arc::unwrap_or_clone(settings.0)
    }
}

/// What each run may spend, in place of its agent's own budget.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Budget {
    /// Seconds of training, without the evaluator's. Results then depend on the machine and its load.
    Seconds(f64),
    /// Evaluations of the model and of its derivatives, together.
    ModelEvaluations(u64),
}

impl Budget {
    pub(crate) fn fraction(self, seconds: f64, work: Work) -> f64 {
        match self {
            Self::Seconds(budget) => seconds / budget,
            Self::ModelEvaluations(budget) => work.evaluations() as f64 / budget as f64,
        }
    }
}

/// Where a variant stands in a sweep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swept {
    /// The name of the problem or the agent that it is a variant of.
    pub base: String,
    /// Each swept key and its value here.
    pub values: serde_json::Map<String, serde_json::Value>,
}

impl Swept {
    /// The base's name, followed by the swept values other than `omitted`: `ppo (rate = 0.01)`.
    pub fn name_without(&self, omitted: &str) -> String {
        let assignment = |(key, value): (&String, &serde_json::Value)| {
            let key = key.split_once('.').map_or(key.as_str(), |(_, rest)| rest);
            format!("{key} = {}", value.as_str().map_or(value.to_string(), String::from))
        };
        let values: Vec<String> = self.values.iter().filter(|(key, _)| *key != omitted).map(assignment).collect();
        if values.is_empty() { self.base.clone() } else { format!("{} ({})", self.base, values.join(", ")) }
    }
}

/// Where a run lies in an experiment's folder.
pub(crate) fn place(env: &str, agent: &str, seed: u64) -> PathBuf {
    [store::file_name(env), store::file_name(agent), format!("seed-{seed}")].iter().collect()
}

/// Everything that decides a run's result. Two runs with equal specs are the same run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// The name of the problem, or of its variant.
    pub env: String,
    /// The name of the agent, or of its variant.
    pub agent: String,
    /// The seed.
    pub seed: u64,
    /// The kind of agent, such as `ppo`.
    pub kind: String,
    /// All of the agent's settings.
    pub settings: Settings,
    /// What it may spend, if the experiment sets that.
    pub budget: Option<Budget>,
    /// What the agent is told.
    pub knowledge: Knowledge,
    /// How many evaluation starts were asked for.
    pub episodes: usize,
    /// Whether it is a trial of a tuning, which is scored on validation starts in place of those.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trial: bool,
    /// Whether the objective should be small or large.
    pub goal: Goal,
    /// The problem's place in a sweep.
    pub env_sweep: Option<Swept>,
    /// The agent's place in a sweep.
    pub agent_sweep: Option<Swept>,
    /// The build of odegym that makes it; `None` from the first release.
    pub code: Option<String>,
    /// A digest of the user's own program, where that holds the agent or the environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_code: Option<String>,
    /// The resolved problem file, which is stored beside the rest; `None` for a black box.
    #[serde(skip)]
    pub problem: Option<Arc<str>>,
}

impl Spec {
    /// Where this run lies in an experiment's folder.
    pub fn place(&self) -> PathBuf {
        place(&self.env, &self.agent, self.seed)
    }

    /// What its kind of agent says of these settings; nothing, for an agent of the user's own.
    pub fn description(&self) -> Description {
        AGENTS
            .iter()
            .find(|kind| kind.name == self.kind)
            .map(|kind| (kind.describe)(&self.settings))
            .unwrap_or_default()
    }

    /// A short text that stands for all of it.
    pub(crate) fn digest(&self) -> String {
        store::digest(&(self, self.problem.as_deref().map(essence)))
    }

    /// Keeps one copy of what it has in common with `other`.
    pub(crate) fn share_with(&mut self, other: &Self) {
        if self.settings == other.settings && self.problem == other.problem {
            (self.settings, self.problem) = (other.settings.clone(), other.problem.clone());
        }
    }

    /// How `other` differs in its problem or its evaluation, if it does.
    pub(crate) fn other_problem(&self, other: &Self) -> Option<String> {
        let episodes = || format!("{} evaluation episodes, not {}", other.episodes, self.episodes);
        (!same_problem(self.problem.as_deref(), other.problem.as_deref()))
            .then(|| format!("another definition of `{}`", other.env))
            .or((self.episodes != other.episodes).then(episodes))
            .or((self.trial != other.trial).then(|| "a score on other starts, since only one is a tuning trial".into()))
            .or_else(|| self.other_code(other))
    }

    /// The build of odegym that made `other`, if that is another one.
    pub(crate) fn other_code(&self, other: &Self) -> Option<String> {
        let name = |spec: &Self| spec.code.clone().unwrap_or("0.1.0".into());
        (self.code != other.code)
            .then(|| format!("results of another build of odegym ({}, not {})", name(other), name(self)))
    }

    /// Whether its agent is one of odegym's own.
    pub(crate) fn is_built_in(&self) -> bool {
        self.kind == "law" || AGENTS.iter().any(|kind| kind.name == self.kind)
    }

    /// Whether its result depends on the number of threads.
    pub(crate) fn is_timed(&self) -> bool {
        matches!(self.budget, Some(Budget::Seconds(_)))
    }

    /// How `other` differs in its agent's settings, if it does.
    pub(crate) fn other_settings(&self, other: &Self) -> Option<String> {
        if self.kind != other.kind {
            return Some(format!("the agent `{}`, not `{}`", other.kind, self.kind));
        }
        if self.budget != other.budget {
            return Some("another budget".into());
        }
        if self.own_code != other.own_code {
            return Some("another build of your own program, or an environment that answers differently".into());
        }
        let mut ours = self.settings.as_object().into_iter().flatten();
        let described = ours.find_map(|(key, value)| match other.settings.get(key) {
            // Nothing says that a new setting's default does what the program did before it had that setting.
            None => Some(format!("no setting `{}.{key}`, from another version of odegym", self.agent)),
            Some(theirs) => (theirs != value).then(|| format!("`{}.{key}` = {theirs}, not {value}", self.agent)),
        });
        described.or_else(|| (self.settings != other.settings).then(|| "other settings".into()))
    }

    /// How `other` differs, if it does.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let elsewhere = || format!("`{}` on `{}` from seed {}", other.agent, other.env, other.seed);
        (self.place() != other.place())
            .then(elsewhere)
            .or_else(|| self.other_problem(other))
            .or_else(|| self.other_settings(other))
    }
}
