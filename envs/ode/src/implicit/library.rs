//! Our rates and our factorisation, in the forms that `diffsol` asks for.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use diffsol::{
    ConstantOp, LaError, LaLinearOp, Matrix as _, NalgebraContext, NalgebraMat, NalgebraVec, NonLinearOp,
    NonLinearOpJacobian, OdeEquations, OdeEquationsRef, OdeSolverOptions, OdeSolverProblem, Op, UnitCallable,
    Vector as _, VectorCommon,
};

use super::guard::Guard;
use super::lu::Lu;
use super::rates::Rates;
use crate::failure::{SolveError, first_fault};
use crate::scheme::Scheme;

pub(super) type Vector = NalgebraVec<f64>;
type Matrix = NalgebraMat<f64>;

pub(super) fn vector(values: Vec<f64>) -> Vector {
    Vector::from_vec(values, NalgebraContext::default())
}

pub(super) fn values(vector: &Vector) -> &[f64] {
    vector.inner().as_slice()
}

/// A member's equations, on a clock that starts at zero, where even the tiniest steps are not lost to rounding.
pub(super) struct Ode<'a> {
    pub rates: RefCell<&'a mut dyn Rates>,
    /// The latest rate that was not finite.
    pub fault: Cell<Option<SolveError>>,
    /// What the clock showed when the present step began.
    pub step_began: Cell<f64>,
    guard: RefCell<Guard>,
    span: Range<f64>,
    start: Vector,
    states: usize,
}

impl<'a> Ode<'a> {
    pub fn new(scheme: &Scheme, rates: &'a mut dyn Rates, span: Range<f64>, start: &[f64]) -> Self {
        Self {
            rates: RefCell::new(rates),
            fault: Cell::new(None),
            step_began: Cell::new(0.0),
            guard: RefCell::new(Guard::new(scheme)),
            span,
            start: vector(start.to_vec()),
            states: scheme.states,
        }
    }

    /// The time when the clock shows `elapsed`.
    pub fn time(&self, elapsed: f64) -> f64 {
        (self.span.start + elapsed).min(self.span.end)
    }

    pub fn into_problem(self, relative: f64, absolute: Vec<f64>, first_step: f64) -> OdeSolverProblem<Self> {
        let ode_options = OdeSolverOptions {
            // The caller limits the steps. A row that leaves zero may need a step to be cut by eighty decades.
            max_number_timesteps: usize::MAX,
            min_timestep: f64::MIN_POSITIVE,
            max_error_test_failures: 200,
            max_nonlinear_solver_failures: 200,
            // Every span starts with short steps, which must grow quickly.
            max_timestep_growth: Some(10.0),
            min_timestep_growth: Some(1.2),
            min_timestep_shrink: Some(0.1),
            ..OdeSolverOptions::default()
        };
        OdeSolverProblem {
            eqn: self,
            rtol: relative,
            atol: vector(absolute),
            t0: 0.0,
            h0: first_step,
            integrate_out: false,
            sens_rtol: None,
            sens_atol: None,
            out_rtol: None,
            out_atol: None,
            param_rtol: None,
            param_atol: None,
            adjoint_rtol: None,
            adjoint_atol: None,
            ic_options: Default::default(),
            ode_options,
        }
    }
}

impl Op for Ode<'_> {
    type T = f64;
    type V = Vector;
    type M = Matrix;
    type C = NalgebraContext;

    fn context(&self) -> &NalgebraContext {
        self.start.context()
    }

    fn nstates(&self) -> usize {
        self.start.len()
    }

    fn nout(&self) -> usize {
        self.start.len()
    }

    fn nparams(&self) -> usize {
        0
    }
}

impl NonLinearOp for Ode<'_> {
    fn call_inplace(&self, rows: &Vector, elapsed: f64, rates: &mut Vector) {
        let (time, states, rates) =
            (self.time(elapsed), &values(rows)[..self.states], rates.inner_mut().as_mut_slice());
        // Newton's iteration goes on after a NaN, and a controller must not be shown the result.
        if first_fault(states).is_some() {
            return rates.fill(f64::NAN);
        }
        let (source, step) = (&mut **self.rates.borrow_mut(), elapsed - self.step_began.get());
        source.rates(time, states, rates);
        if let Some((row, cause)) = first_fault(rates) {
            self.fault.set(Some(SolveError { row, member: 0, time, cause }));
        } else if !self.guard.borrow_mut().trusts(source, time, step, states, rates) {
            // This fails the iteration, so the library renews the Jacobian, and then shortens the step if it must.
            rates.fill(f64::NAN);
        }
    }
}

impl NonLinearOpJacobian for Ode<'_> {
    fn jacobian_inplace(&self, rows: &Vector, elapsed: f64, jacobian: &mut Matrix) {
        let (of_states, of_integrals) = jacobian.inner_mut().as_mut_slice().split_at_mut(self.states * rows.len());
        self.rates.borrow_mut().jacobian(self.time(elapsed), &values(rows)[..self.states], of_states);
        // The Jacobian only guides Newton's iteration, which may well converge without an entry that is undefined.
        of_states.iter_mut().for_each(|entry| *entry = if entry.is_finite() { *entry } else { 0.0 });
        of_integrals.fill(0.0);
        self.guard.borrow_mut().remember(of_states);
    }

    fn jac_mul_inplace(&self, rows: &Vector, elapsed: f64, direction: &Vector, product: &mut Vector) {
        self.jacobian(rows, elapsed).gemv(1.0, direction, 0.0, product);
    }
}

impl ConstantOp for Ode<'_> {
    fn call_inplace(&self, _elapsed: f64, rows: &mut Vector) {
        rows.copy_from(&self.start);
    }
}

impl<'a, 'rates> OdeEquationsRef<'a> for Ode<'rates> {
    type Rhs = &'a Self;
    type Init = &'a Self;
    type Mass = UnitCallable<Matrix>;
    type Root = UnitCallable<Matrix>;
    type Out = UnitCallable<Matrix>;
    type Reset = UnitCallable<Matrix>;
}

impl OdeEquations for Ode<'_> {
    fn rhs(&self) -> &Self {
        self
    }

    fn init(&self) -> &Self {
        self
    }

    fn mass(&self) -> Option<UnitCallable<Matrix>> {
        None
    }

    fn set_params(&mut self, _parameters: &Vector) {}

    fn get_params(&self, _parameters: &mut Vector) {}
}

/// Solves with the matrix of Newton's iteration.
#[derive(Default)]
pub(super) struct NewtonMatrix {
    matrix: Option<Matrix>,
    factors: Lu,
}

impl diffsol_la::LinearSolver<Matrix> for NewtonMatrix {
    fn set_sparsity<C: LaLinearOp<T = f64, V = Vector, M = Matrix, C = NalgebraContext>>(&mut self, _operator: &C) {}

    fn set_linearisation<C: LaLinearOp<T = f64, V = Vector, M = Matrix, C = NalgebraContext>>(&mut self, operator: &C) {
        let size = operator.nrows();
        let matrix = self.matrix.get_or_insert_with(|| Matrix::zeros(size, size, *operator.context()));
        operator.matrix_inplace(matrix);
        self.factors.factorise(size, matrix.inner_mut().as_mut_slice());
    }

    fn solve_in_place(&self, values: &mut Vector) -> Result<(), LaError> {
        self.factors.solve(values.inner_mut().as_mut_slice());
        Ok(())
    }

    fn solve_transpose_in_place(&self, _values: &mut Vector) -> Result<(), LaError> {
        Err(LaError::Other("only the library's own adjoints solve with the transpose".into()))
    }
}
