//! The crate's integration tests, in one binary so that they are linked once.

mod baselines;
mod common;
mod defaults;
mod gradients;
mod networks;
mod oracle;
mod resuming;
mod scores;
mod training;
