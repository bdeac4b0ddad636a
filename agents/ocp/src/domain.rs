//! Where the equations hold. Past a pole such as that of `x / (K + x)`, collocation has solutions that the plant has not.

use std::collections::HashSet;
use std::slice::from_ref;

use odegym_envs::problem::Problem;
use odegym_symbolic::expr::{Expr, Op, operands_first, values};

use crate::bisection::bisect;

/// Zeros are looked for between these powers of ten times a state's size.
const DECADES: std::ops::RangeInclusive<i32> = -14..=3;

/// For each state, the range around its starts in which no denominator, root or logarithm of it alone changes sign.
pub(super) fn of_states(problem: &Problem) -> Vec<[f64; 2]> {
    let (states, roots) =
        (problem.state_symbols(), [problem.rates(), vec![problem.objective.running.clone()]].concat());
    let (nodes, mut ranges) = (operands_first(&roots), vec![[f64::NEG_INFINITY, f64::INFINITY]; states.len()]);
    // A choice may be there to guard against the zero.
    let guarded: HashSet<_> =
        operands_first(nodes.iter().copied().filter(|node| node.op() == Some(Op::If))).into_iter().collect();
    let edged = |node: &Expr| match (node.op()?, node.operands()) {
        (Op::Sqrt | Op::Log, [base]) => Some(base.clone()),
        (Op::Power, [base, power]) if power.number()?.fract() != 0.0 => Some(base.clone()),
        _ => node.divisor(),
    };
    for base in nodes.iter().filter(|node| !guarded.contains(*node)).filter_map(|node| edged(node)) {
        let leaves: Vec<_> =
            operands_first([&base]).into_iter().filter(|node| node.op().is_none() && node.number().is_none()).collect();
        let Some(state) = states.iter().position(|state| leaves == [state]) else { continue };
        let is_positive = |at: f64| values(from_ref(&base), from_ref(&states[state]), &[at])[&base] > 0.0;
        let (size, starts) = (problem.scales.states[state].size, problem.starts.ranges[state]);
        // A plant may start on an edge, and the solver must be able to as well.
        if values(from_ref(&base), from_ref(&states[state]), &[starts[0]])[&base] == 0.0 {
            continue;
        }
        let sizes = DECADES.map(|decade| size * 10f64.powi(decade));
        let marks: Vec<f64> = sizes.clone().rev().map(|size| -size).chain([0.0]).chain(sizes).collect();
        let edge = |start: f64, onward: Vec<f64>| {
            [vec![start], onward]
                .concat()
                .windows(2)
                .find_map(|pair| bisect(is_positive, pair[0], pair[1]))
                .map(|[_, beyond]| beyond)
        };
        let [low, high] = &mut ranges[state];
        *low = edge(starts[0], marks.iter().copied().rev().filter(|&mark| mark < starts[0]).collect())
            .map_or(*low, |edge| edge.max(*low));
        *high = edge(starts[1], marks.iter().copied().filter(|&mark| mark > starts[1]).collect())
            .map_or(*high, |edge| edge.min(*high));
    }
    ranges
}
