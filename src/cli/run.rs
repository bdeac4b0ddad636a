//! `odegym run`, and the options that it shares with `tune`.

use std::path::{Path, PathBuf};

use anyhow::bail;
use clap::Args;
use odegym_experiments::experiment::Experiment;
use odegym_experiments::runner;
use odegym_experiments::slurm::{self, JOBS_FOLDER, Job};
use odegym_experiments::status::{Overview, State};
use serde_json::json;

use super::Output;
use super::options::{Changes, output_folder};
use super::progress::Bars;

#[derive(Args)]
pub struct Launch {
    /// A shipped experiment or an experiment file
    experiment: String,
    /// The folder for the runs and the results [default: a free one under results/runs]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// How many runs go at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// Submit the missing runs to Slurm, on the terms in the experiment's `slurm` table
    #[arg(long, conflicts_with = "jobs")]
    pub slurm: bool,
    /// Print Slurm's scripts, and submit nothing
    #[arg(long, requires = "slurm")]
    pub dry_run: bool,
    /// Be this task of the array whose job file is given in place of an experiment
    #[arg(long, hide = true, requires = "out", conflicts_with_all = ["slurm", "slurm_end"])]
    slurm_task: Option<usize>,
    /// Be the job that follows the arrays, likewise
    #[arg(long, hide = true, requires = "out", conflicts_with = "slurm")]
    slurm_end: bool,
    #[command(flatten)]
    changes: Changes,
}

impl Launch {
    pub fn jobs(&self) -> usize {
        self.jobs.map_or(0, usize::from)
    }

    /// The experiment, and the Slurm job that this process is part of, if any.
    pub fn load(&self) -> anyhow::Result<(Experiment, Option<Job>)> {
        if self.slurm_task.is_none() && !self.slurm_end {
            return Ok((Experiment::load(&self.experiment, &self.changes.parse()?)?, None));
        }
        let job = Job::read(Path::new(&self.experiment))?;
        Ok((job.experiment()?, Some(job)))
    }

    /// Makes this process's runs, if it is a task of the array `job`.
    pub fn complete_task(&self, job: &Job, experiment: &Experiment, folder: &Path) -> anyhow::Result<Option<Output>> {
        let Some(task) = self.slurm_task else { return Ok(None) };
        job.complete_task(task, experiment, folder, self.jobs(), &Bars::new(0)?)?;
        Ok(Some(Output::new(format!("Task {task} has finished."), json!({ "task": task }))))
    }

    /// Hands `experiment` to Slurm, whose jobs are to call this program's `subcommand`. The last one does `afterwards`.
    pub fn submit(
        &self,
        subcommand: &str,
        experiment: &Experiment,
        folder: &Path,
        afterwards: &str,
    ) -> anyhow::Result<Output> {
        let submitted = slurm::submit(experiment, folder, &own_command(subcommand)?, self.dry_run)?;
        let mut json = json!(submitted);
        json["folder"] = json!(folder.to_string_lossy());
        if self.dry_run {
            let warnings = submitted.warnings.iter().flat_map(|warning| warning.lines());
            let warnings: String = warnings.map(|line| format!("# {line}\n")).collect();
            return Ok(Output::new(format!("{}\n{warnings}", submitted.scripts.join("\n")), json));
        }
        let (last, arrays) = submitted.jobs.split_last().expect("there is always a last job");
        let mut text = match submitted.runs {
            0 => "No run needs to be submitted.".into(),
            runs => format!("Submitted {runs} run(s) in {} task(s), as job {}.", submitted.tasks, arrays.join(", ")),
        };
        if submitted.already_queued > 0 {
            text += &format!(" Earlier jobs still have {} run(s).", submitted.already_queued);
        }
        let logs = folder.join(JOBS_FOLDER);
        text +=
            &format!("\nJob {last} then {afterwards}. `odegym status` follows them; logs go to {}.", logs.display());
        Ok(Output::new(text, json))
    }
}

/// How this program was called, up to `subcommand`, in words that mean the same in any folder. Under Python it is the
/// interpreter and a script, and the interpreter's links must not be followed out of its environment.
fn own_command(subcommand: &str) -> anyhow::Result<Vec<String>> {
    let called = std::env::args_os().take_while(|word| word != subcommand).filter(|word| word != "--json");
    let mut words: Vec<PathBuf> = called.map(PathBuf::from).collect();
    let Some(program) = words.first_mut() else { bail!("this program cannot tell Slurm how it is called") };
    if program.components().count() == 1 {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let found = std::env::split_paths(&folders).map(|folder| folder.join(&program)).find(|path| path.is_file());
        *program = found.map_or_else(std::env::current_exe, Ok)?;
    }
    let text = |word: PathBuf| {
        let word = if word.is_file() { std::path::absolute(word)? } else { word };
        word.into_os_string().into_string().map_err(|word| anyhow::anyhow!("{} is not Unicode", word.display()))
    };
    words.into_iter().map(text).chain([Ok(subcommand.into())]).collect()
}

/// Make the runs of an experiment that are still missing, and compare the agents
///
/// After an interruption, the same command goes on from the runs' checkpoints.
#[derive(Args)]
#[command(after_help = "Examples:\n  odegym run compare --seeds 5 --set ppo.steps=2e6\n  \
                        odegym run quality --slurm --set slurm.time=30")]
pub struct Run {
    #[command(flatten)]
    launch: Launch,
    /// How many seeds each agent gets on each problem
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    seeds: Option<u32>,
    /// Leave the report to a later `odegym report`
    #[arg(long, conflicts_with = "slurm")]
    no_report: bool,
}

impl Run {
    pub fn execute(self) -> anyhow::Result<Output> {
        let mut launch = self.launch;
        launch.changes.set.extend(self.seeds.map(|seeds| format!("seeds={seeds}")));
        let (mut experiment, job) = launch.load()?;
        let changes = launch.changes.set.iter().flat_map(|assignment| ["--set", assignment]);
        experiment.manifest.command =
            shlex::try_join(["odegym", "run", &launch.experiment].into_iter().chain(changes)).ok();
        let folder = output_folder(launch.out.clone(), Path::new(&experiment.manifest.name), |folder| {
            slurm::check_folder(&experiment, folder).is_ok()
        });
        if let Some(job) = job {
            let task = launch.complete_task(&job, &experiment, &folder)?;
            return task.map_or_else(|| conclude(&launch, &experiment, &folder), Ok);
        }
        if launch.slurm {
            return launch.submit("run", &experiment, &folder, "writes the report");
        }
        slurm::check_queue(&experiment, &folder)?;
        runner::run(&experiment, &folder, launch.jobs(), &Bars::new(experiment.runs().len())?)?;
        if self.no_report {
            let text = format!("The runs are in {}.", folder.display());
            return Ok(Output::new(text, json!({ "folder": folder.to_string_lossy() })));
        }
        super::report::write(&folder)
    }
}

/// The job after the arrays reports on what there is. It fails if a task was cancelled, so that this is not overlooked.
fn conclude(launch: &Launch, experiment: &Experiment, folder: &Path) -> anyhow::Result<Output> {
    runner::conclude(experiment, folder, launch.jobs(), &Bars::new(0)?)?;
    let missing = Overview::read(folder)?.runs.iter().filter(|run| run.state == State::Missing).count();
    let failure = (missing > 0).then(|| format!("{missing} run(s) are missing; submit the experiment again"));
    Ok(Output { failure, ..super::report::write(folder)? })
}
