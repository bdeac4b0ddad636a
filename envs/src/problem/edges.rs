//! Letting a state rest at the edge of a root's domain, as the level of a tank does once it is empty.

use odegym_symbolic::expr::{Enclosure, Expr, Op, degrees, operands_first, rewrite};
use rustc_hash::FxHashMap;

use super::Problem;

/// No solver lands exactly on the edge. A radicand that passes it by this many tolerances counts as zero.
const OVERSHOOT: f64 = 100.0;

fn radicand(node: &Expr) -> Option<&Expr> {
    match (node.op()?, node.operands()) {
        (Op::Sqrt, [base]) => Some(base),
        (Op::Power, [base, power]) if power.number().is_none_or(|power| power > 0.0 && power.fract() != 0.0) => {
            Some(base)
        }
        _ => None,
    }
}

impl Problem {
    /// Gives every root in the problem, and in `more`, that allowance at the tolerance `rtol`. A state that is a radicand is measured with it too.
    pub(crate) fn allow_resting_at_edges(&mut self, rtol: f64, more: &mut [Expr]) {
        let all: Vec<Expr> = self.expressions_mut().chain(&mut *more).map(|slot| slot.clone()).collect();
        let bases: Vec<Expr> = operands_first(&all).into_iter().filter_map(radicand).cloned().collect();
        if bases.is_empty() {
            return;
        }
        let (moving, anywhere) = (self.moving_symbols(), self.ranges(|_| [f64::NEG_INFINITY, f64::INFINITY]));
        let (degrees, mut enclosure) = (degrees(&bases, &moving), Enclosure::new(&bases));
        enclosure.over(|symbol| anywhere[symbol]);
        let sized = bases.iter().zip(self.nominal_magnitudes(&bases));
        let sizes: FxHashMap<&Expr, f64> =
            sized.filter(|(base, _)| degrees[base] > 0.0 && enclosure.of(base)[0] < 0.0).collect();
        let rested = |written: &Expr, base: &Expr| match sizes.get(written) {
            Some(size) => base.less(-OVERSHOOT * rtol * size).choose(base, base.max(0.0)),
            None => base.clone(),
        };
        let changed = rewrite(&all, |written, node| match (radicand(written), node.op()) {
            (Some(base), Some(op)) if sizes.contains_key(base) => {
                Expr::apply(op, [&[rested(base, &node.operands()[0])], &node.operands()[1..]].concat())
            }
            _ => node,
        });
        self.expressions_mut().chain(more).zip(changed).for_each(|(slot, new)| *slot = new);
        self.measurements.values_mut().for_each(|measured| *measured = rested(measured, measured));
    }
}
