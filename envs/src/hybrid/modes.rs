//! Jumps that depend on the states, and Filippov's rule for sliding along them.
//!
//! Each has a *switching function*, whose values fall into *cells*: -1 below zero and 0 above it for a comparison, and the
//! whole numbers for a rounding. Its *mode* is the cell in force, or that plus a half while it slides on the cell's upper edge.

use std::collections::BTreeMap;
use std::slice::from_ref;

use odegym_symbolic::expr::{Expr, Op, degrees, dependents, gradient, magnitudes, operands_first, rewrite, substitute};
use rustc_hash::FxHashMap;

use crate::problem::Problem;

/// A switching function must pass an edge by this fraction of its terms' size, so that rounding switches nothing.
const HYSTERESIS: f64 = 1e-12;
/// Sliding happens within this fraction of that size, and of what the jump could move the function in an episode.
const BAND: f64 = 1e-9;
/// The most terms in the solution for the coupled sliding modes. Beyond it none slides, and a solve that needs to fails.
const MOST_TERMS: usize = 100_000;

/// Whether a mode with this value slides.
pub fn is_sliding(mode: f64) -> bool {
    mode.fract() != 0.0
}

pub(super) struct Mode {
    pub symbol: Expr,
    function: Expr,
    rounds: bool,
    cell: Expr,
    /// 1 unless it slides.
    crisp: Expr,
}

impl Mode {
    fn new(function: Expr, rounds: bool) -> Self {
        let symbol = Expr::symbol("mode");
        let cell = symbol.floor();
        Self { crisp: cell.equals(&symbol), symbol, function, rounds, cell }
    }

    /// The edge on which it can slide, or rest.
    fn edge(&self) -> Expr {
        if self.rounds { &self.cell + 1.0 } else { 0.0.into() }
    }

    /// `frozen`, unless the function rests exactly on the edge, where what is written decides.
    fn or_on_edge(&self, frozen: Expr, written: impl Into<Expr>) -> Expr {
        (self.function.equals(self.edge()) * &self.crisp).choose(written, frozen)
    }

    /// 1 where the function rests exactly on the edge, and its `drift` leads there from both sides. It may never pass that.
    fn is_trapped(&self, drift: &Expr) -> Expr {
        let [below, above] = [-0.5, 0.5]
            .map(|side| substitute(from_ref(drift), from_ref(&self.symbol), &[self.edge() + side]).remove(0));
        self.function.equals(self.edge()) * below.at_least(0.0) * above.at_most(0.0) * above.less(below)
    }
}

/// `roots` with `x / abs(x)` written as the sign that it means, also where `x` is one of a few factors.
pub fn with_signs(roots: &[Expr]) -> Vec<Expr> {
    fn signed(product: &Expr, factor: &Expr, depth: usize) -> Option<Expr> {
        if product == factor {
            return Some(factor.sign());
        }
        let (op, mut operands) = (product.op().filter(|_| depth > 0)?, product.operands().to_vec());
        let places = match op {
            Op::Multiply => 2,
            Op::Negate | Op::Divide => 1,
            _ => 0,
        };
        let (place, new) = (0..places).find_map(|place| Some((place, signed(&operands[place], factor, depth - 1)?)))?;
        operands[place] = new;
        Some(Expr::apply(op, operands))
    }
    rewrite(roots, |_, node| match (node.op(), node.operands()) {
        (Some(Op::Divide), [top, by]) if by.op() == Some(Op::Abs) => signed(top, &by.operands()[0], 4).unwrap_or(node),
        _ => node,
    })
}

