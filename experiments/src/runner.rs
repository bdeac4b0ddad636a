//! Making the runs that are missing from a folder, in parallel.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use odegym_envs::input::InputError;

use crate::experiment::Experiment;
use crate::references::References;
use crate::run::{Record, Run, Spec, Watcher, run_folders};
use crate::store::{self, Error};

/// Says why `experiment` cannot go into `folder`: a name there already stands for another problem or other settings.
pub fn check_folder(experiment: &Experiment, folder: &Path) -> Result<(), InputError> {
    let specs = || experiment.runs().iter().map(|run| &run.spec);
    let (mut by_env, mut by_agent) = (HashMap::new(), HashMap::new());
    for spec in specs() {
        by_env.insert(&spec.env, spec);
        by_agent.insert((&spec.env, &spec.agent), spec);
    }
    for place in run_folders(folder) {
        let Some(old) = Spec::claiming(&place) else { continue };
        let problem = by_env.get(&old.env).and_then(|new| new.other_problem(&old));
        if let Some(difference) = problem.or_else(|| by_agent.get(&(&old.env, &old.agent))?.other_settings(&old)) {
            let place = place.display();
            return Err(InputError::new(format!(
                "{place} holds a run with {difference}; results are never mixed. Choose another folder"
            )));
        }
    }
    specs().try_for_each(|spec| Record::reuse(&folder.join(spec.place()), spec).map(drop))
}

fn thread_pool(threads: usize) -> Result<rayon::ThreadPool, InputError> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| InputError::new(format!("cannot start {threads} threads: {error}")))
}

/// Completes every run of `experiment` in `folder`, then each problem's references, and then the studies.
///
/// It uses `jobs` threads; 0 means one for each core. Processes that do this in one folder share the runs out.
pub fn run(experiment: &Experiment, folder: &Path, jobs: usize, watcher: &dyn Watcher) -> Result<(), Error> {
    check_folder(experiment, folder)?;
    experiment.manifest.write(folder)?;
    complete_runs(experiment.runs(), folder, jobs, experiment.runs().len(), watcher)?;
    conclude(experiment, folder, jobs, watcher)
}

/// Completes `runs` in an experiment's folder, on `jobs` threads and at most `at_once` at a time.
pub(crate) fn complete_runs(
    runs: &[Run],
    folder: &Path,
    jobs: usize,
    at_once: usize,
    watcher: &dyn Watcher,
) -> Result<(), Error> {
    let pool = thread_pool(jobs)?;
    // Every run gets the same number of threads, whichever others are going, so that their seconds can be compared.
    let workers = pool.current_num_threads().min(at_once).max(1);
    let (threads_each, next) = (pool.current_num_threads() / workers, AtomicUsize::new(0));
    let take_runs = || {
        let mut elsewhere = Vec::new();
        while let Some(run) = runs.get(next.fetch_add(1, Ordering::Relaxed)) {
            let finished = run.attempt(&folder.join(run.spec.place()), watcher, store::try_lock)?;
            elsewhere.extend(finished.is_none().then_some(run));
        }
        // The process that had one of these may have been killed since.
        elsewhere.iter().try_for_each(|run| run.complete(&folder.join(run.spec.place()), watcher).map(drop))
    };
    let work = || {
        let ended = catch_unwind(AssertUnwindSafe(|| thread_pool(threads_each)?.install(take_runs)));
        // After an error or an interruption the other workers take no more runs.
        next.store(runs.len(), Ordering::Relaxed);
        ended.unwrap_or_else(|panic| resume_unwind(panic))
    };
    pool.broadcast(|thread| (thread.index() < workers).then(work)).into_iter().flatten().collect()
}

/// Completes the references and the studies of the runs that have finished in `folder`, and trains nothing.
pub fn conclude(experiment: &Experiment, folder: &Path, jobs: usize, watcher: &dyn Watcher) -> Result<(), Error> {
    let (pool, _lock) = (thread_pool(jobs)?, store::lock(folder)?);
    if let Some(oracle) = &experiment.oracle {
        let held = |spec: &Spec| Record::read(&folder.join(spec.place())).ok()??.outcome.held();
        let mut modes: HashSet<_> =
            experiment.runs().iter().filter_map(|run| Some((&run.spec.env, held(&run.spec)?))).collect();
        for Run { spec, task, .. } in experiment.runs() {
            let needed: Vec<bool> =
                [false, true].into_iter().filter(|&held| modes.remove(&(&spec.env, held))).collect();
            if let Some(problem) = task.problem().filter(|_| !needed.is_empty()) {
                watcher.working_on(&format!("the optimum of {}", spec.env));
                let folder = folder.join(store::file_name(&spec.env));
                pool.install(|| References::complete(&folder, problem, oracle, &needed))?;
            }
        }
    }
    pool.install(|| experiment.studies.complete(folder, experiment.runs(), watcher))
}
