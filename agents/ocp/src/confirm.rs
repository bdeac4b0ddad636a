//! The oracle's test of a plan: the evaluator must give it the program's own objective, and find it feasible.

use odegym_envs::evaluation::{Scorer, Work};
use odegym_envs::policy::{Policy, Profile};
use odegym_envs::problem::{Goal, Problem, Starts};
use odegym_envs::random::Stream;
use odegym_envs::simulator::Accuracy;
use odegym_envs::task::Task;

use crate::flow::Flaws;
use crate::plan::Plan;
use crate::planner::Planner;
use crate::refine::{Judge, parts};
use crate::solution::Solution;
use crate::tracking::Tracker;

/// One refinement aims at no less than this fraction of the worst error. Under unstable dynamics one bad element can
/// cause any disagreement, and dividing all the others would be wasted.
const DEEPEST_CUT: f64 = 0.01;
/// Dynamics that amplify the elements' errors this many times over are followed with feedback.
const UNSTABLE: f64 = 1e3;

/// The evaluator on one start, which remembers the best feasible controls that it has seen.
pub(super) struct Evaluator {
    scorer: Scorer,
    goal: Goal,
    pub witness: Option<Solution>,
}

impl Evaluator {
    pub fn new(problem: Problem, start: &[f64]) -> Self {
        let (goal, starts) = (problem.objective.goal, Some(Starts::at(start)));
        let scorer =
            Scorer::new(&Task::from(problem), Accuracy::Evaluation, Stream::Evaluation, 1, starts).unconfirmed();
        Self { scorer, goal, witness: None }
    }

    pub fn evaluations(&self) -> u64 {
        self.scorer.evaluations()
    }

    /// Scores a `profile`, with its `tracker` if it has one.
    pub fn score(&mut self, profile: Profile, tracker: Option<Tracker>) -> Result<Solution, String> {
        let score = self.scorer.score(tracker.as_ref().map_or(&profile as &dyn Policy, |tracker| tracker));
        let score = score.map_err(|error| format!("under its controls {error}"))?;
        let solution = Solution { profile, tracker, score, work: Work::default() };
        if solution.score.feasible
            && self.witness.as_ref().is_none_or(|best| solution.score.beats(&best.score, self.goal))
        {
            self.witness = Some(solution.clone());
        }
        Ok(solution)
    }
}

impl Judge for Evaluator {
    type Accepted = Solution;

    fn judge(
        &mut self,
        planner: &mut Planner,
        plan: &Plan,
        change: f64,
        tolerance: f64,
    ) -> Result<Solution, (String, Vec<usize>)> {
        let (model, improving) = (planner.model.clone(), !planner.model.held && change > tolerance);
        let (flaws, profile) = (planner.flow.flaws(plan), plan.profile());
        let worst = |flaw: fn(&Flaws) -> f64| flaws.iter().map(flaw).fold(0.0, f64::max);
        let mut follow = |tracker: Option<Tracker>| {
            let solution = self.score(profile.clone(), tracker);
            let Ok(Solution { score, .. }) = &solution else { return (solution, f64::INFINITY, f64::INFINITY) };
            let disagreement =
                (model.problem.objective.goal.cost_sign() * score.objective - plan.cost).abs() / plan.magnitude;
            // A violation that no element shows by itself has built up from errors in the states.
            let drift = disagreement.max(score.violation - 1.5 * worst(|flaws| flaws.violation));
            (solution, disagreement, drift)
        };
        let mut followed = follow(None);
        if followed.2 > tolerance.max(UNSTABLE * flaws.iter().map(|flaws| flaws.error).sum::<f64>()) {
            let tracked = Tracker::of(&mut planner.flow, plan).map(|tracker| follow(Some(tracker)));
            followed = tracked.filter(|tracked| tracked.2 < followed.2).unwrap_or(followed);
        }
        let (solution, disagreement, drift) = followed;
        let doubt = match solution {
            Err(reason) => reason,
            Ok(Solution { score, .. }) if score.violation > tolerance => {
                format!("its controls violate a constraint by {:.1e}", score.violation)
            }
            Ok(_) if disagreement > tolerance => {
                format!("simulation changes its objective by a fraction of {disagreement:.1e}")
            }
            Ok(_) if improving => "its objective is still changing".into(),
            Ok(confirmed) => return Ok(confirmed),
        };
        let fraction = (tolerance / (8.0 * drift)).max(DEEPEST_CUT);
        let error = if drift > tolerance / 2.0 { fraction * worst(|flaws| flaws.error) } else { f64::INFINITY };
        let mut parts = parts(&flaws, Flaws { error, violation: tolerance / 2.0 }, model.radau.degree());
        if improving {
            divide_where_curved(plan, model.sizes().1, &mut parts);
        }
        Err((doubt, parts))
    }
}

/// Halves the elements beside the knots where continuous controls are furthest from a straight line.
fn divide_where_curved(plan: &Plan, controls: usize, parts: &mut [usize]) {
    let curvature = |(element, fractions): (usize, &[f64])| {
        let (before, after) = (plan.mesh.length(element), plan.mesh.length(element + 1));
        let area = |index: usize| {
            let [first, middle, last] = [0, 1, 2].map(|knot| fractions[knot * controls + index]);
            (after * (middle - first) - before * (last - middle)).abs()
        };
        (0..controls).map(area).fold(0.0, f64::max)
    };
    let curvatures: Vec<f64> =
        plan.fractions.windows(3 * controls).step_by(controls).enumerate().map(curvature).collect();
    let sharpest = curvatures.iter().copied().fold(0.0, f64::max);
    for (element, _) in curvatures.iter().enumerate().filter(|&(_, &curvature)| curvature >= 0.05 * sharpest) {
        parts[element..=element + 1].iter_mut().for_each(|parts| *parts = (*parts).max(2));
    }
}
