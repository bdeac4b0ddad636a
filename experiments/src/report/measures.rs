//! What is measured of each run: its cost, its gap to the optimum, its normalised score, and its effort to come close.
//!
//! A run that failed or is infeasible has an infinite cost and gap, and a score of zero. It ranks last, and is never dropped.

use odegym_envs::evaluation::Score;
use odegym_envs::problem::Goal;
use odegym_envs::statistics::mean;
use odegym_symbolic::number::significant;

use super::results::{Group, ProblemResults, Results};
use crate::references::{Optima, Optimum};
use crate::run::{CurvePoint, Record, Status};

/// A run's score if it is feasible.
fn feasible(run: &Record) -> Option<&Score> {
    run.outcome.score().filter(|score| score.feasible)
}

/// A feasible run that beats the oracle by this fraction of the optimum has found a better one. Tolerances explain less.
const CLEARLY_BETTER: f64 = 0.03;

impl ProblemResults {
    /// Discards each optimum that some run clearly beats from one of its starts. Gaps to it would flatter every agent.
    pub(super) fn discard_refuted_optima(&mut self) {
        let (sign, negligible) = (self.goal.cost_sign(), self.negligible().unwrap_or(0.0));
        for group in &self.groups {
            let Some(Optimum { objectives, .. }) =
                group.held().and_then(|held| self.references.optima[usize::from(held)].as_mut())
            else {
                continue;
            };
            let Ok(optima) = &objectives else { continue };
            let margin =
                CLEARLY_BETTER * mean(&optima.iter().map(|optimum| optimum.abs()).collect::<Vec<_>>()) + negligible;
            let mut pairs = group.runs.iter().filter_map(feasible).flat_map(|score| score.episodes.iter().zip(optima));
            if let Some((ours, optimum)) = pairs.find(|&(ours, optimum)| sign * (optimum - ours) > margin) {
                let (agent, ours, optimum) = (&group.agent, significant(*ours, 4), significant(*optimum, 4));
                *objectives = Err(format!(
                    "{agent} reaches {ours} from a start where the oracle found only {optimum}; try more `oracle.guesses`"
                ));
            }
        }
    }

    /// The optimum for policies like this group's.
    pub fn optimum(&self, group: &Group) -> Option<&Optimum> {
        let held =
            group.held().or_else(|| self.references.optima.iter().position(Option::is_some).map(|mode| mode == 1))?;
        self.references.optima[usize::from(held)].as_ref()
    }

    /// The objective, signed so that less is better.
    pub fn cost(&self, run: &Record) -> f64 {
        feasible(run).map_or(f64::INFINITY, |score| self.goal.cost_sign() * score.objective)
    }

    /// The mean costs of some episodes and of their optima, over the starts that both have.
    fn paired_costs(&self, episodes: &[f64], optima: &Optima) -> Option<[f64; 2]> {
        let optima = optima.as_ref().ok()?;
        Some(
            [episodes, optima]
                .map(|objectives| self.goal.cost_sign() * mean(&objectives[..episodes.len().min(optima.len())])),
        )
    }

    /// An objective that cannot be told from zero.
    fn negligible(&self) -> Option<f64> {
        Some(1e-9 * self.problem.as_ref()?.scales.nominal_objective)
    }

    /// In percent of the optimum. There is none if the optimum is unknown, or zero but for the solver's tolerance.
    fn gap_of(&self, score: Option<&Score>, optima: &Optima) -> Option<f64> {
        let [cost, best] = self.paired_costs(score.map_or(optima.as_ref().ok()?, |score| &score.episodes), optima)?;
        let negligible = self.negligible()?;
        (best.abs() > negligible)
            .then(|| if score.is_some() { 100.0 * (cost - best) / best.abs() } else { f64::INFINITY })
    }

    /// A run's gap to the optimum of its own mode, in percent.
    pub fn gap(&self, group: &Group, run: &Record) -> Option<f64> {
        self.gap_of(feasible(run), &self.optimum(group)?.objectives)
    }

    /// The gap of each of a group's runs.
    pub fn gaps(&self, group: &Group) -> Option<Vec<f64>> {
        group.runs.iter().map(|run| self.gap(group, run)).collect()
    }

    /// A run's gap from the perturbed starts. It takes no account of violations, which are reported beside it.
    pub fn perturbed_gap(&self, group: &Group, run: &Record) -> Option<f64> {
        self.gap_of(perturbed(run), self.optimum(group)?.perturbed.as_ref()?)
    }

