//! The adjoint agent: a neural feedback policy inside the ODE, trained on the model's own gradients.
//!
//! The method is that of Sandoval, Petsagkourakis and del Rio-Chanona (2022).
//!
//! `rounds` is the algorithm. It starts from `warm_start`, and lowers each round's [`Loss`] by `minimize`. The budget,
//! checkpoints and the choice of the best policy are in `training`.

mod closed_loop;
mod lbfgs;
mod loss;
mod minimize;
mod penalty;
mod rounds;
mod settings;
mod state;
mod training;
mod warm_start;

use odegym_envs::input::InputError;
use odegym_envs::task::Task;
use serde::Deserialize;

use crate::agent::{Agent, AgentKind, Description, Knowledge, Monitor, SearchSpace, TrainError, Trained};
use crate::training::{CHECKPOINT_BYTES_PER_WEIGHT, features};
use odegym_nn::Shape;
use odegym_symbolic::batch::BLOCK_SIZE;
use training::Training;

pub use loss::{Evaluation, Loss};
pub use penalty::{Coefficients, relaxed_log_barrier};
pub use settings::{AdjointAgent, Optimizer, Reference, Resolved, Schedule};

/// Its entry among the named agents.
pub const KIND: AgentKind = AgentKind {
    name: "adjoint",
    description: "A neural feedback policy trained on the model's adjoint gradients.",
    configure: |table| Ok(Box::new(AdjointAgent::read(table)?)),
    describe: AdjointAgent::describe,
    layers_key: Some("hidden"),
};

impl Agent for AdjointAgent {
    fn settings(&self, task: &Task) -> Result<serde_json::Value, InputError> {
        Ok(serde_json::json!(self.resolved(task.equations("adjoint")?)))
    }

    fn knowledge(&self) -> Knowledge {
        Knowledge { model: true, state: false }
    }

    fn keeps_budgets(&self) -> bool {
        true
    }

    fn describe(settings: &serde_json::Value) -> Description {
        let length = settings["rounds"].as_u64().zip(settings["iterations"].as_u64());
        Description {
            hidden_layers: Vec::deserialize(&settings["hidden"]).ok(),
            networks: None,
            budget: length.map(|(rounds, iterations)| format!("{rounds} × {iterations} gradients")),
            has_barrier: true,
            has_features: true,
            has_informed_critic: false,
        }
    }

    fn memory(&self, task: &Task) -> f64 {
        let Some(problem) = task.problem() else { return 0.0 };
        let (settings, inputs) = (self.resolved(problem), features::encoder(task).centres.len());
        let copies = settings.draws + if settings.optimizer == Optimizer::Lbfgs { 2 * lbfgs::MEMORY } else { 0 };
        let weights = Shape::new(inputs, &self.hidden, problem.controls.len()).weight_count() as f64;
        // Each thread sweeps one block of episodes at a time, and keeps a few steps of each interval.
        let taped =
            settings.batch.min(BLOCK_SIZE * rayon::current_num_threads()) * problem.steps * (problem.states.len() + 8);
        weights * (8.0 * copies as f64 + CHECKPOINT_BYTES_PER_WEIGHT) + 16.0 * taped as f64
    }

    fn search_space(&self, task: &Task) -> Option<SearchSpace> {
        let problem = task.problem()?;
        let (adamw, constrained) = (self.resolved(problem).optimizer == Optimizer::Adamw, problem.is_constrained());
        let settings = SearchSpace::table(&[
            (true, "rate = { min = 1e-3, max = 1e-1, log = true }"),
            (true, "hidden = [[8, 8], [16, 16], [32, 32]]"),
            (!adamw, "weight_decay = { min = 1e-8, max = 1e-4, log = true }"),
            // Decoupled decay is multiplied by the learning rate, so it must be far larger to have any effect.
            (adamw, "weight_decay = { min = 1e-4, max = 0.3, log = true }"),
            (problem.is_random(), "batch = [4, 8, 16]"),
            (!adamw && self.precondition == Reference::None, "warm_up = { min = 30, max = 300, log = true }"),
            (constrained, "alpha = { min = 3e-3, max = 0.3, log = true }"),
            (constrained, "delta = { min = 0.02, max = 0.5, log = true }"),
        ]);
        Some(SearchSpace { settings, budget_keys: &["iterations", "rounds"], least_budget: 1 })
    }

    fn train(&self, task: &Task, seed: u64, monitor: &mut dyn Monitor) -> Result<Trained, TrainError> {
        let problem = task.equations("adjoint")?;
        rounds::train(Training::new(&self.resolved(problem), problem, seed, monitor)?)
    }
}
