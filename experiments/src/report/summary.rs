//! One row for each run.

use odegym_plot::spreadsheet::{csv_bytes, spreadsheet_text};
use serde_json::{Value, json};

use super::results::{Group, ProblemResults, Results};
use crate::run::{Record, Status};

/// A run as one flat object.
pub fn run_object(Record { spec, outcome, folder }: &Record) -> Value {
    let score = outcome.score();
    let (status, held, reason) = match &outcome.status {
        Status::Ok { held, .. } => ("ok", Some(held), None),
        Status::Failed { reason } => ("failed", None, Some(reason)),
    };
    // A user's own agent may report no cost.
    let counted = |count: u64| (count > 0 || spec.is_built_in()).then_some(count);
    json!({
        "env": spec.env, "agent": spec.agent, "seed": spec.seed, "status": status,
        "objective": score.map(|score| score.objective), "violation": score.map(|score| score.violation),
        "feasible": score.is_some_and(|score| score.feasible), "seconds": (outcome.seconds > 0.0).then_some(outcome.seconds),
        "episodes": score.map(|score| score.episodes.len()), "feasible_episodes": score.map(|score| score.feasible_episodes),
        "env_steps": counted(outcome.work.env_steps), "model_evaluations": counted(outcome.work.model_evaluations),
        "derivative_evaluations": outcome.work.derivative_evaluations, "refused_updates": outcome.work.refused_updates,
        "action_seconds": outcome.action_seconds, "held": held, "networks": spec.description().networks, "reason": reason, "folder": folder.to_string_lossy(),
    })
}

/// Every run as a flat object, with its objective over all the starts, and its gaps if it is feasible and they are known.
pub fn run_objects(results: &Results) -> Vec<Value> {
    let of_group = |(problem, group): (&ProblemResults, &Group)| -> Vec<Value> {
        let objectives = problem.objectives(&problem.standings, group, true).values;
        let gaps = [problem.gaps(group), problem.gap_stratum(group).map(|gaps| gaps.values)];
        let with_gaps = |(index, run): (usize, &Record)| {
            let mut object = run_object(run);
            if group.episodes() < Some(problem.standings.starts) {
                object["objective"] = json!(objectives[index]);
            }
            for (key, gaps) in ["gap_percent", "overall_gap_percent"].into_iter().zip(&gaps) {
                object[key] = json!(gaps.as_ref().map(|gaps| gaps[index]));
            }
            object
        };
        group.runs.iter().enumerate().map(with_gaps).collect()
    };
    results.groups().flat_map(of_group).collect()
}

pub(super) fn csv(results: &Results) -> Vec<u8> {
    #[rustfmt::skip]
    const COLUMNS: [&str; 13] = [
        "env", "agent", "seed", "status", "objective", "violation", "feasible", "seconds", "gap_percent",
        "overall_gap_percent", "held", "episodes", "feasible_episodes",
    ];
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => spreadsheet_text(text),
        other => other.to_string(),
    };
    let rows = run_objects(results).into_iter().map(|run| COLUMNS.map(|column| cell(&run[column])));
    csv_bytes(std::iter::once(COLUMNS.map(String::from)).chain(rows))
}
