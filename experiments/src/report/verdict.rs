//! What the results come to, in a sentence for each problem.

use odegym_envs::evaluation::Rank;
use odegym_symbolic::number::{Precision, significant};

use super::results::{Group, ProblemResults, Results};
use super::tables::GAP_RESOLUTION;
use crate::statistics::{Estimate, MIN_SEEDS, Stratum, estimate, interquartile_mean};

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
        sentences.push(format!(
            "With fewer than {MIN_SEEDS} seeds no interval covers the seeds, and an order may be chance."
        ));
    }
    sentences
}

/// Where an agent stands on one problem.
struct Standing<'a> {
    group: &'a Group,
    /// The interquartile mean of its costs, which is infinite if more than a quarter of its runs are lost.
    cost: f64,
    /// How many failed or are infeasible.
    lost: usize,
}

fn on_problem(problem: &ProblemResults) -> Option<String> {
    let standing = |group| {
        let costs = problem.costs(group);
        Standing {
            group,
            lost: costs.iter().filter(|cost| cost.is_infinite()).count(),
            cost: interquartile_mean(&[costs]),
        }
    };
    // The oracle is the yardstick, except under uncertainty, where it plans for the nominal problem.
    let mut ranking: Vec<_> = problem
        .groups
        .iter()
        .filter(|group| problem.is_uncertain || group.spec().kind != "oracle")
        .map(standing)
        .collect();
    let lost_share = |standing: &Standing| standing.lost as f64 / standing.group.runs.len() as f64;
    let median = |standing: &Standing| problem.median_run(standing.group).map_or(Rank::Failed, |run| problem.rank(run));
    ranking.sort_by(|a, b| {
        a.cost
            .total_cmp(&b.cost)
            .then(lost_share(a).total_cmp(&lost_share(b)))
            .then_with(|| median(a).compare(median(b)))
    });

    let by_gap = ranking.iter().all(|standing| problem.gap_stratum(standing.group).is_some());
    let reference = if problem.is_uncertain {
        "bound with hindsight"
    } else if problem.oracle_failed() {
        "best result known"
    } else {
        "optimum"
    };
    let describe = |&Standing { group, cost, lost }: &Standing| {
        let losses = (lost > 0).then(|| format!("{lost} of {} runs failed or infeasible", group.runs.len()));
        let figure = cost.is_finite().then(|| match problem.gap_stratum(group) {
            Some(gaps) => {
                let gap = interquartile_mean(&[gaps.values]);
                format!("{}% from the {reference}", Precision::new(gap, gap.abs(), GAP_RESOLUTION).format(gap))
            }
            None => format!("objective {}", significant(problem.goal.cost_sign() * cost, 4)),
        });
        format!("{} ({})", group.agent, figure.into_iter().chain(losses).collect::<Vec<_>>().join("; "))
    };
    let mut named: Vec<String> = ranking.iter().take(MOST_NAMED).map(describe).collect();
    named.extend((ranking.len() > MOST_NAMED).then(|| format!("and {} more", ranking.len() - MOST_NAMED)));
    let finding = match &ranking[..] {
        [] => return None,
        [best, ..] if best.cost.is_infinite() => format!("no agent is reliably feasible: {}", named.join(", ")),
        [_] => format!(
            "the only agent {}is {}",
            if problem.groups.len() > 1 { "beside the oracle " } else { "" },
            named[0]
        ),
        [best, second, ..] if !leads(problem, best, second) => {
            format!("the first two cannot be told apart: {}", named.join(", "))
        }
        _ => format!(
            "{} {}, followed by {}",
            named[0],
            if by_gap { "comes closest" } else { "leads" },
            named[1..].join(", ")
        ),
    };
    Some(format!("On {}, {finding}.", problem.name))
}

/// Whether the interval of the difference between two agents, on the same starts, lies clear of zero.
fn leads(problem: &ProblemResults, best: &Standing, second: &Standing) -> bool {
    let error = problem.difference_error([best.group, second.group]);
    // A baseline's one run stands for any number of seeds.
    let costs = |group: &Group| {
        problem.costs(group).repeat(if group.runs.len() == 1 {
            best.group.runs.len().max(second.group.runs.len())
        } else {
            1
        })
    };
    let strata = [Stratum { values: costs(best.group), error }, costs(second.group).into()];
    // Two lost means are a tie.
    let lead = |both: &[Vec<f64>]| {
        Some(interquartile_mean(&both[1..]) - interquartile_mean(&both[..1]))
            .filter(|lead| !lead.is_nan())
            .unwrap_or(0.0)
    };
    let Estimate { value, interval, margin } = estimate(&strata, lead);
    value.is_infinite() || interval.map_or(value - margin, |[low, _]| low) > 1e-6 * best.cost.abs()
}
