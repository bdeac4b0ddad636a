//! From an expression graph to one tape, sharing repeated work and spelling out powers.

use rustc_hash::{FxHashMap, FxHashSet};

use super::tape::{Line, Row};
use crate::expr::{Expr, Node, Op, operands_first, with_arithmetic_atan};

#[derive(Default)]
struct Tape {
    lines: Vec<Line>,
    known: FxHashMap<Line, usize>,
}

impl Tape {
    fn push(&mut self, line: Line) -> usize {
        *self.known.entry(line).or_insert_with(|| {
            self.lines.push(line);
            self.lines.len() - 1
        })
    }

    fn constant(&mut self, value: f64) -> usize {
        self.push(Line::Constant(value.to_bits()))
    }

    fn apply(&mut self, op: Op, operands: &[usize]) -> usize {
        self.push(Line::Apply(op, std::array::from_fn(|index| operands[index.min(operands.len() - 1)])))
    }

    fn whole_power(&mut self, base: usize, exponent: u32) -> usize {
        if exponent == 1 {
            return base;
        }
        let half = self.whole_power(base, exponent / 2);
        let square = self.apply(Op::Multiply, &[half, half]);
        if exponent % 2 == 1 { self.apply(Op::Multiply, &[square, base]) } else { square }
    }

    fn power(&mut self, base: usize, exponent: usize) -> usize {
        let constant = if let Line::Constant(bits) = self.lines[exponent] { Some(f64::from_bits(bits)) } else { None };
        let one = self.constant(1.0);
        match constant {
            Some(value) if (2.0 * value).fract() == 0.0 && (0.5..1e9).contains(&value.abs()) => {
                let power = if value.fract() == 0.0 {
                    self.whole_power(base, value.abs() as u32)
                } else {
                    let root = self.apply(Op::Sqrt, &[base]);
                    self.whole_power(root, (2.0 * value.abs()) as u32)
                };
                if value < 0.0 { self.apply(Op::Divide, &[one, power]) } else { power }
            }
            _ => {
                let logarithm = self.apply(Op::Log, &[base]);
                let product = self.apply(Op::Multiply, &[exponent, logarithm]);
                let power = self.apply(Op::Exp, &[product]);
                // A variable exponent can be zero, and 0 * log(0) is NaN.
                if constant.is_some() { power } else { self.apply(Op::If, &[exponent, power, one]) }
            }
        }
    }
}

fn rows<'a>(groups: &[&'a [Expr]], first_slice: usize) -> impl Iterator<Item = (&'a Expr, Row)> {
    groups
        .iter()
        .zip(first_slice..)
        .flat_map(|(group, slice)| group.iter().zip((0..).map(move |row| Row { slice, row })))
}

fn is_delicate(expr: &Expr) -> bool {
    matches!(expr.node(), Node::Apply(op, _) if op.steps() || matches!(op, Op::If | Op::Sqrt | Op::Log | Op::Power))
}

pub(super) fn to_tape(inputs: &[&[Expr]], outputs: &[&[Expr]]) -> Vec<Line> {
    let mut order = operands_first(outputs.iter().copied().flatten());
    let mut roots = outputs.concat();
    if order.iter().any(|expr| expr.op() == Some(Op::Atan)) {
        roots = with_arithmetic_atan(&roots);
        order = operands_first(&roots);
    }
    let sources: FxHashMap<&Expr, Row> = rows(inputs, 0).collect();
    let mut destinations: FxHashMap<&Expr, Vec<Row>> = FxHashMap::default();
    for (output, (_, row)) in roots.iter().zip(rows(outputs, inputs.len())) {
        destinations.entry(output).or_default().push(row);
    }
    let (mut tape, mut line_of) = (Tape::default(), FxHashMap::<&Expr, usize>::default());
    // Multiplying by a reciprocal is faster than dividing, but its last bit could tip a comparison or leave a domain.
    let delicate = order.iter().copied().filter(|expr| is_delicate(expr));
    let exact: FxHashSet<&Expr> = operands_first(delicate).into_iter().collect();
    for expr in order {
        let operands: Vec<usize> = expr.operands().iter().map(|operand| line_of[operand]).collect();
        let line = match expr.node() {
            Node::Number(value) => tape.constant(*value),
            Node::Symbol(name) => {
                tape.push(Line::Load(*sources.get(expr).unwrap_or_else(|| panic!("`{name}` is not an input"))))
            }
            Node::Apply(Op::Power, _) => tape.power(operands[0], operands[1]),
            Node::Apply(Op::Divide, both)
                if !exact.contains(expr)
                    && let Some(reciprocal) = both[1].number().map(f64::recip).filter(|value| value.is_normal()) =>
            {
                let reciprocal = tape.constant(reciprocal);
                tape.apply(Op::Multiply, &[operands[0], reciprocal])
            }
            Node::Apply(op, _) => tape.apply(*op, &operands),
        };
        line_of.insert(expr, line);
        // Storing at once frees the register.
        tape.lines.extend(destinations.get(expr).into_iter().flatten().map(|&row| Line::Store(row, line)));
    }
    tape.lines
}
