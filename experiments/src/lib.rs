//! Experiments: which runs to make, the folders that hold them, and reports on those folders.
//!
//! Load an [`Experiment`], complete it with [`runner::run`], read the folder with [`report::Results::read`], and write
//! its tables and figures with [`report::write`].
//!
//! Each group of modules below imports only from the groups before it.

pub mod statistics;
pub mod store;

pub mod judge;
pub mod outputs;
pub mod paired;

pub mod identity;

pub mod distill;
pub mod run;
pub mod stability;

pub mod references;

pub mod studies;

pub mod experiment;

pub mod report;
pub mod runner;

pub mod slurm;
pub mod tune;

pub mod status;

pub use experiment::Experiment;
pub use store::{Error, RUNS_FOLDER};
