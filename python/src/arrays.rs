//! NumPy arrays, through the buffer protocol. Python has a row for each environment, where the crates have a column.

use ndarray::{Array2, ArrayView2};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyTuple};

use crate::wrong;

static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
static CONTIGUOUS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

/// A new array of `shape`.
pub fn array<'py>(py: Python<'py>, shape: &[usize], values: &[f64]) -> PyResult<Bound<'py, PyAny>> {
    let array = EMPTY.import(py, "numpy", "empty")?.call1((PyTuple::new(py, shape)?,))?;
    PyBuffer::get(&array)?.copy_from_slice(py, values)?;
    Ok(array)
}

/// A new array with a row for each of `columns`.
pub fn rows<'py>(py: Python<'py>, columns: ArrayView2<f64>) -> PyResult<Bound<'py, PyAny>> {
    let mut rows = Array2::zeros(columns.t().dim());
    // One long copy for each quantity is several times as fast as a short one for each environment.
    rows.columns_mut().into_iter().zip(columns.rows()).for_each(|(mut target, source)| target.assign(&source));
    array(py, rows.shape(), rows.as_slice().expect("a new array is stored row by row"))
}

/// Actions as columns. They are `batch` rows, or else one action alone. A single control needs no axis of its own.
pub fn actions(given: &Bound<'_, PyAny>, batch: Option<usize>, controls: usize) -> PyResult<Array2<f64>> {
    let py = given.py();
    // NumPy would make NaN of it.
    if given.is_none() {
        return Err(PyTypeError::new_err("expected an action, not None"));
    }
    let numbers = CONTIGUOUS.import(py, "numpy", "ascontiguousarray")?.call1((given, py.get_type::<PyFloat>()))?;
    let buffer = PyBuffer::<f64>::get(&numbers)?;
    let both = [batch.unwrap_or(1), controls];
    let expected = &both[usize::from(batch.is_none())..];
    if buffer.shape() != expected && !(controls == 1 && buffer.shape() == &both[..1]) {
        let [expected, found] = [expected, buffer.shape()].map(|shape| PyTuple::new(py, shape));
        return Err(wrong(format!("expected actions of shape {}, not {}", expected?, found?)));
    }
    Ok(Array2::from_shape_vec(both, buffer.to_vec(py)?).expect("the shape was checked").reversed_axes())
}
