//! Interval arithmetic: bounds on expressions over ranges of their variables.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use rustc_hash::FxHashMap;

use super::graph::operands_first;
use super::{Expr, Node, Op};

/// A lowest and a highest value. Both are NaN where nothing in the range is defined.
pub type Interval = [f64; 2];

const ANY: Interval = [f64::NEG_INFINITY, f64::INFINITY];

/// A graph, ready to be bounded over many ranges.
pub struct Enclosure<'a> {
    nodes: Vec<(&'a Expr, [usize; 3])>,
    places: FxHashMap<&'a Expr, usize>,
    bounds: Vec<Interval>,
}

impl<'a> Enclosure<'a> {
    /// Prepares every node under `roots`.
    pub fn new(roots: &'a [Expr]) -> Self {
        let order = operands_first(roots);
        let places: FxHashMap<&Expr, usize> = order.iter().copied().zip(0..).collect();
        let operands =
            |expr: &Expr| std::array::from_fn(|at| expr.operands().get(at).map_or(0, |operand| places[operand]));
        Self {
            nodes: order.iter().map(|&expr| (expr, operands(expr))).collect(),
            bounds: vec![ANY; order.len()],
            places,
        }
    }

    /// Bounds every node, given the `range` of each variable.
    pub fn over(&mut self, range: impl Fn(&Expr) -> Interval) -> &Self {
        for (index, (expr, operands)) in self.nodes.iter().enumerate() {
            self.bounds[index] = match expr.node() {
                Node::Number(value) => [*value; 2],
                Node::Symbol(_) => range(expr),
                Node::Apply(op, _) => apply(*op, operands.map(|operand| self.bounds[operand])),
            };
        }
        self
    }

    /// The bounds that were last found for one of the nodes.
    pub fn of(&self, node: &Expr) -> Interval {
        self.bounds[self.places[node]]
    }
}

fn hull(values: impl IntoIterator<Item = f64>) -> Interval {
    values.into_iter().fold([f64::NAN; 2], |[low, high], value| [low.min(value), high.max(value)])
}

fn apply(op: Op, [a, b, c]: [Interval; 3]) -> Interval {
    let corners = |a: Interval| hull(a.into_iter().flat_map(|a| b.map(|b| op.evaluate([a, b, 0.0]))));
    let has = |[low, high]: Interval, value: f64| low <= value && value <= high;
    // Whether `a` holds this phase of a wave with this period.
    let meets = |phase: f64, period: f64| a[0] < a[1] && ((a[0] - phase) / period).ceil() * period + phase <= a[1];
    let wave = |top: f64| {
        hull(corners(a).into_iter().chain(meets(top, TAU).then_some(1.0)).chain(meets(top + PI, TAU).then_some(-1.0)))
    };
    let not_negative = [a[0].max(0.0).min(a[1]), a[1]];
    match op {
        Op::Sqrt | Op::Log => corners(not_negative),
        Op::Sin => wave(FRAC_PI_2),
        Op::Cos => wave(0.0),
        Op::Tan if meets(FRAC_PI_2, PI) => ANY,
        Op::Abs if has(a, 0.0) => [0.0, corners(a)[1]],
        // Zero times an unbounded factor is zero.
        Op::Multiply if [a, b].iter().any(|factor| factor.contains(&0.0)) => hull(corners(a).into_iter().chain([0.0])),
        Op::Divide if has(b, 0.0) && b[0] < b[1] => ANY,
        Op::Power if b[0] < b[1] || b[0].fract() != 0.0 => corners(not_negative),
        Op::Power if has(a, 0.0) && a[0] < a[1] => {
            if b[0] < 0.0 {
                ANY
            } else {
                hull(corners(a).into_iter().chain([0.0]))
            }
        }
        Op::Equal | Op::NotEqual if a[0] <= b[1] && b[0] <= a[1] && (a[0] < a[1] || b[0] < b[1]) => [0.0, 1.0],
        Op::If if a == [0.0; 2] => c,
        Op::If if has(a, 0.0) => hull(b.into_iter().chain(c)),
        Op::If => b,
        // The rest are monotonic in each operand.
        _ => corners(a),
    }
}
