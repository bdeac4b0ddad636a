//! The implicit solver and its adjoint, against closed forms, published values and the explicit solver.

use std::ops::Range;

use odegym_ode::{
    Adjoint, AdjointMethod, Bundle, Cause, Differentiable, Equations, HeldSolver, Method, Path, Scheme, SolveError,
    Solver, Step, System,
};
use odegym_symbolic::expr::{Expr, pull_back};
use odegym_symbolic::kernel::Kernel;

use crate::common::bundle;

/// Rates of time, states and each member's parameters, for either solver.
#[derive(Clone)]
struct Model {
    scheme: Scheme,
    symbols: [Vec<Expr>; 3],
    rates: Vec<Expr>,
}

impl Model {
    fn new(states: usize, parameters: usize, rates: impl Fn(&Expr, &[Expr], &[Expr]) -> Vec<Expr>) -> Self {
        let symbols = [1, states, parameters].map(|count| Expr::symbols("symbol", count));
        let rates = rates(&symbols[0][0], &symbols[1], &symbols[2]);
        let scheme = Scheme::new(Method::Implicit, 1e-6, vec![1.0; rates.len()], states, 2.0);
        Self { scheme, symbols, rates }
    }

    fn tolerances(mut self, relative: f64, absolute: f64) -> Self {
        self.scheme.relative = relative;
        self.scheme.absolute.fill(absolute);
        self
    }

    fn start(&self, states: &[f64]) -> Bundle {
        bundle(&self.scheme, states, 0.1)
    }

    fn held_solver(&self) -> HeldSolver {
        let [time, states, held] = &self.symbols;
        HeldSolver::new(
            self.scheme.clone(),
            &Equations { time: &time[0], states, held, rates: &self.rates, watched: &[] },
            true,
        )
    }

    fn system<Watcher>(&self, parameters: &[f64], watcher: Watcher) -> Compiled<Watcher> {
        let ([time, states, held], cotangents) = (&self.symbols, Expr::symbols("cotangent", self.rates.len()));
        let [of_states, of_held] = [states, held].map(|symbols| pull_back(&self.rates, &cotangents, symbols));
        Compiled {
            forward: Kernel::new(&[time, states, held], &[&self.rates]),
            backward: Kernel::new(&[time, states, held, &cotangents], &[&of_states, &of_held]),
            parameters: parameters.to_vec(),
            gradient: vec![0.0; parameters.len()],
            point: Default::default(),
            calls: 0,
            watcher,
        }
    }

    /// The final rows and the evaluations, from the held solver and from the general one.
    fn both(
        &self,
        states: &[f64],
        parameters: &[f64],
        span: Range<f64>,
        mut watcher: impl FnMut(&Step),
    ) -> [Result<(Vec<f64>, u64), SolveError>; 2] {
        let (mut held, mut general) = (self.held_solver(), Solver::new(self.scheme.clone()));
        let (mut first, mut second) = (self.start(states), self.start(states));
        let by_held = held.advance(parameters, &mut first, span.clone(), &mut watcher);
        let mut system = self.system(parameters, watcher);
        let by_general = general.advance(&mut system, &mut second, span);
        assert!(self.scheme.method != Method::Implicit || general.evaluations() == system.calls);
        [by_held.map(|()| (first.values, held.evaluations())), by_general.map(|()| (second.values, system.calls))]
    }

    fn solve(&self, states: &[f64], parameters: &[f64], span: Range<f64>) -> [(Vec<f64>, u64); 2] {
        self.both(states, parameters, span, |_| ()).map(Result::unwrap)
    }

    /// The sum of the final rows, and its gradient by the start and then by each interval's parameters.
    fn gradient(&self, states: &[f64], parameters: &[Vec<f64>]) -> (f64, Vec<f64>) {
        let (mut bundle, mut path, mut solver) =
            (self.start(states), Path::default(), Solver::new(self.scheme.clone()));
        let after = |intervals: usize| self.scheme.horizon * intervals as f64 / parameters.len() as f64;
        path.restart(self.scheme.states, bundle.batch_size());
        for (index, held) in parameters.iter().enumerate() {
            let mut system = self.system(held, |step: &Step| path.push(step));
            solver.advance(&mut system, &mut bundle, after(index)..after(index + 1)).unwrap();
        }
        let mut adjoint = Adjoint::new(AdjointMethod::Discrete, &self.scheme, &vec![1.0; self.scheme.states]);
        let (mut costate, mut gradient) = (vec![1.0; bundle.values.len()], Vec::new());
        for (index, held) in parameters.iter().enumerate().rev() {
            let mut system = self.system(held, |_: &Step| ());
            adjoint.backward(&mut solver, &mut system, &mut path, &mut costate, after(index)).unwrap();
            gradient = [system.gradient, gradient].concat();
        }
        (bundle.values.iter().sum(), [&costate[..states.len()], &gradient].concat())
    }
}

