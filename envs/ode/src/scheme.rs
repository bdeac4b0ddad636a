//! A method with its tolerances, and the formulas of one of its steps, as expressions that the solvers compile.

use odegym_symbolic::expr::Expr;
use odegym_symbolic::kernel::Kernel;

use crate::events::{Events, Watched};
use crate::tableau::{EULER, RK4, TSITOURAS, Tableau};

/// A change of this fraction of a nominal scale, or of a tolerance, does not matter.
pub(super) const NEGLIGIBLE: f64 = 1e-6;

/// How to step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// [`Method::Explicit`], which hands the rest of a span to [`Method::Implicit`] where it meets stiffness.
    Adaptive,
    /// Tsitouras 5(4), with error control.
    Explicit,
    /// For stiff equations: `diffsol`'s backward differentiation formulas of orders 1 to 5, with error control.
    Implicit,
    /// The classical fourth-order method, in equal steps no longer than this.
    Rk4(f64),
    /// Explicit Euler, in equal steps no longer than this.
    Euler(f64),
}

impl Method {
    /// The step, if it is fixed.
    pub fn fixed_step(self) -> Option<f64> {
        match self {
            Self::Adaptive | Self::Explicit | Self::Implicit => None,
            Self::Rk4(step) | Self::Euler(step) => Some(step),
        }
    }
}

/// Everything about a solve except its equations.
#[derive(Clone, Debug)]
pub struct Scheme {
    /// How to step.
    pub method: Method,
    /// The local error allowed in a row, relative to its size.
    pub relative: f64,
    /// The local error allowed in each row when it is near zero. There is one entry for every row.
    pub absolute: Vec<f64>,
    /// The nominal scale of each row.
    pub nominal: Vec<f64>,
    /// How many of the rows are states.
    pub states: usize,
    /// The length of the whole solve, which sets the shortest step and each span's fraction of the step limit.
    pub horizon: f64,
    /// The longest step that a method with error control may try.
    pub longest_step: f64,
    /// What a method with error control watches along each step.
    pub watched: Watched,
}

/// The symbols of one step: its start, its size, the rows at its start, and every stage's slopes.
#[derive(Clone)]
pub(super) struct StepSymbols {
    pub time: [Expr; 1],
    pub size: [Expr; 1],
    pub start: Vec<Expr>,
    pub slopes: Vec<Expr>,
}

impl Scheme {
    /// A scheme that watches nothing, whose absolute tolerances are `relative` times the rows' `nominal` scales.
    pub fn new(method: Method, relative: f64, nominal: Vec<f64>, states: usize, horizon: f64) -> Self {
        let absolute = nominal.iter().map(|scale| relative * scale).collect();
        Self {
            method,
            relative,
            absolute,
            nominal,
            states,
            horizon,
            longest_step: f64::INFINITY,
            watched: Watched::default(),
        }
    }

    /// The local error allowed in a row that is exactly zero. No step could take it from there by relative error alone.
    pub(super) fn absolute_at_zero(&self, row: usize) -> f64 {
        self.absolute[row].max(NEGLIGIBLE * self.relative * self.nominal[row])
    }

    pub(super) fn events(&self) -> Option<Events> {
        Events::new(self.watched, self.states, self.horizon)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.absolute.len()
    }

    pub(super) fn tableau(&self) -> &'static Tableau {
        match self.method {
            Method::Adaptive | Method::Explicit => &TSITOURAS,
            Method::Rk4(_) => &RK4,
            Method::Euler(_) => &EULER,
            Method::Implicit => unreachable!("only explicit methods have a tableau"),
        }
    }

    /// The shortest step that rounding of the time leaves meaningful.
    pub(super) fn shortest_step(&self) -> f64 {
        f64::EPSILON * self.horizon
    }

    /// For each state, the size below which its tolerance is absolute.
    pub(super) fn small_states(&self) -> Vec<f64> {
        self.absolute[..self.states].iter().map(|absolute| absolute / self.relative).collect()
    }

    pub(super) fn symbols(&self) -> StepSymbols {
        StepSymbols {
            time: [Expr::symbol("t")],
            size: [Expr::symbol("h")],
            start: Expr::symbols("y", self.rows()),
            slopes: Expr::symbols("k", self.rows() * self.tableau().nodes.len()),
        }
    }

    /// The step's size times a weighted sum of one row's slopes.
    fn increment(&self, step: &StepSymbols, weights: impl IntoIterator<Item = impl Into<Expr>>, row: usize) -> Expr {
        let slopes = step.slopes.iter().skip(row).step_by(self.rows());
        &step.size[0] * slopes.zip(weights).map(|(slope, weight)| slope * weight).sum::<Expr>()
    }

    fn moved(&self, step: &StepSymbols, weights: &[f64], rows: usize) -> Vec<Expr> {
        (0..rows).map(|row| &step.start[row] + self.increment(step, weights.iter().copied(), row)).collect()
    }

    /// The time and the states at which a stage is evaluated.
    pub(super) fn stage(&self, step: &StepSymbols, stage: usize) -> (Expr, Vec<Expr>) {
        let tableau = self.tableau();
        (&step.time[0] + &step.size[0] * tableau.nodes[stage], self.moved(step, tableau.stages[stage], self.states))
    }

    /// The rows at the step's end; and, with error control, the error in tolerances and the factor for the next step.
    pub(super) fn result(&self, step: &StepSymbols) -> (Vec<Expr>, Vec<Expr>) {
        let tableau = self.tableau();
        let end = self.moved(step, tableau.weights, self.rows());
        if tableau.error.is_empty() {
            return (end, Vec::new());
        }
        let last_slopes = &step.slopes[step.slopes.len() - self.rows()..];
        let squares = (0..self.rows()).map(|row| {
            // What rounding of the time costs anyway lets a row pass a jump that is not watched. A pole would cost more.
            let rounding = 32.0 * self.shortest_step() * last_slopes[row].abs();
            let near_zero = step.start[row].choose(
                self.absolute[row] + Expr::from(NEGLIGIBLE * self.nominal[row]).min(&rounding),
                self.absolute_at_zero(row) + rounding,
            );
            let tolerance = near_zero + self.relative * step.start[row].abs().max(end[row].abs());
            (self.increment(step, tableau.error.iter().copied(), row) / tolerance).pow(2.0)
        });
        // A sum, not a mean: adding quiet rows must not loosen the control of the others.
        let squared_error: Expr = squares.sum();
        let growth = 0.9 * squared_error.pow(-0.5 / f64::from(tableau.order));
        (end, vec![squared_error, growth])
    }

    /// Compiles (fraction, size, start, slopes) to the states at that fraction of the step.
    pub(super) fn interpolant(&self) -> Kernel {
        let (step, fraction) = (self.symbols(), Expr::symbol("fraction"));
        let weight = |coefficients: &&[f64]| {
            coefficients.iter().rev().fold(0.0.into(), |sum: Expr, &next| (sum + next) * &fraction)
        };
        let weights: Vec<Expr> = self.tableau().dense.iter().map(weight).collect();
        let states: Vec<Expr> =
            (0..self.states).map(|row| &step.start[row] + self.increment(&step, &weights, row)).collect();
        Kernel::new(&[&[fraction], &step.size, &step.start[..self.states], &step.slopes], &[&states])
    }
}
