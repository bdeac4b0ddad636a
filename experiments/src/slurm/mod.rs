//! Making an experiment's runs on a Slurm cluster: arrays of tasks, and one last job that waits for them.
//!
//! Slurm does all the scheduling. A task is an ordinary runner on a few runs, in a folder that every node can reach.

mod client;
mod script;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use odegym_envs::input::InputError;
use serde::{Deserialize, Serialize};

use crate::experiment::{Experiment, Source};
use crate::run::{Record, Run, Watcher};
use crate::runner;
use crate::store::{self, Error};

/// Where an experiment's folder keeps its jobs, their scripts and their logs.
pub const JOBS_FOLDER: &str = "slurm";

/// A run that a task is to make.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Assigned {
    pub place: PathBuf,
    digest: String,
}

/// All that a job needs. It reads none of the user's files, which may have been edited by the time it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    source: Source,
    /// The runs of each task of an array; none for the last job.
    tasks: Vec<Vec<Assigned>>,
}

impl Job {
    /// Reads the file that a job's script names.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        store::read_record(path).map_err(InputError::new)
    }

    /// The experiment that was submitted, or that was submitted for tuning.
    pub fn experiment(&self) -> Result<Experiment, InputError> {
        self.source.experiment()
    }

    /// Completes in `folder` the runs of `experiment` that belong to the task `index`, on `jobs` threads.
    pub fn complete_task(
        &self,
        index: usize,
        experiment: &Experiment,
        folder: &Path,
        jobs: usize,
        watcher: &dyn Watcher,
    ) -> Result<(), Error> {
        let task = self.tasks.get(index).ok_or_else(|| InputError::new(format!("this job has no task {index}")))?;
        let digests: HashMap<_, _> = task.iter().map(|run| (&run.place, &run.digest)).collect();
        let is_assigned = |run: &&Run| digests.get(&run.spec.place()).is_some_and(|&known| *known == run.spec.digest());
        let runs: Vec<Run> = experiment.runs().iter().filter(is_assigned).cloned().collect();
        if runs.len() != task.len() {
            let message = "odegym has changed since this job was submitted, and would make other runs; submit it again";
            return Err(Error::Slurm(message.into()));
        }
        // A task with fewer runs than the others gives them no more threads.
        runner::complete_runs(&runs, folder, jobs, experiment.slurm.runs_per_task, watcher)
    }
}

/// The runs of an experiment's folder that belong to waiting or running tasks, each with its array's job number.
pub(crate) fn queue(folder: &Path) -> Result<Vec<(String, Assigned)>, Error> {
    let is_job = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "json");
    let files: Vec<PathBuf> = store::children(&folder.join(JOBS_FOLDER)).filter(is_job).collect();
    let files: HashMap<&str, _> = files.iter().filter_map(|path| Some((path.file_stem()?.to_str()?, path))).collect();
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let (live, mut queue) = (client::live_tasks(&files.keys().copied().collect::<Vec<_>>())?, Vec::new());
    for (name, path) in files.into_iter().filter(|(name, _)| live.iter().any(|task| task.name == *name)) {
        let job = Job::read(path)?;
        for task in live.iter().filter(|task| task.name == name) {
            queue.extend(job.tasks.get(task.index).into_iter().flatten().map(|run| (task.job.clone(), run.clone())));
        }
    }
    Ok(queue)
}

/// Says so if a job in the queue is to make one of the runs of `experiment` in `folder` differently.
pub fn check_queue(experiment: &Experiment, folder: &Path) -> Result<(), InputError> {
    // The folder may have been copied to a machine without Slurm.
    unassigned(experiment, folder, &queue(folder).unwrap_or_default()).map(drop)
}

/// Both [`runner::check_folder`] and [`check_queue`].
pub fn check_folder(experiment: &Experiment, folder: &Path) -> Result<(), InputError> {
    runner::check_folder(experiment, folder).and_then(|()| check_queue(experiment, folder))
}

/// The runs of `experiment` that are not in the `queue`.
fn unassigned<'a>(
    experiment: &'a Experiment,
    folder: &Path,
    queue: &[(String, Assigned)],
) -> Result<Vec<&'a Run>, InputError> {
    let queued: HashMap<_, _> = queue.iter().map(|(job, run)| (&run.place, (job, &run.digest))).collect();
    let unassigned = |run: &'a Run| match queued.get(&run.spec.place()) {
        None => Some(Ok(run)),
        Some((_, digest)) if **digest == run.spec.digest() => None,
        Some((job, _)) => Some(Err(InputError::new(format!(
            "Slurm's job {job} is to make {} with other settings or another problem; results are never mixed. \
             Cancel that job, or choose another folder",
            folder.join(run.spec.place()).display()
        )))),
    };
    experiment.runs().iter().filter_map(unassigned).collect()
}

