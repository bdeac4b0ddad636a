//! The portable path: a tape run line by line, on a few vectors of lanes at a time.

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use super::tape::{Addresses, Fusion, Line, Row};
use crate::expr::Op;

const WIDTH: usize = 8;
type Values = [f64; WIDTH];

pub(super) fn workspace(tape: &[Line]) -> usize {
    tape.len() * WIDTH
}

/// # Safety
///
/// Every row that the tape loads or stores must lie, with `lanes` values, inside the slice at its address.
pub(super) unsafe fn run(level: Level, tape: &[Line], lanes: usize, addresses: &Addresses, workspace: &mut [f64]) {
    let (values, _) = workspace.as_chunks_mut::<WIDTH>();
    dispatch!(level, simd => for first in (0..lanes).step_by(WIDTH) {
        let count = WIDTH.min(lanes - first);
        let address = |at: Row, lane: usize| addresses[at.slice].wrapping_add(at.row * lanes + first + lane);
        for (index, line) in tape.iter().enumerate() {
            values[index] = match *line {
                Line::Constant(bits) => [f64::from_bits(bits); WIDTH],
                // SAFETY: the lane is below `lanes`, and the caller vouches for the row.
                Line::Load(at) => std::array::from_fn(|lane| unsafe { *address(at, lane.min(count - 1)) }),
                Line::Store(at, value) => {
                    // SAFETY: the `count` lanes are below `lanes`, and the caller vouches for the row.
                    unsafe { address(at, 0).copy_from_nonoverlapping(values[value].as_ptr(), count) };
                    continue;
                }
                Line::Apply(op, [a, b, c]) => apply(op, [&values[a], &values[b], &values[c]]),
                Line::Fused(fusion, [a, b, c]) => fuse(simd, fusion, [values[a], values[b], values[c]]),
            };
        }
    });
}

#[inline(always)]
fn apply(op: Op, [a, b, c]: [&Values; 3]) -> Values {
    // Choosing the operation outside the loop over lanes lets that loop be vectorised.
    macro_rules! specialised {
        ($($known:ident)*) => {
            match op {
                $(Op::$known => std::array::from_fn(|lane| Op::$known.evaluate([a[lane], b[lane], c[lane]])),)*
                _ => unreachable!("{op:?} is called between passes"),
            }
        };
    }
    specialised!(Negate Abs Floor Sqrt Add Subtract Multiply Divide Min Max Less LessOrEqual Equal NotEqual If)
}

#[inline(always)]
fn fuse<S: Simd>(simd: S, fusion: Fusion, [a, b, c]: [Values; 3]) -> Values {
    let (a, b, c) = (f64x8::load_array(simd, a), f64x8::load_array(simd, b), f64x8::load_array(simd, c));
    match fusion {
        Fusion::Plus => *a.mul_add(b, c),
        Fusion::Minus => *a.mul_sub(b, c),
        Fusion::SubtractedFrom => *(-a).mul_add(b, c),
    }
}
