//! Environments. A single one is a batch of one, so that both are seeded and counted alike.

use std::path::PathBuf;
use std::sync::Arc;

use ndarray::Array2;
use odegym::envs::env::{EnvError, ProblemBatch};
use odegym::experiments::judge::MAX_EPISODES;
use odegym::{BatchEnv, Problem};
use pyo3::prelude::*;

use crate::arrays::{actions, array, rows};
use crate::commands::{overrides, text};
use crate::{failed, wrong};

pyo3::import_exception!(gymnasium.error, ResetNeeded);

/// Observations, rewards, whether the episodes have ended, and violations.
type Stepped<'py, Numbers> = (Bound<'py, PyAny>, Numbers, bool, Numbers);

/// Episodes of one problem, which begin and end together.
#[pyclass(module = "odegym._native")]
#[derive(Clone)]
pub struct Batch {
    problem: Arc<Problem>,
    batch: ProblemBatch,
    count: usize,
    /// The batch would go on to new episodes by itself, but Gymnasium's seeding decides those.
    under_way: bool,
}

#[pymethods]
impl Batch {
    #[new]
    fn new(py: Python<'_>, env: PathBuf, changes: Vec<String>, count: i64) -> PyResult<Self> {
        let count = usize::try_from(count).ok().filter(|count| (1..=MAX_EPISODES).contains(count));
        let count = count.ok_or_else(|| wrong(format!("`num_envs` must be from 1 to {MAX_EPISODES}")))?;
        py.detach(|| {
            let problem = overrides(&changes)?.problem(text(&env)?).map_err(wrong)?;
            Ok(Self { batch: ProblemBatch::new(problem.clone(), count), problem, count, under_way: false })
        })
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.clone()
    }

    /// The names of the measurements or of the controls, their lowest values and their highest.
    fn space(&self, of_actions: bool) -> (Vec<String>, Vec<f64>, Vec<f64>) {
        let space = if of_actions { self.batch.action_space() } else { self.batch.observation_space() };
        (space.names, space.low, space.high)
    }

    #[getter]
    fn steps(&self) -> usize {
        self.problem.steps
    }

    #[getter]
    fn interval(&self) -> f64 {
        self.problem.interval()
    }

    #[getter]
    fn model_evaluations(&self) -> u64 {
        self.batch.model_evaluations()
    }

    fn reset<'py>(&mut self, py: Python<'py>, seed: u64) -> PyResult<Bound<'py, PyAny>> {
        self.under_way = true;
        rows(py, py.detach(|| self.batch.reset(seed)).measured.view())
    }

    /// Raises what `step` would for these actions.
    fn check(&self, given: &Bound<'_, PyAny>) -> PyResult<()> {
        self.read(given, Some(self.count)).map(drop)
    }

    fn step<'py>(&mut self, given: &Bound<'py, PyAny>) -> PyResult<Stepped<'py, Bound<'py, PyAny>>> {
        let (py, actions) = (given.py(), self.read(given, Some(self.count))?);
        self.begin_step()?;
        let step = py.detach(|| self.batch.step(actions.view())).map_err(failed)?;
        self.under_way = !step.terminated[0];
        let [rewards, violations] = [&step.rewards, &step.violations].map(|values| array(py, &[self.count], values));
        Ok((rows(py, step.reached.measured.view())?, rewards?, step.terminated[0], violations?))
    }

    /// Steps a batch of one. That is over too soon for other threads to gain from the interpreter's lock.
    fn step_one<'py>(&mut self, given: &Bound<'py, PyAny>) -> PyResult<Stepped<'py, f64>> {
        let action = self.read(given, None)?;
        self.begin_step()?;
        let step = self.batch.step(action.view()).map_err(failed)?;
        self.under_way = !step.terminated[0];
        let measured = step.reached.measured.as_slice().expect("observations are stored row by row");
        Ok((array(given.py(), &[measured.len()], measured)?, step.rewards[0], step.terminated[0], step.violations[0]))
    }
}

impl Batch {
    /// NaN is refused before the step, which leaves the episodes as they were.
    fn read(&self, given: &Bound<'_, PyAny>, batch: Option<usize>) -> PyResult<Array2<f64>> {
        let controls = &self.problem.controls;
        let actions = actions(given, batch, controls.len())?;
        match actions.as_slice_memory_order().into_iter().flatten().position(|value| value.is_nan()) {
            None => Ok(actions),
            Some(index) => {
                let place = batch.map_or(String::new(), |_| format!(" in environment {}", index / controls.len()));
                Err(wrong(format!("the action for `{}` is NaN{place}", controls[index % controls.len()].variable.name)))
            }
        }
    }

    fn begin_step(&mut self) -> PyResult<()> {
        std::mem::take(&mut self.under_way)
            .then_some(())
            .ok_or_else(|| ResetNeeded::new_err(EnvError::NeedsReset.to_string()))
    }
}
