//! What the results come to, in a sentence for each problem.

use std::collections::HashSet;

use odegym_symbolic::number::{Precision, significant};

use super::results::{Group, ProblemResults, Results};
use super::tables::GAP_RESOLUTION;
use crate::statistics::{Estimate, MIN_SEEDS, estimate, interquartile_mean};

/// How many agents a sentence names.
const MOST_NAMED: usize = 4;

pub(super) fn sentences(results: &Results) -> Vec<String> {
    let published = &results.manifest.published;
    let agreeing = published.iter().filter(|published| results.agrees(published) == Some(true)).count();
    let reproduced = (!published.is_empty())
        .then(|| format!("Values that agree with their sources: {agreeing} of {}.", published.len()));
    let mut sentences: Vec<String> =
        reproduced.into_iter().chain(results.problems.iter().filter_map(on_problem)).collect();
    if results
        .groups()
        .any(|(_, group)| group.runs.len() < MIN_SEEDS && group.curves.iter().any(|curve| curve.len() > 1))
    {
        sentences
            .push(format!("With fewer than {MIN_SEEDS} seeds there are no intervals, and an order may be chance."));
    }
    sentences
}

fn on_problem(problem: &ProblemResults) -> Option<String> {
    // The oracle is the yardstick. Objectives rest on more starts than gaps, but only compare like with like.
    let mut rivals: Vec<&Group> = problem.groups.iter().filter(|group| group.spec().kind != "oracle").collect();
    let terms: HashSet<_> = rivals.iter().filter_map(|group| group.held().zip(group.episodes())).collect();
    let most = terms.iter().map(|&(_, episodes)| episodes).max();
    let by_gap = (most == Some(1) || terms.len() > 1) && rivals.iter().all(|group| problem.gaps(group).is_some());
    rivals.retain(|group| by_gap || group.episodes().is_none_or(|episodes| Some(episodes) == most));
    let standing = |group: &Group| {
        let values = problem
            .gaps(group)
            .filter(|_| by_gap)
            .unwrap_or_else(|| group.runs.iter().map(|run| problem.cost(run)).collect());
        estimate(&[values], interquartile_mean)
    };
    let mut ranking: Vec<(&Group, Estimate)> = rivals.into_iter().map(|group| (group, standing(group))).collect();
    ranking.sort_by(|a, b| a.1.value.total_cmp(&b.1.value));

    let modes_differ = by_gap && terms.iter().any(|term| term.0) && terms.iter().any(|term| !term.0);
    let describe = |(group, Estimate { value, .. }): &(&Group, Estimate)| {
        let lost = group.runs.iter().filter(|run| problem.cost(run).is_infinite()).count();
        let losses = (lost > 0).then(|| format!("{lost} of {} runs failed or infeasible", group.runs.len()));
        let figure = value.is_finite().then(|| match by_gap {
            true => {
                let mode =
                    group.held().filter(|_| modes_differ).map_or("", |held| if held { "held " } else { "continuous " });
                format!(
                    "{}% from the {mode}optimum",
                    Precision::new(*value, value.abs(), GAP_RESOLUTION).format(*value)
                )
            }
            false => format!("objective {}", significant(problem.goal.cost_sign() * value, 4)),
        });
        format!("{} ({})", group.agent, figure.into_iter().chain(losses).collect::<Vec<_>>().join("; "))
    };
    let named: Vec<String> = ranking.iter().take(MOST_NAMED).map(describe).collect();
    let overlap = |a: &Estimate, b: &Estimate| {
        a.value == b.value || a.interval.zip(b.interval).is_some_and(|(a, b)| a[1] >= b[0])
    };
    let finding = match &ranking[..] {
        [] => return None,
        [(_, best), ..] if best.value.is_infinite() => format!("no agent is reliably feasible: {}", named.join(", ")),
        [_] => format!("the only agent is {}", named[0]),
        [(_, best), (_, second), ..] if overlap(best, second) => {
            format!("the first two cannot be told apart: {}", named.join(", "))
        }
        _ => format!(
            "{} {}, followed by {}",
            named[0],
            if by_gap { "comes closest" } else { "leads" },
            named[1..].join(", ")
        ),
    };
    // The closest to a lesser optimum need not be the best controller.
    let cost = |group: &Group| interquartile_mean(&[group.runs.iter().map(|run| problem.cost(run)).collect()]);
    let best = ranking.iter().map(|&(group, _)| group).min_by(|a, b| cost(a).total_cmp(&cost(b)))?;
    let other = (modes_differ && most == Some(1) && best.index != ranking[0].0.index)
        .then(|| format!(" The best objective is that of {}.", best.agent));
    Some(format!("On {}, {finding}.{}", problem.name, other.unwrap_or_default()))
}