/// What was handed to Slurm, or would be.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Submitted {
    /// How many runs.
    pub runs: usize,
    /// In how many tasks.
    pub tasks: usize,
    /// How many runs earlier jobs still have.
    pub already_queued: usize,
    /// The job numbers of the arrays, and then of the last job. A dry run has placeholders.
    pub jobs: Vec<String>,
    /// Their scripts.
    pub scripts: Vec<String>,
    /// What a dry run had to assume.
    pub warnings: Vec<String>,
}

/// Submits the runs of `experiment` that are neither in `folder` nor in the queue, and a job that waits for all of them.
///
/// Each job runs `command`, followed by its [`Job`] file, `--out`, `--jobs`, and `--slurm-task N` or `--slurm-end`.
/// A `dry_run` submits nothing and writes nothing.
pub fn submit(experiment: &Experiment, folder: &Path, command: &[String], dry_run: bool) -> Result<Submitted, Error> {
    let (source, settings) = (experiment.source("Slurm")?, &experiment.slurm);
    let (folder, mut submitted) = (&std::path::absolute(folder).map_err(Error::writing(folder))?, Submitted::default());
    runner::check_folder(experiment, folder)?;
    let last_job = Job { source: source.clone(), tasks: Vec::new() };
    let describe = |job: &Job, after: &[String]| {
        let title: String = source.name.chars().filter(char::is_ascii_alphanumeric).take(20).collect();
        let name = format!("{title}_{}", store::digest(&(folder.to_string_lossy(), job)));
        script::script(job, &name, settings, folder, command, after).map(|script| (name, script))
    };
    describe(&last_job, &[])?;
    let largest = match client::largest_array() {
        Ok(0) => return Err(Error::Slurm("this cluster allows no job arrays: its `MaxArraySize` is 0".into())),
        Err(error) if dry_run => {
            submitted.warnings.push(format!("{error}; assuming arrays of up to {} tasks", client::DEFAULT_ARRAY_SIZE));
            client::DEFAULT_ARRAY_SIZE
        }
        largest => largest?,
    };
    let _lock = (!dry_run).then(|| store::lock(&folder.join(JOBS_FOLDER))).transpose()?;
    // The queue is read before the folder, so that a run which ends in between is not submitted again.
    let queue = if submitted.warnings.is_empty() { queue(folder)? } else { Vec::new() };
    let is_missing = |run: &Run| !matches!(Record::reuse(&folder.join(run.spec.place()), &run.spec), Ok(Some(_)));
    let missing = unassigned(experiment, folder, &queue)?.into_iter().filter(|run| is_missing(run));
    let missing: Vec<_> = missing.map(|run| Assigned { place: run.spec.place(), digest: run.spec.digest() }).collect();
    (submitted.runs, submitted.already_queued) = (missing.len(), queue.len());
    (!dry_run).then(|| experiment.manifest.write(folder)).transpose()?;

    let hand_over = |job: &Job, after: &[String], submitted: &mut Submitted| {
        let (name, (script, options)) = describe(job, after)?;
        let number = if dry_run {
            format!("JOB{}", submitted.jobs.len() + 1)
        } else {
            let [file, script_file] =
                ["json", "sh"].map(|ending| folder.join(JOBS_FOLDER).join(format!("{name}.{ending}")));
            store::write_record(&file, job)?;
            store::write(&script_file, script.as_bytes())?;
            client::submit(&script_file, &options)?
        };
        submitted.jobs.push(number.clone());
        submitted.scripts.push(script);
        Ok::<_, Error>(number)
    };
    let hand_over_all = |runs_per_task: usize, submitted: &mut Submitted| {
        let tasks: Vec<Vec<Assigned>> = missing.chunks(runs_per_task).map(<[_]>::to_vec).collect();
        let mut arrays: BTreeSet<String> = queue.iter().map(|(job, _)| job.clone()).collect();
        submitted.tasks = tasks.len();
        for tasks in tasks.chunks(largest) {
            // Slurm throttles each array by itself, so throttled ones go in turn.
            let after = Vec::from_iter(arrays.iter().filter(|_| settings.max_running.is_some()).cloned());
            arrays.insert(hand_over(&Job { source: source.clone(), tasks: tasks.to_vec() }, &after, submitted)?);
        }
        hand_over(&last_job, &Vec::from_iter(arrays), submitted)
    };
    // Each task counts against a limit on submitted jobs, which only the accounting database knows. Fewer and longer tasks fit it.
    let mut runs_per_task = settings.runs_per_task;
    while let Err(error) = hand_over_all(runs_per_task, &mut submitted) {
        if !client::is_over_limit(&error) || runs_per_task >= missing.len() {
            let jobs = submitted.jobs.join(", ");
            let rest = format!("{error}\nThe jobs {jobs} were submitted; the same command submits the rest.");
            return Err(if jobs.is_empty() { error } else { Error::Slurm(rest) });
        }
        (!submitted.jobs.is_empty()).then(|| client::cancel(&submitted.jobs)).transpose()?;
        (submitted.jobs, submitted.scripts, runs_per_task) = (Vec::new(), Vec::new(), 2 * runs_per_task);
    }
    Ok(submitted)
}
