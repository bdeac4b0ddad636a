//! The relaxed barrier, and what its tightening does to a trajectory.

use odegym_agents::adjoint::relaxed_log_barrier;
use odegym_envs::problem::Problem;
use odegym_plot::{Axis, Layer, Panel, Style, Text};
use odegym_symbolic::number::significant;

use super::Plot;
use super::paths::{Episode, Line, constraint_panels, limits, state_panels};
use crate::report::results::Results;

fn barrier_label(alpha: f64, delta: f64) -> Text {
    let number = |value: f64| Text::number(significant(value, 2).parse().unwrap_or(value));
    Text::plain("α = ") + number(alpha) + ", δ = " + number(delta)
}

pub(super) fn rounds(problem: &Problem, Episode { group, rounds, .. }: &Episode) -> Option<Plot> {
    let line = |(index, sampled): (usize, &'_ crate::run::SampledTrajectory)| {
        Some((Style::ramp(index, rounds.len()), sampled.round.map(|round| barrier_label(round.alpha, round.delta))?))
    };
    let lines: Vec<Line> = rounds
        .iter()
        .zip(rounds.iter().enumerate().map(line))
        .filter_map(|(sampled, look)| {
            look.map(|(style, label)| Line { path: &sampled.trajectory, held: false, style, label })
        })
        .collect();
    lines.get(1)?;
    let is_limited = |state: &_| {
        limits(&problem.path_constraints, state).chain(limits(&problem.final_constraints, state)).next().is_some()
    };
    let panels = [state_panels(problem, &lines, is_limited), constraint_panels(problem, &lines)].concat();
    let caption = format!("The constrained quantities after each barrier round of the median run of {}.", group.agent);
    Some(Plot::new(&format!("rounds-{}", group.agent), caption, panels))
}

/// Drawn only if some agent used the barrier.
pub(super) fn function(results: &Results) -> Option<Plot> {
    results.groups().find(|(results, group)| {
        group.spec().description().has_barrier
            && results.problem.as_ref().is_some_and(|problem| problem.is_constrained())
    })?;
    let panel = |settings: [(f64, f64); 3], first_style: usize| {
        let lines = settings.into_iter().zip(first_style..).map(|((alpha, delta), index)| {
            let value =
                |slack: f64| alpha * relaxed_log_barrier(&slack.into(), &delta.into()).number().unwrap_or(f64::NAN);
            let points = (-300..=600).map(|step| f64::from(step) / 400.0).map(|slack| (slack, value(slack)));
            Layer::line(points).style(Style::series(index)).label(barrier_label(alpha, delta))
        });
        let (x, y) = (Axis::linear(Text::plain("slack ") + Text::symbol("z")), Axis::linear("α P(z)").range(-1.0, 8.0));
        Panel::new(x, y).layer(Layer::forbidden_left_of(0.0).label("forbidden")).layers(lines)
    };
    let panels = vec![panel([(1.0, 0.5), (1.0, 0.2), (1.0, 0.05)], 0), panel([(2.0, 0.1), (0.5, 0.1), (0.1, 0.1)], 3)];
    Some(Plot::new("barrier", "The relaxed logarithmic barrier, for several δ and for several α.", panels))
}
