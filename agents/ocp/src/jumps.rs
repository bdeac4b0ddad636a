//! Finding jumps in the objective. They are hidden from a solver that follows gradients, which would report a false optimum.

use odegym_envs::problem::{Objective, Problem};
use odegym_envs::random::Stream;
use odegym_symbolic::expr::{Expr, Op, operands_first};
use odegym_symbolic::kernel::Kernel;
use rand::RngExt;

use crate::bisection::bisect;

/// How many segments are searched at each of these multiples of the states' scales. A goal may lie beyond all that
/// arbitrary controls reach.
const SEGMENTS: usize = 100;
const REACHES: [f64; 3] = [2.0, 20.0, 2000.0];
/// A step of this fraction of the objective's size along the segment is a jump.
const JUMP: f64 = 1e-9;

/// The comparisons and roundings anywhere in `roots`.
fn switches(roots: &[Expr]) -> impl Iterator<Item = &Expr> {
    operands_first(roots).into_iter().filter(|node| node.op().is_some_and(Op::steps))
}

/// Whether the objective jumps where a comparison of states or controls changes its answer. Random segments are bisected
/// down to such places.
pub(super) fn in_objective(problem: &Problem) -> bool {
    let Objective { running, per_step, terminal, .. } = &problem.objective;
    let (objective, variables) = (
        running * problem.horizon + per_step + terminal,
        [problem.state_symbols(), problem.control_symbols()].concat(),
    );
    let switches: Vec<Expr> =
        switches(std::slice::from_ref(&objective)).filter(|switch| switch.depends_on(&variables)).cloned().collect();
    if switches.is_empty() {
        return false;
    }
    let kernel = Kernel::new(&[std::slice::from_ref(&problem.time), &variables], &[&[objective], &switches]);
    let mut generator = Stream::Probe.generator(&[0, 3]);

    REACHES.into_iter().cycle().take(SEGMENTS * REACHES.len()).any(|reach| {
        let states = problem
            .scales
            .states
            .iter()
            .map(|scale| scale.centre - reach * scale.width..=scale.centre + reach * scale.width);
        let ranges = states.chain(problem.controls.iter().map(|control| control.min..=control.max));
        let ends: Vec<[f64; 2]> = ranges.map(|range| [(); 2].map(|()| generator.random_range(range.clone()))).collect();
        let time = generator.random_range(0.0..problem.horizon);
        let at = |fraction: f64| {
            let point: Vec<f64> = ends.iter().map(|[from, to]| from + fraction * (to - from)).collect();
            let (mut value, mut answers) = ([0.0], vec![0.0; switches.len()]);
            kernel.run(1, [&[time], &point], [&mut value, &mut answers]);
            (value[0], answers)
        };
        let (first, answers) = at(0.0);
        bisect(|fraction| at(fraction).1 == answers, 0.0, 1.0)
            .is_some_and(|[near, far]| (at(near).0 - at(far).0).abs() > JUMP * first.abs().max(at(1.0).0.abs()))
    })
}