struct Compiled<Watcher> {
    forward: Kernel,
    backward: Kernel,
    parameters: Vec<f64>,
    gradient: Vec<f64>,
    point: [[Vec<f64>; 2]; 7],
    calls: u64,
    watcher: Watcher,
}

impl<Watcher: FnMut(&Step)> System for Compiled<Watcher> {
    fn rates(&mut self, slot: usize, time: &[f64], states: &[f64], rates: &mut [f64]) {
        self.forward.run(time.len(), [time, states, &self.parameters], [rates]);
        self.point[slot] = [time.to_vec(), states.to_vec()];
        self.calls += 1;
    }

    fn accepted(&mut self, step: &Step) {
        (self.watcher)(step);
    }
}

impl<Watcher: FnMut(&Step)> Differentiable for Compiled<Watcher> {
    fn pull_back(&mut self, slot: usize, of_rates: &[f64], of_states: &mut [f64], accumulate: bool) {
        let ([time, states], mut fractions) = (&self.point[slot], self.gradient.clone());
        self.backward.run(time.len(), [time, states, &self.parameters, of_rates], [of_states, &mut fractions]);
        if accumulate {
            self.gradient.iter_mut().zip(fractions).for_each(|(total, fraction)| *total += fraction);
        }
    }
}

#[track_caller]
fn assert_close(values: &[f64], expected: &[f64], relative: f64) {
    let close = values.iter().zip(expected).all(|(value, exact)| (value - exact).abs() <= relative * exact.abs());
    assert!(close, "{values:?} is not {expected:?}");
}

/// x' = -k (x - sin t) + cos t, with the integral of x. From 1, x = sin t + exp(-k t).
fn prothero_robinson() -> Model {
    Model::new(1, 1, |t, x, k| vec![&k[0] * (t.sin() - &x[0]) + t.cos(), x[0].clone()])
}

fn robertson() -> Model {
    Model::new(3, 1, |_, y, k| {
        let (slow, fast) = (&k[0] * &y[0] - 1e4 * &y[1] * &y[2], 3e7 * &y[1] * &y[1]);
        vec![-&slow, &slow - &fast, fast]
    })
}

fn van_der_pol() -> Model {
    Model::new(2, 1, |_, x, mu| vec![x[1].clone(), &mu[0] * (1.0 - &x[0] * &x[0]) * &x[1] - &x[0], &x[0] * &x[0]])
}

#[test]
fn error_follows_the_tolerance_and_work_does_not_grow_with_stiffness() {
    for (tolerance, most) in [(1e-6, 300), (1e-10, 900)] {
        for stiffness in [1e3, 1e6, 1e9] {
            let model = prothero_robinson().tolerances(tolerance, tolerance);
            for (rows, work) in model.solve(&[1.0], &[stiffness], 0.0..2.0) {
                assert_close(&rows, &[2.0_f64.sin(), 1.0 - 2.0_f64.cos() + 1.0 / stiffness], 10.0 * tolerance);
                assert!(work < most, "{work} evaluations at stiffness {stiffness}");
            }
        }
    }
}

#[test]
fn a_heat_equation_decays_mode_by_mode() {
    const CELLS: usize = 100;
    let model = Model::new(CELLS, 1, |_, x, k| {
        let at = |cell: usize| x.get(cell).cloned().unwrap_or(0.0.into());
        (0..CELLS).map(|cell| &k[0] * (at(cell.wrapping_sub(1)) - 2.0 * at(cell) + at(cell + 1))).collect()
    });
    let exact = |time: f64| -> Vec<f64> {
        let mode = |cell: usize, waves: f64| {
            let angle = waves * std::f64::consts::PI / (CELLS + 1) as f64;
            (angle * cell as f64).sin() * (-2e3 * (1.0 - angle.cos()) * time).exp()
        };
        (1..=CELLS).map(|cell| mode(cell, 1.0) + 0.1 * mode(cell, 90.0)).collect()
    };
    for (rows, _) in model.solve(&exact(0.0), &[1e3], 0.0..1.0) {
        assert_close(&rows, &exact(1.0), 1e-5);
    }
}

