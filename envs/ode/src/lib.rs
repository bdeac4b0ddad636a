//! Explicit Runge–Kutta solvers and an implicit one, for many members with their own step sizes, and their adjoints.
//!
//! A solve carries *rows*: first the states, then integrals that no rate depends on, such as a cost.

mod adjoint;
mod differences;
mod events;
mod explicit;
mod failure;
mod implicit;
mod scheme;
mod solver;
mod stepping;
mod system;
mod tableau;

pub use adjoint::{Adjoint, AdjointMethod, Path};
pub use differences::finite_differences;
pub use events::{SWITCH_RESOLUTION, Switch, Watched};
pub use failure::{Cause, SolveError};
pub use scheme::{Method, Scheme};
pub use solver::{HeldSolver, Solver};
pub use stepping::{Bundle, MAX_STEPS, Step};
pub use system::{Differentiable, Equations, System};
pub use tableau::MAX_STAGES;