/// `roots` with each jump in the `moving` symbols replaced by a function of its mode.
pub(super) fn freeze(roots: &[Expr], moving: &[Expr]) -> (Vec<Expr>, Vec<Mode>) {
    let (degrees, mut modes, mut by_sides) = (degrees(roots, moving), Vec::new(), FxHashMap::default());
    let is_partial = |node: &&Expr| matches!(node.op(), Some(Op::Sqrt | Op::Log | Op::Power));
    let partial: Vec<Expr> = operands_first(roots).into_iter().filter(is_partial).cloned().collect();
    let may_be_undefined = dependents(roots, &partial);
    let frozen = rewrite(roots, |written, node| {
        let moves = written.operands().iter().any(|operand| degrees[operand] > 0.0);
        match (node.op(), node.operands()) {
            (Some(op @ (Op::Less | Op::LessOrEqual)), [a, b]) if moves => {
                // `v > 0` and `v < 0` are one switch.
                let reversed = by_sides.get(&(b.clone(), a.clone())).copied();
                let index = reversed.unwrap_or_else(|| *by_sides.entry((a.clone(), b.clone())).or_insert(modes.len()));
                modes.extend((index == modes.len()).then(|| Mode::new(a - b, false)));
                let mode: &Mode = &modes[index];
                let holds = if reversed.is_some() { mode.cell.at_least(0.0) } else { mode.cell.less(0.0) };
                mode.or_on_edge(holds, f64::from(op == Op::LessOrEqual))
            }
            (Some(Op::Floor), [a]) if moves => {
                let mode = Mode::new(a.clone(), true);
                let value = mode.or_on_edge(mode.cell.clone(), mode.edge());
                modes.push(mode);
                value
            }
            // A trial step carries a frozen branch past its switch, and in `if(h > 0, sqrt(h), 0)` out of its domain.
            (Some(Op::If), [test, yes, no]) if may_be_undefined.contains(written) && *test != written.operands()[0] => {
                node.equals(&node).choose(&node, written.operands()[0].choose(yes, no))
            }
            _ => node,
        }
    });
    (frozen, modes)
}

/// Expressions that follow their modes, and the rows that a solver watches for each mode.
pub(super) struct Flow {
    pub roots: Vec<Expr>,
    pub margins: Vec<Expr>,
    pub proposals: Vec<Expr>,
}

/// `frozen` includes `problem`'s rates. Nothing slides on a function of the `unforeseen` symbols.
///
/// While a mode slides, every root moves from its value in the lower cell towards that in the upper one, by the fraction
/// that keeps the switching function still.
pub(super) fn flow(problem: &Problem, frozen: &[Expr], modes: &[Mode], unforeseen: &[Expr]) -> Flow {
    let drifts = drifts(problem, modes, unforeseen);
    let change = |roots: &[Expr], mode: &Mode| -> Vec<Expr> {
        let upper = substitute(roots, from_ref(&mode.symbol), &[&mode.symbol + 1.0]);
        let change = |(lower, upper): (&Expr, Expr)| {
            mode.crisp.choose(0.0, if *lower == upper { 0.0.into() } else { upper - lower })
        };
        roots.iter().zip(upper).map(change).collect()
    };
    let own_effects: Vec<Expr> =
        drifts.iter().zip(modes).map(|(drift, mode)| change(from_ref(drift), mode).remove(0)).collect();
    let sliders: Vec<usize> = (0..modes.len()).filter(|&index| !own_effects[index].is_zero()).collect();
    let slider_drifts: Vec<Expr> = sliders.iter().map(|&index| drifts[index].clone()).collect();
    let mut matrix = vec![BTreeMap::new(); sliders.len()];
    for (column, &index) in sliders.iter().enumerate() {
        let effects = matrix.iter_mut().zip(change(&slider_drifts, &modes[index]));
        effects.filter(|(_, effect)| !effect.is_zero()).for_each(|(row, effect)| drop(row.insert(column, effect)));
    }
    let solved = solve(matrix, slider_drifts.iter().map(|drift| -drift).collect());
    let fractions: BTreeMap<usize, Expr> = sliders.into_iter().zip(solved.unwrap_or_default()).collect();

    let mut flow = Flow { roots: frozen.to_vec(), margins: Vec::new(), proposals: Vec::new() };
    let sizes = magnitudes(&modes.iter().map(|mode| mode.function.clone()).collect::<Vec<_>>());
    for (index, (mode @ Mode { function, cell, crisp, .. }, size)) in modes.iter().zip(sizes).enumerate() {
        let (inside, true_cell, edge_passed) = if mode.rounds {
            ((function - cell).min(mode.edge() - function), function.floor(), cell + 0.5 - function.less(cell))
        } else {
            (cell.less(0.0).choose(-function, function), -function.less(0.0), (-0.5).into())
        };
        let inside = inside + (HYSTERESIS * &size).min(f64::MAX);
        let Some(fraction) = fractions.get(&index) else {
            flow.margins.push(inside);
            flow.proposals.push(true_cell);
            continue;
        };
        let changes = flow.roots.iter_mut().zip(change(frozen, mode));
        changes.for_each(|(root, change)| *root = &*root + fraction * change);
        let (effect, gap) = (&own_effects[index], (function - mode.edge()).abs());
        let band = BAND * (problem.horizon * effect.abs() + size);
        let between = fraction.min(1.0 - fraction) + HYSTERESIS;
        let sliding = (effect.less(0.0) * between.equals(&between)).choose(between.min(1.0 - gap / band), -1.0);
        // A mode that leaves its cell first tries to slide. If it cannot, its margin is negative at once.
        let trapped = mode.is_trapped(&drifts[index]);
        flow.margins.push(crisp.choose(trapped.choose(-1.0, inside), sliding));
        flow.proposals.push(crisp.choose(edge_passed, true_cell));
    }
    flow
}