#[test]
fn a_coupling_far_larger_than_the_diagonal_is_solved() {
    let model = Model::new(2, 1, |_, x, k| vec![-&x[0], &k[0] * (&x[0] - &x[1])]).tolerances(1e-8, 1e-8);
    for (rows, work) in model.solve(&[1.0, 0.0], &[1e10], 0.0..2.0) {
        assert_close(&rows, &[(-2.0_f64).exp(); 2], 1e-6);
        assert!(work < 1500, "{work}");
    }
}

/// The reference is from `rober.f` in the University of Bari's Test Set for IVP Solvers.
#[test]
fn robertson_reaches_its_published_value_from_exact_zeros() {
    for (relative, absolute) in [(1e-6, 1e-20), (1e-6, 1e-86), (1e-10, 1e-90)] {
        let mut model = robertson().tolerances(relative, absolute);
        model.scheme.horizon = 1e11;
        for (rows, _) in model.solve(&[1.0, 0.0, 0.0], &[0.04], 0.0..1e11) {
            assert_close(&rows, &[0.2083340149701255e-7, 0.8333360770334713e-13, 0.999999979166505], 100.0 * relative);
        }
    }
}

#[test]
fn positive_states_keep_their_relative_accuracy() {
    let check = |model: Model, start: f64, span: Range<f64>, expected: f64| {
        for (relative, absolute) in [(1e-6, 1e-86), (1e-10, 1e-90)] {
            for (rows, _) in model.clone().tolerances(relative, absolute).solve(&[start], &[], span.clone()) {
                assert_close(&rows, &[expected], 1e4 * relative);
            }
        }
    };
    check(Model::new(1, 0, |_, x, _| vec![-50.0 * &x[0]]), 1.0, 0.0..2.0, (-100.0_f64).exp());
    check(Model::new(1, 0, |_, x, _| vec![1.0 - 1e6 * &x[0]]), 0.0, 1.0..2.0, 1e-6);
    check(Model::new(1, 0, |_, _, _| vec![0.0.into()]), 0.0, 0.0..2.0, 0.0);
    // A source that jumps, one that ramps inside the span, and one that ramps from its start.
    check(Model::new(1, 0, |t, _, _| vec![1.0 - t.less(0.7)]), 0.0, 0.0..2.0, 1.3);
    check(Model::new(1, 0, |t, _, _| vec![(t - 1.0).max(0.0)]), 0.0, 0.0..2.0, 0.5);
    check(Model::new(1, 0, |t, _, _| vec![t - 1.0]), 0.0, 1.0..2.0, 0.5);
}

#[test]
fn a_late_dose_passes_down_a_chain_of_empty_compartments() {
    let model = Model::new(3, 0, |t, x, _| vec![1.0 - t.less(1.0), x[0].clone(), &x[1] * &x[1]]);
    for (rows, _) in model.tolerances(1e-6, 1e-86).solve(&[0.0; 3], &[], 0.0..2.0) {
        assert_close(&rows, &[1.0, 0.5, 0.05], 1e-5);
    }
}

#[test]
fn a_state_moves_off_when_its_stiffness_vanishes() {
    // One is held at 1 until a valve shuts at t = 1. The other is pressed against a wall at 1, and then pulled away.
    let valve = Model::new(1, 1, |t, x, k| vec![1.0 + &k[0] * t.less(1.0) * (1.0 - &x[0])]);
    let wall = Model::new(1, 1, |t, x, k| vec![1.0 - t - &k[0] * (&x[0] - 1.0).max(0.0)]);
    for (mut model, expected) in [(valve, 2.0), (wall, 0.5)] {
        for (stiffness, longest) in [(1e7, f64::INFINITY), (1e9, f64::INFINITY), (1e9, 0.02)] {
            model.scheme.longest_step = longest;
            for (rows, work) in model.solve(&[1.0], &[stiffness], 0.0..2.0) {
                assert_close(&rows, &[expected], 1e-5);
                assert!(work < 20_000, "{work}");
            }
        }
    }
}

