//! Interval plots and performance profiles.

use std::collections::BTreeMap;

use odegym_envs::statistics::quantile;
use odegym_plot::{Axis, Interval, Layer, Panel, Style};

use super::{Plot, style};
use crate::report::measures::Aggregate;
use crate::report::results::{Group, ProblemResults, Results};
use crate::report::tables::GAP_RESOLUTION;
use crate::statistics::{Estimate, Stratum, estimate, estimate_each, interquartile_mean, performance_profile};

/// The most agents that a note on lost runs names.
const MOST_NAMED: usize = 6;

/// The interquartile mean, if it is finite, with its interval, or with the range of the seeds if they are too few.
pub(super) fn interval(at: f64, strata: &[Stratum]) -> Option<Interval> {
    let Estimate { value, interval, margin } = estimate(strata, interquartile_mean);
    let seeds = || strata.iter().flat_map(|stratum| &stratum.values).copied();
    let [low, high] =
        interval.unwrap_or_else(|| [seeds().fold(value, f64::min) - margin, seeds().fold(value, f64::max) + margin]);
    value.is_finite().then_some(Interval { at, estimate: value, low, high })
}

/// Counts each agent's failed and infeasible runs, which have no place on an axis, and says what `follows` from them.
pub(super) fn lost_note<'a>(
    groups: impl IntoIterator<Item = (&'a ProblemResults, &'a Group)>,
    follows: &str,
) -> Option<String> {
    let mut counts = BTreeMap::new();
    for (problem, group) in groups {
        let (lost, all) = counts.entry((group.index, &group.agent)).or_insert((0, 0));
        *lost += problem.costs(group).iter().filter(|cost| cost.is_infinite()).count();
        *all += group.runs.len();
    }
    counts.retain(|_, (lost, _)| *lost > 0);
    let list = match counts.len() {
        0 => return None,
        1..=MOST_NAMED => {
            let named = counts.iter().map(|((_, agent), (lost, all))| format!("{lost} of {all} for {agent}"));
            named.collect::<Vec<_>>().join("; ")
        }
        agents => format!("{}, among {agents} agents", counts.values().map(|(lost, _)| lost).sum::<usize>()),
    };
    Some(format!("Failed or infeasible runs: {list}. {follows}"))
}

pub(super) const NO_MARK: &str = "They rank last, and where they decide the mean there is no mark.";

pub(super) const INTERVALS: &str = "Marks are interquartile means. Bars are 95% intervals, or with fewer than five seeds their range and the starts' error.";

/// Gaps for a log axis, raised to fit it. `lowest` keeps the least of them as it was.
pub(super) fn raised(gaps: Vec<f64>, lowest: &mut f64) -> Vec<f64> {
    *lowest = gaps.iter().copied().fold(*lowest, f64::min);
    gaps.into_iter().map(|gap| gap.max(GAP_RESOLUTION)).collect()
}

/// Likewise their interval, which is that of the gaps as they were.
pub(super) fn raised_interval(at: f64, gaps: Stratum, lowest: &mut f64) -> Option<Interval> {
    let Interval { estimate, low, high, .. } = interval(at, &[gaps])?;
    let ends = raised(vec![estimate, low, high], lowest);
    Some(Interval { at, estimate: ends[0], low: ends[1], high: ends[2] })
}

pub(super) fn raised_note(lowest: f64) -> Option<String> {
    (lowest < GAP_RESOLUTION).then(|| format!("Gaps below {GAP_RESOLUTION}% are drawn at that value."))
}

/// A panel for each problem, with a row for each agent.
pub(super) fn gaps(results: &Results) -> Option<Plot> {
    let (mut lowest, mut shown, mut panels) = (f64::INFINITY, Vec::new(), Vec::new());
    for problem in &results.problems {
        let agents = problem.groups.iter().filter(|group| group.spec().kind != "oracle");
        let rows: Vec<_> = agents.filter_map(|group| Some((group, problem.gap_stratum(group)?))).collect();
        let names = Axis::categories("", rows.iter().map(|(group, _)| group.agent.as_str()));
        shown.extend(rows.iter().map(|(group, _)| (problem, *group)));
        let marks = rows
            .into_iter()
            .zip(0..)
            .filter_map(|((group, gaps), at)| Some((style(group), raised_interval(f64::from(at), gaps, &mut lowest)?)));
        let marks: Vec<_> = marks.collect();
        panels.extend((!marks.is_empty()).then_some((problem, names, marks)));
    }
    panels.first()?;
    // One range for all, so that problems can be compared by eye.
    let marks = panels.iter().flat_map(|(_, _, marks)| marks);
    let ends = marks.flat_map(|(_, mark)| [mark.low, mark.estimate, mark.high]).filter(|end| end.is_finite());
    let axis = Axis::log("gap to optimum (%)").range(quantile(ends.clone(), 0.0) / 1.5, quantile(ends, 1.0) * 1.5);
    let panels = panels.into_iter().map(|(problem, names, marks)| {
        let layers = marks.into_iter().map(|(style, mark)| Layer::intervals([mark]).style(style));
        Panel::new(axis.clone(), names).title(problem.name.as_str()).layers(layers)
    });
    let plot = Plot::new("gaps", format!("Each agent's gap on each problem. {INTERVALS}"), panels.collect());
    Some(plot.note(raised_note(lowest)).note(lost_note(shown, NO_MARK)))
}

pub(super) fn scores(results: &Results, Aggregate { agents, .. }: &Aggregate) -> Option<Plot> {
    agents.get(1)?;
    let names = agents.iter().map(|(index, _)| results.agents[*index].as_str());
    let layers = agents.iter().zip(0..).map(|((index, scores), at)| {
        Layer::intervals(interval(f64::from(at), scores).map(|mark| Interval {
            low: mark.low.max(0.0),
            high: mark.high.min(1.0),
            ..mark
        }))
        .style(Style::series(*index))
    });
    let optimum = Layer::vertical_rule(1.0).style(Style::reference().width(0.6)).label("optimum");
    let panel = Panel::new(Axis::linear("normalised score"), Axis::categories("", names)).layer(optimum).layers(layers);
    Some(Plot::new("scores", format!("The scores across problems. {INTERVALS}"), vec![panel]))
}

pub(super) fn profiles(results: &Results, Aggregate { agents, .. }: &Aggregate) -> Option<Plot> {
    agents.first()?;
    // Good runs differ in the fourth digit of their scores, so the axis is the shortfall from 1, on a log scale.
    let shortfalls: Vec<f64> = (0..=150).map(|step| 10f64.powf(f64::from(step) / 30.0 - 5.0)).collect();
    let thresholds: Vec<f64> = shortfalls.iter().map(|shortfall| 1.0 - shortfall).collect();
    let layers = agents.iter().flat_map(|(index, scores)| {
        let fractions = estimate_each(scores, |scores| performance_profile(scores, &thresholds));
        let band = shortfalls
            .iter()
            .zip(&fractions)
            .filter_map(|(&at, fraction)| fraction.within(0.0, 1.0).interval.map(|[low, high]| (at, low, high)));
        let line = shortfalls.iter().zip(&fractions).map(|(&at, fraction)| (at, fraction.value));
        [Layer::band(band), Layer::steps(line, 1.0)]
            .map(|layer| layer.style(Style::series(*index)).label(results.agents[*index].as_str()))
    });
    let panel = Panel::new(
        Axis::log("shortfall of the score from 1"),
        Axis::linear("fraction of runs within it").range(-0.02, 1.02),
    )
    .layers(layers);
    Some(Plot::new("profiles", "Performance profiles across problems, with 95% bands from five seeds on.", vec![panel]))
}
