//! One member's rates and their Jacobian: exact from expressions, or by differences of any [`System`].

use odegym_symbolic::batch::{of_member, set_member};
use odegym_symbolic::expr::{Expr, pull_back};
use odegym_symbolic::kernel::Kernel;

use crate::differences::finite_differences;
use crate::events::Switch;
use crate::scheme::Scheme;
use crate::stepping::Bundle;
use crate::system::{Equations, System};

/// The equations of one member at a time.
pub(crate) trait Rates {
    /// Turns to a member.
    fn select(&mut self, member: usize);

    /// Writes the rate of every row.
    fn rates(&mut self, time: f64, states: &[f64], rates: &mut [f64]);

    /// Writes the derivatives of the rates, with a column of rows for each state.
    fn jacobian(&mut self, time: f64, states: &[f64], columns: &mut [f64]);

    /// Writes the watched rows.
    fn watch(&mut self, _time: f64, _states: &[f64], _values: &mut [f64]) {}

    /// Sees each change of modes.
    fn switched(&mut self, _switch: &Switch) {}

    /// A limit on the step that begins at `time`, besides the scheme's.
    fn longest_step(&self, _time: f64) -> f64 {
        f64::INFINITY
    }
}

/// Rates that are expressions.
#[derive(Clone)]
pub(crate) struct Compiled {
    rates: Kernel,
    watched: Kernel,
    /// One pull-back, run with a member for each row. Compiling each row's gradient could cost `rows` times as much.
    pull_back: Kernel,
    identity: Vec<f64>,
    rows: usize,
    held: Vec<f64>,
    /// The time, the states and the held inputs, repeated for each row.
    repeated: Vec<f64>,
    pub evaluations: u64,
}

impl Compiled {
    pub fn new(equations @ &Equations { time, states, held, rates, watched }: &Equations) -> Self {
        let (time, rows) = (std::slice::from_ref(time), rates.len());
        let cotangents = Expr::symbols("cotangent", rows);
        let pulled = pull_back(rates, &cotangents, states);
        Self {
            rates: equations.compile(rates),
            watched: equations.compile(watched),
            pull_back: Kernel::new(&[&[time, states, held].concat(), &cotangents], &[&pulled]),
            identity: (0..rows * rows).map(|index| f64::from(index % (rows + 1) == 0)).collect(),
            rows,
            held: vec![0.0; held.len()],
            repeated: vec![0.0; (1 + states.len() + held.len()) * rows],
            evaluations: 0,
        }
    }

    /// The rates with each member's inputs `held`.
    pub fn holding<'a>(&'a mut self, held: &'a [f64], batch: usize) -> impl Rates {
        Holding { compiled: self, held, batch }
    }
}

struct Holding<'a> {
    compiled: &'a mut Compiled,
    held: &'a [f64],
    batch: usize,
}

impl Rates for Holding<'_> {
    fn select(&mut self, member: usize) {
        set_member(&mut self.compiled.held, 0, 1, of_member(self.held, member, self.batch));
    }

    fn rates(&mut self, time: f64, states: &[f64], rates: &mut [f64]) {
        self.compiled.rates.run(1, [&[time], states, &self.compiled.held], [rates]);
        self.compiled.evaluations += 1;
    }

    fn watch(&mut self, time: f64, states: &[f64], values: &mut [f64]) {
        self.compiled.watched.run(1, [&[time], states, &self.compiled.held], [values]);
    }

    fn jacobian(&mut self, time: f64, states: &[f64], columns: &mut [f64]) {
        let Compiled { pull_back, identity, rows, held, repeated, evaluations, .. } = self.compiled;
        for (row, &value) in repeated.chunks_exact_mut(*rows).zip([&time].into_iter().chain(states).chain(&*held)) {
            row.fill(value);
        }
        pull_back.run(*rows, [repeated, identity], [columns]);
        *evaluations += states.len() as u64;
    }
}

/// A point for every member, for a system that can only evaluate all of them. One member moves while the rest wait.
#[derive(Clone, Default)]
pub(super) struct Points {
    pub member: usize,
    pub time: Vec<f64>,
    pub states: Vec<f64>,
    pub rates: Vec<f64>,
}

impl Points {
    pub fn resize(&mut self, states: usize, rows: usize, batch: usize) {
        self.time.resize(batch, 0.0);
        self.states.resize(states * batch, 0.0);
        self.rates.resize(rows * batch, 0.0);
    }

    pub fn place(&mut self, time: f64, states: &[f64]) {
        self.time[self.member] = time;
        set_member(&mut self.states, self.member, self.time.len(), states.iter().copied());
    }

    /// Evaluates the system in slot zero, and returns the moving member's rates.
    pub fn evaluate(&mut self, system: &mut dyn System) -> impl Iterator<Item = f64> {
        system.rates(0, &self.time, &self.states, &mut self.rates);
        of_member(&self.rates, self.member, self.time.len())
    }
}

/// Rates that can only be evaluated.
#[derive(Clone)]
pub(crate) struct Differenced {
    small: Vec<f64>,
    points: Points,
    unmoved: Vec<f64>,
    pub evaluations: u64,
}

impl Differenced {
    pub fn new(scheme: &Scheme) -> Self {
        Self {
            small: scheme.small_states(),
            points: Points::default(),
            unmoved: vec![0.0; scheme.rows()],
            evaluations: 0,
        }
    }

    /// The rates of `system`, whose members are at `bundle` at these `times`.
    pub fn of<'a>(&'a mut self, system: &'a mut dyn System, bundle: &Bundle, times: &[f64]) -> impl Rates + use<'a> {
        let (states, batch) = (self.small.len(), bundle.batch_size());
        self.points.resize(states, self.unmoved.len(), batch);
        self.points.time.copy_from_slice(times);
        self.points.states.copy_from_slice(&bundle.values[..states * batch]);
        (self, system)
    }
}

impl Rates for (&mut Differenced, &mut dyn System) {
    fn select(&mut self, member: usize) {
        self.0.points.member = member;
    }

    fn rates(&mut self, time: f64, states: &[f64], rates: &mut [f64]) {
        self.0.points.place(time, states);
        set_member(rates, 0, 1, self.0.points.evaluate(self.1));
        self.0.evaluations += 1;
    }

    fn watch(&mut self, time: f64, states: &[f64], values: &mut [f64]) {
        let points = &mut self.0.points;
        points.place(time, states);
        let mut all = vec![0.0; values.len() * points.time.len()];
        self.1.watch(&points.time, &points.states, &mut all);
        set_member(values, 0, 1, of_member(&all, points.member, points.time.len()));
    }

    fn switched(&mut self, switch: &Switch) {
        self.1.switched(switch);
    }

    fn jacobian(&mut self, time: f64, states: &[f64], columns: &mut [f64]) {
        let Differenced { small, points, unmoved, evaluations } = self.0;
        let mut rates_at = |states: &[f64], rates: &mut [f64]| {
            points.place(time, states);
            set_member(rates, 0, 1, points.evaluate(self.1));
        };
        rates_at(states, unmoved);
        // Moving away from zero keeps a root or a logarithm defined.
        let step = |row: usize, state: f64| (f64::EPSILON.sqrt() * state.abs().max(small[row])).copysign(state + 0.0);
        finite_differences(states, unmoved, step, rates_at, columns);
        *evaluations += 1 + states.len() as u64;
    }
}
