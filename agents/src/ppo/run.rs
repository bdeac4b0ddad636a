//! One run of PPO between its updates: its parts, its budget, its best policy and its checkpoints.

use odegym_envs::evaluation::{Score, Work};
use odegym_envs::random::{Generator, Stream};
use odegym_envs::task::Task;

use super::collector::{Collector, SavedCollector};
use super::learner::{Learner, SavedLearner};
use super::multiplier::Multiplier;
use super::settings::Ppo;
use crate::agent::{Monitor, Progress, TrainError, Trained};
use crate::training::checkpoint;
use crate::training::selection::{SavedSelection, Selection};

/// Rollouts for choosing the best policy take about one step for this many steps of learning, at most.
const STEPS_PER_SELECTION_STEP: usize = 10;

pub(super) struct Run<'a> {
    pub collector: Collector,
    pub learner: Learner<'a>,
    pub multiplier: Multiplier,
    settings: &'a Ppo,
    task: &'a Task,
    seed: u64,
    monitor: &'a mut dyn Monitor,
    selection: Selection,
    /// The number of updates from one validation to the next.
    validation_period: usize,
    updates: usize,
    spent: f64,
}

/// All that training needs to go on after an update.
#[derive(serde::Serialize, serde::Deserialize)]
struct Saved {
    update: usize,
    spent: f64,
    collector: SavedCollector,
    learner: SavedLearner,
    multiplier: Multiplier,
    selection: SavedSelection,
}

impl<'a> Run<'a> {
    /// A new run, or the rest of one that was interrupted.
    pub fn begin(
        settings: &'a Ppo,
        task: &'a Task,
        seed: u64,
        monitor: &'a mut dyn Monitor,
    ) -> Result<Self, TrainError> {
        let (collector, selection) = (Collector::new(task, settings, seed)?, Selection::new(task));
        let selection_steps = selection.episodes() * task.problem().map_or(settings.rollout, |problem| problem.steps);
        let mut run = Self {
            learner: Learner::new(settings, collector.shapes(), &mut Stream::Agent.generator(&[seed])),
            collector,
            multiplier: Multiplier::new(settings),
            settings,
            task,
            seed,
            monitor,
            selection,
            validation_period: (STEPS_PER_SELECTION_STEP * selection_steps).div_ceil(settings.envs * settings.rollout),
            updates: 0,
            spent: 0.0,
        };
        if let Some(problem) = task.problem()
            && let Some(saved) = checkpoint::recall::<Saved>(run.monitor)
        {
            run.collector.restore(saved.collector);
            run.learner.restore(saved.learner);
            run.selection.restore(saved.selection, problem);
            (run.updates, run.spent, run.multiplier) = (saved.update, saved.spent, saved.multiplier);
        }
        Ok(run)
    }

    /// The fraction of the budget that is spent.
    pub fn spent(&self) -> f64 {
        self.spent
    }

    /// Whether the budget pays for another update, at the mean cost of those so far.
    pub fn has_budget(&self) -> bool {
        self.updates == 0 || self.spent * (self.updates + 1) as f64 / self.updates as f64 <= 1.0 + 1e-12
    }

    /// The random numbers of the coming update. Each has its own, so its number is all that a checkpoint needs of them.
    pub fn generator(&self) -> Generator {
        Stream::Agent.generator(&[self.seed, self.updates as u64 + 1])
    }

    /// Charges an update to the budget.
    pub fn count_update(&mut self) {
        let work = self.learning_work() + self.selection.work();
        self.updates += 1;
        self.spent = self.monitor.spent(work).unwrap_or(work.env_steps as f64 / self.settings.steps as f64);
    }

    /// The last update is always validated.
    pub fn validation_is_due(&self) -> bool {
        self.updates.is_multiple_of(self.validation_period) || !self.has_budget()
    }

    /// Scores the noiseless policy, and keeps it if it is the best so far. `None` if the dynamics fail under it.
    pub fn validate(&mut self) -> Option<Score> {
        self.selection.consider(self.collector.policy(&self.learner.weights()[0]))
    }

    /// Shows the monitor the last update, and offers it a checkpoint if more follow. A black box cannot be saved.
    pub fn report(&mut self) {
        let progress = Progress { fraction: self.spent.min(1.0), work: self.learning_work() + self.selection.work() };
        let current = || Box::new(self.collector.policy(&self.learner.weights()[0])) as _;
        self.monitor.observe(progress, &|| self.selection.best().unwrap_or_else(current));
        if self.has_budget() && self.task.problem().is_some() {
            checkpoint::offer(self.monitor, || {
                Some(Saved {
                    update: self.updates,
                    spent: self.spent,
                    collector: self.collector.save()?,
                    learner: self.learner.save(),
                    multiplier: self.multiplier.clone(),
                    selection: self.selection.save(),
                })
            });
        }
    }

    /// The best policy that was validated.
    pub fn finish(self) -> Result<Trained, TrainError> {
        let work = self.learning_work();
        self.selection.finish(work)
    }

    fn learning_work(&self) -> Work {
        Work { refused_updates: self.learner.refused, ..self.collector.work() }
    }
}
