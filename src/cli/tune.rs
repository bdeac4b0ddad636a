//! `odegym tune`

use std::path::Path;

use anyhow::{Context, bail, ensure};
use clap::Args;
use odegym_envs::evaluation::Score;
use odegym_experiments::tune::{Search, TUNED_FILE, Tuning, stage_folder};
use odegym_experiments::{runner, slurm};
use serde_json::{Value, json};

use super::options::output_folder;
use super::progress::Bars;
use super::run::Launch;
use super::{Output, columns};

/// Give each agent the same number of trials of its settings, and write an experiment file with the winners
///
/// Trials use seeds, and any random starts, that the final comparison does not. Poor ones are dropped after a small budget.
#[derive(Args)]
#[command(after_help = "Example:\n  odegym tune compare --out tuning --set tune.trials=9\n  \
                        odegym run tuning/tuned.toml")]
pub struct Tune {
    #[command(flatten)]
    launch: Launch,
}

impl Tune {
    pub fn execute(self) -> anyhow::Result<Output> {
        let Self { launch } = self;
        let (experiment, job) = launch.load()?;
        let name = format!("{}-tuning", experiment.manifest.name);
        let mut tuning = Tuning::new(experiment)?;
        let first = tuning.next_stage()?.context("there is no stage")?;
        let mut folder = output_folder(launch.out.clone(), Path::new(&name), |folder| {
            slurm::check_folder(&first, &stage_folder(folder, 0)).and_then(|()| tuning.check_folder(folder)).is_ok()
        });
        if let Some(job) = &job {
            // A job is given the folder of its own stage.
            let own = folder.clone();
            folder.pop();
            while stage_folder(&folder, tuning.finished_stages()) != own {
                rank(&mut tuning, &folder)?;
            }
            let stage = tuning.next_stage()?.context("there is no such stage")?;
            if let Some(output) = launch.complete_task(job, &stage, &own)? {
                return Ok(output);
            }
            // Without this, a cancelled task would be submitted again behind the user's back.
            rank(&mut tuning, &folder)?;
        }
        if job.is_none() {
            tuning.check_folder(&folder)?;
        }
        while let Some(stage) = tuning.next_stage()? {
            let own = stage_folder(&folder, tuning.finished_stages());
            if !launch.slurm && job.is_none() {
                slurm::check_queue(&stage, &own)?;
                runner::run(&stage, &own, launch.jobs(), &Bars::new(stage.runs().len())?)?;
                rank(&mut tuning, &folder)?;
            } else if !tuning.rank_stage(&folder)? {
                return launch.submit("tune", &stage, &own, "submits the next stage, or writes the winners");
            }
        }
        if launch.dry_run {
            bail!("every trial in {} has finished, so there is no script to print", folder.display());
        }
        summary(&tuning, &folder)
    }
}

fn rank(tuning: &mut Tuning, folder: &Path) -> anyhow::Result<()> {
    let stage = stage_folder(folder, tuning.finished_stages());
    ensure!(tuning.rank_stage(folder)?, "{} has unfinished runs; give the `tune` command again", stage.display());
    Ok(())
}

/// The last stage's scores of the untuned agent and of the winner.
fn scores(search: &Search) -> [Option<&Score>; 2] {
    let untuned = search.stages.last().and_then(|ranked| ranked.iter().find(|(trial, _)| *trial == 0));
    [untuned, search.winner()].map(|scored| scored?.1.as_ref())
}

fn summary(tuning: &Tuning, folder: &Path) -> anyhow::Result<Output> {
    let (figures, file) = (tuning.write(folder)?, folder.join(TUNED_FILE));
    let (mut text, mut objects) = (String::new(), Vec::new());
    for (search, figure) in tuning.searches.iter().zip(&figures) {
        let (spec, [untuned, winner]) = (search.spec(), scores(search));
        let trial = search.winner().map_or(0, |&(trial, _)| trial);
        let cell = |score: Option<&Score>| match score {
            Some(score) => format!("{}{}", score.objective_text(), if score.feasible { "" } else { ", infeasible" }),
            None => "failed".into(),
        };
        let title = format!("{} on {}", spec.agent, spec.env);
        let mut rows = vec![vec![title, "searched".into(), "untuned".into(), format!("winner (trial {trial})")]];
        rows.extend(search.space.iter().map(|(key, values)| {
            let [untuned, best] = [&search.trials[0], search.best_settings()].map(|settings| settings[key].to_string());
            vec![format!("  {key}"), values.to_string(), untuned, best]
        }));
        rows.push(vec!["  objective".into(), String::new(), cell(untuned), cell(winner)]);
        text += &(columns(&rows) + &figure.as_ref().err().map_or(String::new(), |cause| format!("{cause}\n")) + "\n");
        let object = |score: Option<&Score>| {
            score.map(|s| json!({ "objective": s.objective, "violation": s.violation, "feasible": s.feasible }))
        };
        objects.push(json!({
            "env": spec.env, "agent": spec.agent, "trials": search.stages.iter().map(Vec::len).collect::<Vec<_>>(),
            "space": search.space.iter().map(|(key, values)| (key, json!(values))).collect::<Value>(),
            "trial": trial, "settings": search.best_settings(), "winner": object(winner), "untuned": object(untuned),
            "figure": figure.as_ref().ok().map(|path| path.to_string_lossy()),
        }));
    }
    let command = shlex::try_join(["odegym", "run", &file.to_string_lossy()])?;
    text += &format!(
        "These scores chose the winners, and so flatter them. For results: {command}\nThe figures are in {}.",
        folder.join("figures").display()
    );
    let (folder, file) = (folder.to_string_lossy(), file.to_string_lossy());
    Ok(Output::new(text, json!({ "folder": folder, "experiment": file, "searches": objects })))
}
