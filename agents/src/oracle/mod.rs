//! The oracle as an agent: the best profile that it finds.

use odegym_envs::evaluation::Work;
use odegym_envs::input::InputError;
use odegym_envs::policy::Policy;
use odegym_envs::task::Task;
use odegym_ocp::PerStart;

use crate::agent::{Agent, AgentKind, Knowledge, Monitor, TrainError, Trained};

pub use odegym_ocp::{Oracle, Solution};

/// Its entry among the named agents.
pub const KIND: AgentKind = AgentKind {
    name: "oracle",
    description: "The best profile that a global search and direct collocation find.",
    configure: |table| Ok(Box::new(Oracle::read(table)?)),
    describe: Oracle::describe,
    layers_key: None,
};

impl Agent for Oracle {
    fn settings(&self, task: &Task) -> Result<serde_json::Value, InputError> {
        Ok(serde_json::json!(Self { hold: task.equations("oracle")?.sampled || self.hold, ..self.clone() }))
    }

    fn knowledge(&self) -> Knowledge {
        Knowledge { model: true, state: true }
    }

    fn memory(&self, task: &Task) -> f64 {
        task.problem().map_or(0.0, |problem| Oracle::memory(self, problem))
    }

    fn train(&self, task: &Task, seed: u64, _: &mut dyn Monitor) -> Result<Trained, TrainError> {
        let problem = task.equations("oracle")?;
        if problem.starts.are_random() {
            let policy: Box<dyn Policy> = Box::new(PerStart::new(self.clone(), problem.clone(), seed));
            return Ok(Trained { policy, work: Work::default() });
        }
        let solution = self.solve(problem, &problem.starts.draw([seed]), seed)?;
        Ok(Trained { work: solution.work, policy: solution.policy() })
    }
}
