//! A Python callable as a policy, and as an agent whose training was done elsewhere.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use odegym::agents::{Knowledge, Monitor, TrainError, Trained, Work};
use odegym::envs::env::Space;
use odegym::envs::{Feedback, InputError, View};
use odegym::{Agent, Policy, Task};
use pyo3::prelude::*;

use crate::arrays::{actions, array, rows};
use crate::job::Job;
use crate::wrong;

/// Answers to one question may differ by this fraction of a control's range, as sums on a GPU do.
const REPEATABILITY: f64 = 1e-5;

/// The fields of `odegym.Policy`.
#[derive(FromPyObject)]
pub struct Callable {
    act: Py<PyAny>,
    batched: bool,
    timed: bool,
    held: bool,
    memory: bool,
    knows_model: bool,
    pub seconds: Option<f64>,
    env_steps: u64,
    model_evaluations: u64,
}

/// A callable at work on one task.
pub struct CallablePolicy {
    callable: Arc<Callable>,
    controls: Space,
    job: Arc<Job>,
}

impl CallablePolicy {
    pub fn new(callable: Arc<Callable>, task: &Task, job: &Arc<Job>) -> Self {
        Self { callable, controls: task.spaces().1, job: job.clone() }
    }

    /// The actions for columns of measurements. `actors` has one callable for each column, or one for them all.
    fn ask(
        &self,
        py: Python<'_>,
        actors: &[Py<PyAny>],
        time: &[f64],
        measured: ArrayView2<f64>,
    ) -> PyResult<Array2<f64>> {
        let (Callable { batched, timed, .. }, controls, batch) =
            (&*self.callable, self.controls.dimension(), time.len());
        if *batched {
            let (actor, observations) = (actors[0].bind(py), rows(py, measured)?);
            let answer = if *timed {
                actor.call1((observations, array(py, &[batch], time)?))
            } else {
                actor.call1((observations,))
            };
            return actions(&answer?, Some(batch), controls);
        }
        let mut answers = Array2::zeros((controls, batch));
        for (member, actor) in (0..batch).zip(actors.iter().cycle()) {
            self.job.check();
            let (actor, observation) =
                (actor.bind(py), array(py, &[measured.nrows()], &measured.column(member).to_vec())?);
            let answer = if *timed { actor.call1((observation, time[member])) } else { actor.call1((observation,)) };
            answers.column_mut(member).assign(&actions(&answer?, None, controls)?.column(0));
        }
        Ok(answers)
    }

    fn differ(&self, first: &Array2<f64>, second: &Array2<f64>) -> bool {
        let Space { low, high, .. } = &self.controls;
        let differs = |((row, _), gap): ((usize, _), &f64)| gap.abs() > REPEATABILITY * (high[row] - low[row]);
        (first - second).indexed_iter().any(differs)
    }
}

impl Policy for CallablePolicy {
    fn holds(&self) -> bool {
        self.callable.held
    }

    fn controller(&self) -> Box<dyn Feedback + '_> {
        Box::new(Controller { policy: self, actors: Vec::new(), first: None, calls: 0 })
    }
}

struct Exchange {
    time: Vec<f64>,
    measured: Array2<f64>,
    actions: Array2<f64>,
}

struct Controller<'a> {
    policy: &'a CallablePolicy,
    actors: Vec<Py<PyAny>>,
    first: Option<Exchange>,
    calls: u64,
}

impl Controller<'_> {
    fn answer(&mut self, py: Python<'_>, time: &[f64], measured: ArrayView2<f64>) -> PyResult<Array2<f64>> {
        let (policy, Callable { act, batched, memory, .. }) = (self.policy, &*self.policy.callable);
        while self.actors.len() < if *memory && !batched { time.len() } else { 1 } {
            self.actors.push(if *memory { act.call0(py)? } else { act.clone_ref(py) });
        }
        let actions = policy.ask(py, &self.actors, time, measured)?;
        self.calls += 1;
        // Episodes take turns, so hidden memory would leak between them. Asking again now and then finds it, and noise too.
        if !memory && self.calls.is_power_of_two() {
            let exchange = || Exchange { time: time.into(), measured: measured.to_owned(), actions: actions.clone() };
            let first = self.first.get_or_insert_with(exchange);
            if policy.differ(&first.actions, &policy.ask(py, &self.actors, &first.time, first.measured.view())?) {
                return Err(wrong(
                    "the callable gave different actions for the same observation. The evaluator allows no exploration \
                     noise; if the callable has a memory, see `odegym.Policy(..., memory=True)`",
                ));
            }
        }
        Ok(actions)
    }
}

impl Feedback for Controller<'_> {
    fn act(&mut self, view: &View, controls: &mut [f64]) {
        let (policy, batch) = (self.policy, view.time.len());
        let measured = ArrayView2::from_shape((view.measurements.len() / batch, batch), view.measurements);
        let actions = policy.job.call(|py| self.answer(py, view.time, measured.expect("there are whole rows")));
        ArrayViewMut2::from_shape(actions.dim(), controls).expect("the shape was checked").assign(&actions);
    }
}

/// An agent that hands over one callable for each seed.
pub struct Pretrained {
    pub callables: Vec<Arc<Callable>>,
    pub job: Arc<Job>,
}

impl Agent for Pretrained {
    fn settings(&self, _: &Task) -> Result<serde_json::Value, InputError> {
        if self.callables.iter().any(|callable| callable.held != self.callables[0].held) {
            return Err(InputError::new("one agent's policies must all have the same `held`"));
        }
        Ok(serde_json::json!({}))
    }

    fn knowledge(&self) -> Knowledge {
        Knowledge { model: self.callables.iter().any(|callable| callable.knows_model), state: false }
    }

    fn seconds_elsewhere(&self, seed: u64) -> Option<f64> {
        self.callables[seed as usize].seconds.or(Some(0.0))
    }

    fn train(&self, task: &Task, seed: u64, _: &mut dyn Monitor) -> Result<Trained, TrainError> {
        let callable = &self.callables[seed as usize];
        let work =
            Work { env_steps: callable.env_steps, model_evaluations: callable.model_evaluations, ..Work::default() };
        Ok(Trained { policy: Box::new(CallablePolicy::new(callable.clone(), task, &self.job)), work })
    }
}
