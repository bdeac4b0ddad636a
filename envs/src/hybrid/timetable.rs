//! Switches that depend on time alone. They are found before any solve, and no step crosses one.

use std::ops::Range;
use std::slice::from_ref;

use odegym_symbolic::expr::{Enclosure, Expr, Op, degrees, dependents, operands_first, rewrite, substitute};
use rustc_hash::FxHashSet;

use crate::problem::Problem;

/// The most times at which a problem may switch.
pub const MAX_SWITCH_TIMES: usize = 200_000;
/// The search for them may bound this many ranges of time.
const MOST_RANGES: usize = 50 * MAX_SWITCH_TIMES;
/// One comparison is taken to change at most once in this fraction of the horizon.
const FINEST: f64 = 1e-9;
/// Two sides that are equal at three points of this fraction of the horizon are equal throughout it.
const FLAT: f64 = 1e-3;
/// Times that differ by this fraction of the horizon differ only by rounding.
const SAME_TIME: f64 = 1e-13;
/// An equality in time holds while its sides differ by this fraction of their size, so that a limit at an instant is seen.
const INSTANT: f64 = 2e-10;

/// A problem that switches more often than can be followed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{0}` switches too often in time; the limit is {MAX_SWITCH_TIMES} switches in all")]
pub struct TooManySwitches(String);

/// The nodes under `roots` that depend on neither states nor controls, and have an operand that moves with time.
fn timed(problem: &Problem, roots: &[Expr]) -> Vec<Expr> {
    let unknowns = [problem.state_symbols(), problem.control_symbols()].concat();
    let (untimed, degrees) = (dependents(roots, &unknowns), degrees(roots, from_ref(&problem.time)));
    let is_timed = |node: &&Expr| !untimed.contains(node) && node.operands().iter().any(|part| degrees[part] > 0.0);
    operands_first(roots).into_iter().filter(is_timed).cloned().collect()
}

/// For a node that switches: the values that say on which side it is, and a quantity that is zero at the switch.
fn sides(problem: &Problem, node: &Expr) -> Option<(Vec<Expr>, Expr)> {
    Some(match (node.op()?, node.operands()) {
        (Op::Less | Op::LessOrEqual, [a, b]) => (vec![node.clone()], a - b),
        (Op::Min | Op::Max, [a, b]) => (vec![a.less(b)], a - b),
        (Op::Abs, [a]) => (vec![a.less(0.0)], a.clone()),
        (Op::Floor, [a]) => (vec![node.clone()], a - node),
        (Op::Equal | Op::NotEqual, [a, b]) => {
            let (gap, slack) = (a - b, INSTANT * problem.nominal_magnitudes(&[a - b])[0]);
            (vec![gap.at_most(slack), gap.at_least(-slack)], gap)
        }
        _ => return None,
    })
}

/// The times, in order, at which anything under `roots` that depends on time alone jumps or has a kink.
///
/// Ranges of time are halved until interval arithmetic shows that nothing changes in them, so no pulse is too short.
pub fn switch_times(problem: &Problem, roots: &[Expr]) -> Result<Vec<f64>, TooManySwitches> {
    let (mut times, mut ranges_left) = (Vec::new(), MOST_RANGES);
    for node in timed(problem, roots) {
        let Some((sides, gap)) = sides(problem, &node) else { continue };
        for side in sides {
            let both = [side, gap.clone()];
            let (mut enclosure, mut ranges) = (Enclosure::new(&both), vec![[0.0, problem.horizon]]);
            let mut over = |range: [f64; 2], which: usize| enclosure.over(|_| range).of(&both[which]);
            while let Some([from, to]) = ranges.pop() {
                ranges_left = ranges_left.saturating_sub(1);
                if ranges_left == 0 || times.len() > MAX_SWITCH_TIMES {
                    return Err(TooManySwitches(problem.printer().text(&node)));
                }
                let ([lowest, highest], middle, width) = (over([from, to], 0), from.midpoint(to), to - from);
                let may_change = if width < FINEST * problem.horizon {
                    (over([from; 2], 0)[0] - over([to; 2], 0)[0]).abs() > 0.0
                } else {
                    width > FLAT * problem.horizon || [from, middle, to].iter().any(|&at| over([at; 2], 1)[0] != 0.0)
                };
                if lowest < highest && may_change {
                    if width > f64::EPSILON / 4.0 * problem.horizon && from < middle && middle < to {
                        ranges.extend([[middle, to], [from, middle]]);
                    } else {
                        times.push(to);
                    }
                }
            }
        }
    }
    times.sort_by(f64::total_cmp);
    times.dedup_by(|later, earlier| *later - *earlier <= SAME_TIME * problem.horizon);
    Ok(times)
}

/// `roots` with each jump in time reading `clock` instead, and each equality in time holding for a moment. `None` if there is
/// no such jump.
pub fn on_clock(problem: &Problem, roots: &[Expr], clock: &Expr) -> Option<Vec<Expr>> {
    let jumps: Vec<Expr> = timed(problem, roots).into_iter().filter(|node| node.op().is_some_and(Op::steps)).collect();
    let widened = |jump: &Expr| match (jump.op(), sides(problem, jump)) {
        (Some(Op::Equal), Some((sides, _))) => &sides[0] * &sides[1],
        (Some(Op::NotEqual), Some((sides, _))) => 1.0 - &sides[0] * &sides[1],
        _ => jump.clone(),
    };
    let clocked = substitute(&jumps.iter().map(widened).collect::<Vec<_>>(), from_ref(&problem.time), from_ref(clock));
    (!jumps.is_empty()).then(|| substitute(roots, &jumps, &clocked))
}

/// `roots` with each `min` or `max` in time testing whether it is at its constant, so that the clock can decide that.
///
/// The other operand is only rounding at the kink, but a long step beside a short pulse would multiply that.
pub(super) fn with_flat_sides(problem: &Problem, roots: &[Expr]) -> Vec<Expr> {
    let timed: FxHashSet<Expr> = timed(problem, roots).into_iter().collect();
    rewrite(roots, |written, node| match (node.op(), node.operands()) {
        (Some(op @ (Op::Min | Op::Max)), [a, b]) if timed.contains(written) && a.number().or(b.number()).is_some() => {
            let (flat, moving) = if a.number().is_some() { (a, b) } else { (b, a) };
            (if op == Op::Max { moving.less(flat) } else { flat.less(moving) }).choose(flat, &node)
        }
        _ => node,
    })
}

/// `span`, cut at those of the ordered `times` that lie inside it by more than rounding.
#[inline]
pub fn pieces(span: Range<f64>, times: &[f64], horizon: f64) -> impl Iterator<Item = Range<f64>> {
    let (Range { mut start, end }, rounding) = (span, SAME_TIME * horizon);
    let mut later = times[times.partition_point(|&time| time <= start + rounding)..].iter();
    std::iter::from_fn(move || {
        let stop = later.next().copied().filter(|&time| time < end - rounding).unwrap_or(end);
        (start < end).then(|| std::mem::replace(&mut start, stop)..stop)
    })
}
