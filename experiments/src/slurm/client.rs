//! Slurm's own commands.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::store::Error;

/// How many times, half a second apart, a task that is completing is looked at again.
const LOOKS: usize = 120;

/// The most tasks in an array, where the cluster does not say otherwise.
pub(super) const DEFAULT_ARRAY_SIZE: usize = 1001;

fn call(program: &str, arguments: &[impl AsRef<OsStr>]) -> Result<String, Error> {
    let mut command = Command::new(program);
    // A job that submits others must not pass on its own count, and a user's filters must not hide our jobs. The other two
    // variables would make an array of the last job, and send jobs where we cannot see them.
    for (name, _) in std::env::vars_os() {
        if ["SLURM_RESTART_COUNT", "SBATCH_ARRAY_INX", "SBATCH_CLUSTERS"].iter().any(|unwanted| name == *unwanted)
            || name.as_encoded_bytes().starts_with(b"SQUEUE_")
        {
            command.env_remove(name);
        }
    }
    let output = command.args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|cause| Error::Slurm(format!("cannot run Slurm's `{program}`: {cause}")))?;
    if !output.status.success() {
        return Err(Error::Slurm(format!("`{program}` failed: {}", String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The most tasks in an array on this cluster: `MaxArraySize`, or the scheduler's `max_array_tasks` if that is less.
pub(super) fn largest_array() -> Result<usize, Error> {
    let configuration = call("scontrol", &["show", "config"])?;
    let limit = |setting: &str| {
        let (key, value) = setting.split_once('=')?;
        let is_limit = ["MaxArraySize", "max_array_tasks"].iter().any(|name| name.eq_ignore_ascii_case(key.trim()));
        is_limit.then(|| value.trim().parse().ok())?
    };
    let within = configuration.lines().filter_map(|line| line.split_once('=')).flat_map(|(_, value)| value.split(','));
    Ok(configuration.lines().chain(within).filter_map(limit).min().unwrap_or(DEFAULT_ARRAY_SIZE))
}

/// Whether `sbatch` refused a job because its user, account or QOS may have no more in the queue.
pub(super) fn is_over_limit(error: &Error) -> bool {
    ["MaxSubmitJob", "GrpSubmitJobs", "job submit limit"].iter().any(|sign| error.to_string().contains(sign))
}

pub(super) fn cancel(jobs: &[String]) -> Result<(), Error> {
    call("scancel", jobs).map(drop)
}

/// Submits a script, and returns its job's number. Its `options` are repeated, since `SBATCH_*` variables win over a script's.
pub(super) fn submit(script: &Path, options: &[String]) -> Result<String, Error> {
    let arguments = ["--parsable"].into_iter().chain(options.iter().map(String::as_str)).map(OsStr::new);
    let answer = call("sbatch", &Vec::from_iter(arguments.chain([script.as_os_str()])))?;
    // A site's wrapper may print a notice first, and the cluster's name may follow the number.
    let number = answer.lines().rev().filter_map(|line| line.split(';').next()?.trim().parse::<u64>().ok()).next();
    number
        .map(|number| number.to_string())
        .ok_or_else(|| Error::Slurm(format!("`sbatch` gave no job number: {answer}")))
}

/// A task of an array that is waiting or running.
pub(super) struct LiveTask {
    pub job: String,
    pub name: String,
    pub index: usize,
    is_completing: bool,
}

/// The live tasks of the arrays with these names.
///
/// A task is listed as completing whether it was cancelled or goes back into the queue, so this waits to see which.
pub(super) fn live_tasks(names: &[&str]) -> Result<Vec<LiveTask>, Error> {
    let completing = |tasks: &[LiveTask]| {
        Vec::from_iter(tasks.iter().filter(|task| task.is_completing).map(|task| (task.job.clone(), task.index)))
    };
    let mut tasks = listed_tasks(names)?;
    let undecided = completing(&tasks);
    for _ in 0..LOOKS {
        if !completing(&tasks).iter().any(|task| undecided.contains(task)) {
            break;
        }
        std::thread::sleep(Duration::from_millis(500));
        tasks = listed_tasks(names)?;
    }
    Ok(tasks)
}

fn listed_tasks(names: &[&str]) -> Result<Vec<LiveTask>, Error> {
    let names = format!("--name={}", names.join(","));
    let listing = call("squeue", &["--noheader", "--all", "--array", "--format=%F %K %T %j", &names])?;
    let task = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [job, index, state, name] => Some(LiveTask {
            job: job.into(),
            name: name.into(),
            index: index.parse().ok()?,
            is_completing: state == "COMPLETING",
        }),
        _ => None,
    };
    Ok(listing.lines().filter_map(task).collect())
}