#[test]
fn a_tank_fills_although_its_jacobian_starts_out_enormous() {
    // x' = 1 - √x reaches 1/4 at t = 2 ln 2 - 1.
    let model = Model::new(1, 0, |_, x, _| vec![1.0 - x[0].sqrt()]);
    for (start, absolute) in [(0.0, 1e-8), (1e-30, 1e-8), (0.0, 1e-86)] {
        for (rows, _) in model.clone().tolerances(1e-8, absolute).solve(&[start], &[], 0.0..4.0_f64.ln() - 1.0) {
            assert_close(&rows, &[0.25], 1e-6);
        }
    }
}

#[test]
fn it_agrees_with_the_explicit_solver_where_nothing_is_stiff() {
    let mut model = van_der_pol().tolerances(1e-10, 1e-10);
    let implicit = model.solve(&[2.0, 0.0], &[1.0], 0.0..5.0);
    model.scheme.method = Method::Adaptive;
    for ((implicit, _), (explicit, _)) in implicit.iter().zip(model.solve(&[2.0, 0.0], &[1.0], 0.0..5.0)) {
        assert_close(implicit, &explicit, 1e-8);
    }
}

#[test]
fn the_library_on_its_own_agrees_with_the_explicit_solver() {
    use diffsol::{NalgebraMat, OdeBuilder, OdeSolverMethod};
    let problem = OdeBuilder::<NalgebraMat<f64>>::new()
        .rtol(1e-11)
        .atol([1e-11])
        .rhs(|x, _, _, rates| (rates[0], rates[1]) = (x[1], (1.0 - x[0] * x[0]) * x[1] - x[0]))
        .init(|_, _, x| (x[0], x[1]) = (2.0, 0.0), 2)
        .build()
        .unwrap();
    let mut theirs = problem.tsit45().unwrap();
    while theirs.state().t < 5.0 {
        theirs.step().unwrap();
    }
    let (end, mut model) = (theirs.interpolate(5.0).unwrap(), van_der_pol().tolerances(1e-11, 1e-11));
    model.scheme.method = Method::Adaptive;
    for (rows, _) in model.solve(&[2.0, 0.0], &[1.0], 0.0..5.0) {
        assert_close(&rows, &[end[0], end[1]], 1e-9);
    }
}

#[test]
fn a_member_depends_neither_on_its_neighbours_nor_on_earlier_solves() {
    fn shareable(_: &(impl Clone + Send)) {}
    let (model, starts, gains) = (van_der_pol(), [2.0, 1.0, -0.5, 0.0, 0.3, 1.0], [1e3, 1.0, 30.0]);
    let (together, gradient) = (model.solve(&starts, &gains, 0.0..2.0), model.gradient(&starts, &[gains.to_vec()]).1);
    let mut used = model.held_solver();
    for member in 0..3 {
        let own = |rows: &[f64]| -> Vec<f64> { rows[member..].iter().step_by(3).copied().collect() };
        for (alone, all) in model.solve(&own(&starts), &own(&gains), 0.0..2.0).iter().zip(&together) {
            assert_eq!(alone.0, own(&all.0));
        }
        assert_eq!(model.gradient(&own(&starts), &[own(&gains)]).1, own(&gradient));
        let mut bundle = model.start(&own(&starts));
        used.advance(&own(&gains), &mut bundle, 0.0..2.0, |_| ()).unwrap();
        assert_eq!(bundle.values, own(&together[0].0));
    }
    shareable(&(
        used,
        Solver::new(model.scheme.clone()),
        Adjoint::new(AdjointMethod::Discrete, &model.scheme, &[1.0; 2]),
    ));
}

#[test]
fn steps_tile_the_span_and_interpolate_within_the_tolerance() {
    let (mut model, stiffness) = (prothero_robinson().tolerances(1e-8, 1e-8), [1e9, 1.0, 1e4]);
    for longest in [f64::INFINITY, 0.01] {
        model.scheme.longest_step = longest;
        let (mut covered, mut inside) = ([0.0; 3], [0.0; 3]);
        let outcomes = model.both(&[1.0; 3], &stiffness, 0.0..2.0, |step| {
            for member in (0..3).filter(|&member| step.size[member] > 0.0) {
                assert!(step.size[member] <= 1.001 * longest);
                assert!(((covered[member] - step.time[member] + 1.0) % 2.0 - 1.0_f64).abs() < 1e-12);
                covered[member] += step.size[member];
                for fraction in [0.0, 0.23, 0.5, 1.0] {
                    step.interpolate(&[fraction; 3], &mut inside);
                    let time = step.time[member] + fraction * step.size[member];
                    assert!((inside[member] - time.sin() - (-stiffness[member] * time).exp()).abs() < 2e-7);
                }
            }
        });
        assert!(outcomes.iter().all(Result::is_ok));
        assert_close(&covered, &[4.0; 3], 1e-12);
    }
}

