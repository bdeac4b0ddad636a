//! `odegym evaluate`

use clap::Args;
use odegym_envs::evaluation::Score;
use odegym_envs::policy::is_held;
use odegym_envs::problem::Goal;
use odegym_envs::task::Task;
use odegym_experiments::judge;
use odegym_symbolic::number::rounded;
use serde_json::json;

use super::options::{ClosedLoop, Loaded};
use super::{Output, aligned};

/// Score a policy or an explicit law with the evaluator
#[derive(Args)]
#[command(after_help = "Example:\n  odegym evaluate van-der-pol --law '0.35 - 0.65*tanh(2*x1)'")]
pub struct Evaluate {
    #[command(flatten)]
    closed_loop: ClosedLoop,
    /// How many starts to average over, where they are random [default: as many as a run: 256, or fewer for NMPC and the oracle]
    #[arg(long, value_name = "N",  value_parser = clap::value_parser!(u64).range(1..=judge::MAX_EPISODES as u64))]
    episodes: Option<u64>,
}

impl Evaluate {
    pub fn execute(self) -> anyhow::Result<Output> {
        let Loaded { problem, policy, starts, note } = self.closed_loop.load()?;
        let task = Task::Problem(problem.clone());
        let episodes =
            self.episodes.map_or(judge::episodes_for(&*policy, &task, judge::EPISODES), |count| count as usize);
        let score = judge::evaluation(&task, episodes, Some(starts)).score(&*policy)?;
        let held = is_held(&*policy, &problem);
        let mut lines = score_lines(&score, problem.objective.goal, held);
        lines.extend(note.map(|note| ("note", note.into())));
        let object = json!({
            "env": problem.name, "objective": score.objective, "error": score.error, "violation": score.violation, "feasible": score.feasible,
            "feasible_episodes": score.feasible_episodes, "episodes": score.episodes.len(), "held": held, "note": note,
        });
        Ok(Output::new(aligned(&lines), object))
    }
}

pub fn score_lines(score: &Score, goal: Goal, held: bool) -> Vec<(&'static str, String)> {
    let better = if goal == Goal::Minimize { "lower" } else { "higher" };
    let feasible = match score.episodes.len() {
        _ if score.feasible => "yes".into(),
        1 => "no".into(),
        all => format!("no; {} of {all} episodes are", score.feasible_episodes),
    };
    vec![
        ("objective", format!("{} ({better} is better)", score.objective_text())),
        ("violation", format!("{:?}", rounded(score.violation, 5))),
        ("feasible", feasible),
        ("episodes", score.episodes.len().to_string()),
        ("actions", if held { "held for each interval" } else { "continuous" }.into()),
    ]
}
