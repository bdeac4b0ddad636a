//! `odegym distill`

use std::sync::Arc;

use clap::Args;
use odegym_agents::policy::Law;
use odegym_envs::evaluation::Score;
use odegym_envs::policy::is_held;
use odegym_envs::problem::{Goal, Problem};
use odegym_envs::task::Task;
use odegym_experiments::distill::{Candidate, Retuned, distill, retune};
use odegym_experiments::judge;
use serde_json::{Value, json};

use super::options::{ClosedLoop, Loaded};
use super::{Output, columns};

const COUNTING: &str =
    "Constants are the tuned numbers: all but a control's own bounds, their difference, and the 1 in `1 + exp`.";
const COUNTING_GIVEN: &str = "In the given law they are all numbers but 0, 1, indices and whole exponents.";
const FIT_ERROR: &str =
    "The fit error is the r.m.s. difference from the policy where it goes, as a fraction of the controls' ranges.";

/// Turn a policy into short explicit laws, from simple to accurate
#[derive(Args)]
#[command(after_help = "Example:\n  odegym distill sit --policy my-run/policy.safetensors")]
pub struct Distill {
    #[command(flatten)]
    closed_loop: ClosedLoop,
    /// Also tune the numbers in this law, and show it before and after; give it once for each control, in order
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    retune: Vec<String>,
}

impl Distill {
    pub fn execute(self) -> anyhow::Result<Output> {
        let Loaded { problem, policy, starts, .. } = self.closed_loop.load()?;
        let problem = Arc::new(Problem { starts, ..Problem::clone(&problem) });
        let given =
            (!self.retune.is_empty()).then(|| Law::from_texts(&problem, "--retune", &self.retune)).transpose()?;
        let score = judge::evaluation(&Task::Problem(problem.clone()), judge::EPISODES, None).score(&*policy)?;
        let retuned = given.map(|law| retune(&problem, &*policy, &law)).transpose()?;
        let laws = distill(&problem, &*policy)?;

        let header = ["", "constants", "fit error", "objective", "feasible", "law"].map(String::from).to_vec();
        let mut rows =
            vec![header, [&["policy".into(), String::new(), String::new()][..], &score_cells(&score)].concat()];
        rows.extend(laws.iter().map(|candidate| row("distilled", candidate)));
        rows.extend(retuned.iter().flat_map(|law| [row("given", &law.before), row("retuned", &law.after)]));
        let better = if problem.objective.goal == Goal::Minimize { "Lower" } else { "Higher" };
        let evaluated = format!(
            "{better} objectives are better. They are the evaluator's, over {} start(s).",
            score.episodes.len()
        );
        let mut notes = vec![&evaluated, FIT_ERROR, COUNTING];
        notes.extend(retuned.is_some().then_some(COUNTING_GIVEN));
        let mut shown = laws.iter().chain(retuned.iter().map(|law| &law.before));
        if !problem.sampled && shown.any(|candidate| candidate.law.jumps()) {
            notes.push("A law that can jump as the states move is held for each control interval.");
        }

        let describe = |candidate: &Candidate| {
            let mut object = score_object(&candidate.score, is_held(&candidate.law, &problem));
            object["law"] = json!(candidate.law.formulas());
            object["constants"] = json!(candidate.constants);
            object["fit_error"] = json!(candidate.fit_error);
            object
        };
        let object = json!({
            "env": problem.name, "episodes": score.episodes.len(),
            "policy": score_object(&score, is_held(&*policy, &problem)),
            "laws": laws.iter().map(describe).collect::<Vec<_>>(),
            "retune": retuned.map(|Retuned { before, after }| json!({ "before": describe(&before), "after": describe(&after) })),
        });
        Ok(Output::new(format!("{}\n{}", columns(&rows), notes.join("\n")), object))
    }
}

fn score_object(score: &Score, held: bool) -> Value {
    json!({ "objective": score.objective, "violation": score.violation, "feasible": score.feasible, "held": held })
}

fn score_cells(score: &Score) -> [String; 2] {
    let feasible = if score.feasible { "yes".into() } else { format!("no ({:.1e})", score.violation) };
    [score.objective_text(), feasible]
}

fn row(kind: &str, Candidate { law, constants, fit_error, score }: &Candidate) -> Vec<String> {
    let options: Vec<String> = law.formulas().iter().map(|formula| format!("--law '{formula}'")).collect();
    let [objective, feasible] = score_cells(score);
    vec![
        kind.into(),
        constants.to_string(),
        format!("{:.1}%", 100.0 * fit_error),
        objective,
        feasible,
        options.join(" "),
    ]
}
