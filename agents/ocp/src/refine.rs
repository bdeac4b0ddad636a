//! From a coarse optimum to one that the evaluator confirms.

use odegym_envs::evaluation::{Score, Scorer, Work};
use odegym_envs::policy::Profile;
use odegym_envs::problem::Goal;

use crate::flow::Flaws;
use crate::mesh::Mesh;
use crate::plan::Plan;
use crate::planner::Planner;
use crate::solution::Solution;

/// A coarse optimum is refined too if its cost is within this fraction of the best one's.
const CONTENDER: f64 = 0.02;
/// One refinement aims at no less than this fraction of the worst error. Under unstable dynamics one bad element can
/// cause any disagreement, and dividing all the others would be wasted.
const DEEPEST_CUT: f64 = 0.01;
/// Dynamics that amplify the elements' errors this many times over cannot be followed without feedback.
const UNSTABLE: f64 = 1e4;

/// The best profile that the guesses lead to, or that `hint` does.
pub(super) fn best(
    planner: &mut Planner,
    evaluator: &mut Scorer,
    start: &[f64],
    seed: u64,
    hint: Option<&Profile>,
) -> Result<Solution, String> {
    let [coarse, fine] = planner.first_meshes(&(0..planner.model.problem.steps));
    let found = best_from(planner, evaluator, &coarse, start, seed)
        .or_else(|_| best_from(planner, evaluator, &fine, start, seed));
    let Some(Ok(plan)) = hint.map(|profile| planner.follow(profile, start)) else { return found };
    better(found, confirm(planner, evaluator, plan), planner.model.problem.objective.goal)
}

fn better(best: Result<Solution, String>, next: Result<Solution, String>, goal: Goal) -> Result<Solution, String> {
    match (best, next) {
        (Ok(best), Ok(next)) if next.score.beats(&best.score, goal) => Ok(next),
        (Err(_), Ok(next)) => Ok(next),
        (best, _) => best,
    }
}

fn best_from(
    planner: &mut Planner,
    evaluator: &mut Scorer,
    mesh: &Mesh,
    start: &[f64],
    seed: u64,
) -> Result<Solution, String> {
    let goal = planner.model.problem.objective.goal;
    let mut optima = planner.search(mesh, start, seed)?.into_iter();
    let first = optima.next().expect("a search that succeeds has an optimum");
    let reach = first.cost + CONTENDER * first.magnitude;
    let mut best = confirm(planner, evaluator, first);
    for plan in optima {
        if best.is_ok() && plan.cost > reach {
            break;
        }
        best = better(best, confirm(planner, evaluator, plan), goal);
    }
    best
}

/// Refines until the evaluator agrees with the program and finds it feasible, and continuous controls stop improving.
fn confirm(planner: &mut Planner, evaluator: &mut Scorer, mut plan: Plan) -> Result<Solution, String> {
    let (model, tolerance) = (planner.model.clone(), planner.settings.tolerance);
    let mut evaluated = |plan: &Plan| {
        let profile = plan.profile(&model);
        let score = evaluator.score(&profile).map_err(|error| format!("under its controls {error}"))?;
        Ok(Solution { profile, score, needs_feedback: false, work: Work::default() })
    };
    if planner.settings.refinements == 0 {
        return evaluated(&plan);
    }
    let mut mesh = plan.mesh.completed(&plan.mesh.window(), &model.jumps);
    if !model.held && mesh.elements() < 2 * plan.mesh.elements() {
        mesh = mesh.split(&vec![2; mesh.elements()]);
    }
    let mut doubt = String::new();
    for _ in 0..planner.settings.refinements {
        let cost_before = plan.cost;
        plan = planner.solve_on(&plan, mesh)?;
        let magnitude = plan.magnitude;
        let improving = !model.held && (plan.cost - cost_before).abs() > tolerance * magnitude;
        let flaws = planner.flaws(&plan);
        let worst = |flaw: fn(&Flaws) -> f64| flaws.iter().map(flaw).fold(0.0, f64::max);

        let verdict = evaluated(&plan);
        let (disagreement, violation) = verdict.as_ref().map_or((1.0, 0.0), |Solution { score, .. }| {
            (
                (model.problem.objective.goal.cost_sign() * score.objective - plan.cost).abs() / magnitude,
                score.violation,
            )
        });
        doubt = match verdict {
            Err(reason) => reason,
            Ok(_) if violation > tolerance => format!("its controls violate a constraint by {violation:.1e}"),
            Ok(_) if disagreement > tolerance => {
                format!("simulation changes its objective by a fraction of {disagreement:.1e}")
            }
            Ok(_) if improving => "its objective is still changing".into(),
            confirmed => return confirmed,
        };

        // A violation that no element shows by itself has built up from errors in the states.
        let (local_violation, errors) =
            (worst(|flaws| flaws.violation), flaws.iter().map(|flaws| flaws.error).sum::<f64>());
        let drift = disagreement.max(violation - 1.5 * local_violation);
        // Errors are measured on the states' scales, which an unstable plant inflates.
        let inflation = model.problem.scales.states.iter().map(|scale| scale.width / scale.nominal).fold(1.0, f64::max);
        let unstable = inflation * errors <= tolerance && drift > tolerance.max(UNSTABLE * errors);
        if unstable && !improving && local_violation <= tolerance {
            let score = Score::new(vec![model.problem.objective.goal.cost_sign() * plan.cost], &[local_violation]);
            return Ok(Solution { profile: plan.profile(&model), score, needs_feedback: true, work: Work::default() });
        }
        let fraction = (tolerance / (8.0 * drift)).max(DEEPEST_CUT);
        let error =
            if drift > tolerance / 2.0 && !unstable { fraction * worst(|flaws| flaws.error) } else { f64::INFINITY };
        let mut parts = planner.parts(&flaws, Flaws { error, violation: tolerance / 2.0 });
        if improving {
            divide_where_curved(&plan, model.sizes().1, &mut parts);
        }
        mesh = plan.mesh.split(&parts);
        if mesh.is_too_fine() {
            break;
        }
    }
    Err(format!("the mesh was refined to {} elements, and {doubt}", plan.mesh.elements()))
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
    for (element, _) in curvatures.iter().enumerate().filter(|&(_, &curvature)| curvature > 0.05 * sharpest) {
        parts[element..=element + 1].iter_mut().for_each(|parts| *parts = (*parts).max(2));
    }
}
