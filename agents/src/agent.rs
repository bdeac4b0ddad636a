//! What an agent is, who watches it train, and what it gives back.

use std::sync::Arc;

use odegym_envs::env::EnvError;
use odegym_envs::evaluation::Work;
use odegym_envs::input::{InputError, Item};
use odegym_envs::policy::Policy;
use odegym_envs::problem::Problem;
use odegym_envs::simulator::SimulationError;
use odegym_envs::task::Task;
use odegym_ocp::NoOptimum;
use serde::{Deserialize, Serialize};

use crate::training::features;

/// How far training has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The fraction of the budget that is spent, from 0 to 1.
    pub fraction: f64,
    /// What it has cost.
    pub work: Work,
}

/// The barrier of one round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Barrier {
    /// Its weight.
    pub alpha: f64,
    /// The slack below which it is relaxed.
    pub delta: f64,
}

/// Watches training, for progress bars, learning curves and budgets. Its time is not charged to the agent.
pub trait Monitor {
    /// Called after every update. `policy` builds the policy that the agent would return now, and need not be called.
    fn observe(&mut self, progress: Progress, policy: &dyn Fn() -> Box<dyn Policy>);

    /// Called by an agent that trains in barrier rounds, with each round's policy.
    fn round_ended(&mut self, _barrier: Barrier, _policy: &dyn Policy) {}

    /// If the experiment sets a budget, the fraction of it that is spent after `work`. It replaces the agent's own.
    fn spent(&self, _work: Work) -> Option<f64> {
        None
    }

    /// Called wherever training could later go on from. `state` gives all that it would need, and need not be called.
    fn checkpoint(&mut self, _state: &mut dyn FnMut() -> serde_json::Value) {}

    /// The last state that an interrupted attempt at this run saved. The monitor goes back to that moment too.
    fn resume(&mut self) -> Option<serde_json::Value> {
        None
    }
}

/// No watching.
impl Monitor for () {
    fn observe(&mut self, _: Progress, _: &dyn Fn() -> Box<dyn Policy>) {}
}

/// The outcome of training.
pub struct Trained {
    /// The policy that the agent chose.
    pub policy: Box<dyn Policy>,
    /// What it cost.
    pub work: Work,
}

/// Why training gave no policy.
#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    /// The agent does not suit the task.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The dynamics failed.
    #[error(transparent)]
    Simulation(#[from] SimulationError),
    /// The environment failed.
    #[error(transparent)]
    Env(#[from] EnvError),
    /// The oracle found no optimum.
    #[error(transparent)]
    Oracle(#[from] NoOptimum),
    /// The method failed.
    #[error("{0}")]
    Failed(String),
}

/// What an agent is told beyond rewards and measurements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Knowledge {
    /// It uses the problem's equations.
    pub model: bool,
    /// Its policy sees the full state, whatever is measured.
    pub state: bool,
}

/// What a report says of an agent, from the settings that a run recorded.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// The widths of its networks' hidden layers.
    pub hidden_layers: Option<Vec<usize>>,
    /// Whose kernels run its networks, if there is a choice.
    pub networks: Option<String>,
    /// Its own budget, in words.
    pub budget: Option<String>,
    /// Whether it meets constraints with a barrier.
    pub has_barrier: bool,
    /// Whether its networks get the problem's features, and not just its measurements.
    pub has_features: bool,
    /// Whether it trains a critic that sees what its policy does not.
    pub has_informed_critic: bool,
}

impl Description {
    /// What it is given on `problem` beyond rewards, measurements and its [`Knowledge`].
    pub fn advantages(&self, problem: &Arc<Problem>) -> Vec<&'static str> {
        let is_measured = |symbol| problem.measurements.values().any(|measured| *measured == symbol);
        let hides_state = !problem.uncertainty.is_none() || !problem.state_symbols().into_iter().all(is_measured);
        let hidden = [(hides_state, "state (critic)"), (!is_measured(problem.time.clone()), "time (critic)")];
        let seen_by_critic = hidden.into_iter().find(|&(is_hidden, _)| is_hidden && self.has_informed_critic);
        let features = self.has_features && features::encoder(&Task::Problem(problem.clone())).features.is_some();
        let made = if problem.features.is_some() { "hand-made features" } else { "derived features" };
        features.then_some(made).into_iter().chain(seen_by_critic.map(|(_, name)| name)).collect()
    }
}

/// What a tuning may change in an agent.
pub struct SearchSpace {
    /// The settings that matter on this task, each with its list or its range, as in a `tune` table.
    pub settings: Item,
    /// The settings that make up its own budget, which no trial may change. The first is cut for a short trial.
    pub budget_keys: &'static [&'static str],
    /// The least value that the first of those can take.
    pub least_budget: u64,
}

impl SearchSpace {
    /// The TOML table of the `parts` that apply, of which later ones win.
    pub(crate) fn table(parts: &[(bool, &str)]) -> Item {
        let parse = |text| Item::parse("the default search space", text).expect("it is TOML");
        let mut table = parse("");
        parts.iter().filter(|(applies, _)| *applies).for_each(|(_, text)| table.merge(parse(text)));
        table
    }
}

/// A kind of agent that can be named on the command line and in experiments.
pub struct AgentKind {
    /// Its name, which is also the name of its table of settings.
    pub name: &'static str,
    /// One line about it.
    pub description: &'static str,
    /// Makes one from a table of settings.
    pub configure: fn(&Item) -> Result<Box<dyn Agent>, InputError>,
    /// Its [`Agent::describe`].
    pub describe: fn(&serde_json::Value) -> Description,
    /// The setting that an experiment's `equal.hidden` stands for, if it has networks.
    pub layers_key: Option<&'static str>,
}

/// A way to find a policy.
pub trait Agent: Send + Sync {
    /// The settings it would use on `task`, for the run's record; or why it cannot take the task.
    fn settings(&self, task: &Task) -> Result<serde_json::Value, InputError>;

    /// What it is told.
    fn knowledge(&self) -> Knowledge;

    /// Whether it stops by the time [`Monitor::spent`] reaches 1.
    fn keeps_budgets(&self) -> bool {
        false
    }

    /// What a report says of an agent of this type that had these [`Agent::settings`].
    fn describe(_settings: &serde_json::Value) -> Description
    where
        Self: Sized,
    {
        Description::default()
    }

    /// About how many bytes training on `task` takes at most, so that what cannot fit is refused beforehand.
    fn memory(&self, _task: &Task) -> f64 {
        0.0
    }

    /// What a tuning searches on `task`; `None` if it has nothing to tune.
    fn search_space(&self, _task: &Task) -> Option<SearchSpace> {
        None
    }

    /// For an agent that only hands over policies which were trained elsewhere: how long that took for `seed`.
    fn seconds_elsewhere(&self, _seed: u64) -> Option<f64> {
        None
    }

    /// Trains a policy. The result must depend only on the task, the settings and `seed`.
    fn train(&self, task: &Task, seed: u64, monitor: &mut dyn Monitor) -> Result<Trained, TrainError>;
}
