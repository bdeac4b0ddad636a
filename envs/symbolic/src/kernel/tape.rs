//! The tape: a kernel as a list of operations, between the expression graph and the code that runs it.

use std::ops::Range;

use crate::expr::Op;

/// The most input and output slices of one kernel, together. Machine code keeps each address in a register.
pub const MAX_SLICES: usize = 9;

/// The address of each slice: the inputs, the outputs, then the rows carried between passes.
pub(super) type Addresses = [*mut f64; MAX_SLICES + 1];

/// One row of one slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Row {
    pub slice: usize,
    pub row: usize,
}

/// How a product is fused with a third operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fusion {
    /// `a * b + c`
    Plus,
    /// `a * b - c`
    Minus,
    /// `c - a * b`
    SubtractedFrom,
}

/// One line of a tape. Operands are the indices of earlier lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Line {
    /// A number, by its bits.
    Constant(u64),
    Load(Row),
    Store(Row, usize),
    /// An operation with fewer than three operands repeats its last.
    Apply(Op, [usize; 3]),
    Fused(Fusion, [usize; 3]),
}

impl Line {
    pub fn map_operands(self, mut moved: impl FnMut(usize) -> usize) -> Self {
        match self {
            Self::Constant(_) | Self::Load(_) => self,
            Self::Store(row, value) => Self::Store(row, moved(value)),
            Self::Apply(op, operands) => Self::Apply(op, operands.map(moved)),
            Self::Fused(fusion, operands) => Self::Fused(fusion, operands.map(moved)),
        }
    }

    pub fn operands(&self) -> &[usize] {
        match self {
            Self::Constant(_) | Self::Load(_) => &[],
            Self::Store(_, value) => std::slice::from_ref(value),
            Self::Apply(_, operands) | Self::Fused(_, operands) => operands,
        }
    }
}

/// Arithmetic, followed by functions applied in place to ranges of the carried rows.
pub(super) struct Pass<Code> {
    pub arithmetic: Code,
    pub calls: Vec<(Op, Range<usize>)>,
}
