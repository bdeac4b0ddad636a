//! One run: what identifies it, how it is trained, evaluated and stored, and the folder that holds it.

mod checkpoint;
mod folder;
pub(crate) mod memory;
mod recorder;
mod spec;
mod stopwatch;
mod watcher;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Arc;

use odegym_agents::agent::{Agent, Trained};
use odegym_agents::policy::file;
use odegym_envs::evaluation::Scorer;
use odegym_envs::input::InputError;
use odegym_envs::policy::{Policy, is_held};
use odegym_envs::random::Stream;
use odegym_envs::simulator::{Accuracy, SimulationError};
use odegym_envs::task::Task;
use odegym_symbolic::simd::Instructions;

use crate::judge;
use crate::store::{self, Error};
use recorder::Recorder;
use stopwatch::Stopwatch;

pub(crate) use checkpoint::Checkpoint;
pub use folder::{
    CurvePoint, Outcome, POLICY_FILE, Record, SampledTrajectory, Status, best_on_validation, run_folders,
};
pub(crate) use spec::place;
pub use spec::{Budget, Settings, Spec, Swept};
pub(crate) use watcher::guarded;
pub use watcher::{Interrupted, Watcher};

/// One agent on one task from one seed.
#[derive(Clone)]
pub struct Run {
    /// What decides its result.
    pub spec: Spec,
    pub(crate) task: Task,
    pub(crate) agent: Arc<dyn Agent>,
}

impl Run {
    /// Trains, evaluates and stores this run in `folder`, unless it has already finished there. It goes on from its
    /// checkpoint if there is one, and waits if another process is making it.
    ///
    /// A run that fails is stored like any other. The error is for a folder that holds something else, or is unwritable.
    pub fn complete(&self, folder: &Path, watcher: &dyn Watcher) -> Result<Record, Error> {
        let wait = |folder: &Path| match store::try_lock(folder)? {
            None => {
                watcher.waiting(&self.spec);
                store::lock(folder).map(Some)
            }
            lock => Ok(lock),
        };
        Ok(self.attempt(folder, watcher, wait)?.expect("a lock that is waited for is taken"))
    }

    /// Like [`Run::complete`], but `None` if the run is unfinished and `lock` gives no lock.
    pub(crate) fn attempt(
        &self,
        folder: &Path,
        watcher: &dyn Watcher,
        lock: impl FnOnce(&Path) -> Result<Option<File>, Error>,
    ) -> Result<Option<Record>, Error> {
        let (mut finished, mut _lock) = (Record::reuse(folder, &self.spec)?, None);
        if finished.is_none() {
            memory::check(self)?;
            let Some(lock) = lock(folder)? else { return Ok(None) };
            _lock = Some(lock);
            // Listing the folder also makes an NFS client forget that it has just found no result there.
            store::remove_partial_files(folder)?;
            // Another process may have made the run meanwhile.
            finished = Record::reuse(folder, &self.spec)?;
        }
        let reused = finished.is_some();
        finished.iter().try_for_each(|record| self.take_over(record))?;
        let record = finished.map_or_else(|| self.make(folder, watcher), Ok)?;
        // A checkpoint beside a result is never read, so one that cannot be removed does no harm.
        let _ = store::remove(&folder.join(folder::CHECKPOINT_FILE));
        watcher.finished(&record, reused);
        Ok(Some(record))
    }

    /// Accepts a finished `record` as this run, and gives it this run's labels.
    fn take_over(&self, record: &Record) -> Result<(), Error> {
        check_threads(record, rayon::current_num_threads())?;
        if record.spec.problem == self.spec.problem { Ok(()) } else { self.spec.write_problem(&record.folder) }
    }

    fn make(&self, folder: &Path, watcher: &dyn Watcher) -> Result<Record, Error> {
        self.spec.begin(folder)?;
        watcher.progress(&self.spec, 0.0);
        let mut recorder = Recorder::new(self, folder, watcher);
        let train = || guarded(|| self.agent.train(&self.task, self.spec.seed, &mut recorder));
        let ended = catch_unwind(AssertUnwindSafe(train));
        if let Some(error) = recorder.write_error {
            return Err(error);
        }
        let trained = ended.unwrap_or_else(|interruption| resume_unwind(interruption));
        let seconds = self.agent.seconds_elsewhere(self.spec.seed).unwrap_or(recorder.seconds());
        let work = trained.as_ref().map_or(recorder.log.work, |trained| trained.work);
        let mut action_seconds = None;
        let evaluated = trained.as_ref().map_err(String::clone).and_then(|Trained { policy, .. }| {
            guarded(|| {
                let status = self.evaluate(&**policy)?;
                if !policy.plans_online() {
                    recorder.add_point(work, seconds, &**policy);
                }
                let stopwatch = Stopwatch::new(&**policy);
                recorder.add_trajectory(None, &stopwatch);
                if self.task.problem().is_none() {
                    judge::evaluation(&self.task, 1, None).score(&stopwatch)?;
                }
                action_seconds = stopwatch.seconds();
                Ok::<_, SimulationError>(status)
            })
        });
        let policy = trained.ok().and_then(|trained| Some(file::to_bytes(&trained.policy.stored()?)));
        let outcome = Outcome {
            version: env!("CARGO_PKG_VERSION").into(),
            instructions: Instructions::active().name.into(),
            threads: rayon::current_num_threads(),
            seconds,
            policy_bytes: Some(policy.as_ref().map_or(0, |bytes| bytes.len() as u64)),
            policy_digest: policy.as_deref().map(store::digest_of_bytes),
            action_seconds,
            work,
            status: evaluated.unwrap_or_else(|reason| Status::Failed { reason }),
        };
        let record = Record { folder: folder.into(), spec: self.spec.clone(), outcome };
        record.write(&recorder.log.curve, &recorder.log.trajectories, policy.as_deref())?;
        Ok(record)
    }

    fn evaluate(&self, policy: &dyn Policy) -> Result<Status, SimulationError> {
        let score_from = |episodes: usize, starts| {
            let episodes = judge::episodes_for(policy, &self.task, episodes);
            let mut scorer = if self.spec.trial {
                Scorer::new(&self.task, Accuracy::Evaluation, Stream::Validation, episodes, starts)
            } else {
                judge::evaluation(&self.task, episodes, starts)
            };
            scorer.score(policy)
        };
        let (score, problem) = (score_from(self.spec.episodes, None)?, self.task.problem());
        let one_start = problem.filter(|problem| !problem.starts.are_random());
        let perturbed =
            one_start.and_then(|problem| score_from(judge::PERTURBED_EPISODES, Some(problem.perturbed_starts())).ok());
        Ok(Status::Ok { held: problem.is_none_or(|problem| is_held(policy, problem)), score, perturbed })
    }
}

/// Refuses a `record` whose budget in seconds was spent on another number of threads.
pub(crate) fn check_threads(record: &Record, threads: usize) -> Result<(), InputError> {
    record.other_making(&record.outcome.version, Some(threads)).map_or(Ok(()), |difference| {
        Err(InputError::new(format!(
            "{} holds a run with {difference}; results are never mixed. Each run gets `--jobs` divided by the number of runs, and at \
             least one: change that, or choose another folder",
            record.folder.display()
        )))
    })
}
