//! Policies evaluated on models that they were not trained on.

use odegym_envs::evaluation::Score;

use odegym_symbolic::number::Precision;

use super::formats::{Cell, Table};
use crate::report::measures::{objectives, violations};
use crate::report::results::Results;
use crate::statistics::{estimate, interquartile_mean};
use crate::studies::{Mismatch, Study, World};

pub(super) fn mismatch(results: &Results, (study, Mismatch { key, worlds }): &(Study, Mismatch)) -> Option<Table> {
    let goal = results.problems.iter().find(|problem| problem.name == study.env)?.goal;
    let rows = worlds.iter().flat_map(|world @ World { optimum, agents, .. }| {
        let start = |name: &str| [study.env.as_str().into(), world.label().as_str().into(), name.into()].into_iter();
        let of_agent = |(agent, scores): &(String, Vec<Option<Score>>)| -> Vec<Cell> {
            let objective = estimate(&[objectives(scores, goal)], interquartile_mean);
            let episodes = scores.iter().flatten().map(|score| score.episodes.len()).max().unwrap_or(1);
            let feasible = scores.iter().flatten().map(|score| score.feasible_episodes).sum();
            let objective = if objective.value.is_finite() {
                Cell::estimate(objective, 1e-4 * objective.value.abs())
            } else {
                "failed".into()
            };
            let violation = Cell::significant(interquartile_mean(&[violations(scores)]), 2);
            start(agent)
                .chain([
                    objective,
                    violation,
                    Cell::fraction(feasible, episodes * scores.len()),
                    Cell::fraction(scores.iter().flatten().count(), scores.len()),
                ])
                .collect()
        };
        // It shares the agents' episodes, and their error.
        let errors = agents.iter().map(|(_, scores)| objectives(scores, goal).error);
        let finest = errors.reduce(f64::min).unwrap_or(0.0) / 10.0;
        let best = optimum.map(|optimum| {
            start("optimum")
                .chain([
                    Cell::number(
                        Precision::new(optimum, 0.0, finest.max(1e-4 * optimum.abs())).format(optimum),
                        optimum,
                    ),
                    Cell::default(),
                    Cell::default(),
                    Cell::default(),
                ])
                .collect()
        });
        agents.iter().map(of_agent).chain(best).collect::<Vec<_>>()
    });
    let header = ["problem", key, "agent", "objective", "worst violation", "feasible episodes", "runs scored"];
    let notes = vec![
        "Interquartile means across seeds, with a 95% interval from five seeds on. Infeasible runs count with their objective, \
         so read it beside the violation. Failed runs rank last."
            .into(),
        "Every policy keeps the model that it was trained on. The optimum is the best result known on the changed problem, with hindsight if that is uncertain.".into(),
    ];
    let caption =
        format!("Mismatch, {}: trained on {}, and evaluated with other values of {key}.", study.name, study.env);
    Some(Table::new(&format!("mismatch-{}", study.name), &caption, &header, rows.collect(), notes))
}
