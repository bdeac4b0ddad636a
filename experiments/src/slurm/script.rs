//! Batch scripts.

use std::path::Path;

use odegym_envs::input::InputError;

use super::{JOBS_FOLDER, Job};
use crate::experiment::Cluster;

/// How long before its time limit a job asks to be queued again. Slurm may send the signal up to a minute earlier.
const WARNING_SECONDS: u32 = 30;

/// The script of `job`, which runs `command` in the absolute `folder` once the jobs `after` have ended; and its options.
pub(super) fn script(
    job: &Job,
    name: &str,
    settings: &Cluster,
    folder: &Path,
    command: &[String],
    after: &[String],
) -> Result<(String, Vec<String>), InputError> {
    // The last task of an array has the job number of the whole array, and would queue every other task again too.
    let (array, log, own_id, role) = match job.tasks.len().checked_sub(1) {
        Some(last) => {
            let throttle = settings.max_running.map_or(String::new(), |most| format!("%{most}"));
            let own_id = "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID";
            (Some(format!("--array=0-{last}{throttle}")), "%A_%a", own_id, r#"--slurm-task "$SLURM_ARRAY_TASK_ID""#)
        }
        None => (None, "%j", "$SLURM_JOB_ID", "--slurm-end"),
    };
    let folder = folder.to_str().ok_or_else(|| InputError::new(format!("{} is not Unicode", folder.display())))?;
    // Slurm takes the whole path of a log for a pattern, in which these two cannot both be escaped. The shell can open
    // any path, but then Slurm's own messages are lost.
    let (output, redirect) = if folder.contains(['%', '\\']) {
        ("/dev/null".into(), format!("exec >> \"{JOBS_FOLDER}/{own_id}.log\" 2>&1\n"))
    } else {
        (format!("{JOBS_FOLDER}/{log}.log"), String::new())
    };
    let own = [
        format!("--job-name={name}"),
        format!("--chdir={folder}"),
        format!("--output={output}"),
        "--open-mode=append".into(),
        "--requeue".into(),
        format!("--signal=B:USR1@{WARNING_SECONDS}"),
        format!("--cpus-per-task={}", settings.cpus),
    ];
    let dependency = (!after.is_empty()).then(|| format!("--dependency=afterany:{}", after.join(":")));
    let options: Vec<&String> = own.iter().chain(&array).chain(&dependency).chain(&settings.options).collect();
    if let Some(text) = options.iter().copied().chain(command).find(|text| text.contains(char::is_control)) {
        return Err(InputError::new(format!("{text:?} has a control character, which a batch script cannot hold")));
    }
    let directives: String = options.iter().map(|option| format!("#SBATCH {}\n", directive(option))).collect();
    let file = format!("{folder}/{JOBS_FOLDER}/{name}.json");
    let words = command.iter().map(String::as_str).chain([file.as_str(), "--out", folder]);
    let line = shlex::try_join(words).expect("there is no control character");
    let Cluster { cpus, requeues, .. } = settings;
    let script = format!(
        r#"#!/bin/bash
{directives}
{redirect}# Near its time limit the job goes back into the queue, and later goes on from its checkpoints.
trap '(( ${{SLURM_RESTART_COUNT:-0}} < {requeues} )) && scontrol requeue "{own_id}"' USR1
{line} --jobs {cpus} {role} &
# The signal ends the first wait.
wait $! || wait $!
"#
    );
    Ok((script, options.into_iter().cloned().collect()))
}

/// An option as one argument of a `#SBATCH` line. `sbatch` knows quotes and backslashes there, and expands nothing.
fn directive(option: &str) -> String {
    match option
        .split_once('=')
        .filter(|(_, value)| value.contains(|c: char| c.is_whitespace() || "\"'\\#".contains(c)))
    {
        Some((name, value)) => format!(r#"{name}="{}""#, value.replace('\\', r"\\").replace('"', r#"\""#)),
        None => option.into(),
    }
}
