//! Expressions: the graph that a problem's equations, and all their derivatives, are written in.

mod derivative;
mod error;
mod functions;
mod graph;
mod indices;
mod interval;
mod operators;
mod parse;
mod print;
mod token;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashSet;

pub use derivative::{gradient, pull_back};
pub use error::{SyntaxError, suggestion};
pub use functions::with_arithmetic_atan;
pub use graph::{degrees, dependents, magnitudes, merge_equal, operands_first, rewrite, substitute, values};
pub use interval::{Enclosure, Interval};
pub use parse::{Context, Indices, MAX_TERMS, Relation, Scope, parse, parse_relation};
pub use print::Printer;
pub use token::{is_name, names_in, numbers_in};

/// An operation on one, two or three expressions. A comparison gives 1 or 0, and `If` tests for non-zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is the usual mathematical operation")]
pub enum Op {
    Negate,
    Abs,
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tan,
    Tanh,
    Atan,
    Floor,
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Min,
    Max,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    If,
}

impl Op {
    /// The value of the operation on numbers. Operands that it does not take are ignored.
    #[inline(always)]
    pub fn evaluate(self, [a, b, c]: [f64; 3]) -> f64 {
        let choose = |test: bool, yes: f64, no: f64| if test { yes } else { no };
        match self {
            Self::Negate => -a,
            Self::Abs => a.abs(),
            Self::Sqrt => a.sqrt(),
            Self::Exp => a.exp(),
            Self::Log => a.ln(),
            Self::Sin => a.sin(),
            Self::Cos => a.cos(),
            Self::Tan => a.tan(),
            Self::Tanh => a.tanh(),
            Self::Atan => a.atan(),
            Self::Floor => a.floor(),
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Power => a.powf(b),
            Self::Min => choose(a < b || a.is_nan(), a, b),
            Self::Max => choose(a > b || a.is_nan(), a, b),
            Self::Less => choose(a < b, 1.0, 0.0),
            Self::LessOrEqual => choose(a <= b, 1.0, 0.0),
            Self::Equal => choose(a == b, 1.0, 0.0),
            Self::NotEqual => choose(a != b, 1.0, 0.0),
            Self::If => choose(a != 0.0, b, c),
        }
    }

    /// Whether its result moves only in steps: it is a comparison or a rounding.
    pub fn steps(self) -> bool {
        matches!(self, Self::Less | Self::LessOrEqual | Self::Equal | Self::NotEqual | Self::Floor)
    }
}

/// What an expression is.
#[derive(Debug)]
pub enum Node {
    /// A constant.
    Number(f64),
    /// A variable. Two symbols of one name are still two variables.
    Symbol(Box<str>),
    /// An operation and its operands.
    Apply(Op, Vec<Expr>),
}

/// A shared node of an expression graph. Clones are cheap, and equality is identity.
#[derive(Clone, Debug)]
pub struct Expr(Arc<Node>);

impl Expr {
    /// A new variable.
    pub fn symbol(name: &str) -> Self {
        Self(Arc::new(Node::Symbol(name.into())))
    }

    /// `count` new variables.
    pub fn symbols(name: &str, count: usize) -> Vec<Self> {
        (0..count).map(|_| Self::symbol(name)).collect()
    }

    /// Applies an operation, folding constants and dropping neutral operands.
    pub fn apply(op: Op, operands: Vec<Self>) -> Self {
        let numbers: [Option<f64>; 3] =
            std::array::from_fn(|index| operands.get(index).map_or(Some(0.0), Self::number));
        match (op, numbers) {
            (_, [Some(a), Some(b), Some(c)]) => op.evaluate([a, b, c]).into(),
            (Op::Add, [Some(0.0), ..]) | (Op::Multiply, [Some(1.0), ..]) => operands[1].clone(),
            (Op::Add | Op::Subtract, [_, Some(0.0), _]) => operands[0].clone(),
            (Op::Multiply | Op::Divide | Op::Power, [_, Some(1.0), _]) => operands[0].clone(),
            (Op::Multiply, [Some(0.0), ..] | [_, Some(0.0), _]) => 0.0.into(),
            (Op::Subtract, [Some(0.0), ..]) | (Op::Multiply, [Some(-1.0), ..]) => -&operands[1],
            (Op::Power, [_, Some(0.0), _]) => 1.0.into(),
            (Op::If, [Some(test), ..]) => operands[if test != 0.0 { 1 } else { 2 }].clone(),
            (Op::If, [_, Some(yes), Some(no)]) if yes == no => yes.into(),
            _ => Self(Arc::new(Node::Apply(op, operands))),
        }
    }

    /// What this expression is.
    pub fn node(&self) -> &Node {
        &self.0
    }

    /// Its value, if it is a constant.
    pub fn number(&self) -> Option<f64> {
        if let Node::Number(value) = self.node() { Some(*value) } else { None }
    }

    /// Its operation; none for a constant or a variable.
    pub fn op(&self) -> Option<Op> {
        if let Node::Apply(op, _) = self.node() { Some(*op) } else { None }
    }

    /// Whether it is the constant zero.
    pub fn is_zero(&self) -> bool {
        self.number() == Some(0.0)
    }

    /// Its operands; none for a constant or a variable.
    pub fn operands(&self) -> &[Self] {
        if let Node::Apply(_, operands) = self.node() { operands } else { &[] }
    }

    /// What it divides by, if it has a pole where that is zero.
    pub fn divisor(&self) -> Option<Self> {
        match (self.op()?, self.operands()) {
            (Op::Divide, [_, by]) => Some(by.clone()),
            (Op::Power, [by, power]) if power.number()? < 0.0 => Some(by.clone()),
            (Op::Tan, [angle]) => Some(angle.cos()),
            _ => None,
        }
    }

    /// Whether any of `symbols` occurs in it.
    pub fn depends_on(&self, symbols: &[Self]) -> bool {
        let symbols: FxHashSet<&Self> = symbols.iter().collect();
        operands_first([self]).iter().any(|node| symbols.contains(node))
    }

    /// Whether its value can jump as `symbols` change smoothly.
    pub fn can_jump_with(&self, symbols: &[Self]) -> bool {
        let varying = dependents(std::slice::from_ref(self), symbols);
        let chooses = |node: &Self| node.op() == Some(Op::If) && varying.contains(&node.operands()[0]);
        varying.iter().any(|node| node.op().is_some_and(Op::steps) || chooses(node))
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self(Arc::new(Node::Number(value)))
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Drop for Node {
    /// Frees operands in a loop, because a long sum is deep enough for recursion to overflow the stack.
    fn drop(&mut self) {
        let Self::Apply(_, pending) = self else { return };
        while let Some(Expr(operand)) = pending.pop() {
            if let Some(Self::Apply(_, operands)) = &mut Arc::into_inner(operand) {
                pending.append(operands);
            }
        }
    }
}
