//! The monitor that keeps a run's clock, draws its learning curve and saves its checkpoints.

use std::panic::resume_unwind;
use std::path::Path;
use std::time::{Duration, Instant};

use odegym_agents::agent::{Barrier, Monitor, Progress};
use odegym_envs::evaluation::{Scorer, Work};
use odegym_envs::policy::Policy;
use serde_json::Value;

use super::Run;
use super::checkpoint::{Checkpoint, Log};
use super::folder::{CurvePoint, SampledTrajectory};
use super::watcher::{Interrupted, Watcher};
use crate::judge;
use crate::store::Error;

/// A point is taken when the work has grown by this factor, or this fraction of the budget has passed. Neither depends on
/// the clock, so a curve can be repeated.
const WORK_GROWTH: f64 = 1.25;
const BUDGET_FRACTION: f64 = 0.04;

/// The least time between checkpoints.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);
/// A large state or a slow disk spaces them further, so that saving takes at most one part in this many of the time.
const TIME_PER_SAVING: u32 = 50;

pub(crate) struct Recorder<'a> {
    run: &'a Run,
    folder: &'a Path,
    watcher: &'a dyn Watcher,
    evaluator: Scorer,
    /// When the clock was last started.
    started: Instant,
    last_saved: Instant,
    saving_took: Duration,
    /// The clock's reading in the checkpoint that was just resumed, until the agent next reports.
    resumed_at: Option<f64>,
    pub log: Log,
    /// Why a checkpoint could not be saved. Training was then stopped with [`Interrupted`].
    pub write_error: Option<Error>,
}

impl<'a> Recorder<'a> {
    /// Starts the clock.
    pub fn new(run: &'a Run, folder: &'a Path, watcher: &'a dyn Watcher) -> Self {
        let (evaluator, now) = (judge::validation(&run.task), Instant::now());
        Self {
            run,
            folder,
            watcher,
            evaluator,
            started: now,
            last_saved: now,
            saving_took: Duration::ZERO,
            resumed_at: None,
            log: Log::default(),
            write_error: None,
        }
    }

    /// The time spent outside this monitor, in this attempt and in those that it goes on from.
    pub fn seconds(&self) -> f64 {
        self.log.seconds + self.started.elapsed().as_secs_f64()
    }

    fn off_the_clock<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.log.seconds = self.seconds();
        let result = work(self);
        self.started = Instant::now();
        result
    }

    pub fn add_trajectory(&mut self, round: Option<Barrier>, policy: &dyn Policy) {
        // A sampled trajectory is of an evaluation episode, which tuning must never see.
        let problem = self.run.task.problem().filter(|_| !self.run.spec.trial);
        let trajectory = problem.and_then(|problem| judge::sampled_trajectory(problem, policy));
        self.log.trajectories.extend(trajectory.map(|trajectory| SampledTrajectory { round, trajectory }));
    }

    pub fn add_point(&mut self, work: Work, seconds: f64, policy: &dyn Policy) {
        let score = self.evaluator.score(policy).ok();
        let (objective, violation) = score.as_ref().map(|score| (score.objective, score.violation)).unzip();
        self.log.curve.push(CurvePoint {
            work,
            seconds,
            objective,
            violation,
            feasible: score.is_some_and(|score| score.feasible),
        });
    }
}

impl Monitor for Recorder<'_> {
    fn observe(&mut self, Progress { fraction, work }: Progress, policy: &dyn Fn() -> Box<dyn Policy>) {
        self.off_the_clock(|recorder| {
            let effort = |work: Work| (work.model_evaluations + work.env_steps) as f64;
            // An agent that could not use its saved state has begun again, and so must the log.
            if let Some(earlier) = recorder.resumed_at.take().filter(|_| effort(work) < effort(recorder.log.work)) {
                recorder.log = Log { seconds: recorder.log.seconds - earlier, ..Log::default() };
            }
            let due = |last: &CurvePoint| {
                effort(work) > WORK_GROWTH * effort(last.work)
                    || fraction > recorder.log.last_fraction + BUDGET_FRACTION
            };
            if recorder.log.curve.last().is_none_or(due) {
                recorder.log.last_fraction = fraction;
                recorder.add_point(work, recorder.log.seconds, &*policy());
            }
            (recorder.log.fraction, recorder.log.work) = (fraction, work);
            recorder.watcher.progress(&recorder.run.spec, fraction);
        });
    }

    fn round_ended(&mut self, barrier: Barrier, policy: &dyn Policy) {
        if self.run.task.problem().is_some_and(|problem| problem.is_constrained()) {
            self.off_the_clock(|recorder| recorder.add_trajectory(Some(barrier), policy));
        }
    }

    fn spent(&self, work: Work) -> Option<f64> {
        self.run.spec.budget.map(|budget| budget.fraction(self.seconds(), work))
    }

    fn checkpoint(&mut self, state: &mut dyn FnMut() -> Value) {
        let usual = CHECKPOINT_INTERVAL.max(self.saving_took * TIME_PER_SAVING);
        if self.last_saved.elapsed() < self.watcher.checkpoint_interval().unwrap_or(usual) {
            return;
        }
        self.off_the_clock(|recorder| {
            let began = Instant::now();
            let checkpoint = Checkpoint { log: recorder.log.clone(), agent: state() };
            if let Err(error) = checkpoint.write(recorder.folder, &recorder.run.spec) {
                // To train on would be to risk all further work without saying so.
                recorder.write_error = Some(error);
                resume_unwind(Box::new(Interrupted));
            }
            (recorder.last_saved, recorder.saving_took) = (Instant::now(), began.elapsed());
        });
    }

    fn resume(&mut self) -> Option<Value> {
        self.off_the_clock(|recorder| {
            let Checkpoint { log, agent } = Checkpoint::read(recorder.folder, &recorder.run.spec)?;
            recorder.watcher.resumed(&recorder.run.spec, log.fraction);
            (recorder.resumed_at, recorder.log) = (Some(log.seconds), log);
            Some(agent)
        })
    }
}