#[test]
fn failures_name_their_row_time_and_cause() {
    let check = |rate: fn(&Expr, &Expr) -> Expr, start: f64, cause: Cause, time: f64| {
        let model = Model::new(2, 0, |t, x, _| vec![-&x[0], rate(t, &x[1]), &x[1] * &x[1]]);
        for outcome in model.both(&[1.0, start], &[], 0.0..2.0, |_| ()) {
            let error = outcome.unwrap_err();
            assert!((error.row, error.cause) == (1, cause) && (error.time - time).abs() < 1e-3, "{error}");
        }
        let mut solver = model.held_solver();
        solver.advance(&[], &mut model.start(&[1.0, start]), 0.0..2.0, |_| ()).unwrap_err();
        assert!(solver.evaluations() < 50_000, "{}", solver.evaluations());
    };
    check(|_, x| x * x, 1.0, Cause::BlowUp, 1.0);
    check(|_, x| x.exp(), 0.0, Cause::BlowUp, 1.0);
    check(|_, x| 1.0 + x * x, 0.0, Cause::BlowUp, std::f64::consts::FRAC_PI_2);
    check(|_, x| x.log(), -1.0, Cause::NotFinite, 0.0);
    check(|_, x| x.clone(), f64::NAN, Cause::NotFinite, 0.0);
    check(|t, _| (0.5 - t).sqrt(), 1.0, Cause::NotFinite, 0.5);
    check(|_, x| 1e-3 + 1e-12 * (1.001 - x).sqrt(), 1.0, Cause::NotFinite, 1.0);
}

#[test]
fn the_step_limit_ends_a_hopeless_solve() {
    let mut model = Model::new(1, 0, |t, _, _| vec![1e6 * (1e6 * t).cos()]);
    model.scheme.horizon = 1e3;
    for outcome in model.both(&[0.0], &[], 0.0..1.0, |_| ()) {
        assert_eq!(outcome.unwrap_err().cause, Cause::StepLimit);
    }
}

#[test]
fn gradients_match_a_closed_form_at_any_stiffness() {
    // x' = k (u - x), with the integral of x. Both rows together end at u + 2 u + (x₀ - u) / k.
    for k in [50.0, 1e3, 1e6, 1e9] {
        let (_, gradient) =
            Model::new(1, 1, |_, x, u| vec![k * (&u[0] - &x[0]), x[0].clone()]).gradient(&[2.0], &[vec![0.5]]);
        assert!((gradient[0] - 1.0 / k).abs() < 1e-6);
        assert_close(&gradient[1..], &[3.0 - 1.0 / k], 1e-5);
    }
}

#[test]
fn gradients_match_central_differences_with_held_and_continuous_control() {
    // A fast exchange whose balance the control sets. Its fast mode is a difference of states, not one of them.
    let exchange = |k: f64, feedback: f64| {
        Model::new(2, 2, move |t, x, p| {
            let control = &p[0] + feedback * &p[1] * (&x[1] + t.sin()).tanh();
            let flow = k * (control.exp() * &x[0] - &x[1] * &x[1]);
            vec![&p[1] - &flow, flow - &x[1], &x[0] * &x[0] + 0.1 * &control * &control]
        })
    };
    let held = [1.0, 0.2, 0.3, 0.5, -0.4, 1.0, 0.8, 0.2, 0.0, 0.7];
    for k in [1.0, 1e2, 1e4, 1e7] {
        for (model, point) in [(exchange(k, 0.0), &held[..]), (exchange(k, 1.0), &held[..4])] {
            let at = |model: &Model, point: &[f64]| {
                model.gradient(&point[..2], &point[2..].chunks(2).map(<[f64]>::to_vec).collect::<Vec<_>>())
            };
            let tight = model.clone().tolerances(1e-11, 1e-11);
            let difference = |index: usize| {
                let [above, below] = [1e-3, -1e-3].map(|shift| {
                    let mut point = point.to_vec();
                    point[index] += shift;
                    at(&tight, &point).0
                });
                (above - below) / 2e-3
            };
            assert_close(&at(&model, point).1, &(0..point.len()).map(difference).collect::<Vec<_>>(), 1e-4);
        }
    }
}
