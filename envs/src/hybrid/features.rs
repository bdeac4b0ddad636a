//! Kinks, and smooth features that are too narrow for error control to notice.
//!
//! A bell or a front is a steep function of an argument that itself changes slowly. A *gauge* is the logarithm of the distance
//! that this argument shows. A step may change it by at most 1, so steps shorten as they near the feature, and cannot pass it.

use odegym_symbolic::expr::{Enclosure, Expr, Op, degrees, dependents, operands_first};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::problem::Problem;

/// A kink is located beside its true place by this fraction of the states' nominal size, which noise does not reach.
const KINK_OFFSET: f64 = 1e-9;
/// A front whose argument spans more than this is narrow.
const STEEP: f64 = 30.0;
/// So is the dip in a denominator such as `K + x` or `w^2 + x^2`, if `K` or `w` is within these fractions of the size of `x`.
/// Below them it only guards against a division by zero.
const NARROW: std::ops::Range<f64> = 1e-14..1e-2;
/// A distance below this fraction of its nominal size is seen by error control.
const NEAR: f64 = 1e-6;
/// From this power on, a wave is a train of pulses.
const HIGH_POWER: f64 = 8.0;

/// The arguments of the operations that can make a feature.
#[derive(Default)]
struct Arguments {
    /// Each changes sign at a kink.
    kinks: Vec<Expr>,
    /// Of exponentials and their like.
    fronts: Vec<Expr>,
    /// Denominators, each with the power by which its term falls off.
    divisors: Vec<(Expr, f64)>,
    /// Of square roots in constraints, such as the distance from an obstacle.
    radicands: Vec<Expr>,
    /// What may have waves in it, with how finely they must be sampled.
    waves: Vec<(Expr, f64)>,
}

impl Arguments {
    fn of(problem: &Problem, roots: &[Expr], degrees: &FxHashMap<&Expr, f64>) -> Self {
        let unknowns = [problem.state_symbols(), problem.control_symbols()].concat();
        let (untimed, mut found) = (dependents(roots, &unknowns), Self::default());
        let sides = problem.path_constraints.iter().flat_map(|limit| [&limit.left, &limit.right]);
        let in_limits: FxHashSet<&Expr> = operands_first(sides).into_iter().collect();
        let moves = |node: &Expr| degrees[node] > 0.0;
        for node in operands_first(roots).into_iter().filter(|node| node.operands().iter().any(moves)) {
            let power = node.operands().last().and_then(Expr::number).unwrap_or(1.0);
            match (node.op(), node.operands()) {
                (Some(Op::Min | Op::Max), [a, b]) if untimed.contains(node) => found.kinks.push(a - b),
                (Some(Op::Abs), [a]) if untimed.contains(node) => found.kinks.push(a.clone()),
                (Some(Op::Exp | Op::Tanh | Op::Atan), [a]) => found.fronts.push(a.clone()),
                (Some(Op::Power), [base, a]) if !moves(base) => found.fronts.push(a * base.log()),
                (Some(Op::Power), [a, _]) if power < 0.0 => found.divisors.push((a.clone(), degrees[node])),
                (Some(Op::Power), [a, _]) if power >= HIGH_POWER => found.waves.push((a.clone(), power.sqrt())),
                (Some(Op::Divide), [_, a]) if moves(a) => found.divisors.push((a.clone(), degrees[a])),
                (Some(Op::Tan), [a]) => found.divisors.push((a.cos(), 1.0)),
                (Some(Op::Sqrt), [a]) if in_limits.contains(node) && degrees[a] >= 2.0 => {
                    found.radicands.push(a.clone())
                }
                (Some(op), sides) if op.steps() => found.waves.extend(sides.iter().map(|side| (side.clone(), 1.0))),
                _ => {}
            }
        }
        found
    }
}

/// What a solver needs to resolve the features.
pub(super) struct Features {
    pub kinks: Vec<Expr>,
    pub gauges: Vec<Expr>,
    /// A factor on the absolute tolerance of each state in a narrow denominator, lest its error carry it through the dip.
    pub tightening: FxHashMap<Expr, f64>,
}

