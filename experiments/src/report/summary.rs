//! One row for each run.

use odegym_plot::spreadsheet::{csv_bytes, spreadsheet_text};
use serde_json::{Value, json};

use super::results::Results;
use crate::run::{Record, Status};

/// A run as one flat object.
pub fn run_object(Record { spec, outcome, folder }: &Record) -> Value {
    let score = outcome.score();
    let (status, held, reason) = match &outcome.status {
        Status::Ok { held, .. } => ("ok", Some(held), None),
        Status::Failed { reason } => ("failed", None, Some(reason)),
    };
    json!({
        "env": spec.env, "agent": spec.agent, "seed": spec.seed, "status": status,
        "objective": score.map(|score| score.objective), "violation": score.map(|score| score.violation),
        "feasible": score.is_some_and(|score| score.feasible), "seconds": outcome.seconds,
        "env_steps": outcome.work.env_steps, "model_evaluations": outcome.work.model_evaluations,
        "derivative_evaluations": outcome.work.derivative_evaluations, "refused_updates": outcome.work.refused_updates,
        "held": held, "networks": spec.description().networks, "reason": reason, "folder": folder.to_string_lossy(),
    })
}

/// Every run as a flat object, with its gap to the optimum if it is feasible and that is known.
pub fn run_objects(results: &Results) -> Vec<Value> {
    let with_gap = |run, gap: Option<f64>| {
        let mut object = run_object(run);
        object["gap_percent"] = json!(gap);
        object
    };
    results
        .groups()
        .flat_map(|(problem, group)| group.runs.iter().map(move |run| with_gap(run, problem.gap(group, run))))
        .collect()
}

pub(super) fn csv(results: &Results) -> Vec<u8> {
    const COLUMNS: [&str; 9] =
        ["env", "agent", "seed", "status", "objective", "violation", "feasible", "seconds", "gap_percent"];
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => spreadsheet_text(text),
        other => other.to_string(),
    };
    let rows = run_objects(results).into_iter().map(|run| COLUMNS.map(|column| cell(&run[column])));
    csv_bytes(std::iter::once(COLUMNS.map(String::from)).chain(rows))
}
