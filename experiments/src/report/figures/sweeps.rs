//! The effect of each swept key.

use odegym_envs::statistics::quantile;
use odegym_plot::{Axis, Interval, Layer, Panel, Text};
use serde_json::Value;

use super::across::{INTERVALS, NO_MARK, interval, lost_note, raised_interval, raised_note};
use super::{Plot, style};
use crate::report::results::{Group, ProblemResults, Results};
use crate::run::Swept;

/// The fraction of the swept range that is left free at each end.
const MARGIN: f64 = 0.06;

/// A group, placed by one swept key.
struct Point<'a> {
    panel: String,
    series: String,
    value: &'a Value,
    problem: &'a ProblemResults,
    group: &'a Group,
}

fn sweeps(group: &Group) -> impl Iterator<Item = &Swept> {
    group.spec().env_sweep.iter().chain(&group.spec().agent_sweep)
}

/// The different items, in the order in which they first come.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut seen, item| {
        seen.extend((!seen.contains(&item)).then_some(item));
        seen
    })
}

pub(super) fn all(results: &Results) -> Vec<Plot> {
    let keys = distinct(results.groups().flat_map(|(_, group)| sweeps(group)).flat_map(|swept| swept.values.keys()));
    keys.into_iter().map(|key| of_key(results, key)).collect()
}

fn of_key(results: &Results, key: &str) -> Plot {
    let points = results.groups().filter_map(|(problem, group)| {
        let without_key =
            |swept: &Option<Swept>, name: &String| swept.as_ref().map_or(name.clone(), |swept| swept.name_without(key));
        let (panel, series) =
            (without_key(&group.spec().env_sweep, &problem.name), without_key(&group.spec().agent_sweep, &group.agent));
        Some(Point { panel, series, value: sweeps(group).find_map(|swept| swept.values.get(key))?, problem, group })
    });
    let points: Vec<Point> = points.collect();
    let (values, series) =
        (distinct(points.iter().map(|point| point.value)), distinct(points.iter().map(|point| &point.series)));
    // A series looks like its first member, and so like no agent outside it.
    let look = |name: &String| Some(style(points.iter().find(|point| point.series == *name)?.group));
    let series: Vec<_> = series.into_iter().filter_map(|name| Some((name, look(name)?))).collect();
    let ((x_axis, positions), is_numeric) = (axis(key, &values), values.iter().all(|value| value.is_number()));
    let position = |point: &Point| values.iter().position(|&value| value == point.value).map(|index| positions[index]);

    let mut lowest = f64::INFINITY;
    let panel = |title: &String| {
        let points = || points.iter().filter(|point| point.panel == *title);
        let by_gap = points().all(|point| point.problem.gap_stratum(point.group).is_some());
        let mut panel = Panel::new(
            x_axis.clone(),
            if by_gap { Axis::log("gap to optimum (%)") } else { Axis::linear("objective") },
        )
        .title(title.as_str());
        for &(name, style) in &series {
            let mark = |point @ Point { problem, group, .. }: &Point| {
                let objectives = || problem.objectives(&problem.standings, group, false);
                let at = position(point)?;
                Some(match problem.gap_stratum(group).filter(|_| by_gap) {
                    Some(gaps) => (at, raised_interval(at, gaps, &mut lowest)),
                    None => (at, interval(at, &[objectives()])),
                })
            };
            let layers = marks(points().filter(|point| point.series == *name).filter_map(mark).collect(), is_numeric);
            panel = panel.layers(layers.map(|layer| layer.style(style).label(name.as_str())));
        }
        panel
    };
    let panels = distinct(points.iter().map(|point| &point.panel)).into_iter().map(panel).collect();
    Plot::new(&format!("sweep-{}", key.replace('.', "-")), format!("The effect of {key}. {INTERVALS}"), panels)
        .note(raised_note(lowest))
        .note(lost_note(points.iter().map(|point| (point.problem, point.group)), NO_MARK))
}

/// The axis of a key that takes these `values`, and where each lies on it.
pub(super) fn axis(key: &str, values: &[&Value]) -> (Axis, Vec<f64>) {
    let numbers: Option<Vec<f64>> = values.iter().map(|value| value.as_f64()).collect();
    let name = key.strip_prefix("parameters.").map_or_else(|| Text::plain(key), Text::symbol);
    // The range holds every value, with a mark or not.
    let ends = |numbers: &[f64]| [0.0, 1.0].map(|fraction| quantile(numbers.iter().copied(), fraction));
    let axis = match numbers.as_deref().map(ends) {
        Some([low, high]) if low > 0.0 && high >= 20.0 * low => {
            let margin = (high / low).powf(MARGIN);
            Axis::log(name).range(low / margin, high * margin)
        }
        Some([low, high]) if low < high => {
            Axis::linear(name).range(low - MARGIN * (high - low), high + MARGIN * (high - low))
        }
        Some(_) => Axis::linear(name),
        None => {
            Axis::categories(name, values.iter().map(|value| value.as_str().map_or(value.to_string(), String::from)))
        }
    };
    (axis, numbers.unwrap_or_else(|| (0..values.len()).map(|index| index as f64).collect()))
}

/// The marks at some places, perhaps `joined` by a line. It breaks at a place that has no mark.
pub(super) fn marks(mut places: Vec<(f64, Option<Interval>)>, joined: bool) -> impl Iterator<Item = Layer> {
    places.sort_by(|a, b| a.0.total_cmp(&b.0));
    let point =
        |(at, mark): &(f64, Option<Interval>)| mark.as_ref().map_or((f64::NAN, f64::NAN), |mark| (*at, mark.estimate));
    let line = joined.then(|| Layer::line(places.iter().map(point)));
    line.into_iter().chain([Layer::intervals(places.into_iter().filter_map(|(_, mark)| mark))])
}
