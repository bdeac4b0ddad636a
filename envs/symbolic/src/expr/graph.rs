//! Walking and rewriting whole graphs, without recursion.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Expr, Node, Op};

/// Every node under `roots`, once, each after its operands.
pub fn operands_first<'a>(roots: impl IntoIterator<Item = &'a Expr>) -> Vec<&'a Expr> {
    let (mut order, mut seen, mut stack) = (Vec::new(), FxHashSet::default(), Vec::new());
    for root in roots {
        stack.push((root, false));
        while let Some((expr, expanded)) = stack.pop() {
            if expanded {
                order.push(expr);
            } else if seen.insert(expr) {
                stack.push((expr, true));
                stack.extend(expr.operands().iter().rev().map(|operand| (operand, false)));
            }
        }
    }
    order
}

/// `roots` with each node replaced by what `change` makes of it. That is given the node, and the node over its new operands.
pub fn rewrite(roots: &[Expr], mut change: impl FnMut(&Expr, Expr) -> Expr) -> Vec<Expr> {
    let mut replaced: FxHashMap<&Expr, Expr> = FxHashMap::default();
    let current = |replaced: &FxHashMap<&Expr, Expr>, expr: &Expr| replaced.get(expr).unwrap_or(expr).clone();
    for expr in operands_first(roots) {
        let rebuilt = match expr.node() {
            Node::Apply(op, operands) if operands.iter().any(|operand| replaced.contains_key(operand)) => {
                Expr::apply(*op, operands.iter().map(|operand| current(&replaced, operand)).collect())
            }
            _ => expr.clone(),
        };
        let changed = change(expr, rebuilt);
        if changed != *expr {
            replaced.insert(expr, changed);
        }
    }
    roots.iter().map(|root| current(&replaced, root)).collect()
}

/// `roots` with each of `symbols` replaced by the matching one of `values`.
pub fn substitute(roots: &[Expr], symbols: &[Expr], values: &[Expr]) -> Vec<Expr> {
    assert_eq!(symbols.len(), values.len(), "each symbol needs one value");
    let values: FxHashMap<&Expr, &Expr> = symbols.iter().zip(values).collect();
    rewrite(roots, |node, rebuilt| values.get(node).map_or(rebuilt, |&value| value.clone()))
}

/// `roots` with nodes that are written alike made into one, so that they compare as equal.
pub fn merge_equal(roots: &[Expr]) -> Vec<Expr> {
    let mut known = FxHashMap::default();
    rewrite(roots, |_, node| match node.node() {
        Node::Symbol(_) => node,
        _ => {
            known.entry((node.op(), node.number().map(f64::to_bits), node.operands().to_vec())).or_insert(node).clone()
        }
    })
}

/// The `symbols`, and the nodes under `roots` in which any of them occurs.
pub fn dependents<'a>(roots: &'a [Expr], symbols: &'a [Expr]) -> FxHashSet<&'a Expr> {
    let mut found: FxHashSet<&Expr> = symbols.iter().collect();
    for expr in operands_first(roots) {
        if expr.operands().iter().any(|operand| found.contains(operand)) {
            found.insert(expr);
        }
    }
    found
}

/// For every node under `roots`, the power of `symbols` with which it can grow, counting a function of them as a first
/// power. It is zero for a node that is constant, or changes only in steps, as they move.
pub fn degrees<'a>(roots: &'a [Expr], symbols: &'a [Expr]) -> FxHashMap<&'a Expr, f64> {
    let mut degrees: FxHashMap<&Expr, f64> = symbols.iter().map(|symbol| (symbol, 1.0)).collect();
    for expr in operands_first(roots) {
        let highest = |operands: &[Expr]| operands.iter().map(|operand| degrees[operand]).fold(0.0, f64::max);
        let degree = match (expr.op(), expr.operands()) {
            (None, _) => degrees.get(expr).copied().unwrap_or(0.0),
            (Some(op), _) if op.steps() => 0.0,
            (Some(Op::If), [_, branches @ ..]) => highest(branches),
            (Some(Op::Multiply), [a, b]) => degrees[a] + degrees[b],
            (Some(Op::Power), [a, b]) if degrees[b] == 0.0 => degrees[a] * b.number().map_or(4.0, f64::abs),
            (Some(Op::Add | Op::Subtract | Op::Divide | Op::Negate | Op::Abs | Op::Min | Op::Max), all) => highest(all),
            (_, all) => highest(all).min(1.0),
        };
        degrees.insert(expr, degree);
    }
    degrees
}

/// The value of every node under `roots`, given those of the `symbols`.
pub fn values(roots: &[Expr], symbols: &[Expr], given: &[f64]) -> FxHashMap<Expr, f64> {
    let mut values: FxHashMap<Expr, f64> = symbols.iter().cloned().zip(given.iter().copied()).collect();
    for expr in operands_first(roots) {
        let operand = |at: usize| expr.operands().get(at).map_or(0.0, |operand| values[operand]);
        if let Some(value) = expr.number().or(expr.op().map(|op| op.evaluate(std::array::from_fn(operand)))) {
            values.insert(expr.clone(), value);
        }
    }
    values
}

/// For each of `roots`, the size that it would have if none of its terms cancelled. Its rounding is in proportion to that.
pub fn magnitudes(roots: &[Expr]) -> Vec<Expr> {
    let mut sizes: FxHashMap<&Expr, Expr> = FxHashMap::default();
    for expr in operands_first(roots) {
        let size = match (expr.op(), expr.operands()) {
            (Some(Op::Add | Op::Subtract), [a, b]) => &sizes[a] + &sizes[b],
            (Some(Op::Multiply), [a, b]) => &sizes[a] * &sizes[b],
            (Some(Op::Divide), [a, b]) => &sizes[a] / b.abs(),
            (Some(Op::Negate | Op::Abs), [a]) => sizes[a].clone(),
            (Some(Op::Power), [a, b]) if b.number() > Some(0.0) => sizes[a].pow(b),
            _ => expr.abs(),
        };
        sizes.insert(expr, size);
    }
    roots.iter().map(|root| sizes[root].clone()).collect()
}
