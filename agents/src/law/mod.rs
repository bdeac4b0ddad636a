//! In an experiment, a law is an agent with nothing to learn.

use odegym_envs::evaluation::Work;
use odegym_envs::input::InputError;
use odegym_envs::task::Task;

use crate::agent::{Agent, Knowledge, Monitor, TrainError, Trained};
use crate::policy::Law;

impl Agent for Law {
    fn settings(&self, task: &Task) -> Result<serde_json::Value, InputError> {
        self.interface()
            .check(task.equations("law")?)
            .map_err(|cause| InputError::new(format!("cannot use the law: {cause}")))?;
        Ok(serde_json::json!({ "law": self.formulas() }))
    }

    fn knowledge(&self) -> Knowledge {
        Knowledge::default()
    }

    fn train(&self, _: &Task, _: u64, _: &mut dyn Monitor) -> Result<Trained, TrainError> {
        Ok(Trained { policy: Box::new(self.clone()), work: Work::default() })
    }
}
