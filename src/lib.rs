//! odegym compares model-free PPO with policies trained on a model's own adjoint gradients, on control problems that are
//! written as differential equations.
//!
//! ```
//! use odegym::agents::policy::Law;
//! use odegym::experiments::judge;
//! use odegym::{Problem, Task};
//!
//! let problem = std::sync::Arc::new(Problem::load("van-der-pol")?);
//! let law = Law::from_texts(&problem, "my law", &["0.35 - 0.65 * tanh(2 * x1)"])?;
//! let score = judge::evaluation(&Task::Problem(problem), 1, None).score(&law)?;
//! assert!(!score.feasible);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod check;
pub mod cli;

pub use odegym_agents::{self as agents, Agent, Policy, Task};
pub use odegym_envs::{self as envs, BatchEnv, Env, Problem};
pub use odegym_experiments::{self as experiments, Experiment};
