//! The tables of a report.

mod across;
mod comparison;
mod effort;
mod formats;
mod mismatch;
mod references;
mod studies;

use odegym_envs::statistics::quantile;
use odegym_symbolic::number::significant;

use super::number::{each, with_interval};
use super::results::{Group, Results};
use crate::statistics::{Estimate, NORMAL_QUANTILE, Stratum, estimate, interquartile_mean};

pub(super) use comparison::{BRIEF, GAP_RESOLUTION};
pub(super) use formats::{Cell, Table};

/// The tables that are not of a named study.
pub(super) const FIXED: [&str; 10] = [
    "brief",
    "comparison",
    "distilled",
    "published",
    "aggregate",
    "improvement",
    "references",
    "perturbed",
    "effort",
    "given",
];

/// Every table that has a row.
pub(super) fn all(results: &Results) -> Vec<Table> {
    let (aggregate, comparison) = (results.aggregate(), comparison::comparison(results));
    let tables = [
        comparison::brief(&comparison),
        comparison.headline(),
        studies::distilled(results).headline(),
        studies::published(results).headline(),
        across::scores(results, &aggregate),
        across::improvement(results, &aggregate),
        references::sources(results),
        comparison::perturbed_starts(results),
        effort::to_come_close(results),
        effort::given(results),
    ];
    tables
        .into_iter()
        .chain(results.tested.iter().map(studies::stability))
        .chain(results.mismatches.iter().filter_map(|study| mismatch::mismatch(results, study)).map(Table::headline))
        .filter(|table| !table.rows.is_empty())
        .collect()
}

impl Cell {
    fn number(text: String, value: f64) -> Self {
        Self { text, numbers: Some([value, f64::NAN, f64::NAN]) }
    }

    fn significant(value: f64, digits: i32) -> Self {
        Self::number(significant(value, digits), value)
    }

    fn median(values: impl IntoIterator<Item = f64>) -> Self {
        Self::significant(quantile(values, 0.5), 2)
    }

    fn unknown() -> Self {
        Self::number("–".into(), f64::NAN)
    }

    /// The median time that a group's policies take for one action, in microseconds.
    fn action_time(group: &Group) -> Self {
        let times: Vec<f64> = group.runs.iter().filter_map(|run| Some(1e6 * run.outcome.action_seconds?)).collect();
        if times.is_empty() { Self::default() } else { Self::median(times) }
    }

    /// The median seconds of a group's runs. An agent with nothing to train here has none, and a 0 would read as free.
    fn seconds(group: &Group) -> Self {
        let median = quantile(group.runs.iter().map(|run| run.outcome.seconds), 0.5);
        if median < 1e-3 { Self::unknown() } else { Self::significant(median, 2) }
    }

    /// `count` out of `total`, which is a fraction in CSV.
    fn fraction(count: usize, total: usize) -> Self {
        Self::number(format!("{count}/{total}"), count as f64 / total as f64)
    }

    fn estimate(estimate: Estimate, finest: f64) -> Self {
        let [low, high] = estimate.interval.unwrap_or([f64::NAN; 2]);
        Self { text: with_interval(estimate, finest), numbers: Some([estimate.value, low, high]) }
    }

    /// The interquartile mean of one value for each of a group's runs, with its interval, which stays above `least`. With few
    /// seeds it shows each of them, and the margin of error that they share.
    fn across_seeds(group: &Group, stratum: Stratum, least: f64, finest: f64) -> Self {
        let summary = estimate(std::slice::from_ref(&stratum), interquartile_mean).within(least, f64::INFINITY);
        let (mut cell, margin) = (Self::estimate(summary, finest), NORMAL_QUANTILE * stratum.error);
        if summary.interval.is_none() {
            let lost = |run: &crate::run::Record| {
                if run.outcome.score().is_some_and(|score| !score.feasible) { "infeasible" } else { "failed" }
            };
            let (texts, margin_text) = each(&stratum.values, margin, finest);
            let mut seeds: Vec<String> =
                texts.into_iter().zip(&group.runs).map(|(text, run)| text.unwrap_or(lost(run).into())).collect();
            if seeds.iter().all(|seed| *seed == seeds[0]) {
                seeds.truncate(1);
            }
            cell.text = seeds.join(", ") + &margin_text;
            if group.runs.len() == 1 && !margin_text.is_empty() {
                cell.numbers = Some([summary.value, (summary.value - margin).max(least), summary.value + margin]);
            }
        } else if !summary.value.is_finite() {
            cell.text = "too few feasible".into();
        }
        cell
    }

    fn gaps(group: &Group, gaps: Option<Stratum>) -> Self {
        gaps.map_or(Self::default(), |gaps| Self::across_seeds(group, gaps, 0.0, GAP_RESOLUTION))
    }
}

/// What an agent is given beyond rewards and measurements.
fn knows(group: &Group) -> Cell {
    if group.given.is_empty() { "nothing".into() } else { group.given.join(", ").into() }
}

fn actions(group: &Group) -> Cell {
    group.held().map_or("", |held| if held { "held" } else { "continuous" }).into()
}

const SEEDS_NOTE: &str = "From five seeds on: the interquartile mean, with failed and infeasible runs ranked last, and a 95% interval \
    for the sampling of seeds and of starts. With fewer: each seed, ± 95% for the starts.";
