//! The Runge–Kutta solvers, against closed forms.

use odegym_ode::{Bundle, Cause, Equations, HeldSolver, Method, Scheme, Solver, Step, System};
use odegym_symbolic::expr::Expr;

use crate::common::bundle;

fn scheme(method: Method, relative: f64) -> Scheme {
    Scheme { absolute: vec![relative * 1e-3; 2], ..Scheme::new(method, relative, vec![1.0; 2], 1, 2.0) }
}

/// x' = a x² cos t with the integral of x' / x. From 1, x = 1 / (1 - a sin t), and the integral is ln x.
fn solver_that_may_leap(scheme: &Scheme, interpolated: bool) -> HeldSolver {
    let (time, state, gain) = (Expr::symbol("t"), [Expr::symbol("x")], [Expr::symbol("a")]);
    let growth = &gain[0] * &state[0] * time.cos();
    HeldSolver::new(
        scheme.clone(),
        &Equations { time: &time, states: &state, held: &gain, rates: &[&growth * &state[0], growth], watched: &[] },
        interpolated,
    )
}

fn held_solver(scheme: &Scheme) -> HeldSolver {
    solver_that_may_leap(scheme, true)
}

struct ByHand(Vec<f64>);

impl System for ByHand {
    fn rates(&mut self, _: usize, time: &[f64], states: &[f64], rates: &mut [f64]) {
        for (member, gain) in self.0.iter().enumerate() {
            rates[time.len() + member] = gain * states[member] * time[member].cos();
            rates[member] = rates[time.len() + member] * states[member];
        }
    }
}

fn exact(gain: f64, time: f64) -> f64 {
    1.0 / (1.0 - gain * time.sin())
}

fn start(scheme: &Scheme, batch: usize) -> Bundle {
    bundle(scheme, &vec![1.0; batch], 2.0)
}

/// The errors at the end of one step, and at 0.4 of it.
fn local_errors(method: Method, size: f64) -> [f64; 2] {
    let scheme = scheme(method, 1e6);
    let (mut bundle, mut inside) = (start(&scheme, 1), [0.0]);
    bundle.values[0] = exact(0.5, 0.3);
    held_solver(&scheme)
        .advance(&[0.5], &mut bundle, 0.3..0.3 + size, |step: &Step| step.interpolate(&[0.4], &mut inside))
        .unwrap();
    [bundle.values[0] - exact(0.5, 0.3 + size), inside[0] - exact(0.5, 0.3 + 0.4 * size)]
}

#[test]
fn fixed_steps_and_their_interpolants_converge_at_their_order() {
    // The adaptive pair's leading error is too small to fit; a unit test checks its order conditions instead.
    for (method, size, orders) in [(Method::Euler(1.0), 1e-3, [1.0, 1.0]), (Method::Rk4(1.0), 0.02, [4.0, 3.0])] {
        let (coarse, fine) = (local_errors(method, size), local_errors(method, size / 2.0));
        for part in 0..2 {
            let order = (coarse[part] / fine[part]).log2() - 1.0;
            assert!((order - orders[part]).abs() < 0.1, "{method:?} has order {order} in part {part}");
        }
    }
}

#[test]
fn both_solvers_meet_the_tolerance_in_every_member() {
    let gains = vec![0.0, 0.5, 0.9, -3.0, 0.1];
    for relative in [1e-4, 1e-7, 1e-10] {
        let scheme = scheme(Method::Adaptive, relative);
        let (mut held, mut staged) = (start(&scheme, 5), start(&scheme, 5));
        held_solver(&scheme).advance(&gains, &mut held, 0.0..2.0, |_| ()).unwrap();
        Solver::new(scheme).advance(&mut ByHand(gains.clone()), &mut staged, 0.0..2.0).unwrap();
        for (member, &gain) in gains.iter().enumerate() {
            for values in [&held.values, &staged.values] {
                assert!((values[member] / exact(gain, 2.0) - 1.0).abs() < 20.0 * relative, "{gain} at {relative}");
                assert!((values[5 + member] - exact(gain, 2.0).ln()).abs() < 20.0 * relative);
            }
        }
    }
}

#[test]
fn a_member_takes_its_own_steps_whatever_its_neighbours_need() {
    let scheme = scheme(Method::Adaptive, 1e-8);
    let solve = |gains: &[f64]| {
        let (mut solver, mut bundle) = (held_solver(&scheme), start(&scheme, gains.len()));
        solver.advance(gains, &mut bundle, 0.0..2.0, |_| ()).unwrap();
        (bundle.values[0], solver.evaluations())
    };
    let (easy, hard, both) = (solve(&[0.01]), solve(&[0.95]), solve(&[0.01, 0.95]));
    assert_eq!(both, (easy.0, easy.1 + hard.1));
    assert!(easy.1 <= 105 && (400..=560).contains(&hard.1), "{} and {} evaluations", easy.1, hard.1);
}

#[test]
fn fixed_steps_divide_a_span_evenly() {
    let scheme = scheme(Method::Euler(0.01), 1e-6);
    let mut solver = held_solver(&scheme);
    solver.advance(&[0.1], &mut start(&scheme, 1), 994.0..1001.0, |_| ()).unwrap();
    assert_eq!(solver.evaluations(), 700);
}

#[test]
fn a_blow_up_is_reported_at_its_time() {
    let scheme = scheme(Method::Adaptive, 1e-8);
    let mut solver = held_solver(&scheme);
    let error = solver.advance(&[0.1, 2.0], &mut start(&scheme, 2), 0.0..2.0, |_| ()).unwrap_err();
    assert_eq!((error.row, error.cause), (0, Cause::BlowUp));
    assert!((error.time - 0.5_f64.asin()).abs() < 1e-6 && solver.evaluations() < 10_000);
}

#[test]
fn steps_taken_several_at_a_time_are_the_same_steps() {
    for (method, span) in
        [(Method::Euler(1e-3), 0.3..0.401), (Method::Rk4(1e-3), 0.3..0.401), (Method::Euler(1e-3), 0.3..0.4005)]
    {
        let scheme = scheme(method, 1e-6);
        let [singly, in_leaps] = [true, false].map(|interpolated| {
            let (mut solver, mut bundle) = (solver_that_may_leap(&scheme, interpolated), start(&scheme, 9));
            solver.advance(&[0.7; 9], &mut bundle, span.clone(), |_| ()).unwrap();
            (bundle.values, solver.evaluations())
        });
        assert!(
            singly.1 == in_leaps.1 && singly.0.iter().zip(&in_leaps.0).all(|(a, b)| (a - b).abs() < 1e-13),
            "{method:?}"
        );
    }
}
