//! How policies degrade on models that they were not trained on.

use odegym_envs::evaluation::Score;
use odegym_envs::problem::{FEASIBILITY_TOLERANCE, Goal};
use odegym_plot::{Axis, Layer, Panel, Style};

use super::across::{INTERVALS, interval};
use super::{Plot, style, sweeps};
use crate::report::measures::{objectives, violations};
use crate::report::results::ProblemResults;
use crate::statistics::Stratum;
use crate::studies::{Mismatch, World};

/// Objectives that span more than this factor get a log axis.
const WIDE: f64 = 5.0;

pub(super) fn degradation(results: &ProblemResults, name: &str, Mismatch { key, worlds }: &Mismatch) -> Plot {
    let (axis, positions) = sweeps::axis(key, &worlds.iter().map(|world| &world.value).collect::<Vec<_>>());
    let placed = || positions.iter().copied().zip(worlds);
    let series = |measure: &dyn Fn(&[Option<Score>]) -> Stratum| -> Vec<Layer> {
        let of_group = results.groups.iter().flat_map(|group| {
            let scores = |world: &World| {
                world.agents.iter().find(|(agent, _)| *agent == group.agent).map(|(_, scores)| measure(scores))
            };
            let marks: Vec<_> =
                placed().filter_map(|(at, world)| Some((at, interval(at, &[scores(world)?])))).collect();
            let is_numeric = worlds.iter().all(|world| world.value.is_number());
            (!marks.is_empty()).then(|| {
                sweeps::marks(marks, is_numeric).map(|layer| layer.style(style(group)).label(group.agent.as_str()))
            })
        });
        of_group.flatten().collect()
    };

    let all = || worlds.iter().flat_map(|world| &world.agents).flat_map(|(_, scores)| scores.iter().flatten());
    let [low, high] = [f64::min, f64::max].map(|end| all().map(|score| score.objective).fold(f64::NAN, end));
    let label = format!("objective ({} is better)", if results.goal == Goal::Minimize { "lower" } else { "higher" });
    let optima: Vec<_> = placed().filter_map(|(at, world)| Some((at, world.optimum?))).collect();
    let objective =
        Panel::new(axis.clone(), if low > 0.0 && high > WIDE * low { Axis::log(label) } else { Axis::linear(label) })
            .layers(series(&|scores| objectives(scores, results.goal)))
            .layers(
                (!optima.is_empty())
                    .then(|| Layer::line(optima).style(Style::reference()).label("optimum of the changed problem")),
            );
    let violation = results.problem.as_ref().filter(|problem| problem.is_constrained()).map(|_| {
        Panel::new(axis.clone(), Axis::linear("worst violation"))
            .layers(series(&|scores| violations(scores).into()))
            .layer(Layer::forbidden_above(FEASIBILITY_TOLERANCE))
    });
    let failed = worlds
        .iter()
        .flat_map(|world| &world.agents)
        .flat_map(|(_, scores)| scores)
        .filter(|score| score.is_none())
        .count();
    let caption =
        format!("Policies that were trained on {}, evaluated with other values of {key}. {INTERVALS}", results.name);
    Plot::new(&format!("mismatch-{name}"), caption, [objective].into_iter().chain(violation).collect())
        .note((failed > 0).then(|| format!("{failed} of the policies failed under some value, and rank last there.")))
}