/// The features of `roots`, as the `moving` symbols move. See [`super::Hybrid::new`] for `thorough`.
pub(super) fn find(problem: &Problem, roots: &[Expr], moving: &[Expr], thorough: bool) -> Features {
    let degrees = degrees(roots, moving);
    let Arguments { mut kinks, fronts, divisors, radicands, mut waves } = Arguments::of(problem, roots, &degrees);
    // Error control sees nothing of the flanks of a feature that lies under a switch.
    let is_switch = |node: &&Expr| node.op().is_some_and(|op| op.steps() || matches!(op, Op::Min | Op::Max));
    let hidden: FxHashSet<&Expr> =
        operands_first(operands_first(roots).into_iter().filter(is_switch)).into_iter().collect();
    let is_suspect = |argument: &Expr| thorough || hidden.contains(argument);
    let degree = |argument: &Expr| degrees.get(argument).copied().unwrap_or(1.0);
    let distance = |base: &Expr, size: f64| (base.abs() + size * NEAR.powf(degree(base))).log();

    let (mut spans, probed) =
        (Enclosure::new(&fronts), problem.ranges(|scale| [-2.0, 2.0].map(|far| scale.centre + far * scale.width)));
    let spans = spans.over(|symbol| probed[symbol]);
    let steep = fronts.iter().filter(|front| is_suspect(front) || spans.of(front)[1] - spans.of(front)[0] > STEEP);
    let mut gauges: Vec<Expr> = steep.map(|front| front.sign() * (1.0 + front.abs()).log()).collect();

    // A state that does not start below zero is expected to stay there, so `K + x` has a dip and no pole.
    let mut signs = problem.ranges(|_| [f64::NEG_INFINITY, f64::INFINITY]);
    let upright = problem.state_symbols().into_iter().zip(&problem.starts.ranges).filter(|(_, [low, _])| *low >= 0.0);
    signs.extend(upright.map(|(symbol, _)| (symbol, [0.0, f64::INFINITY])));
    let bases: Vec<Expr> = divisors.iter().map(|(base, _)| base.clone()).collect();
    let mut bounds = Enclosure::new(&bases);
    let (bounds, mut tightening) = (bounds.over(|symbol| signs[symbol]), FxHashMap::default());
    for ((base, fall), size) in divisors.iter().zip(problem.nominal_magnitudes(&bases)) {
        let least = bounds.of(base)[0];
        let width = (least / size).powf(degree(base).recip());
        if least > 0.0 && NARROW.contains(&width) {
            gauges.push(base.abs().log());
            for symbol in operands_first([base]).into_iter().filter(|node| signs.contains_key(node)) {
                let factor: &mut f64 = tightening.entry(symbol.clone()).or_insert(1.0);
                *factor = factor.min(least / size);
            }
        } else if *fall >= if is_suspect(base) { 2.0 } else { 3.0 } {
            gauges.push(distance(base, size));
        }
        // A step that ends beside a pole cannot overlook it.
        kinks.extend((thorough && least <= 0.0).then(|| base.clone()));
    }
    let radicands = radicands.iter().zip(problem.nominal_magnitudes(&radicands)).filter(|_| thorough);
    gauges.extend(radicands.map(|(base, size)| distance(base, size)));

    // What is watched is sampled a few times in a step, so no step may hold a whole period of a wave in it.
    waves.extend(kinks.iter().chain(&gauges).map(|watched| (watched.clone(), 1.0)));
    let mut seen = FxHashSet::default();
    for group in waves.chunk_by(|a, b| a.1 == b.1) {
        let (nodes, fineness) = (operands_first(group.iter().map(|(root, _)| root)), group[0].1);
        let phases = nodes.iter().filter(|node| matches!(node.op(), Some(Op::Sin | Op::Cos | Op::Tan)));
        let phases = phases.map(|wave| &wave.operands()[0]).filter(|phase| degree(phase) > 0.0);
        gauges.extend(
            phases.filter(|&phase| seen.insert((phase, fineness.to_bits()))).map(|phase| phase * (fineness / 2.0)),
        );
    }
    let (sizes, powers) = (problem.nominal_magnitudes(&kinks), odegym_symbolic::expr::degrees(&kinks, moving));
    let offset = |(kink, size): (&Expr, f64)| kink + size * KINK_OFFSET.powf(powers[kink].max(1.0));
    Features { kinks: kinks.iter().zip(sizes).map(offset).collect(), gauges, tightening }
}
