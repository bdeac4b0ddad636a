//! The agents across all problems.

use rayon::prelude::*;

use super::comparison::GAP_RESOLUTION;
use super::formats::{Cell, Table};
use crate::report::measures::Aggregate;
use crate::report::results::{ProblemResults, Results};
use crate::statistics::{MIN_SEEDS, Stratum, estimate, interquartile_mean, probability_of_improvement};

/// Beyond this many agents, as in a sweep, the pairs are too many to read.
const MOST_PAIRED: usize = 12;

/// Scores are compared to this, so that a solver's last digits do not decide between two optimal runs.
const TIE: f64 = 1e-6;

fn notes(results: &Results, aggregate: &Aggregate) -> Vec<String> {
    let problems: Vec<&str> = aggregate.problems.iter().map(|problem| problem.name.as_str()).collect();
    let mut notes = vec![format!(
        "Over {}. Intervals are 95%, for the sampling of seeds and of starts; they need {MIN_SEEDS} seeds.",
        problems.join(", ")
    )];
    if aggregate.agents.len() < results.agents.len() {
        notes.push("Agents that were not run on all of these problems are left out.".into());
    }
    notes
}

pub(super) fn scores(results: &Results, aggregate: &Aggregate) -> Table {
    let row = |(index, scores): &(usize, Vec<Stratum>)| {
        let groups = || {
            aggregate.problems.iter().flat_map(|problem| {
                problem.groups.iter().filter(|group| group.index == *index).map(move |group| (problem, group))
            })
        };
        let outcomes: Vec<_> = groups().flat_map(|(_, group)| &group.runs).map(|run| run.outcome.score()).collect();
        // Where nothing feasible is known, every gap is infinite.
        let lost = |problem: &ProblemResults, runs: usize| {
            problem.reference().is_none().then(|| vec![f64::INFINITY; runs].into())
        };
        let gaps: Vec<_> = groups()
            .filter_map(|(problem, group)| problem.gap_stratum(group).or_else(|| lost(problem, group.runs.len())))
            .collect();
        let gaps = Some(gaps).filter(|gaps| !gaps.is_empty());
        vec![
            results.agents[*index].as_str().into(),
            Cell::estimate(estimate(scores, interquartile_mean).within(0.0, 1.0), 1e-4),
            gaps.map_or(Cell::default(), |gaps| {
                Cell::estimate(estimate(&gaps, interquartile_mean).within(0.0, f64::INFINITY), GAP_RESOLUTION)
            }),
            Cell::fraction(outcomes.iter().flatten().filter(|score| score.feasible).count(), outcomes.len()),
            Cell::fraction(outcomes.iter().filter(|score| score.is_none()).count(), outcomes.len()),
        ]
    };
    let rule = "A score is 1 at the best feasible result known, and 0 at the best feasible constant control; where no constant is feasible, or one is \
        optimal, 0 is at a gap of 100%. Worse, failed and infeasible runs score 0. A problem whose optimum is zero has a score and no gap.";
    let notes = [vec![rule.into()], notes(results, aggregate)].concat();
    let header = ["agent", "score", "gap to optimum (%)", "feasible", "failed"];
    Table::new(
        "aggregate",
        "Interquartile means across problems.",
        &header,
        aggregate.agents.par_iter().map(row).collect(),
        notes,
    )
}

pub(super) fn improvement(results: &Results, aggregate: &Aggregate) -> Table {
    let agents = if aggregate.agents.len() <= MOST_PAIRED { &aggregate.agents[..] } else { &[] };
    let pairs: Vec<_> = agents
        .iter()
        .enumerate()
        .flat_map(|(place, first)| agents[place + 1..].iter().map(move |second| (first, second)))
        .collect();
    let rows = pairs.into_par_iter().map(|((first, ours), (second, theirs))| {
        // Only the difference between the two depends on the starts.
        let against = |(problem, scores): (&&ProblemResults, &Stratum)| {
            let groups = [first, second]
                .map(|index| &problem.groups[problem.groups.partition_point(|group| group.index < *index)]);
            let error = problem
                .room()
                .filter(|_| scores.error > 0.0)
                .map_or(0.0, |room| problem.difference_error(groups) / room);
            Stratum { error, ..scores.clone() }
        };
        let both = aggregate
            .problems
            .iter()
            .zip(ours)
            .map(against)
            .chain(theirs.iter().map(|scores| scores.values.clone().into()));
        let chance = estimate(&both.collect::<Vec<_>>(), |both| {
            let tied: Vec<Vec<f64>> =
                both.iter().map(|scores| scores.iter().map(|score| (score / TIE).round()).collect()).collect();
            probability_of_improvement(&tied[..ours.len()], &tied[ours.len()..])
        });
        vec![
            results.agents[*first].as_str().into(),
            results.agents[*second].as_str().into(),
            Cell::estimate(chance.within(0.0, 1.0), 1e-2),
        ]
    });
    let caption = "The probability that a run of one agent scores higher than a run of the other, on the same problem.";
    Table::new("improvement", caption, &["agent", "against", "probability"], rows.collect(), notes(results, aggregate))
}
