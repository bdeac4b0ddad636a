//! Finding jumps with a state or a control. They are hidden from a solver that follows gradients, which would report a false optimum.

use odegym_envs::hybrid::with_signs;
use odegym_envs::problem::{Constraint, Objective, Problem};
use odegym_envs::random::{Generator, Stream};
use odegym_symbolic::expr::{Enclosure, Expr, Op, dependents, operands_first};
use odegym_symbolic::kernel::Kernel;
use rand::RngExt;

use crate::bisection::bisect;

/// How many points are drawn at each of these multiples of the states' scales. A threshold may lie beyond all that
/// arbitrary controls reach.
const POINTS: usize = 100;
const REACHES: [f64; 3] = [2.0, 20.0, 2000.0];
/// How many crossings of each threshold are looked at.
const CROSSINGS: usize = 24;
/// A step of this fraction of a quantity's size along the segment is a jump.
const JUMP: f64 = 1e-7;

/// The part of `problem` that jumps, if any does.
pub(super) fn find(problem: &Problem) -> Option<&'static str> {
    let Objective { running, per_step, terminal, .. } = &problem.objective;
    let limits = problem.path_constraints.iter().chain(&problem.final_constraints).map(Constraint::excess);
    let objective = [running, per_step, terminal].map(Expr::clone).into();
    let parts = [("a rate", problem.rates()), ("its objective", objective), ("a constraint", limits.collect())];
    parts.into_iter().find(|(_, roots)| can_jump(problem, &with_signs(roots))).map(|(name, _)| name)
}

/// Each comparison or rounding is taken to make a jump, unless it never changes, or `roots` are seen to be continuous across it.
fn can_jump(problem: &Problem, roots: &[Expr]) -> bool {
    let symbols = problem.symbols();
    let varying = dependents(roots, &symbols[1..]);
    let answer = |node: &Expr| match (node.op()?, node.operands()) {
        (Op::If, [test, ..]) if varying.contains(test) && !test.op().is_some_and(Op::steps) => {
            Some(test.choose(1.0, 0.0))
        }
        (op, _) => (op.steps() && varying.contains(node)).then(|| node.clone()),
    };
    let switches: Vec<Expr> = operands_first(roots).into_iter().filter_map(answer).collect();
    if switches.is_empty() {
        return false;
    }
    let kernel = Kernel::new(&[&symbols], &[roots, &switches]);
    let at = |point: &[f64]| {
        let (mut values, mut answers) = (vec![0.0; roots.len()], vec![0.0; switches.len()]);
        kernel.run(1, [point], [&mut values, &mut answers]);
        (values, answers)
    };
    let mut generator = Stream::Probe.generator(&[0, 3]);
    let points: Vec<_> =
        REACHES.iter().flat_map(|&reach| [reach; POINTS]).map(|reach| drawn(problem, reach, &mut generator)).collect();
    let (mut crossings, widest) = (vec![0; switches.len()], ranges(problem, REACHES[REACHES.len() - 1]));
    for pair in points.windows(2) {
        // Time stands still along a segment, since a jump in time is no obstacle.
        let along = |fraction: f64| {
            let moved = pair[0].iter().zip(&pair[1]).skip(1).map(|(from, to)| (1.0 - fraction) * from + fraction * to);
            at(&[pair[0][0]].into_iter().chain(moved).collect::<Vec<_>>())
        };
        let ((first, before), (last, after)) = (along(0.0), along(1.0));
        for switch in 0..switches.len() {
            let crossed = crossings[switch] < CROSSINGS && (before[switch] - after[switch]).abs() > 0.0;
            let Some(sides) =
                crossed.then(|| bisect(|fraction| along(fraction).1[switch] == before[switch], 0.0, 1.0)).flatten()
            else {
                continue;
            };
            let [near, far] = sides.map(|fraction| along(fraction).0);
            if (0..roots.len())
                .any(|root| (near[root] - far[root]).abs() > JUMP * first[root].abs().max(last[root].abs()))
            {
                return true;
            }
            crossings[switch] += 1;
        }
    }
    let (mut enclosure, widest) =
        (Enclosure::new(&switches), std::collections::HashMap::<_, _>::from_iter(symbols.iter().zip(widest)));
    let bounds = enclosure.over(|symbol| widest[symbol]);
    switches
        .iter()
        .zip(crossings)
        .any(|(switch, crossings)| crossings == 0 && bounds.of(switch)[0] < bounds.of(switch)[1])
}

/// The ranges of the time, of the states within `reach` times their widths, and of the controls.
fn ranges(problem: &Problem, reach: f64) -> Vec<[f64; 2]> {
    let states = problem.scales.states.iter().map(|scale| [-reach, reach].map(|far| scale.centre + far * scale.width));
    [[0.0, problem.horizon]]
        .into_iter()
        .chain(states)
        .chain(problem.controls.iter().map(|control| [control.min, control.max]))
        .collect()
}

/// A point in those ranges. Many a threshold is at a bound or at zero, so those are drawn often.
fn drawn(problem: &Problem, reach: f64, generator: &mut Generator) -> Vec<f64> {
    let draw = |[low, high]: [f64; 2]| match generator.random_range(0..8) {
        0 => low,
        1 => high,
        2 => 0.0_f64.clamp(low, high),
        _ => generator.random_range(low..=high),
    };
    ranges(problem, reach).into_iter().map(draw).collect()
}
