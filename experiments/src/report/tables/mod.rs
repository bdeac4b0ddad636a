//! The tables of a report.

mod across;
mod comparison;
mod effort;
mod formats;
mod mismatch;
mod studies;

use odegym_envs::statistics::quantile;
use odegym_symbolic::number::{Precision, significant};

use super::number::with_interval;
use super::results::{Group, Results};
use crate::statistics::{Estimate, estimate, interquartile_mean};

pub(super) use comparison::{BRIEF, GAP_RESOLUTION};
pub(super) use formats::{Cell, Table};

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

    /// The median seconds of a group's runs. An agent with nothing to train here has none, and a 0 would read as free.
    fn seconds(group: &Group) -> Self {
        let median = quantile(group.runs.iter().map(|run| run.outcome.seconds), 0.5);
        if median < 1e-3 { Self::number("–".into(), f64::NAN) } else { Self::significant(median, 2) }
    }

    /// `count` out of `total`, which is a fraction in CSV.
    fn fraction(count: usize, total: usize) -> Self {
        Self::number(format!("{count}/{total}"), count as f64 / total as f64)
    }

    fn estimate(estimate: Estimate, finest: f64) -> Self {
        let [low, high] = estimate.interval.unwrap_or([f64::NAN; 2]);
        Self { text: with_interval(estimate, finest), numbers: Some([estimate.value, low, high]) }
    }

    /// The interquartile mean of one value for each of a group's runs, with its interval; with few seeds, the seeds.
    fn across_seeds(group: &Group, values: Vec<f64>, finest: f64) -> Self {
        let (precision, summary) =
            (Precision::of_spread(&values, finest), estimate(std::slice::from_ref(&values), interquartile_mean));
        let mut cell = Self::estimate(summary, finest);
        if summary.interval.is_none() {
            let seed = |(&value, run): (&f64, &crate::run::Record)| match run.outcome.score() {
                _ if value.is_finite() => precision.format(value),
                Some(score) if !score.feasible => "infeasible".into(),
                _ => "failed".into(),
            };
            let seeds: Vec<String> = values.iter().zip(&group.runs).map(seed).collect();
            cell.text = if seeds.iter().all(|seed| *seed == seeds[0]) { seeds[0].clone() } else { seeds.join(", ") };
        } else if !summary.value.is_finite() {
            cell.text = "too few feasible".into();
        }
        cell
    }
}

/// What an agent is told beyond rewards and measurements.
fn knows(group: &Group) -> Cell {
    let knowledge = group.spec().knowledge;
    [["nothing", "state"], ["model", "model, state"]][usize::from(knowledge.model)][usize::from(knowledge.state)].into()
}

fn actions(group: &Group) -> Cell {
    group.held().map_or("", |held| if held { "held" } else { "continuous" }).into()
}

const SEEDS_NOTE: &str = "From five seeds on: the interquartile mean and its 95% bootstrap interval, with failed and infeasible runs \
    ranked last. With fewer: each seed.";
