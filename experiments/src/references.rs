//! What runs are measured against: each problem's optimum, held and continuous, and its best constant control.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use odegym_agents::agent::Agent;
use odegym_agents::constant::Constant;
use odegym_envs::evaluation::{Score, Trajectory, evaluation_start};
use odegym_envs::problem::{Problem, SolverSettings, Starts};
use odegym_envs::task::Task;
use odegym_ocp::{Oracle, Solution};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::judge::{self, OPTIMUM_EPISODES};
use crate::run::guarded;
use crate::store::{self, Error};

/// The evaluator's objective of the oracle's profile from each of some starts, or why the oracle failed on one of them.
pub type Optima = Result<Vec<f64>, String>;

/// A problem's local optimum, for policies that hold their actions or for those that do not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Optimum {
    /// The resolved problem file that it is the optimum of.
    pub problem: String,
    /// The oracle's settings.
    pub settings: serde_json::Value,
    /// From the one start, or from the first [`OPTIMUM_EPISODES`] evaluation starts.
    pub objectives: Optima,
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
    /// The best constant control's score, on the optimum's starts.
    pub constant: Option<Score>,
}

#[derive(Serialize, Deserialize)]
struct BestConstant {
    problem: String,
    /// `None` if the dynamics fail under every constant.
    score: Option<Score>,
}

fn optimum_file(folder: &Path, held: bool) -> PathBuf {
    folder.join(if held { "optimum-held.json" } else { "optimum-continuous.json" })
}

const CONSTANT_FILE: &str = "best-constant.json";

impl References {
    /// Reads what a folder has for the problem of this `definition`. Files that cannot be read are named in `damaged`.
    pub fn read(folder: &Path, definition: &str, damaged: &mut Vec<String>) -> Self {
        fn read<T: serde::de::DeserializeOwned>(path: &Path, damaged: &mut Vec<String>) -> Option<T> {
            path.exists().then(|| store::read_record(path).map_err(|cause| damaged.push(cause)).ok())?
        }
        let optima = [false, true].map(|held| {
            read::<Optimum>(&optimum_file(folder, held), damaged).filter(|optimum| optimum.problem == definition)
        });
        let constant =
            read::<BestConstant>(&folder.join(CONSTANT_FILE), damaged).filter(|best| best.problem == definition);
        Self { optima, constant: constant.and_then(|best| best.score) }
    }

    /// Adds to a problem's folder whatever is missing for policies in the given `modes`, where `true` is held.
    pub(crate) fn complete(
        folder: &Path,
        problem: &Arc<Problem>,
        oracle: &Oracle,
        modes: &[bool],
    ) -> Result<(), Error> {
        let (task, _lock) = (Task::Problem(problem.clone()), store::lock(folder)?);
        let known = Self::read(folder, &problem.definition, &mut Vec::new());
        for &hold in modes {
            let oracle = Oracle { hold, ..oracle.clone() };
            let settings = oracle.settings(&task)?;
            if known.optima[usize::from(hold)].as_ref().is_none_or(|optimum| optimum.settings != settings) {
                let (objectives, trajectory) = finest_optima(&oracle, problem);
                let perturbed = (!problem.starts.are_random())
                    .then(|| optima(&oracle, problem, &problem.perturbed_starts(), OPTIMUM_EPISODES).0);
                store::write_record(
                    &optimum_file(folder, hold),
                    &Optimum { problem: problem.definition.clone(), settings, objectives, perturbed, trajectory },
                )?;
            }
        }
        if known.constant.is_none() {
            let trained = guarded(|| Constant::default().train(&task, 0, &mut ())).ok();
            let score = trained
                .and_then(|trained| judge::evaluation(&task, OPTIMUM_EPISODES, None).score(&*trained.policy).ok());
            store::write_record(
                &folder.join(CONSTANT_FILE),
                &BestConstant { problem: problem.definition.clone(), score },
            )?;
        }
        Ok(())
    }
}

/// The optima from a problem's own starts. A continuous profile can stop improving by the oracle's tolerance in each
/// refinement while it is still further than that from its limit, so a lone one is sought again more finely.
fn finest_optima(oracle: &Oracle, problem: &Arc<Problem>) -> (Optima, Option<Trajectory>) {
    let solve = |oracle| optima(oracle, problem, &problem.starts, OPTIMUM_EPISODES);
    let (first, sign) = (solve(oracle), problem.objective.goal.cost_sign());
    let Some(&[coarse]) = first.0.as_deref().ok().filter(|_| !oracle.hold) else { return first };
    let finer = Oracle { tolerance: oracle.tolerance / 10.0, ..oracle.clone() };
    let second = solve(&finer);
    if second.0.as_ref().is_ok_and(|fine| sign * fine[0] < sign * coarse) { second } else { first }
}

/// The optima from the first `episodes` of `starts`, and the first one's trajectory.
pub(crate) fn optima(
    oracle: &Oracle,
    problem: &Arc<Problem>,
    starts: &Starts,
    episodes: usize,
) -> (Optima, Option<Trajectory>) {
    if !problem.uncertainty.is_none() {
        return (Err("the problem is uncertain, and the oracle solves only the nominal one".into()), None);
    }
    let from_start =
        |episode: usize| match guarded(|| oracle.solve(problem, &evaluation_start(starts, episode as u64), 0))? {
            solution if solution.score.feasible => {
                agreeing_with_equations(problem, &evaluation_start(starts, episode as u64), solution)
            }
            solution => Err(format!("the oracle's profile violates a constraint by {:.1e}", solution.score.violation)),
        };
    let count = if starts.are_random() { episodes } else { 1 };
    let solutions: Vec<Result<_, String>> = (0..count).into_par_iter().with_max_len(1).map(from_start).collect();
    let trajectory = solutions[0]
        .as_ref()
        .ok()
        .filter(|_| *starts == problem.starts)
        .and_then(|first| judge::sampled_trajectory(problem, &*first.policy()));
    (solutions.into_iter().map(|solution| Ok(solution?.score.objective)).collect(), trajectory)
}

/// The oracle solves the equations. Where a fixed scheme defines the problem, its profile stands for that scheme's
/// optimum only if the two score it alike.
fn agreeing_with_equations(problem: &Problem, start: &[f64], solution: Solution) -> Result<Solution, String> {
    const AGREEMENT: f64 = 5e-3;
    if !problem.solver.defines_problem {
        return Ok(solution);
    }
    let equations = Problem { solver: SolverSettings { defines_problem: false, ..problem.solver }, ..problem.clone() };
    let score = judge::evaluation(&equations.into(), 1, Some(Starts::at(start))).score(&solution.profile);
    let (exact, own) = (score.map_err(|error| error.to_string())?.objective, solution.score.objective);
    if (own - exact).abs() <= AGREEMENT * exact.abs() {
        return Ok(solution);
    }
    Err(format!(
        "the oracle's profile scores {exact:.3e} on the equations, but {own:.3e} with the problem's own solver"
    ))
}
