//! Control problems written as equations: their environments, their policies and the evaluator.
//!
//! A problem file becomes [`expr`]essions, which compile to [`kernel`]s, which the [`ode`] solvers step. Each module
//! uses only those above it:
//!
//! | Module | Holds |
//! |---|---|
//! | [`random`], [`statistics`], [`workers`] | Seeds, quantiles and moments, and threads |
//! | [`input`] | TOML files and overrides, with errors that point at their place |
//! | [`problem`] | Problems: their files, their uncertainty and their scales |
//! | [`hybrid`] | A problem's switches and narrow features, and the loop over an episode. The scales are found with it |
//! | [`simulator`] | Episodes of a problem under held or continuous control |
//! | [`mod@env`] | The step/reset interface |
//! | [`task`], [`policy`] | What an agent is given, and what it returns |
//! | [`evaluation`] | Scores, their ranking, and trajectories |
//!
//! # Batches
//!
//! Everything works on a batch of trajectories at once, laid out as [`odegym_symbolic::batch`] says. A member's result
//! never depends on the other members. Their number can move it within the solver's tolerance, where a controller that
//! acts at every instant meets stiffness.

pub mod env;
pub mod evaluation;
pub mod hybrid;
pub mod input;
pub mod policy;
pub mod problem;
pub mod random;
pub mod simulator;
pub mod statistics;
pub mod task;
pub mod workers;

pub use odegym_ode as ode;
pub use odegym_symbolic::{expr, kernel, simd};

pub use env::{BatchEnv, Env};
pub use input::InputError;
pub use problem::Problem;
pub use simulator::{Accuracy, Drive, Episodes, Feedback, SimulationError, Simulator, View};
