//! What several modules of tests need.

use std::sync::Arc;

use odegym_agents::agent::Agent;
use odegym_agents::policy::file;
use odegym_envs::evaluation::Scorer;
use odegym_envs::policy::Policy;
use odegym_envs::problem::Problem;
use odegym_envs::random::Stream;
use odegym_envs::simulator::Accuracy;
use odegym_envs::task::Task;

/// The problem that `text` defines.
pub fn problem(text: &str) -> Arc<Problem> {
    Arc::new(Problem::parse("test", text).unwrap())
}

/// That problem as a task.
pub fn task(text: &str) -> Task {
    Task::Problem(problem(text))
}

/// The policy that `agent` finds from seed 0.
pub fn train(agent: &dyn Agent, task: &Task) -> Box<dyn Policy> {
    agent.train(task, 0, &mut ()).unwrap().policy
}

/// The evaluator's scorer, on this many episodes if they can differ.
pub fn scorer(task: &Task, episodes: usize) -> Scorer {
    Scorer::new(task, Accuracy::Evaluation, Stream::Evaluation, episodes, None)
}

/// The bytes of a policy's file.
pub fn bytes(policy: &dyn Policy) -> Vec<u8> {
    file::to_bytes(&policy.stored().unwrap())
}

/// The text of a problem in `tests/cases`.
pub fn case(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../tests/cases/{name}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
