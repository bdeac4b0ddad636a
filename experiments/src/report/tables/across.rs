//! The agents across all problems.

use rayon::prelude::*;

use super::comparison::GAP_RESOLUTION;
use super::formats::{Cell, Table};
use crate::report::measures::Aggregate;
use crate::report::results::Results;
use crate::statistics::{MIN_SEEDS, estimate, interquartile_mean, probability_of_improvement};

/// Beyond this many agents, as in a sweep, the pairs are too many to read.
const MOST_PAIRED: usize = 12;

/// Scores are compared to this, so that a solver's last digits do not decide between two optimal runs.
const TIE: f64 = 1e-6;

fn notes(results: &Results, aggregate: &Aggregate) -> Vec<String> {
    let problems: Vec<&str> = aggregate.problems.iter().map(|problem| problem.name.as_str()).collect();
    let mut notes = vec![format!(
        "Over {}. Intervals are 95%, from a bootstrap of each problem's seeds; they need {MIN_SEEDS} seeds.",
        problems.join(", ")
    )];
    if aggregate.agents.len() < results.agents.len() {
        notes.push("Agents that were not run on all of these problems are left out.".into());
    }
    notes
}

pub(super) fn scores(results: &Results, aggregate: &Aggregate) -> Table {
    let row = |(index, scores): &(usize, Vec<Vec<f64>>)| {
        let groups = || {
            aggregate.problems.iter().flat_map(|problem| {
                problem.groups.iter().filter(|group| group.index == *index).map(move |group| (problem, group))
            })
        };
        let outcomes: Vec<_> = groups().flat_map(|(_, group)| &group.runs).map(|run| run.outcome.score()).collect();
        let gaps: Option<Vec<_>> = groups().map(|(problem, group)| problem.gaps(group)).collect();
        vec![
            results.agents[*index].as_str().into(),
            Cell::estimate(estimate(scores, interquartile_mean), 1e-4),
            gaps.map_or(Cell::default(), |gaps| Cell::estimate(estimate(&gaps, interquartile_mean), GAP_RESOLUTION)),
            Cell::fraction(outcomes.iter().flatten().filter(|score| score.feasible).count(), outcomes.len()),
            Cell::fraction(outcomes.iter().filter(|score| score.is_none()).count(), outcomes.len()),
        ]
    };
    let rule = "A score is 1 at the local optimum for the same kind of actions, held or continuous, and 0 at the best feasible constant control; where no constant is feasible, or one is \
        optimal, 0 is at a gap of 100%. Worse, failed and infeasible runs score 0.";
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
        let tied = |scores: &Vec<f64>| scores.iter().map(|score| (score / TIE).round()).collect();
        let chance = estimate(&ours.iter().chain(theirs).map(tied).collect::<Vec<_>>(), |both| {
            probability_of_improvement(&both[..ours.len()], &both[ours.len()..])
        });
        vec![
            results.agents[*first].as_str().into(),
            results.agents[*second].as_str().into(),
            Cell::estimate(chance, 1e-2),
        ]
    });
    let caption = "The probability that a run of one agent scores higher than a run of the other, on the same problem. Each is scored against the optimum for its own kind of actions.";
    Table::new("improvement", caption, &["agent", "against", "probability"], rows.collect(), notes(results, aggregate))
}
