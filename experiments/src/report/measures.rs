//! What is measured of each run: its cost, its gap to the optimum, its normalised score, and its effort to come close.
//!
//! A run that failed or is infeasible has an infinite cost and gap, and a score of zero. It ranks last, and is never dropped.

use odegym_envs::evaluation::{Rank, Score};
use odegym_envs::problem::Goal;

use super::results::{Group, ProblemResults, Results};
use super::standings::{Reference, Row, Standings};
use crate::paired::Series;
use crate::run::{CurvePoint, Record, Status};
use crate::statistics::Stratum;

impl Row {
    /// `of` each run's cost, or `lost` unless it `counts`; with the `error` of a typical run.
    fn stratum(
        &self,
        counts: impl Fn(usize) -> bool,
        of: impl Fn(f64) -> f64,
        lost: f64,
        error: impl Fn(&Series) -> f64,
    ) -> Stratum {
        let values = self.costs.iter().enumerate().map(|(run, cost)| cost.filter(|_| counts(run)).map_or(lost, &of));
        Stratum { values: values.collect(), error: self.typical.as_ref().map_or(0.0, error) }
    }
}

impl Group {
    pub(super) fn is_feasible(&self, run: usize) -> bool {
        self.runs[run].outcome.score().is_some_and(|score| score.feasible)
    }
}

impl ProblemResults {
    pub(super) fn row<'a>(&self, standings: &'a Standings, group: &Group) -> &'a Row {
        &standings.rows[self.groups.partition_point(|other| other.index < group.index)]
    }

    /// Whether every policy held its actions. One reference serves all the agents, so that gaps order them as objectives do.
    pub(super) fn is_held(&self) -> bool {
        self.groups.iter().all(|group| group.held() != Some(false))
    }

    /// The reference of the tables.
    pub(super) fn reference(&self) -> Option<&Reference> {
        self.standings.references[usize::from(self.is_held())].as_ref()
    }

    /// Whether the oracle gave no optimum for that reference, from some start.
    pub(super) fn oracle_failed(&self) -> bool {
        let optimum = self.references.optima[usize::from(self.is_held())].as_ref();
        optimum.is_some_and(|optimum| {
            optimum.objectives.is_err() || optimum.origins.iter().any(|origin| origin.failure.is_some())
        })
    }

    /// Each run's objective over all the starts. One that failed, or is infeasible unless `all` count, is the worst there can be.
    pub(super) fn objectives(&self, standings: &Standings, group: &Group, all: bool) -> Stratum {
        let (sign, error) = (self.goal.cost_sign(), |typical: &Series| Series::error_of(&[(1.0, typical)]));
        self.row(standings, group).stratum(
            |run| all || group.is_feasible(run),
            |cost| sign * cost,
            sign * f64::INFINITY,
            error,
        )
    }

    /// Those objectives, signed so that less is better.
    pub fn costs(&self, group: &Group) -> Vec<f64> {
        self.objectives(&self.standings, group, false)
            .values
            .iter()
            .map(|objective| self.goal.cost_sign() * objective)
            .collect()
    }

    /// The standard error, from the sampling of starts, of the difference between two groups' costs.
    pub(super) fn difference_error(&self, groups: [&Group; 2]) -> f64 {
        let [ours, theirs] = groups.map(|group| self.row(&self.standings, group).typical.as_ref());
        let Some((ours, theirs)) = ours.zip(theirs) else { return 0.0 };
        // Costs that are in proportion on every start are in the same order on any starts.
        let ratio = Some(ours.mean() / theirs.mean()).filter(|ratio| (0.5..2.0).contains(ratio));
        Series::error_of(&[(1.0, ours), (-ratio.unwrap_or(1.0), theirs)])
    }

    /// A cost that cannot be told from zero.
    fn negligible(&self) -> f64 {
        1e-9 * self.nominal_objective()
    }

    fn nominal_objective(&self) -> f64 {
        self.problem.as_ref().map_or(1.0, |problem| problem.scales.nominal_objective)
    }

    /// In percent of the reference for `held` actions or for any. There are none if that is unknown, or zero but for rounding.
    pub(super) fn gaps_in(&self, standings: &Standings, group: &Group, held: bool, all: bool) -> Option<Stratum> {
        let reference = &standings.references[usize::from(held)].as_ref()?.costs;
        let best = Some(reference.mean()).filter(|best| best.abs() > self.negligible())?;
        let percent = 100.0 / best.abs();
        let error =
            |typical: &Series| percent * Series::error_of(&[(1.0, typical), (-typical.mean() / best, reference)]);
        Some(self.row(standings, group).stratum(
            |run| all || group.is_feasible(run),
            |cost| 100.0 * (cost - best) / best.abs(),
            f64::INFINITY,
            error,
        ))
    }

    /// The gap of each of a group's runs to the reference of the tables, with their error.
    pub(super) fn gap_stratum(&self, group: &Group) -> Option<Stratum> {
        self.gaps_in(&self.standings, group, self.is_held(), false)
    }

    /// The gap of each of a group's runs to the optimum for its own kind of actions, in percent.
    pub fn gaps(&self, group: &Group) -> Option<Vec<f64>> {
        Some(self.gaps_in(&self.standings, group, group.held().unwrap_or(self.is_held()), false)?.values)
    }

    /// How much more than the reference a run may cost before its score is zero: as much as the best feasible constant does.
    /// Where none is feasible, or one is optimal, the reference's own size; and where that is zero, the objective's nominal size.
    pub(super) fn room(&self) -> Option<f64> {
        let best = self.reference()?.costs.mean();
        let to_constant =
            self.standings.constant.map(|constant| constant - best).filter(|&room| room > 1e-3 * best.abs());
        to_constant
            .into_iter()
            .chain([best.abs()])
            .find(|&room| room > self.negligible())
            .or(Some(self.nominal_objective()))
    }

    /// Each run's score, from 1 at the reference to 0. `None` only if the experiment sought no optimum.
    pub(super) fn scores(&self, group: &Group) -> Option<Stratum> {
        self.references.optima.iter().flatten().next()?;
        let Some((Reference { costs, .. }, room)) = self.reference().zip(self.room()) else {
            return Some(vec![0.0; group.runs.len()].into());
        };
        let score = |cost: f64| (1.0 - (cost - costs.mean()) / room).max(0.0);
        let error = |typical: &Series| Series::error_of(&[(1.0, typical), (-1.0, costs)]) / room;
        let scores = self.row(&self.standings, group).stratum(|run| group.is_feasible(run), score, 0.0, error);
        Some(if scores.values.iter().all(|&score| score == 0.0) { scores.values.into() } else { scores })
    }

    /// For each run, the gap of its best feasible policy up to each point of its learning curve.
    ///
    /// With random starts a curve is on validation starts, whose optimum is not solved for. A point's gap is then the final one
    /// plus what the curve has yet to gain.
    pub(super) fn gap_curves(&self, group: &Group) -> Option<Vec<Vec<f64>>> {
        let per_cost = 100.0 * self.goal.cost_sign() / self.reference()?.costs.mean().abs();
        let of_run = |(last_gap, curve): (f64, &Vec<CurvePoint>)| {
            let last = curve.last().and_then(|point| point.objective);
            let gap = |point: &CurvePoint| {
                Some(last_gap + (per_cost * (point.objective.filter(|_| point.feasible)? - last?)).max(0.0))
            };
            let so_far = curve.iter().scan(f64::INFINITY, |lowest, point| {
                *lowest = lowest.min(gap(point).unwrap_or(f64::INFINITY));
                Some(*lowest)
            });
            so_far.collect()
        };
        Some(self.gap_stratum(group)?.values.into_iter().zip(&group.curves).map(of_run).collect())
    }

    /// For each run, the first point of its curve with a gap of at most `percent`.
    pub(super) fn first_within<'a>(&self, group: &'a Group, percent: f64) -> Option<Vec<Option<&'a CurvePoint>>> {
        let first = |(gaps, curve): (Vec<f64>, &'a Vec<CurvePoint>)| {
            gaps.iter().position(|&gap| gap <= percent).map(|index| &curve[index])
        };
        Some(self.gap_curves(group)?.into_iter().zip(&group.curves).map(first).collect())
    }

    /// The run in the middle of a group by rank, among those that gave a policy; of two, the worse.
    pub(super) fn median_run<'a>(&self, group: &'a Group) -> Option<&'a Record> {
        let mut runs: Vec<&Record> = group.runs.iter().filter(|run| run.outcome.score().is_some()).collect();
        runs.sort_by(|a, b| self.rank(a).compare(self.rank(b)));
        runs.get(runs.len() / 2).copied()
    }

    pub(super) fn rank(&self, run: &Record) -> Rank {
        run.outcome.score().map_or(Rank::Failed, |score| score.rank(self.goal))
    }
}

