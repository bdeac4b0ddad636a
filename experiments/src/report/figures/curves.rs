//! Learning curves: the median over seeds, in a band.

use odegym_envs::statistics::quantile;
use odegym_plot::{Axis, Dash, Layer, Panel, Style};

use super::across::{lost_note, raised, raised_note};
use super::{Plot, style};
use crate::report::results::{Group, ProblemResults};
use crate::run::CurvePoint;
use crate::statistics::MIN_SEEDS;

/// How many efforts the seeds' curves are compared at.
const GRID: usize = 160;

type Effort = (&'static str, fn(&CurvePoint) -> f64);

fn efforts(problem: &ProblemResults) -> [Effort; 2] {
    let work: Effort = match problem.problem {
        Some(_) => ("model evaluations", |point| point.work.evaluations() as f64),
        None => ("environment steps", |point| point.work.env_steps as f64),
    };
    [work, ("seconds", |point| point.seconds)]
}

const BAND: &str =
    "Lines are medians over seeds; bands hold the middle half of them, or all if there are fewer than five.";

fn learns(group: &Group) -> bool {
    group.curves.iter().any(|curve| curve.len() > 1)
}

/// At each effort of a grid: the low, the median and the high value over the seeds, each of which is a list of points.
fn across_seeds(seeds: &[Vec<(f64, f64)>]) -> Vec<(f64, [f64; 3])> {
    let ends =
        || seeds.iter().filter_map(|points| Some((points.iter().find(|point| point.0 > 0.0)?.0, points.last()?.0)));
    let (first, last) = (ends().map(|ends| ends.0).fold(0.0, f64::max), ends().map(|ends| ends.1).fold(0.0, f64::max));
    // A run that has ended keeps its last value.
    let at =
        |points: &Vec<(f64, f64)>, effort: f64| {
            let next = points.partition_point(|point| point.0 <= effort);
            let (before, value) = *points.get(next.saturating_sub(1))?;
            let toward = points
                .get(next)
                .filter(|(after, target)| value.is_finite() && target.is_finite() && before > 0.0 && *after > before);
            Some(toward.map_or(value, |(after, target)| {
                value + (target - value) * (effort / before).ln() / (after / before).ln()
            }))
        };
    let fractions = if seeds.len() < MIN_SEEDS { [0.0, 0.5, 1.0] } else { [0.25, 0.5, 0.75] };
    let grid =
        (0..=GRID).map(|step| if step == GRID { last } else { first * (last / first).powf(step as f64 / GRID as f64) });
    grid.map(|effort| {
        (effort, fractions.map(|fraction| quantile(seeds.iter().filter_map(|points| at(points, effort)), fraction)))
    })
    .collect()
}

/// A value of each point of each run's curve, against an effort.
fn seeds(group: &Group, effort: fn(&CurvePoint) -> f64, values: &[Vec<f64>]) -> Vec<Vec<(f64, f64)>> {
    group
        .curves
        .iter()
        .zip(values)
        .map(|(curve, values)| curve.iter().map(effort).zip(values.iter().copied()).collect())
        .collect()
}

fn band(group: &Group, rows: &[(f64, [f64; 3])]) -> Layer {
    let finite = rows.iter().filter(|(_, values)| values.iter().all(|value| value.is_finite()));
    Layer::band(finite.map(|&(effort, [low, _, high])| (effort, low, high)))
        .style(style(group))
        .label(group.agent.as_str())
}

/// The median where it is finite and `shown`. Elsewhere the line breaks.
fn median(rows: &[(f64, [f64; 3])], shown: impl Fn(usize) -> bool) -> Layer {
    let point = |(index, &(effort, [_, median, _])): (usize, &(f64, [f64; 3]))| {
        if median.is_finite() && shown(index) { (effort, median) } else { (f64::NAN, f64::NAN) }
    };
    Layer::line(rows.iter().enumerate().map(point))
}

pub(super) fn objective(problem: &ProblemResults) -> Option<Plot> {
    problem.groups.iter().find(|group| learns(group))?;
    let (worst, mut any_infeasible) = (problem.goal.cost_sign() * f64::INFINITY, false);
    let panels = efforts(problem).map(|(name, effort)| {
        let mut panel = Panel::new(Axis::log(name), Axis::linear("objective"));
        for group in problem.groups.iter().filter(|group| learns(group)) {
            let of_each = |value: &dyn Fn(&CurvePoint) -> f64| {
                across_seeds(&seeds(
                    group,
                    effort,
                    &group.curves.iter().map(|curve| curve.iter().map(value).collect()).collect::<Vec<_>>(),
                ))
            };
            let (rows, feasible) = (
                of_each(&|point| point.objective.unwrap_or(worst)),
                of_each(&|point| f64::from(u8::from(point.feasible))),
            );
            let infeasible = |index: usize| feasible.get(index).is_some_and(|(_, [_, median, _])| *median <= 0.5);
            any_infeasible |= (0..rows.len()).any(infeasible);
            panel = panel.layer(band(group, &rows));
            panel = panel.layer(
                median(&rows, |index| {
                    infeasible(index) || infeasible(index + 1) || infeasible(index.saturating_sub(1))
                })
                .style(style(group).dash(Dash::Solid).width(0.4)),
            );
            // A lone feasible point would be drawn as a stray dot. The thin line runs through it.
            let is_lone = |index: usize| infeasible(index.saturating_sub(1)) && infeasible(index + 1);
            let feasible_stretches = median(&rows, |index| !infeasible(index) && !is_lone(index));
            panel = panel.layer(feasible_stretches.style(style(group)).label(group.agent.as_str()));
        }
        // With random starts, the optimum is known on other starts than the curve's.
        let modes = [("continuous optimum", Dash::Dashed), ("held optimum", Dash::Dotted)];
        panel.layers(problem.standings.references.iter().zip(modes).filter_map(|(optimum, (name, dash))| {
            let &[cost] = &optimum.as_ref()?.costs.values[..] else { return None };
            Some(
                Layer::horizontal_rule(problem.goal.cost_sign() * cost)
                    .style(Style::reference().dash(dash).width(0.6))
                    .label(name),
            )
        }))
    });
    let footnote = any_infeasible.then(|| "The line is thin where most seeds violate a constraint.".into());
    let caption = format!(
        "The score, on the validation starts, of the policy that the agent would have returned at each point. {BAND}"
    );
    Some(Plot::new("learning", caption, panels.into()).note(footnote))
}

pub(super) fn gap(problem: &ProblemResults) -> Option<Plot> {
    let mut groups: Vec<_> = problem
        .groups
        .iter()
        .filter(|group| learns(group))
        .filter_map(|group| Some((group, problem.gap_curves(group)?)))
        .collect();
    let mut lowest = f64::INFINITY;
    for gaps in groups.iter_mut().flat_map(|(_, gaps)| gaps) {
        *gaps = raised(std::mem::take(gaps), &mut lowest);
    }
    groups.iter().flat_map(|(_, gaps)| gaps).flatten().find(|gap| gap.is_finite())?;
    let rows = efforts(problem).map(|(name, effort)| {
        (
            name,
            groups.iter().map(|(group, gaps)| (*group, across_seeds(&seeds(group, effort, gaps)))).collect::<Vec<_>>(),
        )
    });
    // One range for both, since they share a label.
    let drawn = rows.iter().flat_map(|(_, groups)| groups).flat_map(|(_, rows)| rows).flat_map(|(_, gaps)| *gaps);
    let [low, high] = [0.0, 1.0].map(|fraction| quantile(drawn.clone().filter(|gap| gap.is_finite()), fraction));
    let axis = Axis::log("gap to optimum (%)");
    let axis = if low > 0.0 { axis.range(low / 1.5, high * 1.5) } else { axis };
    let panels = rows.each_ref().map(|(name, groups)| {
        let layers = groups.iter().flat_map(|(group, rows)| {
            [band(group, rows), median(rows, |_| true).style(style(group)).label(group.agent.as_str())]
        });
        Panel::new(Axis::log(*name), axis.clone()).layers(layers)
    });
    let random = (problem.standings.starts > 1)
        .then_some(" The optimum on the validation starts is estimated from the final policy's gap.");
    let caption = format!("The gap of the best feasible policy so far. {BAND}{}", random.unwrap_or_default());
    let follows = "A line needs most seeds to be feasible, and a band all that it spans.";
    let lost = lost_note(groups.iter().map(|(group, _)| (problem, *group)), follows);
    Some(Plot::new("gap", caption, panels.into()).note(raised_note(lowest)).note(lost))
}
