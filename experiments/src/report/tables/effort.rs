//! What each agent was given, and what it spent.

use odegym_agents::agent::Description;
use odegym_symbolic::number::significant;

use super::formats::{Cell, Table};
use super::{actions, knows};
use crate::report::results::{Group, ProblemResults, Results};
use crate::run::{Budget, CurvePoint, Outcome};

const COUNTING_NOTE: &str = "Medians over seeds. Evaluations count the model's right-hand side and its derivatives for one trajectory. \
    They and the seconds include warm starts and an agent's own selection, and leave out the evaluator and any planning that a policy does as it acts.";

pub(super) fn to_come_close(results: &Results) -> Table {
    let row = |(problem, group): (&ProblemResults, &Group), percent: f64| {
        let points =
            problem.first_within(group, percent).filter(|_| group.curves.iter().any(|curve| curve.len() > 1))?;
        let median = |effort: fn(&CurvePoint) -> f64| {
            Cell::median(points.iter().map(|point| point.map_or(f64::INFINITY, effort)))
        };
        let steps = group
            .runs
            .iter()
            .any(|run| run.outcome.work.env_steps > 0)
            .then(|| median(|point| point.work.env_steps as f64));
        Some(vec![
            problem.name.as_str().into(),
            group.agent.as_str().into(),
            Cell::number(percent.to_string(), percent),
            Cell::fraction(points.iter().flatten().count(), points.len()),
            steps.unwrap_or_default(),
            median(|point| point.work.evaluations() as f64),
            median(|point| point.seconds),
        ])
    };
    let rows = results.groups().flat_map(|pair| [5.0, 1.0].map(|percent| row(pair, percent))).flatten().collect();
    let notes = vec![
        COUNTING_NOTE.into(),
        "The effort is that by which the policy that the agent would have returned was feasible and close enough; points are at most about 25% of the \
         effort apart. A run that did not end so counts as ∞."
            .into(),
    ];
    let header =
        ["problem", "agent", "gap to optimum (%)", "reached", "environment steps", "model evaluations", "seconds"];
    Table::new("effort", "The effort needed to come close to the optimum.", &header, rows, notes)
}

pub(super) fn given(results: &Results) -> Table {
    let row = |(problem, group): (&ProblemResults, &Group)| {
        let Description { hidden_layers, networks, budget, .. } = group.spec().description();
        let layers = hidden_layers.iter().flatten().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let budget = match group.spec().budget {
            Some(Budget::Seconds(seconds)) => format!("{seconds} s"),
            Some(Budget::ModelEvaluations(count)) => format!("{} evaluations", significant(count as f64, 3)),
            None => budget.unwrap_or(if group.spec().is_built_in() { "none" } else { "–" }.into()),
        };
        // A user's own agent that counts nothing has still spent something.
        let median = |spent: fn(&Outcome) -> f64| match Cell::median(group.runs.iter().map(|run| spent(&run.outcome))) {
            Cell { numbers: Some([0.0, ..]), .. } if !group.spec().is_built_in() => Cell::unknown(),
            cell => cell,
        };
        vec![
            problem.name.as_str().into(),
            group.agent.as_str().into(),
            knows(group),
            actions(group),
            layers.into(),
            networks.unwrap_or_default().into(),
            budget.into(),
            median(|outcome| outcome.work.env_steps as f64),
            median(|outcome| outcome.work.evaluations() as f64),
            Cell::seconds(group),
        ]
    };
    let header = [
        "problem",
        "agent",
        "knows",
        "actions",
        "hidden layers",
        "networks",
        "budget",
        "environment steps",
        "model evaluations",
        "seconds",
    ];
    let notes = vec![
        COUNTING_NOTE.into(),
        "An agent that converges stops before its budget is spent. A dash is a cost that was not reported.".into(),
    ];
    Table::new(
        "given",
        "What each agent was given, and what it spent.",
        &header,
        results.groups().map(row).collect(),
        notes,
    )
}
