//! Making the runs that are missing from a folder, in parallel.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use odegym_envs::input::InputError;

use crate::experiment::{Experiment, Manifest};
use crate::references::References;
use crate::run::{Record, Run, Spec, Watcher, check_threads, memory, run_folders};
use crate::store::{self, Error};
use crate::{outputs, report};

/// Says why `experiment` cannot go into `folder`: it holds results of another problem, other settings or other code, or a
/// user's file under one of the report's names.
pub fn check_folder(experiment: &Experiment, folder: &Path) -> Result<(), InputError> {
    let specs = || experiment.runs().iter().map(|run| &run.spec);
    let (mut by_env, mut by_agent) = (HashMap::new(), HashMap::new());
    for spec in specs() {
        by_env.insert(&spec.env, spec);
        by_agent.insert((&spec.env, &spec.agent), spec);
    }
    let claimed = run_folders(folder);
    for place in &claimed {
        let Some(old) = Spec::claiming(place) else { continue };
        let problem = by_env.get(&old.env).and_then(|new| new.other_problem(&old));
        let settings = || by_agent.get(&(&old.env, &old.agent))?.other_settings(&old);
        if let Some(difference) = problem.or_else(settings).or_else(|| specs().next()?.other_code(&old)) {
            let place = place.display();
            return Err(InputError::new(format!(
                "{place} holds a run with {difference}; results are never mixed. Choose another folder"
            )));
        }
    }
    specs().try_for_each(|spec| Record::reuse(&folder.join(spec.place()), spec).map(drop))?;
    // Beside runs, a record that cannot be read is a damaged one of our own.
    let manifest = Manifest::read(folder).and_then(Result::err).filter(|_| claimed.is_empty());
    let mut new_envs = by_env
        .keys()
        .map(|env| folder.join(store::file_name(env)))
        .filter(|own| claimed.get(claimed.partition_point(|run| run < own)).is_none_or(|run| !run.starts_with(own)));
    let reference =
        || new_envs.find_map(|own| Some(format!("{} is not odegym's", References::foreign_file(&own)?.display())));
    if let Some(cause) = manifest.or_else(reference) {
        return Err(InputError::new(format!(
            "{cause}; it was not overwritten. Move it away, or choose another folder"
        )));
    }
    outputs::check(folder, &report::fixed_names())
}

/// A pool of this many `threads`; 0 means one for each core.
pub fn thread_pool(threads: usize) -> Result<rayon::ThreadPool, InputError> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| InputError::new(format!("cannot start {threads} threads: {error}")))
}

/// Completes every run of `experiment` in `folder`, then each problem's references, and then the studies.
///
/// It uses `jobs` threads; 0 means one for each core. Processes that do this in one folder share the runs out.
pub fn run(experiment: &Experiment, folder: &Path, jobs: usize, watcher: &dyn Watcher) -> Result<(), Error> {
    check_folder(experiment, folder)?;
    fitting_at_once(experiment.runs())?;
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
    if runs.iter().any(|run| run.spec.is_timed()) {
        let mut earlier = run_folders(folder).into_iter().filter_map(|run| Record::read(&run).ok()?);
        earlier.try_for_each(|record| check_threads(&record, threads_each))?;
    }
    let workers = workers.min(fitting_at_once(runs)?);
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

/// How many of `runs` memory has room for at once, or which one is too large.
fn fitting_at_once(runs: &[Run]) -> Result<usize, InputError> {
    let mut kinds = runs.chunk_by(|a, b| (&a.spec.env, &a.spec.agent) == (&b.spec.env, &b.spec.agent));
    kinds.try_fold(usize::MAX, |most, seeds| Ok(most.min(memory::check(&seeds[0])?)))
}

/// Completes the references and the studies of the runs that have finished in `folder`, and trains nothing.
pub fn conclude(experiment: &Experiment, folder: &Path, jobs: usize, watcher: &dyn Watcher) -> Result<(), Error> {
    let (pool, _lock) = (thread_pool(jobs)?, store::lock(folder)?);
    let mut of_env: HashMap<&String, Vec<&Run>> = HashMap::new();
    experiment.runs().iter().for_each(|run| of_env.entry(&run.spec.env).or_default().push(run));
    for (env, runs) in experiment.manifest.envs.iter().filter_map(|env| Some((env, of_env.get(env)?))) {
        let (Run { spec, task, .. }, own) = (runs[0], folder.join(store::file_name(env)));
        // Runs of earlier commands stand in the same report.
        let earlier = store::children(&own)
            .flat_map(|agent| store::children(&agent))
            .filter_map(|run| Record::read(&run).ok()?);
        let mut records: Vec<Record> = earlier.filter(|record| spec.other_problem(&record.spec).is_none()).collect();
        records.sort_by(|a, b| a.folder.cmp(&b.folder));
        records
            .iter()
            .filter(|record| record.spec.problem != spec.problem)
            .try_for_each(|record| spec.write_problem(&record.folder))?;
        if let Some((oracle, problem)) = experiment.oracle.as_ref().zip(task.problem()).filter(|_| !records.is_empty())
        {
            watcher.working_on(&format!("the optimum of {env}"));
            pool.install(|| References::complete(&own, problem, oracle, &records))?;
        }
    }
    let oracle = experiment.oracle.clone().unwrap_or_default();
    pool.install(|| experiment.studies.complete(folder, experiment.runs(), &oracle, watcher))
}