    /// Each run's score: 1 at the optimum, and 0 at the best feasible constant control and below.
    ///
    /// Where no constant is feasible, or one is optimal, 0 stands at a gap of 100%.
    pub fn scores(&self, group: &Group) -> Option<Vec<f64>> {
        let optima = &self.optimum(group)?.objectives;
        let score = |run: &Record| {
            let Some(score) = feasible(run) else { return optima.is_ok().then_some(0.0) };
            let [cost, best] = self.paired_costs(&score.episodes, optima)?;
            let constant = self.references.constant.as_ref().filter(|constant| constant.feasible);
            let room = constant.and_then(|constant| {
                self.paired_costs(constant.episodes.get(..score.episodes.len()).unwrap_or(&constant.episodes), optima)
            });
            match room
                .map(|[constant, best]| constant - best)
                .filter(|&room| Some(room) > self.negligible() && room > 1e-3 * best.abs())
            {
                Some(room) => Some(1.0 - (cost - best) / room),
                None => self.gap(group, run).map(|gap| 1.0 - gap / 100.0),
            }
            .map(|score| score.max(0.0))
        };
        group.runs.iter().map(score).collect()
    }

    /// The gap of the best feasible policy up to each point of a run's learning curve.
    ///
    /// With random starts a curve is on validation starts, whose optimum is not solved for. The final policy is then
    /// taken to have the same gap on those as on the evaluation starts.
    pub fn gap_curve(&self, group: &Group, run: &Record, curve: &[CurvePoint]) -> Option<Vec<f64>> {
        let (sign, optima) = (self.goal.cost_sign(), &self.optimum(group)?.objectives);
        self.gap(group, run)?;
        let last = run.outcome.score().zip(curve.last().and_then(|point| point.objective));
        let Some(([cost, best], last)) =
            last.and_then(|(score, last)| Some((self.paired_costs(&score.episodes, optima)?, sign * last)))
        else {
            return Some(vec![f64::INFINITY; curve.len()]);
        };
        // Zero for a problem with one start, whose last point is its final score.
        let shift = last - cost;
        let gaps = curve.iter().map(|point| {
            point
                .objective
                .filter(|_| point.feasible)
                .map_or(f64::INFINITY, |objective| 100.0 * (sign * objective - shift - best) / best.abs())
        });
        let mut lowest = f64::INFINITY;
        let so_far = gaps.map(|gap| {
            lowest = lowest.min(gap);
            lowest
        });
        Some(so_far.collect())
    }

    /// For each run, the first point of its curve with a gap of at most `percent`.
    pub fn first_within<'a>(&self, group: &'a Group, percent: f64) -> Option<Vec<Option<&'a CurvePoint>>> {
        let first = |(run, curve): (&Record, &'a Vec<CurvePoint>)| {
            Some(self.gap_curve(group, run, curve)?.iter().position(|&gap| gap <= percent).map(|index| &curve[index]))
        };
        group.runs.iter().zip(&group.curves).map(first).collect()
    }

    /// The run in the middle of a group by cost, among those that gave a policy; of two, the worse.
    pub fn median_run<'a>(&self, group: &'a Group) -> Option<&'a Record> {
        let mut runs: Vec<&Record> = group.runs.iter().filter(|run| run.outcome.score().is_some()).collect();
        runs.sort_by(|a, b| self.cost(a).total_cmp(&self.cost(b)));
        runs.get(runs.len() / 2).copied()
    }
}

/// A run's score from the perturbed starts.
pub fn perturbed(run: &Record) -> Option<&Score> {
    if let Status::Ok { perturbed, .. } = &run.outcome.status { perturbed.as_ref() } else { None }
}

/// The normalised scores that can be compared across problems.
pub struct Aggregate<'a> {
    /// The problems on which every agent that was run has scores.
    pub problems: Vec<&'a ProblemResults>,
    /// The agents that were run on all of those: each one's place in [`Results::agents`], and its scores on each.
    pub agents: Vec<(usize, Vec<Vec<f64>>)>,
}

impl Results {
    /// The scores across problems.
    pub fn aggregate(&self) -> Aggregate<'_> {
        let problems: Vec<_> = self
            .problems
            .iter()
            .filter(|problem| problem.groups.iter().all(|group| problem.scores(group).is_some()))
            .collect();
        let everywhere = |index: usize| {
            let scores = problems
                .iter()
                .map(|problem| problem.scores(problem.groups.iter().find(|group| group.index == index)?));
            Some((index, scores.collect::<Option<Vec<_>>>().filter(|strata| !strata.is_empty())?))
        };
        Aggregate { agents: (0..self.agents.len()).filter_map(everywhere).collect(), problems }
    }
}

/// The objectives of some scores, feasible or not. A missing one is the worst that there can be.
pub(super) fn objectives(scores: &[Option<Score>], goal: Goal) -> Vec<f64> {
    scores
        .iter()
        .map(|score| score.as_ref().map_or(goal.cost_sign() * f64::INFINITY, |score| score.objective))
        .collect()
}

/// Likewise, their violations.
pub(super) fn violations(scores: &[Option<Score>]) -> Vec<f64> {
    scores.iter().map(|score| score.as_ref().map_or(f64::INFINITY, |score| score.violation)).collect()
}
