//! Nonlinear model predictive control as an agent.

use odegym_envs::evaluation::Work;
use odegym_envs::input::InputError;
use odegym_envs::task::Task;
use odegym_ocp::{NmpcPolicy, Oracle};

use crate::agent::{Agent, AgentKind, Knowledge, Monitor, TrainError, Trained};

pub use odegym_ocp::Nmpc;

/// Its entry among the named agents.
pub const KIND: AgentKind = AgentKind {
    name: "nmpc",
    description: "Model predictive control: the oracle, solved again at every interval.",
    configure: |table| Ok(Box::new(Nmpc::read(table)?)),
    describe: Nmpc::describe,
    layers_key: None,
};

impl Agent for Nmpc {
    fn settings(&self, task: &Task) -> Result<serde_json::Value, InputError> {
        task.equations("nmpc").map(|_| serde_json::json!(self))
    }

    fn knowledge(&self) -> Knowledge {
        Knowledge { model: true, state: true }
    }

    fn memory(&self, task: &Task) -> f64 {
        task.problem().map_or(0.0, |problem| Oracle { degree: self.degree, ..Oracle::default() }.memory(problem))
    }

    fn train(&self, task: &Task, seed: u64, _: &mut dyn Monitor) -> Result<Trained, TrainError> {
        let policy = NmpcPolicy::new(self.clone(), task.equations("nmpc")?.clone(), seed);
        Ok(Trained { policy: Box::new(policy), work: Work::default() })
    }
}