/// How fast each switching function changes with every sliding mode in its lower cell; zero if that is unknown.
fn drifts(problem: &Problem, modes: &[Mode], unforeseen: &[Expr]) -> Vec<Expr> {
    let states = problem.states.iter().map(|state| (&state.variable.symbol, state.rate.clone()));
    let rates: FxHashMap<&Expr, Expr> = states.chain([(&problem.time, 1.0.into())]).collect();
    let drift = |Mode { function, .. }: &Mode| {
        let nodes = operands_first([function]).into_iter();
        let symbols: Vec<Expr> = nodes.filter(|node| rates.contains_key(node)).cloned().collect();
        let terms =
            gradient(function, &symbols).into_iter().zip(&symbols).map(|(slope, symbol)| slope * &rates[symbol]);
        if function.depends_on(unforeseen) { 0.0.into() } else { terms.sum() }
    };
    modes.iter().map(drift).collect()
}

/// Solves a sparse linear system by elimination. An unknown whose pivot is zero, like that of a crisp mode, is zero.
fn solve(mut matrix: Vec<BTreeMap<usize, Expr>>, mut right: Vec<Expr>) -> Option<Vec<Expr>> {
    let (count, mut terms_left) = (right.len(), MOST_TERMS);
    let over = |value: &Expr, pivot: &Expr| pivot.choose(value / pivot, 0.0);
    for column in 0..count {
        let (upper, lower) = matrix.split_at_mut(column + 1);
        for (row, entries) in (column + 1..).zip(lower) {
            let Some(entry) = entries.remove(&column) else { continue };
            let factor = over(&entry, &upper[column][&column]);
            terms_left = terms_left.checked_sub(upper[column].len())?;
            for (&other, value) in upper[column].range(column + 1..) {
                let entry = entries.entry(other).or_insert(0.0.into());
                *entry = &*entry - &factor * value;
            }
            right[row] = &right[row] - factor * &right[column];
        }
    }
    for row in (0..count).rev() {
        let known: Expr = matrix[row].range(row + 1..).map(|(&other, value)| value * &right[other]).sum();
        right[row] = over(&(&right[row] - known), &matrix[row][&row]);
    }
    Some(right)
}
