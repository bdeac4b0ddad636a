//! What to publish beside the tables: each agent's settings, and its best policy.

use serde_json::{Value, json};

use super::results::Results;
use crate::outputs::Outputs;
use crate::run::{POLICY_FILE, best_on_validation};
use crate::store::{self, Error, file_name};

/// Writes `settings.json` and `policies/ENV/AGENT.safetensors`.
pub(super) fn write(results: &Results, outputs: &Outputs) -> Result<(), Error> {
    let mut problems = Value::Null;
    for (problem, group) in results.groups() {
        let (spec, best) = (group.spec(), best_on_validation(&group.runs));
        problems[&problem.name][&group.agent] = json!({
            "kind": spec.kind, "settings": spec.settings, "budget": spec.budget,
            "best_seed": best.map(|run| run.spec.seed),
        });
        // A user's own agent may store no policy.
        if let Some(policy) = best.and_then(|run| std::fs::read(run.folder.join(POLICY_FILE)).ok()) {
            outputs.write(
                &format!("policies/{}/{}.safetensors", file_name(&problem.name), file_name(&group.agent)),
                &policy,
            )?;
        }
    }
    outputs.write(super::SETTINGS_FILE, &store::record_bytes(&json!({ "problems": problems })))
}
