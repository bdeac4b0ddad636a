//! One run of the adjoint agent around its algorithm: its loss, its budget, its best policy and its checkpoints.

use std::ops::Range;
use std::sync::Arc;

use odegym_envs::evaluation::{Score, Work};
use odegym_envs::problem::{Problem, SolverSettings};
use odegym_envs::random::Stream;
use odegym_envs::simulator::SimulationError;
use odegym_envs::task::Task;
use odegym_nn::Shape;

use super::loss::{Evaluation, Loss};
use super::penalty::Coefficients;
use super::settings::Resolved;
use super::state::{Descent, Round};
use crate::agent::{Barrier, Monitor, Progress, TrainError, Trained};
use crate::policy::NetworkPolicy;
use crate::training::checkpoint;
use crate::training::selection::{SavedSelection, Selection};

/// Under a budget a round may spend one part in this many of what is left, since most runs end before their last round.
const ROUNDS_AHEAD: usize = 4;

/// Whether an optimiser's iterations give way to the experiment's budget, where there is one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Length {
    /// This many, unless the budget runs out first.
    AtMost(usize),
    /// This many, or as many as the budget pays for.
    Nominal(usize),
}

pub(super) struct Training<'a> {
    pub settings: &'a Resolved,
    pub problem: &'a Arc<Problem>,
    pub seed: u64,
    /// The policy that each iterate's weights are put into.
    template: NetworkPolicy,
    loss: Loss,
    selection: Selection,
    monitor: &'a mut dyn Monitor,
    /// Work that neither the current loss nor the selection has counted.
    other_work: Work,
    /// The part of the whole budget that the round under way may spend.
    allowance: Range<f64>,
    /// The number of the current batch of starts.
    batches: u64,
    /// What the round under way began with.
    round: Option<Round>,
    /// Whether the coming round was begun by an earlier attempt, and how far AdamW had come in it.
    resumed: bool,
    interrupted: Option<Descent>,
}

/// All that training needs to go on from the beginning of a round, or from a step of AdamW in it.
#[derive(serde::Serialize, serde::Deserialize)]
struct Saved {
    round: Round,
    descent: Option<Descent>,
    allowance: Range<f64>,
    batches: u64,
    work: Work,
    selection: SavedSelection,
}

impl<'a> Training<'a> {
    pub fn new(
        settings: &'a Resolved,
        problem: &'a Arc<Problem>,
        seed: u64,
        monitor: &'a mut dyn Monitor,
    ) -> Result<Self, TrainError> {
        let template = settings.template(problem)?;
        Ok(Self {
            settings,
            problem,
            seed,
            loss: compile(problem.clone(), &template, settings),
            template,
            selection: Selection::new(&Task::Problem(problem.clone())),
            monitor,
            other_work: Work::default(),
            allowance: 0.0..0.0,
            batches: 0,
            round: None,
            resumed: false,
            interrupted: None,
        })
    }

    /// The network's shape.
    pub fn shape(&self) -> &Shape {
        self.template.shape()
    }

    /// The loss on the current batch of starts. A failure is counted as a refused update.
    pub fn evaluate(&mut self, theta: &[f64], coefficients: &Coefficients) -> Result<Evaluation, SimulationError> {
        let seeds: Vec<u64> = (0..self.settings.batch as u64)
            .map(|member| Stream::Training.seed(&[self.seed, self.batches, member]))
            .collect();
        let evaluation =
            self.loss.evaluate(theta, &self.problem.starts.draw(seeds.iter().copied()), &seeds, coefficients);
        evaluation.inspect_err(|_| self.other_work.refused_updates += 1)
    }

    /// Moves on to a fresh batch of starts.
    pub fn next_batch(&mut self) {
        self.batches += 1;
    }

    /// Does `work` with the loss of another problem that has the same dynamics.
    pub fn on_other_problem<T>(&mut self, problem: Problem, work: impl FnOnce(&mut Self) -> T) -> T {
        let other = compile(Arc::new(problem), &self.template, self.settings);
        let own = std::mem::replace(&mut self.loss, other);
        let earlier = self.other_work;
        self.other_work = earlier + own.work();
        let result = work(self);
        let other = std::mem::replace(&mut self.loss, own);
        self.other_work = Work { refused_updates: self.other_work.refused_updates, ..earlier + other.work() };
        result
    }

