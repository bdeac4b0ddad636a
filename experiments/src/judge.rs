//! The episodes on which the evaluator scores every run: the same starts for all, and a tight solver.

use std::sync::Arc;

use odegym_envs::evaluation::{Scorer, Trajectory, evaluation_seed, trajectories};
use odegym_envs::policy::Policy;
use odegym_envs::problem::{Problem, Starts};
use odegym_envs::random::Stream;
use odegym_envs::simulator::{Accuracy, SimulationError, Simulator};
use odegym_envs::task::Task;
use odegym_symbolic::number::rounded;

/// How many evaluation starts a final score is a mean over, unless the user says otherwise.
pub const EPISODES: usize = 256;
/// The most evaluation starts.
pub const MAX_EPISODES: usize = 1_000_000;
/// The oracle solves for at least this many of the first evaluation starts, and a policy that plans online is scored on as many.
pub const OPTIMUM_EPISODES: usize = 16;
/// Such a policy's episodes times their cost, as intervals squared times variables, may come to this where it has constraints.
const PLANNING_EFFORT: usize = 1_000_000;
/// How many perturbed starts a problem with one start is also scored from.
pub const PERTURBED_EPISODES: usize = 64;
/// How many validation starts each point of a learning curve is a mean over.
const CURVE_EPISODES: usize = 16;
/// About how many times a stored trajectory is sampled at.
const STORED_SAMPLES: usize = 300;

/// How many of the `wanted` episodes a run scores `policy` on.
///
/// A planner's objective can be estimated from a few, but not whether it keeps constraints.
pub fn episodes_for(policy: &dyn Policy, task: &Task, wanted: usize) -> usize {
    let Some(problem) = task.problem().filter(|_| policy.plans_online()) else { return wanted };
    let cost = problem.steps.pow(2) * (problem.states.len() + problem.controls.len());
    wanted.min(OPTIMUM_EPISODES.max(if problem.is_constrained() && problem.is_random() {
        PLANNING_EFFORT / cost
    } else {
        0
    }))
}

/// The evaluator of final scores, on the first `episodes` evaluation starts. `starts`, if given, replace the problem's own.
pub fn evaluation(task: &Task, episodes: usize, starts: Option<Starts>) -> Scorer {
    Scorer::new(task, Accuracy::Evaluation, Stream::Evaluation, episodes, starts)
}

/// The evaluator of learning curves. Its starts are not those of the final score.
pub fn validation(task: &Task) -> Scorer {
    Scorer::new(task, Accuracy::Evaluation, Stream::Validation, CURVE_EPISODES, None).unconfirmed()
}

/// The evaluator's episode number `episode` under `policy`, with `samples` times in each control interval.
pub fn trajectory(
    problem: &Arc<Problem>,
    policy: &dyn Policy,
    starts: &Starts,
    episode: u64,
    samples: usize,
) -> Result<Trajectory, SimulationError> {
    let mut simulator = Simulator::new(problem.clone(), Accuracy::Evaluation);
    Ok(trajectories(&mut simulator, policy, starts, &[evaluation_seed(episode)], samples)?.remove(0))
}

/// The first evaluation episode, at a resolution and a precision that suit a figure.
pub(crate) fn sampled_trajectory(problem: &Arc<Problem>, policy: &dyn Policy) -> Option<Trajectory> {
    let mut path = trajectory(problem, policy, &problem.starts, 0, STORED_SAMPLES.div_ceil(problem.steps)).ok()?;
    let stride = (problem.steps / STORED_SAMPLES).max(1);
    for series in std::iter::once(&mut path.times).chain(&mut path.states).chain(&mut path.controls) {
        let sampled = series.iter().enumerate().filter(|(index, _)| index % stride == 0 || index + 1 == series.len());
        *series = sampled.map(|(_, value)| rounded(*value, 7)).collect();
    }
    Some(path)
}
