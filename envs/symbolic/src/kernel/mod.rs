//! Kernels: expressions compiled to run on many lanes.
//!
//! A kernel alternates between passes of pure arithmetic and calls of elementary functions on whole rows, so an `exp`
//! runs at vector speed and the machine code never makes a call. Arithmetic is machine code on x86-64 with AVX2, and is
//! interpreted a vector at a time elsewhere.

#![allow(unsafe_code)]

mod interpreter;
mod lower;
mod schedule;
mod tape;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::cell::RefCell;
use std::sync::Arc;

use fearless_simd::{dispatch, f64x8, prelude::*};

use crate::expr::{Expr, Op};
use crate::simd::{self, Instructions, map_in_place};
use tape::{Addresses, Line, Pass};

pub use tape::MAX_SLICES;

enum Code {
    Tape(Vec<Line>),
    #[cfg(target_arch = "x86_64")]
    Machine(x86::MachineCode),
}

struct Program {
    input_rows: Vec<usize>,
    output_rows: Vec<usize>,
    carried_rows: usize,
    workspace: usize,
    passes: Vec<Pass<Code>>,
    instructions: Instructions,
}

/// A compiled function from groups of symbols to groups of expressions. Clones share the code.
#[derive(Clone)]
pub struct Kernel(Arc<Program>);

impl Kernel {
    /// Compiles `outputs` as a function of `inputs`. Each group becomes one slice, with a row for each member.
    ///
    /// # Panics
    ///
    /// If an output uses a symbol that is not an input, or there are more than [`MAX_SLICES`] groups.
    pub fn new(inputs: &[&[Expr]], outputs: &[&[Expr]]) -> Self {
        Self::with_instructions(inputs, outputs, Instructions::active())
    }

    /// [`Kernel::new`] for a chosen instruction set.
    pub fn with_instructions(inputs: &[&[Expr]], outputs: &[&[Expr]], instructions: Instructions) -> Self {
        assert!(inputs.len() + outputs.len() <= MAX_SLICES, "too many slices for one kernel");
        let (tapes, carried_rows) = schedule::split_at_calls(&lower::to_tape(inputs, outputs), MAX_SLICES);
        let mut workspace = 0;
        let mut compile = |tape: Vec<Line>| {
            #[cfg(target_arch = "x86_64")]
            if instructions.machine_code
                && let Some(code) = x86::MachineCode::new(&tape)
            {
                workspace = code.workspace().max(workspace);
                return Code::Machine(code);
            }
            workspace = interpreter::workspace(&tape).max(workspace);
            Code::Tape(tape)
        };
        let passes =
            tapes.into_iter().map(|pass| Pass { arithmetic: compile(pass.arithmetic), calls: pass.calls }).collect();
        let rows = |groups: &[&[Expr]]| groups.iter().map(|group| group.len()).collect();
        let (input_rows, output_rows) = (rows(inputs), rows(outputs));
        Self(Arc::new(Program { input_rows, output_rows, carried_rows, workspace, passes, instructions }))
    }

    /// Evaluates `lanes` lanes. A slice may have more rows than its group; the rest are left alone.
    ///
    /// # Panics
    ///
    /// If a slice is missing or too short.
    #[inline]
    pub fn run<const I: usize, const O: usize>(&self, lanes: usize, inputs: [&[f64]; I], outputs: [&mut [f64]; O]) {
        let program = &*self.0;
        assert!(program.input_rows.len() == I && program.output_rows.len() == O, "wrong number of slices");
        let fits = |length: usize, rows: usize| rows.saturating_mul(lanes) <= length;
        let mut addresses: Addresses = [std::ptr::null_mut(); MAX_SLICES + 1];
        for (index, input) in inputs.into_iter().enumerate() {
            assert!(fits(input.len(), program.input_rows[index]), "a kernel's input is too short");
            addresses[index] = input.as_ptr().cast_mut();
        }
        for (index, output) in outputs.into_iter().enumerate() {
            assert!(fits(output.len(), program.output_rows[index]), "a kernel's output is too short");
            addresses[I + index] = output.as_mut_ptr();
        }
        // SAFETY: every slice was just checked to hold its rows, and only the `&mut` ones are written.
        unsafe { program.run(lanes, &mut addresses) }
    }
}

impl Program {
    /// # Safety
    ///
    /// The input and output addresses must each hold their group's rows of `lanes` values.
    #[inline]
    unsafe fn run(&self, lanes: usize, addresses: &mut Addresses) {
        #[cfg(target_arch = "x86_64")]
        if let ([Pass { arithmetic: Code::Machine(code), .. }], 0) = (&self.passes[..], self.workspace) {
            // SAFETY: the caller vouches for its slices, and a lone pass that spills nothing touches no other memory.
            return unsafe { code.run(lanes, addresses, &mut []) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.run_with_scratch(lanes, addresses) }
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    unsafe fn run_with_scratch(&self, lanes: usize, addresses: &mut Addresses) {
        thread_local!(static SCRATCH: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) });
        SCRATCH.with_borrow_mut(|scratch| {
            const CACHE_LINE: usize = 8;
            let needed = CACHE_LINE + self.workspace + self.carried_rows * lanes;
            if scratch.len() < needed {
                scratch.resize(needed, 0.0);
            }
            // A spilled vector that straddles two cache lines is slow to read back.
            let skipped = scratch.as_ptr().align_offset(CACHE_LINE * size_of::<f64>()).min(CACHE_LINE);
            let (workspace, carried) = scratch[skipped..].split_at_mut(self.workspace);
            for pass in &self.passes {
                addresses[MAX_SLICES] = carried.as_mut_ptr();
                match &pass.arithmetic {
                    // SAFETY: the caller vouches for its slices, and the carried rows were sized above.
                    Code::Tape(tape) => unsafe {
                        interpreter::run(self.instructions.level, tape, lanes, addresses, workspace)
                    },
                    #[cfg(target_arch = "x86_64")]
                    // SAFETY: as for a tape; the workspace is at least as large as this code asked for.
                    Code::Machine(code) => unsafe { code.run(lanes, addresses, workspace) },
                }
                for (function, rows) in &pass.calls {
                    let values = &mut carried[rows.start * lanes..rows.end * lanes];
                    dispatch!(self.instructions.level, simd => call(simd, *function, values));
                }
            }
        });
    }
}

#[inline(always)]
fn call<S: Simd>(simd: S, function: Op, values: &mut [f64]) {
    macro_rules! vectorised {
        (|$x:ident| $value:expr) => {
            map_in_place(
                simd,
                values,
                #[inline(always)]
                |$x: f64x8<S>| $value,
            )
        };
    }
    match function {
        Op::Exp => vectorised!(|x| simd::exp(x)),
        Op::Log => vectorised!(|x| simd::ln(x)),
        Op::Tanh => vectorised!(|x| simd::tanh(x)),
        Op::Sin | Op::Cos => vectorised!(|x| simd::sine(x, function == Op::Cos)),
        _ => values.iter_mut().for_each(|value| *value = function.evaluate([*value; 3])),
    }
}