    /// Readies the solver and the allowance for a round. `false` if the budget is spent.
    pub fn begin_round(&mut self, round: &Round) -> bool {
        let last_rtol = self.round.replace(round.clone()).map_or(self.problem.solver.rtol, |last| last.rtol);
        if last_rtol != round.rtol {
            let solver = SolverSettings { rtol: round.rtol, ..self.problem.solver };
            let finer = Arc::new(Problem { solver, ..Problem::clone(self.problem) });
            self.charge(self.loss.work());
            self.loss = compile(finer, &self.template, self.settings);
        }
        if !std::mem::take(&mut self.resumed) {
            self.allow(round.number);
            self.offer_checkpoint(None);
        }
        self.allowance.start < 1.0
    }

    /// Scores the policy on the validation starts, and keeps it if it is the best so far.
    pub fn consider(&mut self, theta: &[f64]) -> Option<Score> {
        self.selection.consider(self.template.with_weights(theta))
    }

    /// Shows the monitor the policy that a round ended with.
    pub fn end_round(&mut self, theta: &[f64], &Coefficients { alpha, delta, .. }: &Coefficients) {
        self.monitor.round_ended(Barrier { alpha, delta }, &self.template.with_weights(theta));
    }

    /// The best policy that was considered.
    pub fn finish(self) -> Result<Trained, TrainError> {
        self.selection.finish(self.other_work + self.loss.work())
    }
}

/// The budget.
impl Training<'_> {
    /// Counts work that was done elsewhere.
    pub fn charge(&mut self, work: Work) {
        self.other_work = self.other_work + work;
    }

    /// Sets what the round `number` may spend.
    pub fn allow(&mut self, number: usize) {
        let rounds = self.settings.rounds;
        self.allowance = match self.monitor.spent(self.work()) {
            Some(spent) => spent..spent + (1.0 - spent) / (rounds - number).min(ROUNDS_AHEAD) as f64,
            None => number as f64 / rounds as f64..(number + 1) as f64 / rounds as f64,
        };
    }

    /// The fraction of an optimiser's `length` that has passed after `gradients` gradients; `None` once it all has.
    pub fn fraction_done(&self, gradients: usize, length: Length) -> Option<f64> {
        let of_allowance = |spent: f64| (spent - self.allowance.start) / (self.allowance.end - self.allowance.start);
        let done = match (length, self.monitor.spent(self.work()).map(of_allowance)) {
            (Length::Nominal(_), Some(spent)) | (_, Some(spent @ 1.0..)) => spent,
            (Length::AtMost(count) | Length::Nominal(count), _) => gradients as f64 / count as f64,
        };
        // A length of zero gives NaN, which fails this test too.
        (done < 1.0).then_some(done)
    }

    /// Tells the monitor that an optimiser has reached `theta`, with this fraction of its `length` done.
    pub fn report(&mut self, length: Length, done: f64, theta: &[f64]) {
        let done = if matches!(length, Length::Nominal(_)) { done } else { 0.0 };
        let fraction = self.allowance.start + done * (self.allowance.end - self.allowance.start);
        let progress = Progress { fraction, work: self.work() };
        self.monitor.observe(progress, &|| {
            self.selection.best().unwrap_or_else(|| Box::new(self.template.with_weights(theta)))
        });
    }

    fn work(&self) -> Work {
        self.other_work + self.loss.work() + self.selection.work()
    }
}

/// Checkpoints.
impl Training<'_> {
    /// The round that an earlier attempt was interrupted in, if there was one.
    pub fn resume(&mut self) -> Option<Round> {
        let Saved { round, descent, allowance, batches, work, selection } = checkpoint::recall(self.monitor)?;
        self.selection.restore(selection, self.problem);
        (self.allowance, self.batches, self.other_work) = (allowance, batches, work);
        (self.resumed, self.interrupted) = (true, descent);
        Some(round)
    }

    /// Where AdamW was interrupted, the first time that it asks.
    pub fn interrupted_descent(&mut self) -> Option<Descent> {
        self.interrupted.take()
    }

    /// There are none before the first round.
    pub fn offer_checkpoint(&mut self, descent: Option<&Descent>) {
        let Self { round: Some(round), allowance, batches, other_work, loss, selection, monitor, .. } = self else {
            return;
        };
        checkpoint::offer(*monitor, || Saved {
            round: round.clone(),
            descent: descent.cloned(),
            allowance: allowance.clone(),
            batches: *batches,
            work: *other_work + loss.work(),
            selection: selection.save(),
        });
    }
}

fn compile(problem: Arc<Problem>, template: &NetworkPolicy, settings: &Resolved) -> Loss {
    Loss::new(problem, template, settings.gradient).truncated(settings.window)
}
