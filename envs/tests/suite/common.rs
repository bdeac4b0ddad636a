//! What several modules of tests need.

use std::sync::Arc;

use odegym_envs::problem::Problem;
use odegym_ode::{Bundle, Scheme};

/// The problem that `text` defines.
pub fn problem(text: &str) -> Arc<Problem> {
    Arc::new(Problem::parse("test", text).unwrap())
}

/// Lanes at `states`, with their integrals at zero.
pub fn bundle(scheme: &Scheme, states: &[f64], first_step: f64) -> Bundle {
    let mut bundle = Bundle::default();
    bundle.restart(scheme, states, first_step);
    bundle
}