/// A run's score from the perturbed starts.
pub fn perturbed(run: &Record) -> Option<&Score> {
    if let Status::Ok { perturbed, .. } = &run.outcome.status { perturbed.as_ref() } else { None }
}

/// The normalised scores that can be compared across problems.
pub(super) struct Aggregate<'a> {
    /// The problems whose optimum was sought.
    pub problems: Vec<&'a ProblemResults>,
    /// The agents that were run on all of those: each one's place in [`Results::agents`], and its scores on each.
    pub agents: Vec<(usize, Vec<Stratum>)>,
}

impl Results {
    /// The scores across problems.
    pub(super) fn aggregate(&self) -> Aggregate<'_> {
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

/// The objectives of some scores on the same episodes, feasible or not. A missing one is the worst that there can be.
pub(super) fn objectives(scores: &[Option<Score>], goal: Goal) -> Stratum {
    let values =
        scores.iter().map(|score| score.as_ref().map_or(goal.cost_sign() * f64::INFINITY, |score| score.objective));
    let typical =
        Series::average(&Vec::from_iter(scores.iter().flatten().map(|score| Series::whole(score.episodes.clone()))));
    Stratum { values: values.collect(), error: typical.map_or(0.0, |typical| Series::error_of(&[(1.0, &typical)])) }
}

/// Likewise, their violations.
pub(super) fn violations(scores: &[Option<Score>]) -> Vec<f64> {
    scores.iter().map(|score| score.as_ref().map_or(f64::INFINITY, |score| score.violation)).collect()
}
