//! `odegym train`

use std::path::{Path, PathBuf};

use clap::Args;
use odegym_envs::task::Task;
use odegym_experiments::experiment::Experiment;
use odegym_experiments::report::run_object;
use odegym_experiments::run::{POLICY_FILE, Record, Status};

use odegym_experiments::runner::thread_pool;

use super::evaluate::score_lines;
use super::options::{Changes, output_folder};
use super::progress::Bars;
use super::{Output, aligned};

/// Train one agent on one problem, and write DIR/policy.safetensors
#[derive(Args)]
#[command(after_help = "Example:\n  odegym train van-der-pol --agent adjoint --out my-run")]
pub struct Train {
    /// A built-in problem or a problem file
    env: String,
    /// The agent; `odegym list` shows them
    #[arg(long)]
    agent: String,
    /// The seed of the first weights, the exploration and the training starts
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The run's folder [default: a free one under results/runs/train]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How many threads it may use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    #[command(flatten)]
    changes: Changes,
}

impl Train {
    pub fn execute(self) -> anyhow::Result<Output> {
        let overrides = self.changes.parse()?;
        let problem = overrides.problem(&self.env)?;
        let mut experiment = Experiment::new("train");
        experiment.add(&problem.name, &Task::Problem(problem.clone()), &overrides.agent(&self.agent)?, [self.seed])?;
        let run = &experiment.runs()[0];
        let folder = output_folder(self.out, &Path::new("train").join(run.spec.place()), |folder| {
            Record::reuse(folder, &run.spec).is_ok()
        });
        let bars = Bars::new(1)?;
        let record = thread_pool(self.jobs.map_or(0, usize::from))?.install(|| run.complete(&folder, &bars))?;

        let outcome = &record.outcome;
        let (mut lines, failure) = match &outcome.status {
            Status::Ok { held, score, .. } => (score_lines(score, record.spec.goal, *held), None),
            Status::Failed { reason } => (vec![("status", "failed".into())], Some(format!("the run failed: {reason}"))),
        };
        lines.extend(record.spec.description().networks.map(|networks| ("networks", networks)));
        lines.extend([
            ("seconds", format!("{:.2}", outcome.seconds)),
            ("environment steps", outcome.work.env_steps.to_string()),
            (
                "model evaluations",
                format!(
                    "{} (and {} of derivatives)",
                    outcome.work.model_evaluations, outcome.work.derivative_evaluations
                ),
            ),
        ]);
        lines.extend(failure.is_none().then(|| ("policy", folder.join(POLICY_FILE).display().to_string())));
        Ok(Output { text: aligned(&lines), json: run_object(&record), failure })
    }
}
