//! A problem's rates with a controller inside them.

use odegym_ode::{Step, System};
use odegym_symbolic::expr::Expr;
use odegym_symbolic::kernel::Kernel;

use super::feedback::{Feedback, View};
use super::watch::Watch;
use crate::problem::Problem;

/// The problem as a controller meets it: measurements out, bounded controls in.
#[derive(Clone)]
pub(super) struct Plant {
    measure: Kernel,
    /// The states as their sensors give them, where that can differ from the truth.
    sense: Option<Kernel>,
    bounds: Vec<(f64, f64)>,
    state_rows: usize,
    measurement_rows: usize,
    measurements: Vec<f64>,
    sensed: Vec<f64>,
    clock: Vec<f64>,
}

impl Plant {
    pub fn new(problem: &Problem, augmented: &Problem) -> Self {
        let (time, states) = ([problem.time.clone()], augmented.state_symbols());
        let measurements: Vec<Expr> = augmented.measurements.values().cloned().collect();
        let sensed =
            problem.states.iter().map(|state| problem.uncertainty.sensed(&state.variable.name, &state.variable.symbol));
        Self {
            measure: Kernel::new(&[&time, &states], &[&measurements]),
            sense: (!problem.uncertainty.is_none())
                .then(|| Kernel::new(&[&time, &states], &[&sensed.collect::<Vec<_>>()])),
            bounds: problem.controls.iter().map(|control| (control.min, control.max)).collect(),
            state_rows: problem.states.len(),
            measurement_rows: measurements.len(),
            measurements: Vec::new(),
            sensed: Vec::new(),
            clock: Vec::new(),
        }
    }

    /// The same time for every member.
    pub fn clock(&mut self, time: f64, batch: usize) -> &[f64] {
        self.clock.clear();
        self.clock.resize(batch, time);
        &self.clock
    }

    pub fn measure_at(&mut self, time: f64, batch: usize, states: &[f64]) -> &[f64] {
        self.clock(time, batch);
        self.measurements.resize(self.measurement_rows * batch, 0.0);
        self.measure.run(batch, [&self.clock, states], [&mut self.measurements]);
        &self.measurements
    }

    pub fn consult_at(
        &mut self,
        feedback: &mut dyn Feedback,
        time: f64,
        batch: usize,
        states: &[f64],
        controls: &mut [f64],
    ) {
        self.clock(time, batch);
        let clock = std::mem::take(&mut self.clock);
        self.consult(feedback, &clock, states, controls);
        self.clock = clock;
    }

    fn consult(&mut self, feedback: &mut dyn Feedback, time: &[f64], all_states: &[f64], controls: &mut [f64]) {
        self.measurements.resize(self.measurement_rows * time.len(), 0.0);
        self.measure.run(time.len(), [time, all_states], [&mut self.measurements]);
        let mut states = &all_states[..self.state_rows * time.len()];
        if let Some(sense) = &self.sense {
            self.sensed.resize(states.len(), 0.0);
            sense.run(time.len(), [time, all_states], [&mut self.sensed]);
            states = &self.sensed;
        }
        feedback.act(&View { time, measurements: &self.measurements, states }, controls);
        self.clip(controls);
    }

    /// Brings controls within their bounds. NaN stays NaN.
    pub fn clip(&self, controls: &mut [f64]) {
        let batch = controls.len() / self.bounds.len();
        for (row, &(min, max)) in controls.chunks_exact_mut(batch).zip(&self.bounds) {
            row.iter_mut().for_each(|control| *control = control.clamp(min, max));
        }
    }
}

pub(super) struct ClosedLoop<'a> {
    pub plant: &'a mut Plant,
    /// (time, states, controls) to the rates, and to the watched rows.
    pub kernels: &'a [Kernel; 2],
    pub watches_controls: bool,
    pub feedback: &'a mut dyn Feedback,
    pub watch: &'a mut Watch,
    pub controls: &'a mut [f64],
    pub violation: &'a mut [f64],
}

impl System for ClosedLoop<'_> {
    fn rates(&mut self, _slot: usize, time: &[f64], states: &[f64], rates: &mut [f64]) {
        self.plant.consult(self.feedback, time, states, self.controls);
        self.kernels[0].run(time.len(), [time, states, self.controls], [rates]);
    }

    fn watch(&mut self, time: &[f64], states: &[f64], values: &mut [f64]) {
        if self.watches_controls {
            self.plant.consult(self.feedback, time, states, self.controls);
        }
        self.kernels[1].run(time.len(), [time, states, self.controls], [values]);
    }

    fn accepted(&mut self, step: &Step) {
        self.watch.search(step, self.violation, |time, states, controls| {
            self.plant.consult(self.feedback, time, states, controls)
        });
    }
}
