//! A policy beside its fitted law, fans of trajectories, and cases of a stability test side by side.

use odegym_agents::policy::Law;
use odegym_plot::{Axis, Layer, Panel, Style, Text};

use super::maps::{Subject, map_panels};
use super::{Plot, with_unit};
use crate::report::results::ProblemResults;
use crate::studies::{Case, Distilled, Tested, Watched};

/// The law that is drawn is the shortest whose cost is within this fraction of the best law's.
const NEARLY_BEST: f64 = 0.01;

pub(super) fn fitted_law(results: &ProblemResults, distilled: &Distilled, control: usize) -> Option<Plot> {
    let (problem, sign) = (results.problem.as_ref()?, results.goal.cost_sign());
    let run = results
        .groups
        .iter()
        .find(|group| group.agent == distilled.agent)?
        .runs
        .iter()
        .find(|run| run.spec.seed == distilled.seed)?;
    let best = &distilled.laws.last()?.score;
    let found = distilled.laws.iter().find(|law| {
        law.score.feasible == best.feasible
            && sign * (law.score.objective - best.objective) <= NEARLY_BEST * best.objective.abs()
    })?;
    let path = run.trajectories().ok()?.pop()?.trajectory;
    let subjects = [
        Subject { title: distilled.agent.as_str().into(), policy: run.policy(problem).ok()?, path: &path },
        Subject {
            title: "fitted law".into(),
            policy: Box::new(Law::from_texts(problem, "law", &found.formulas).ok()?),
            path: found.trajectory.as_ref()?,
        },
    ];
    let ((panels, slice), name) = (map_panels(problem, &subjects, control)?, &problem.controls[control].variable.name);
    let footnote = Some(format!("The law is {name} = {}. {}", found.formulas.get(control)?, slice.unwrap_or_default()));
    let caption = format!(
        "The best policy of {} beside the shortest law that is nearly as good as any. Lines are the first evaluation episode.",
        distilled.agent
    );
    Some(Plot::new(&format!("law-{}-{name}", distilled.agent), caption, panels).note(footnote))
}

fn over_time<'a>(case: &'a Case, values: &'a [Option<f64>]) -> impl Iterator<Item = (f64, f64)> + 'a {
    case.times.iter().copied().zip(values.iter().map(|value| value.unwrap_or(f64::NAN)))
}

/// One panel for each watched quantity, on a log scale if its means are positive and span more than three decades.
fn panels(tested: &Tested, layers: impl Fn(usize) -> Vec<Layer>) -> Option<Vec<Panel>> {
    let panel = |(index, watched): (usize, &Watched)| {
        let means = || {
            tested
                .cases
                .iter()
                .filter_map(|case| case.watched.get(index))
                .flat_map(|watched| watched.mean.iter().flatten().copied())
        };
        let (low, high) = (means().fold(f64::INFINITY, f64::min), means().fold(0.0, f64::max));
        let y = (if low > 0.0 && high > 1e3 * low { Axis::log } else { Axis::linear })(Text::formula(&watched.name));
        Panel::new(Axis::linear(with_unit(Text::plain("time ") + Text::symbol("t"), &tested.time_unit)), y)
            .layers(layers(index))
    };
    Some(tested.cases.first()?.watched.iter().enumerate().map(panel).collect())
}

pub(super) fn fan(name: &str, tested: &Tested) -> Option<Plot> {
    let case = tested.cases.first().filter(|case| case.episodes > 1)?;
    let layers = |index: usize| {
        let Watched { mean, episodes, .. } = &case.watched[index];
        let fan = Layer::fan(episodes.iter().map(|episode| over_time(case, episode))).style(Style::series(0));
        vec![
            fan.label(format!("{} of {} episodes", episodes.len(), case.episodes)),
            Layer::line(over_time(case, mean)).style(Style::reference()).label("mean of all"),
        ]
    };
    Some(Plot::new(
        &format!("fan-{name}"),
        format!("The stability test {name}: episodes under {}.", case.policy),
        panels(tested, layers)?,
    ))
}

pub(super) fn cases(name: &str, tested: &Tested) -> Option<Plot> {
    tested.cases.get(1)?;
    let line = |index: usize, (place, case): (usize, &Case)| {
        let label =
            if case.noise > 0.0 { format!("{}, noise {}", case.policy, case.noise) } else { case.policy.clone() };
        Some(Layer::line(over_time(case, &case.watched.get(index)?.mean)).style(Style::series(place)).label(label))
    };
    let panels =
        panels(tested, |index| tested.cases.iter().enumerate().filter_map(|case| line(index, case)).collect())?;
    Some(Plot::new(
        &format!("cases-{name}"),
        format!("The stability test {name}: means over the episodes of each case."),
        panels,
    ))
}
