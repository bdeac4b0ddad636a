//! What runs are measured against: each problem's optimum, held and continuous, and its best constant control.

mod solver;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use odegym_agents::agent::Agent;
use odegym_agents::constant::Constant;
use odegym_envs::evaluation::{Score, Trajectory};
use odegym_envs::problem::Problem;
use odegym_envs::task::Task;
use odegym_ocp::Oracle;
use serde::{Deserialize, Serialize};

use crate::identity::{CODE, same_problem};
use crate::judge::{self, OPTIMUM_EPISODES};
use crate::run::{Record, guarded};
use crate::store::{self, Error};

pub(crate) use solver::{Player, Rival, Solver};

/// The best objective that the oracle has from each of some starts; or why it has none from any.
pub type Optima = Result<Vec<Option<f64>>, String>;

/// How the oracle came by its objective from one start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    /// Why it found no optimum. An objective is then only the best that it met.
    pub failure: Option<String>,
    /// The agent whose episode it started from.
    pub restarted_from: Option<String>,
    /// The objective of the last run that it was restarted from, with a gain or not.
    rival: Option<f64>,
    /// What it cost, in evaluations of derivatives.
    work: u64,
}

/// A problem's optimum, for policies that hold their actions or for those that do not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Optimum {
    /// The resolved problem file that it is the optimum of.
    pub problem: String,
    /// The oracle's settings.
    pub settings: serde_json::Value,
    /// The build of odegym that found it; `None` from the first release.
    pub code: Option<String>,
    /// From the one start, or from the first evaluation episodes.
    pub objectives: Optima,
    /// One for each of those; none from the first release.
    #[serde(default)]
    pub origins: Vec<Origin>,
    /// From the first perturbed starts, for a problem with one start.
    pub perturbed: Option<Optima>,
    /// The first episode.
    pub trajectory: Option<Trajectory>,
}

/// The references that a problem's folder holds.
#[derive(Clone, Debug, Default)]
pub struct References {
    /// For policies that act at every instant, then for those that hold their actions.
    pub optima: [Option<Optimum>; 2],
    /// The best constant control's score.
    pub constant: Option<Score>,
}

#[derive(Serialize, Deserialize)]
struct BestConstant {
    problem: String,
    code: Option<String>,
    /// How many episodes were asked for.
    episodes: Option<usize>,
    /// `None` if the dynamics fail under every constant.
    score: Option<Score>,
}

fn optimum_file(folder: &Path, held: bool) -> PathBuf {
    folder.join(if held { "optimum-held.json" } else { "optimum-continuous.json" })
}

const CONSTANT_FILE: &str = "best-constant.json";

impl References {
    /// A file in a problem's folder that has the name of a reference, and is not a record.
    pub(crate) fn foreign_file(folder: &Path) -> Option<PathBuf> {
        let mut paths =
            [optimum_file(folder, false), optimum_file(folder, true), folder.join(CONSTANT_FILE)].into_iter();
        paths.find(|path| path.exists() && store::read_record::<serde_json::Value>(path).is_err())
    }

    /// Reads what a folder has for the problem of this `definition`. Files that cannot be read are named in `damaged`.
    pub fn read(folder: &Path, definition: &str, damaged: &mut Vec<String>) -> Self {
        fn read<T: serde::de::DeserializeOwned>(path: &Path, damaged: &mut Vec<String>) -> Option<T> {
            path.exists().then(|| store::read_record(path).map_err(|cause| damaged.push(cause)).ok())?
        }
        let is_ours = |problem: &str| same_problem(Some(problem), Some(definition));
        let optima = [false, true].map(|held| {
            read::<Optimum>(&optimum_file(folder, held), damaged).filter(|optimum| is_ours(&optimum.problem))
        });
        let constant = read::<BestConstant>(&folder.join(CONSTANT_FILE), damaged).filter(|best| is_ours(&best.problem));
        Self { optima, constant: constant.and_then(|best| best.score) }
    }

    /// Brings a problem's folder up to date for these `runs` on it, of which there is at least one.
    pub(crate) fn complete(
        folder: &Path,
        problem: &Arc<Problem>,
        oracle: &Oracle,
        runs: &[Record],
    ) -> Result<(), Error> {
        let (task, _lock) = (Task::Problem(problem.clone()), store::lock(folder)?);
        store::remove_partial_files(folder)?;
        let (definition, episodes) = (&problem.definition, runs[0].spec.episodes);
        let is_current = |problem: &str, code: &Option<String>| {
            same_problem(Some(problem), Some(definition)) && code.as_deref() == Some(CODE)
        };
        let known = store::read_record::<BestConstant>(&folder.join(CONSTANT_FILE));
        if !known.is_ok_and(|known| is_current(&known.problem, &known.code) && known.episodes == Some(episodes)) {
            let trained = guarded(|| Constant::default().train(&task, 0, &mut ())).ok();
            let score =
                trained.and_then(|trained| judge::evaluation(&task, episodes, None).score(&*trained.policy).ok());
            let constant =
                BestConstant { problem: definition.clone(), code: Some(CODE.into()), episodes: Some(episodes), score };
            store::write_record(&folder.join(CONSTANT_FILE), &constant)?;
        }
        let Self { optima, constant } = Self::read(folder, definition, &mut Vec::new());
        // Runs that failed have no kind of actions, and still need a reference.
        let has = |held: bool| runs.iter().any(|run| run.outcome.held() == Some(held));
        for (known, hold) in
            optima.into_iter().zip([false, true]).filter(|&(_, held)| has(held) || (held && !has(false)))
        {
            let oracle = Oracle { hold, ..oracle.clone() };
            let settings = oracle.settings(&task)?;
            let known = known.filter(|known| known.settings == settings && is_current(&known.problem, &known.code));
            let mut solver = Solver::new(&oracle, problem, problem.starts.clone());
            known.iter().for_each(|known| solver.resume(known));
            solver.hold_against(runs, episodes, constant.as_ref());
            let perturbed = known.and_then(|known| known.perturbed).or_else(|| {
                let nearby = Solver::new(&oracle, problem, problem.perturbed_starts()).near(solver.trajectory.clone());
                (!problem.starts.are_random()).then(|| nearby.solve(OPTIMUM_EPISODES).objectives())
            });
            let (objectives, origins) = (solver.objectives(), solver.origins());
            let optimum = Optimum {
                problem: definition.clone(),
                settings,
                code: Some(CODE.into()),
                objectives,
                origins,
                perturbed,
                trajectory: solver.trajectory,
            };
            store::write_record(&optimum_file(folder, hold), &optimum)?;
        }
        Ok(())
    }
}
