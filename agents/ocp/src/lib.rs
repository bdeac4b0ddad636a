//! Optimal control by direct Radau collocation and an interior-point solver: once as the [`Oracle`], or again at every
//! interval as [`Nmpc`].
//!
//! A `Model` holds the problem's equations on one element, with exact sparse derivatives. A `Program` lays them out
//! over a `Mesh`, and its solution is a `Plan`. The `Planner` searches from several guesses on a coarse mesh, and
//! `refine` divides the mesh until the evaluator confirms the result.

mod bisection;
mod flow;
mod interior_point;
mod jumps;
mod mesh;
mod model;
mod nmpc;
mod per_start;
mod plan;
mod planner;
mod program;
mod radau;
mod refine;
mod settings;
mod solution;
mod solve;
mod terms;
#[cfg(test)]
mod tests;

pub use nmpc::{Nmpc, NmpcPolicy};
pub use per_start::PerStart;
pub use settings::Oracle;
pub use solution::{NoOptimum, Solution};
