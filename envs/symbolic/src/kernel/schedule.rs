//! From one tape to passes of pure arithmetic, with the elementary functions between them.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::tape::{Fusion, Line, Pass, Row};
use crate::expr::Op;

/// A longer tape has independent work close together anyway, and reordering it would spill registers.
const LONGEST_REORDERED: usize = 900;

fn called_function(line: &Line) -> Option<Op> {
    match *line {
        Line::Apply(op @ (Op::Exp | Op::Log | Op::Sin | Op::Cos | Op::Tan | Op::Tanh), _) => Some(op),
        _ => None,
    }
}

/// The passes, and how many rows of the slice `carried` they use to hand values on.
pub(super) fn split_at_calls(tape: &[Line], carried: usize) -> (Vec<Pass<Vec<Line>>>, usize) {
    // The first pass in which each value can be had.
    let mut ready = Vec::with_capacity(tape.len());
    for line in tape {
        let operands_ready = line.operands().iter().map(|&operand| ready[operand]).max().unwrap_or(0);
        ready.push(operands_ready + usize::from(called_function(line).is_some()));
    }
    let pass_of = |index: usize| ready[index] - usize::from(called_function(&tape[index]).is_some());
    let count = ready.iter().max().unwrap_or(&0) + 1;
    let mut passes: Vec<Pass<Vec<Line>>> =
        (0..count).map(|_| Pass { arithmetic: Vec::new(), calls: Vec::new() }).collect();

    // A pass's calls of one function get neighbouring rows, so that they are a single call.
    let mut calls: Vec<_> =
        (0..tape.len()).filter_map(|index| Some((pass_of(index), called_function(&tape[index])?, index))).collect();
    calls.sort_unstable();
    let mut row_of = FxHashMap::default();
    for group in calls.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let first = row_of.len();
        row_of.extend(group.iter().map(|call| call.2).zip(first..));
        passes[group[0].0].calls.push((group[0].1, first..row_of.len()));
    }
    for (index, line) in tape.iter().enumerate() {
        for &operand in line.operands() {
            if matches!(tape[operand], Line::Apply(..)) && pass_of(operand) < pass_of(index) {
                let next = row_of.len();
                row_of.entry(operand).or_insert(next);
            }
        }
    }

    let carried_row = |index: usize| row_of.get(&index).map(|&row| Row { slice: carried, row });
    let mut placed: FxHashMap<(usize, usize), usize> = FxHashMap::default();
    for (index, line) in tape.iter().enumerate().filter(|(_, line)| !line.operands().is_empty()) {
        let pass = pass_of(index);
        let lines = &mut passes[pass].arithmetic;
        let mut local = |operand: usize| {
            *placed.entry((pass, operand)).or_insert_with(|| {
                lines.push(carried_row(operand).map_or(tape[operand], Line::Load));
                lines.len() - 1
            })
        };
        let value = match *line {
            Line::Apply(_, [argument, ..]) if called_function(line).is_some() => local(argument),
            _ => {
                let moved = line.map_operands(local);
                lines.push(moved);
                placed.insert((pass, index), lines.len() - 1);
                lines.len() - 1
            }
        };
        lines.extend(carried_row(index).map(|row| Line::Store(row, value)));
    }
    for Pass { arithmetic, .. } in &mut passes {
        fuse_products(arithmetic);
        if arithmetic.len() <= LONGEST_REORDERED {
            *arithmetic = critical_path_first(arithmetic);
        }
    }
    (passes, row_of.len())
}

/// Folds each product that only one sum uses into that sum.
fn fuse_products(tape: &mut [Line]) {
    let mut uses = vec![0; tape.len()];
    for line in tape.iter() {
        let operands =
            if let Line::Apply(Op::Add | Op::Subtract, operands) = line { &operands[..2] } else { line.operands() };
        operands.iter().for_each(|&operand| uses[operand] += 1);
    }
    for index in 0..tape.len() {
        let candidates = match tape[index] {
            Line::Apply(Op::Add, [a, b, _]) => [(b, a, Fusion::Plus), (a, b, Fusion::Plus)],
            Line::Apply(Op::Subtract, [a, b, _]) => [(b, a, Fusion::SubtractedFrom), (a, b, Fusion::Minus)],
            _ => continue,
        };
        for (product, other, fusion) in candidates {
            if let (Line::Apply(Op::Multiply, [a, b, _]), 1) = (tape[product], uses[product]) {
                tape[index] = Line::Fused(fusion, [a, b, other]);
                // An unused constant costs nothing, and keeps the indices as they are.
                tape[product] = Line::Constant(0);
                break;
            }
        }
    }
}

/// Orders lines by the latency that still follows them, so that a slow operation starts well before its result is needed.
fn critical_path_first(tape: &[Line]) -> Vec<Line> {
    let mut latency_after = vec![0; tape.len()];
    for (index, line) in tape.iter().enumerate().rev() {
        latency_after[index] += if let Line::Apply(Op::Divide | Op::Sqrt, _) = line { 14 } else { 4 };
        line.operands()
            .iter()
            .for_each(|&operand| latency_after[operand] = latency_after[index].max(latency_after[operand]));
    }
    let mut order: Vec<usize> = (0..tape.len()).collect();
    // A store follows its value at once, to free the register.
    order.sort_by_key(|&index| {
        Reverse(if let Line::Store(_, value) = tape[index] { latency_after[value] } else { latency_after[index] })
    });
    let mut place = vec![0; tape.len()];
    order.iter().enumerate().for_each(|(new, &old)| place[old] = new);
    order.iter().map(|&index| tape[index].map_operands(|operand| place[operand])).collect()
}
