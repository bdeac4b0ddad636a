//! The tests of the whole program. They are one binary, so that they link once and all share the cores.

mod common;
mod folders;

mod catalogue;
mod checkpoints;
mod commands;
mod distill;
mod experiments;
mod export;
mod formats;
mod help;
mod interruptions;
mod manual;
mod mismatch;
mod own_problem;
mod reports;
mod results;
mod safety;
mod slurm;
mod stability;
mod tuning;
