//! Optimal control by direct Radau collocation and an interior-point solver: once as the [`Oracle`], or again at every
//! interval as [`Nmpc`].
//!
//! A `Model` holds the problem's equations on one element, with exact sparse derivatives. A `Program` lays them out
//! over a `Mesh`, and its solution is a `Plan`. Begin with `refine.rs`, which solves from each `Guess` and divides the mesh
//! until the evaluator confirms the result.

mod bisection;
mod confirm;
mod domain;
mod evolution;
mod flow;
mod guess;
mod interior_point;
mod jumps;
mod mesh;
mod model;
mod nmpc;
mod per_start;
mod plan;
mod planner;
mod pontryagin;
mod program;
mod radau;
mod refine;
mod settings;
mod shooting;
mod solution;
mod solve;
mod target;
mod terms;
#[cfg(test)]
mod tests;
mod tracking;

pub use nmpc::{Nmpc, NmpcPolicy};
pub use per_start::PerStart;
pub use settings::Oracle;
pub use solution::{NoOptimum, Solution};
pub use tracking::Tracker;
