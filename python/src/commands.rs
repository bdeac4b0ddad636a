//! `train`, `run` and `evaluate`. Each returns JSON.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use odegym::agents::load_policy;
use odegym::agents::policy::Law;
use odegym::envs::policy::is_held;
use odegym::experiments::experiment::Overrides;
use odegym::experiments::report::{self, Results};
use odegym::experiments::run::{POLICY_FILE, Status};
use odegym::experiments::{Error, RUNS_FOLDER, judge, runner, slurm};
use odegym::{Experiment, Policy, Task};
use pyo3::prelude::*;
use serde_json::json;

use crate::callable::{Callable, CallablePolicy};
use crate::external::{ExternalPolicies, ExternalPolicy};
use crate::job::{Job, Stoppable};
use crate::{failed, wrong};

pub fn overrides(changes: &[String]) -> PyResult<Overrides> {
    Overrides::parse("overrides", changes).map_err(wrong)
}

/// A name, or a path that stands for one.
pub fn text(path: &Path) -> PyResult<&str> {
    path.to_str().ok_or_else(|| wrong(format!("the path {} is not UTF-8", path.display())))
}

fn exception(error: Error) -> PyErr {
    match &error {
        Error::Write { cause, .. } => std::io::Error::new(cause.kind(), error.to_string()).into(),
        _ => wrong(error),
    }
}

#[pyfunction]
pub fn train(
    py: Python<'_>,
    env: PathBuf,
    agent: String,
    seed: u64,
    out: Option<PathBuf>,
    changes: Vec<String>,
) -> PyResult<String> {
    Job::run(py, 0, move |job| {
        let (overrides, mut experiment) = (overrides(&changes)?, Experiment::new("train"));
        let (problem, named_agent) =
            (overrides.problem(text(&env)?).map_err(wrong)?, overrides.agent(&agent).map_err(wrong)?);
        experiment.add(&problem.name, &Task::Problem(problem.clone()), &named_agent, [seed]).map_err(wrong)?;
        let run = &experiment.runs()[0];
        let folder =
            std::path::absolute(out.unwrap_or_else(|| Path::new(RUNS_FOLDER).join("train").join(run.spec.place())))?;
        let record = run.complete(&folder, &**job).map_err(exception)?;
        if let Status::Failed { reason } = &record.outcome.status {
            return Err(failed(format!("the run failed: {reason}")));
        }
        let mut object = report::run_object(&record);
        object["policy"] = folder.join(POLICY_FILE).to_string_lossy().into();
        Ok(object.to_string())
    })
}

#[pyfunction]
pub fn run(
    py: Python<'_>,
    experiment: PathBuf,
    out: Option<PathBuf>,
    jobs: u16,
    changes: Vec<String>,
    external: Vec<ExternalPolicy>,
) -> PyResult<String> {
    Job::run(py, jobs, move |job| {
        let mut experiment = Experiment::load(text(&experiment)?, &overrides(&changes)?).map_err(wrong)?;
        let external = ExternalPolicies::join(&mut experiment, external, job)?;
        let folder =
            std::path::absolute(out.unwrap_or_else(|| Path::new(RUNS_FOLDER).join(&experiment.manifest.name)))?;
        // Nothing is removed from a folder that is then refused.
        slurm::check_folder(&experiment, &folder).map_err(wrong)?;
        external.forget_earlier(&folder)?;
        runner::run(&experiment, &folder, jobs.into(), &external).map_err(exception)?;
        job.check();
        let results = Results::read(&folder).map_err(wrong)?;
        let text = report::write(&results).map_err(exception)?.text();
        let runs = report::run_objects(&results);
        Ok(json!({ "runs": runs, "folder": folder.to_string_lossy(), "text": text, "missing": results.missing })
            .to_string())
    })
}

/// What `evaluate` scores.
#[derive(FromPyObject)]
pub enum Source {
    File(PathBuf),
    Law(Vec<String>),
    Callable(Callable),
}

#[pyfunction]
pub fn evaluate(
    py: Python<'_>,
    env: PathBuf,
    source: Source,
    episodes: Option<i64>,
    start: Vec<String>,
    changes: Vec<String>,
) -> PyResult<String> {
    if episodes.is_some_and(|count| !(1..=judge::MAX_EPISODES as i64).contains(&count)) {
        return Err(wrong(format!("`episodes` must be from 1 to {}", judge::MAX_EPISODES)));
    }
    Job::run(py, 0, move |job| {
        let problem = overrides(&changes)?.problem(text(&env)?).map_err(wrong)?;
        let (task, starts) = (Task::Problem(problem.clone()), problem.starts_with("start", &start).map_err(wrong)?);
        let policy: Box<dyn Policy> = match source {
            Source::File(path) => load_policy(&path, &problem).map_err(wrong)?,
            Source::Law(formulas) => Box::new(Law::from_texts(&problem, "law", &formulas).map_err(wrong)?),
            Source::Callable(callable) => Box::new(CallablePolicy::new(Arc::new(callable), &task, job)),
        };
        let episodes = episodes.map_or(judge::episodes_for(&*policy, &task, judge::EPISODES), |count| count as usize);
        let score =
            judge::evaluation(&task, episodes, Some(starts)).score(&Stoppable(&*policy, job)).map_err(failed)?;
        let object = json!({
            "env": problem.name, "objective": score.objective, "error": score.error, "violation": score.violation, "feasible": score.feasible,
            "feasible_episodes": score.feasible_episodes, "episodes": score.episodes.len(), "held": is_held(&*policy, &problem), "objectives": score.episodes,
        });
        Ok(object.to_string())
    })
}
