//! The module `odegym._native`. It converts arguments, results and errors, and computes nothing itself.
#![cfg(feature = "module")]

mod arrays;
mod callable;
mod commands;
mod env;
mod external;
mod job;

use std::ffi::OsString;
use std::fmt::Display;

use odegym::envs::problem::BUILT_IN;
use odegym::envs::simd::Instructions;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// The exception for wrong input.
fn wrong(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// The exception for a simulation or a training that could not go on.
fn failed(error: impl Display) -> PyErr {
    PyRuntimeError::new_err(error.to_string())
}

/// Runs the command line, and returns its exit code.
#[pyfunction]
fn command_line(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| odegym::cli::main(arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    Instructions::wanted().map_err(wrong)?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("PROBLEMS", BUILT_IN.iter().map(|(name, _)| *name).collect::<Vec<_>>())?;
    module.add_class::<env::Batch>()?;
    module.add_function(wrap_pyfunction!(command_line, module)?)?;
    module.add_function(wrap_pyfunction!(commands::train, module)?)?;
    module.add_function(wrap_pyfunction!(commands::run, module)?)?;
    module.add_function(wrap_pyfunction!(commands::evaluate, module)?)
}
