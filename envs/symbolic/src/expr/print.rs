//! Expressions as text that the parser reads back to the same graph.

use rustc_hash::FxHashMap;

use super::{Expr, Node, Op};
use crate::number::{rounded, shortest};

/// How tightly each kind of expression binds.
const COMPARISON: u8 = 0;
const SUM: u8 = 1;
const PRODUCT: u8 = 2;
const SIGN: u8 = 3;
const POWER: u8 = 4;
const ATOM: u8 = 5;

/// The operations that are written as functions.
#[rustfmt::skip]
const CALLED: [(&str, Op); 13] = [
    ("if", Op::If), ("min", Op::Min), ("max", Op::Max), ("abs", Op::Abs), ("sqrt", Op::Sqrt), ("exp", Op::Exp),
    ("log", Op::Log), ("sin", Op::Sin), ("cos", Op::Cos), ("tan", Op::Tan), ("tanh", Op::Tanh), ("atan", Op::Atan),
    ("floor", Op::Floor),
];

/// Writes expressions, with names in place of those that have one.
#[derive(Default)]
pub struct Printer {
    names: FxHashMap<Expr, String>,
    rounds: bool,
}

enum Piece<'a> {
    Text(&'a str),
    /// An expression, in brackets if it binds less tightly than this.
    Operand(&'a Expr, u8),
}

impl Printer {
    /// A printer for people, which rounds numbers to seven digits.
    pub fn rounding() -> Self {
        Self { rounds: true, ..Self::default() }
    }

    /// From now on writes `name` for `expr`, unless it has a name already.
    pub fn name(&mut self, expr: &Expr, name: &str) {
        if let Node::Apply(..) = expr.node() {
            self.names.entry(expr.clone()).or_insert_with(|| name.into());
        }
    }

    /// The text of `expr`. A stack stands in for recursion, since a long sum is a deep graph.
    pub fn text(&self, expr: &Expr) -> String {
        let (mut text, mut stack) = (String::new(), vec![Piece::Operand(expr, COMPARISON)]);
        while let Some(piece) = stack.pop() {
            match piece {
                Piece::Text(part) => text += part,
                Piece::Operand(expr, needed) => match (self.names.get(expr), expr.node()) {
                    (Some(name), _) => text += name,
                    (_, Node::Symbol(name)) => text += name,
                    (_, &Node::Number(value)) if value < 0.0 && needed > SIGN => {
                        text += &format!("({})", self.number(value))
                    }
                    (_, &Node::Number(value)) => text += &self.number(value),
                    (_, Node::Apply(op, operands)) => {
                        let (binding, pieces) = pieces(*op, operands);
                        let [open, close] = if binding < needed { ["(", ")"] } else { [""; 2] };
                        text += open;
                        stack.push(Piece::Text(close));
                        stack.extend(pieces.into_iter().rev());
                    }
                },
            }
        }
        text
    }

    /// A number, with an exponent only if it is very large or very small.
    pub fn number(&self, value: f64) -> String {
        shortest(if self.rounds { rounded(value, 7) } else { value })
    }
}

fn pieces(op: Op, operands: &[Expr]) -> (u8, Vec<Piece<'_>>) {
    let (sign, binding, [left, right]) = match op {
        Op::Negate => return (SIGN, vec![Piece::Text("-"), Piece::Operand(&operands[0], POWER)]),
        Op::Add => (" + ", SUM, [SUM, PRODUCT]),
        Op::Subtract => (" - ", SUM, [SUM, PRODUCT]),
        Op::Multiply => (" * ", PRODUCT, [PRODUCT, SIGN]),
        Op::Divide => (" / ", PRODUCT, [PRODUCT, SIGN]),
        Op::Power => ("^", POWER, [ATOM, ATOM]),
        Op::Less => (" < ", COMPARISON, [SUM, SUM]),
        Op::LessOrEqual => (" <= ", COMPARISON, [SUM, SUM]),
        Op::Equal => (" == ", COMPARISON, [SUM, SUM]),
        Op::NotEqual => (" != ", COMPARISON, [SUM, SUM]),
        _ => {
            let (name, _) = CALLED.iter().find(|(_, known)| *known == op).expect("the rest are functions");
            let separators = std::iter::once("(").chain(std::iter::repeat(", "));
            let arguments = separators
                .zip(operands)
                .flat_map(|(before, operand)| [Piece::Text(before), Piece::Operand(operand, COMPARISON)]);
            return (ATOM, [Piece::Text(name)].into_iter().chain(arguments).chain([Piece::Text(")")]).collect());
        }
    };
    (binding, vec![Piece::Operand(&operands[0], left), Piece::Text(sign), Piece::Operand(&operands[1], right)])
}
