//! The effect of each setting: every trial's score against its value.

use odegym_envs::problem::Goal;
use odegym_plot::{Axis, Dash, Figure, Layer, Marker, Panel, Style, Width};
use serde_json::Value;

use super::space::Values;
use super::{Search, Tuning};
use crate::outputs::Outputs;
use crate::store::{self, Error};

/// Positive objectives that span more than this factor get a log axis.
const WIDE: f64 = 10.0;
/// Among choices, the stages stand this far apart.
const STAGE_SPACING: f64 = 0.14;

/// Writes the figure of a search in every format. Returns the PDF's path, or why there is no figure.
pub(super) fn write(tuning: &Tuning, search: &Search, outputs: &Outputs) -> Result<Result<String, String>, Error> {
    let stem = store::document_name(&format!("tuning-{}-{}", search.spec().env, search.spec().agent));
    let rendered = match figure(tuning, search).render() {
        Ok(rendered) => rendered,
        Err(error) => return Ok(Err(format!("the figure {stem} could not be drawn: {error}"))),
    };
    for (ending, bytes) in rendered.files() {
        outputs.write(&format!("figures/{stem}.{ending}"), bytes)?;
    }
    Ok(Ok(format!("figures/{stem}.pdf")))
}

fn figure(tuning: &Tuning, search: &Search) -> Figure {
    let scores = || search.stages.iter().flatten().map(|(_, score)| score);
    let objectives = || scores().flatten().map(|score| score.objective);
    let (low, high) = (objectives().fold(f64::INFINITY, f64::min), objectives().fold(f64::NEG_INFINITY, f64::max));
    let y = if low > 0.0 && high > WIDE * low { Axis::log("objective") } else { Axis::linear("objective") };
    let panels = search.space.iter().map(|(key, values)| panel(tuning, search, key, values, y.clone()));

    let spec = search.spec();
    let better = if spec.goal == Goal::Minimize { "lower" } else { "higher" };
    let failures = match scores().filter(|score| score.is_none()).count() {
        0 => String::new(),
        count => format!(" Failed, and not shown: {count}."),
    };
    let note = format!(
        "Tuning {} on {}; {better} is better. Each mark is one of {} trials, with {} seed(s). \
         The other settings vary too.{failures}",
        spec.agent,
        spec.env,
        search.trials.len(),
        tuning.seeds.clone().count(),
    );
    let columns = if search.space.len() == 4 { 2 } else { 3 };
    Figure::new(Width::TwoColumn, panels).columns(columns).footnote(note)
}

fn panel(tuning: &Tuning, search: &Search, key: &str, values: &Values, y: Axis) -> Panel {
    let name = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    // The file may write as 1 what the agent reports as 1.0.
    let same = |a: &Value, b: &Value| a == b || a.as_f64().is_some_and(|a| Some(a) == b.as_f64());
    let (x, choices) = match values {
        Values::Range { log, .. } => (if *log { Axis::log("") } else { Axis::linear("") }, Vec::new()),
        Values::Choices(listed) => {
            let untuned = Some(&search.trials[0][key]).filter(|untuned| !listed.iter().any(|own| same(own, untuned)));
            let choices: Vec<&Value> = listed.iter().chain(untuned).collect();
            (Axis::categories("", choices.iter().copied().map(name)), choices)
        }
    };
    let position = |trial: usize, stage: usize| {
        let value = &search.trials[trial][key];
        let shift = STAGE_SPACING.min(0.8 / tuning.stages as f64) * (stage as f64 - (tuning.stages - 1) as f64 / 2.0);
        let choice = choices.iter().position(|choice| same(choice, value));
        choice.map_or(value.as_f64().unwrap_or(f64::NAN), |index| index as f64 + shift)
    };
    let points = |stage: usize, feasible: bool| {
        search.stages[stage].iter().filter_map(move |(trial, score)| {
            Some((position(*trial, stage), score.as_ref().filter(|score| score.feasible == feasible)?.objective))
        })
    };
    let last = tuning.stages - 1;
    let winner = search.winner().filter(|(_, score)| score.is_some()).map(|&(trial, _)| {
        Layer::vertical_rule(position(trial, last)).style(Style::reference().dash(Dash::Solid)).label("winner")
    });
    let infeasible: Vec<_> = (0..tuning.stages).flat_map(|stage| points(stage, false)).collect();
    let infeasible = (!infeasible.is_empty())
        .then(|| Layer::points(infeasible).style(Style::neutral().marker(Marker::TriangleDown)).label("infeasible"));
    let of_stage = |stage: usize| {
        let label =
            if stage == last { "whole budget".into() } else { format!("1/{} of the budget", tuning.parts(stage)) };
        Layer::points(points(stage, true)).style(Style::series(stage)).label(label)
    };
    Panel::new(x, y)
        .title(key)
        .layers(winner)
        .layer(Layer::vertical_rule(position(0, last)).label("untuned"))
        .layers(infeasible)
        .layers((0..tuning.stages).map(of_stage))
}
