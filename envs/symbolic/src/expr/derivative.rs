//! Reverse-mode derivatives. They are expressions too, so they compile, and can be differentiated again.

use rustc_hash::FxHashMap;

use super::graph::{dependents, operands_first};
use super::{Expr, Node, Op};

/// A contribution of a node's cotangent. Where its guard is zero it comes from an untaken branch, and may be NaN.
struct Contribution {
    value: Expr,
    guard: Option<Expr>,
}

impl Contribution {
    fn masked(self) -> Expr {
        self.guard.map_or(self.value.clone(), |guard| guard.choose(self.value, 0.0))
    }

    /// The sum of contributions. Masking waits until branches meet, so that `0 * NaN` is never formed outside a mask.
    fn total(contributions: Vec<Self>) -> Self {
        let first = contributions[0].guard.clone();
        if contributions.iter().all(|contribution| contribution.guard == first) {
            return Self {
                value: contributions.into_iter().map(|contribution| contribution.value).sum(),
                guard: first,
            };
        }
        let guards: Option<Vec<Expr>> = contributions.iter().map(|contribution| contribution.guard.clone()).collect();
        let guard = guards.and_then(|guards| guards.into_iter().reduce(|either, guard| either.max(guard)));
        Self { value: contributions.into_iter().map(Self::masked).sum(), guard }
    }
}

/// The derivatives of `output` with respect to `symbols`.
pub fn gradient(output: &Expr, symbols: &[Expr]) -> Vec<Expr> {
    pull_back(std::slice::from_ref(output), &[1.0.into()], symbols)
}

/// The derivatives of `sum(cotangents[i] * outputs[i])` with respect to `symbols`, the cotangents being held fixed.
pub fn pull_back(outputs: &[Expr], cotangents: &[Expr], symbols: &[Expr]) -> Vec<Expr> {
    assert_eq!(outputs.len(), cotangents.len(), "each output needs one cotangent");
    let order = operands_first(outputs);
    let varying = dependents(outputs, symbols);
    let mut contributions: FxHashMap<&Expr, Vec<Contribution>> = FxHashMap::default();
    for (output, cotangent) in outputs.iter().zip(cotangents) {
        contributions.entry(output).or_default().push(Contribution { value: cotangent.clone(), guard: None });
    }
    for &expr in order.iter().rev() {
        let Node::Apply(op, operands) = expr.node() else { continue };
        let Some(Contribution { value, guard }) = contributions.remove(expr).map(Contribution::total) else { continue };
        for (index, operand) in operands.iter().enumerate().filter(|(_, operand)| varying.contains(operand)) {
            let value = chain_rule(*op, expr, index, &value);
            let guard = match (guard.clone(), branch_taken(*op, operands, index)) {
                (Some(outer), Some(inner)) => Some(outer * inner),
                (outer, inner) => outer.or(inner),
            };
            if !value.is_zero() {
                contributions.entry(operand).or_default().push(Contribution { value, guard });
            }
        }
    }
    symbols
        .iter()
        .map(|symbol| contributions.remove(symbol).map_or(0.0.into(), |all| Contribution::total(all).masked()))
        .collect()
}

/// For an operation that picks one operand: 1 where it picks operand `index`, and otherwise 0.
fn branch_taken(op: Op, operands: &[Expr], index: usize) -> Option<Expr> {
    let last_taken = match op {
        Op::If => operands[0].equals(0.0),
        Op::Min => operands[1].at_most(&operands[0]),
        Op::Max => operands[0].at_most(&operands[1]),
        _ => return None,
    };
    Some(if index + 1 == operands.len() { last_taken } else { 1.0 - last_taken })
}

/// `cotangent` times the derivative of `result` with respect to its operand `index`.
fn chain_rule(op: Op, result: &Expr, index: usize, cotangent: &Expr) -> Expr {
    let operands = result.operands();
    let a = &operands[0];
    match (op, index) {
        (Op::Less | Op::LessOrEqual | Op::Equal | Op::NotEqual | Op::Floor, _) | (Op::If, 0) => 0.0.into(),
        (Op::Add | Op::Min | Op::Max | Op::If, _) | (Op::Subtract, 0) => cotangent.clone(),
        (Op::Negate | Op::Subtract, _) => -cotangent,
        (Op::Abs, _) => cotangent * ((-a).less(0.0) - a.less(0.0)),
        // At zero the derivative is infinite. Taking none there keeps a norm at rest, or an empty tank, differentiable.
        (Op::Sqrt, _) => result.choose(cotangent * 0.5 / result, 0.0),
        (Op::Exp, _) => cotangent * result,
        (Op::Log, _) => cotangent / a,
        (Op::Sin, _) => cotangent * a.cos(),
        (Op::Cos, _) => -(cotangent * a.sin()),
        (Op::Tan, _) => cotangent * (1.0 + result * result),
        (Op::Tanh, _) => cotangent * (1.0 - result * result),
        (Op::Atan, _) => cotangent / (1.0 + a * a),
        (Op::Multiply, _) => cotangent * &operands[1 - index],
        (Op::Divide, 0) => cotangent / &operands[1],
        (Op::Divide, _) => -(cotangent / &operands[1] * result),
        (Op::Power, 0) => {
            let derivative = cotangent * &operands[1] * a.pow(&operands[1] - 1.0);
            let smooth_at_zero = operands[1].number().is_some_and(|exponent| exponent >= 1.0);
            if smooth_at_zero { derivative } else { (a.equals(0.0) * operands[1].less(1.0)).choose(0.0, derivative) }
        }
        (Op::Power, _) => a.choose(cotangent * result * a.log(), 0.0),
    }
}
