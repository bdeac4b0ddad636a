//! Kinks, and smooth features that are too narrow for error control to notice.
//!
//! A bell or a front is a steep function of an argument that itself changes slowly. A *gauge* is that argument, compressed
//! far from the feature. A step may change it by at most 1, so steps shorten as they near the feature, and cannot pass it.

use odegym_symbolic::expr::{Enclosure, Expr, Op, degrees, dependents, operands_first};
use rustc_hash::FxHashSet;

use crate::problem::Problem;

/// A kink is located where its two sides differ by this fraction of their nominal size, which noise does not reach.
const KINK_OFFSET: f64 = 1e-9;
/// An exponential whose argument spans less than this is wide enough for error control.
const NARROW: f64 = 30.0;
/// Beyond this argument an exponential has vanished.
const VANISHED: f64 = 700.0;
/// A distance below this fraction of its nominal size is seen by error control.
const NEAR: f64 = 1e-6;
/// From this power on, a wave is a train of pulses.
const HIGH_POWER: f64 = 8.0;

/// The kinks and the gauges of `roots`, as the `moving` symbols move. See [`super::Hybrid::new`] for `thorough`.
pub(super) fn watched(problem: &Problem, roots: &[Expr], moving: &[Expr], thorough: bool) -> [Vec<Expr>; 2] {
    let (degrees, unknowns) = (degrees(roots, moving), [problem.state_symbols(), problem.control_symbols()].concat());
    let untimed = dependents(roots, &unknowns);
    let sides = problem.path_constraints.iter().flat_map(|limit| [&limit.left, &limit.right]);
    let in_limits: FxHashSet<&Expr> = operands_first(sides).into_iter().collect();
    let moves = |node: &Expr| degrees[node] > 0.0;
    // Error control sees nothing of the flanks of a feature that lies under a switch.
    let is_switch = |node: &&Expr| node.op().is_some_and(|op| op.steps() || matches!(op, Op::Min | Op::Max));
    let hidden: FxHashSet<&Expr> =
        operands_first(operands_first(roots).into_iter().filter(is_switch)).into_iter().collect();
    let ([mut kinks, mut divisors, mut exponents], mut distances, mut waves) =
        (<[Vec<Expr>; 3]>::default(), Vec::new(), Vec::new());
    for node in operands_first(roots).into_iter().filter(|node| node.operands().iter().any(moves)) {
        match (node.op(), node.operands()) {
            (Some(Op::Min | Op::Max), [a, b]) if untimed.contains(node) => kinks.push(a - b),
            (Some(Op::Abs), [a]) if untimed.contains(node) => kinks.push(a.clone()),
            (Some(Op::Tan), [a]) if thorough => divisors.push(a.cos()),
            (Some(Op::Exp | Op::Tanh), [a]) => exponents.push(a.clone()),
            (Some(Op::Power), [base, a]) if !moves(base) => exponents.push(a * base.log()),
            (Some(Op::Sqrt), [a]) if thorough && in_limits.contains(node) && degrees[a] >= 2.0 => {
                distances.push((a, degrees[a]))
            }
            (Some(Op::Divide), [_, a]) | (Some(Op::Power), [a, _]) if moves(a) && is_reciprocal(node) => {
                divisors.extend(thorough.then(|| a.clone()));
                let degree = if node.op() == Some(Op::Power) { degrees[node] } else { degrees[a] };
                distances.extend(
                    (degree >= if thorough || hidden.contains(node) { 2.0 } else { 3.0 }).then_some((a, degrees[a])),
                );
            }
            (Some(Op::Power), [base, power]) if power.number() >= Some(HIGH_POWER) => {
                waves.push((base.clone(), power.number().map_or(1.0, f64::sqrt)))
            }
            (Some(op), sides) if op.steps() => waves.extend(sides.iter().map(|side| (side.clone(), 1.0))),
            _ => {}
        }
    }
    // A step that ends beside a pole cannot overlook it. `K + x` has none to expect, where `x` has been positive.
    let signs = problem.ranges(|scale| [if scale.centre > 0.0 { 0.0 } else { f64::NEG_INFINITY }, f64::INFINITY]);
    let mut enclosure = Enclosure::new(&divisors);
    let bounds = enclosure.over(|symbol| signs[symbol]);
    kinks.extend(divisors.iter().filter(|divisor| bounds.of(divisor)[0] <= 0.0).cloned());
    if !thorough {
        let (all, probed) =
            (exponents.clone(), problem.ranges(|scale| [-2.0, 2.0].map(|far| scale.centre + far * scale.width)));
        let mut enclosure = Enclosure::new(&all);
        enclosure.over(|symbol| probed[symbol]);
        exponents.retain(|exponent| {
            hidden.contains(exponent) || enclosure.of(exponent)[1] - enclosure.of(exponent)[0] > NARROW
        });
    }
    let bases: Vec<Expr> = distances.iter().map(|&(base, _)| base.clone()).collect();
    let floors = problem.nominal_magnitudes(&bases).into_iter().zip(&distances);
    let distances = floors.map(|(size, (base, degree))| (base.abs() + size * NEAR.powf(*degree)).log());
    let mut gauges: Vec<Expr> = exponents.iter().map(compressed).chain(distances).collect();

    // What is watched is sampled a few times in a step, so no step may hold a whole period of a wave in it.
    waves.extend(kinks.iter().chain(&gauges).map(|watched| (watched.clone(), 1.0)));
    let mut seen = FxHashSet::default();
    for group in waves.chunk_by(|a, b| a.1 == b.1) {
        let nodes = operands_first(group.iter().map(|(root, _)| root));
        let phases = nodes.iter().filter(|node| matches!(node.op(), Some(Op::Sin | Op::Cos | Op::Tan)));
        let phases = phases.map(|wave| &wave.operands()[0]).filter(|phase| degrees.get(phase) > Some(&0.0));
        gauges.extend(
            phases.filter(|&phase| seen.insert((phase, group[0].1.to_bits()))).map(|phase| phase * (group[0].1 / 2.0)),
        );
    }
    let offsets = problem.nominal_magnitudes(&kinks);
    [kinks.iter().zip(offsets).map(|(kink, size)| kink + KINK_OFFSET * size).collect(), gauges]
}

fn is_reciprocal(node: &Expr) -> bool {
    node.op() == Some(Op::Divide) || node.operands()[1].number().is_some_and(|power| power < 0.0)
}

/// For the argument of a bell, about a third of the distance in widths, and far away the logarithm of that.
fn compressed(argument: &Expr) -> Expr {
    let size = argument.abs();
    let gauge = ((size.min(VANISHED) + 1.0).sqrt() - 1.0) / 3.0 + (size.max(VANISHED) / VANISHED).log();
    argument.less(0.0).choose(-&gauge, gauge)
}
