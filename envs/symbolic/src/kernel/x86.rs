//! A tape as AVX2 machine code: a loop over pairs of vectors, one over vectors of four lanes, and one over single lanes.
//!
//! The arguments are the table of addresses (`rdi`), the bytes in a row (`rsi`), the space for spills (`rdx`) and the
//! constants (`rcx`). Once the addresses are in registers, `rdi` counts the bytes left in a row.

use iced_x86::Register::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, XMM0, YMM0, YMM15};
use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};
use indexmap::IndexSet;
use memmap2::{Mmap, MmapMut};
use rustc_hash::FxHashMap;

use super::tape::{Addresses, Fusion, Line, MAX_SLICES, Row};
use crate::expr::Op;

const VECTOR_LANES: usize = 4;
/// A tape up to this long is one narrow chain of operations, and goes faster with two vectors in step.
const LONGEST_PAIRED: usize = 900;
/// The register that holds each slice's address.
const BASES: [Register; MAX_SLICES + 1] = [R8, R9, R10, R11, RBX, RBP, R12, R13, R14, R15];
/// From this slice on, the register belongs to the caller and is restored.
const FIRST_SAVED: usize = 4;
/// How many vector registers hold values. The one after them is kept free for constants and masks.
const HOLDING: usize = 15;
const SPARE: Register = YMM15;

pub(super) struct MachineCode {
    code: Mmap,
    constants: Vec<u64>,
    spills: usize,
}

impl MachineCode {
    /// `None` if the processor lacks the instructions, or the system refuses executable memory.
    pub(super) fn new(tape: &[Line]) -> Option<Self> {
        if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")) {
            return None;
        }
        let mut constants = IndexSet::new();
        let (bytes, spills) = assemble(tape, &mut constants);
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        Some(Self { code: memory.make_exec().ok()?, constants: constants.into_iter().collect(), spills })
    }

    pub(super) fn workspace(&self) -> usize {
        self.spills * VECTOR_LANES
    }

    /// # Safety
    ///
    /// Every row that the tape loads or stores must lie, with `lanes` values, inside the slice at its address, and
    /// `workspace` must have [`Self::workspace`] values.
    #[inline]
    pub(super) unsafe fn run(&self, lanes: usize, addresses: &Addresses, workspace: &mut [f64]) {
        type Entry = unsafe extern "sysv64" fn(*const Addresses, usize, *mut f64, *const u64);
        // SAFETY: the memory starts with a function of this signature, which touches only what the caller vouches for.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.code.as_ptr());
            entry(addresses, lanes * size_of::<f64>(), workspace.as_mut_ptr(), self.constants.as_ptr());
        }
    }
}

struct Assembler {
    encoder: Encoder,
    length: u64,
}

impl Assembler {
    fn new() -> Self {
        Self { encoder: Encoder::new(64), length: 0 }
    }

    fn emit(&mut self, instruction: Result<Instruction, IcedError>) {
        let encoded = instruction.and_then(|instruction| self.encoder.encode(&instruction, self.length));
        self.length += encoded.expect("the operands suit the instruction") as u64;
    }

    fn append(&mut self, mut other: Self) {
        other.encoder.take_buffer().into_iter().for_each(|byte| self.encoder.write_u8(byte));
        self.length += other.length;
    }
}

fn at(base: Register, bytes: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ_size(base, bytes as i64, u32::from(bytes > 0))
}

fn assemble(tape: &[Line], constants: &mut IndexSet<u64>) -> (Vec<u8>, usize) {
    const JUMP_BYTES: u64 = 6;
    let touches =
        |slice| tape.iter().any(|line| matches!(line, Line::Load(at) | Line::Store(at, _) if at.slice == slice));
    let slices: Vec<usize> = (0..BASES.len()).filter(|&slice| touches(slice)).collect();
    let saved = || slices.iter().filter(|&&slice| slice >= FIRST_SAVED);
    let (mut code, mut spills) = (Assembler::new(), 0);
    saved().for_each(|&slice| code.emit(Instruction::with1(Code::Push_r64, BASES[slice])));
    slices
        .iter()
        .for_each(|&slice| code.emit(Instruction::with2(Code::Mov_r64_rm64, BASES[slice], at(RDI, 8 * slice))));
    code.emit(Instruction::with2(Code::Mov_r64_rm64, RDI, RSI));
    let paired = (tape.len() <= LONGEST_PAIRED).then(|| in_pairs(tape));
    for (tape, lanes) in
        paired.iter().map(|paired| (&paired[..], 2 * VECTOR_LANES)).chain([(tape, VECTOR_LANES), (tape, 1)])
    {
        let (bytes, mut body) = (8 * lanes as i32, Assembler::new());
        spills = Body::new(&mut body, constants, tape, lanes).emit().max(spills);
        slices.iter().for_each(|&slice| body.emit(Instruction::with2(Code::Add_rm64_imm8, BASES[slice], bytes)));
        body.emit(Instruction::with2(Code::Sub_rm64_imm8, RDI, bytes));
        body.emit(Instruction::with2(Code::Cmp_rm64_imm8, RDI, bytes));
        body.emit(Instruction::with_branch(Code::Jae_rel32_64, 0));
        code.emit(Instruction::with2(Code::Cmp_rm64_imm8, RDI, bytes));
        code.emit(Instruction::with_branch(Code::Jb_rel32_64, code.length + JUMP_BYTES + body.length));
        code.append(body);
    }
    saved().rev().for_each(|&slice| code.emit(Instruction::with1(Code::Pop_r64, BASES[slice])));
    code.emit(Ok(Instruction::with(Code::VEX_Vzeroupper)));
    code.emit(Ok(Instruction::with(Code::Retnq)));
    (code.encoder.take_buffer(), spills)
}

/// Each line twice: the even ones for one vector, and the odd ones for the next. They share their constants.
fn in_pairs(tape: &[Line]) -> Vec<Line> {
    let is_shared = |operand: usize| matches!(tape[operand], Line::Constant(_));
    let copy = |line: Line, second: usize| {
        line.map_operands(|operand| 2 * operand + if is_shared(operand) { 0 } else { second })
    };
    tape.iter().flat_map(|&line| [copy(line, 0), copy(line, 1)]).collect()
}

/// One loop's body, and which values its registers hold as it is written.
struct Body<'a> {
    code: &'a mut Assembler,
    constants: &'a mut IndexSet<u64>,
    tape: &'a [Line],
    lanes: usize,
    /// For each value, the lines that have yet to use it, the nearest last.
    uses: Vec<Vec<usize>>,
    registers: [Option<usize>; HOLDING],
    spilled: FxHashMap<usize, usize>,
    free_spills: Vec<usize>,
}

impl<'a> Body<'a> {
    fn new(code: &'a mut Assembler, constants: &'a mut IndexSet<u64>, tape: &'a [Line], lanes: usize) -> Self {
        let mut uses = vec![Vec::new(); tape.len()];
        for (index, line) in tape.iter().enumerate().rev() {
            line.operands().iter().for_each(|&operand| uses[operand].push(index));
        }
        let (registers, spilled, free_spills) = Default::default();
        Self { code, constants, tape, lanes, uses, registers, spilled, free_spills }
    }

    /// Writes the body, and returns how many vectors it spills at once.
    fn emit(mut self) -> usize {
        for (index, line) in self.tape.iter().enumerate() {
            let mut sources = [SPARE; 3];
            sources.iter_mut().zip(line.operands()).for_each(|(source, &operand)| *source = self.fetch(operand));
            for &operand in line.operands() {
                self.uses[operand].pop();
                if self.uses[operand].is_empty() {
                    self.free_spills.extend(self.spilled.remove(&operand));
                }
            }
            match *line {
                // These are fetched when they are first needed.
                Line::Constant(_) | Line::Load(_) => {}
                Line::Store(row, _) => {
                    let place = self.address(row, index);
                    self.code.emit(match self.lanes {
                        1 => Instruction::with2(
                            Code::VEX_Vmovsd_m64_xmm,
                            place,
                            XMM0 + (sources[0] as u32 - YMM0 as u32),
                        ),
                        _ => Instruction::with2(Code::VEX_Vmovupd_ymmm256_ymm, place, sources[0]),
                    });
                }
                Line::Apply(op, _) => {
                    let target = self.claim(index, &[]);
                    self.apply(op, target, sources);
                }
                Line::Fused(fusion, _) => {
                    let target = self.claim(index, &sources);
                    self.fuse(fusion, target, sources);
                }
            }
        }
        self.free_spills.len() + self.spilled.len()
    }

    /// A register for `value`, taken from the value whose next use is furthest away; of equals, a `preferred` one.
    fn claim(&mut self, value: usize, preferred: &[Register]) -> Register {
        let next_use =
            |held: Option<usize>| held.and_then(|held| self.uses[held].last().copied()).unwrap_or(usize::MAX);
        let merit = |&number: &usize| (next_use(self.registers[number]), preferred.contains(&(YMM0 + number as u32)));
        let number = (0..HOLDING).max_by_key(merit).unwrap_or(0);
        let register = YMM0 + number as u32;
        if let Some(evicted) = self.registers[number].replace(value) {
            let computed = !self.tape[evicted].operands().is_empty();
            if computed && !self.uses[evicted].is_empty() && !self.spilled.contains_key(&evicted) {
                let offset = self.free_spills.pop().unwrap_or(self.spilled.len() * VECTOR_LANES * 8);
                self.spilled.insert(evicted, offset);
                self.code.emit(Instruction::with2(Code::VEX_Vmovupd_ymmm256_ymm, at(RDX, offset), register));
            }
        }
        register
    }

    /// A multiply-add overwrites one of its operands: the addend in the form 231, and a factor in the form 213.
    fn fuse(&mut self, fusion: Fusion, target: Register, [a, b, c]: [Register; 3]) {
        let (onto_addend, onto_factor) = match fusion {
            Fusion::Plus => (Code::VEX_Vfmadd231pd_ymm_ymm_ymmm256, Code::VEX_Vfmadd213pd_ymm_ymm_ymmm256),
            Fusion::Minus => (Code::VEX_Vfmsub231pd_ymm_ymm_ymmm256, Code::VEX_Vfmsub213pd_ymm_ymm_ymmm256),
            Fusion::SubtractedFrom => (Code::VEX_Vfnmadd231pd_ymm_ymm_ymmm256, Code::VEX_Vfnmadd213pd_ymm_ymm_ymmm256),
        };
        if target == a || target == b {
            return self.code.emit(Instruction::with3(onto_factor, target, if target == a { b } else { a }, c));
        }
        if target != c {
            self.code.emit(Instruction::with2(Code::VEX_Vmovapd_ymm_ymmm256, target, c));
        }
        self.code.emit(Instruction::with3(onto_addend, target, a, b));
    }

    fn fetch(&mut self, value: usize) -> Register {
        if let Some(number) = self.registers.iter().position(|&held| held == Some(value)) {
            return YMM0 + number as u32;
        }
        let register = self.claim(value, &[]);
        let (place, broadcast) = match self.tape[value] {
            Line::Constant(bits) => (self.constant(bits), true),
            Line::Load(row) => (self.address(row, value), self.lanes == 1),
            _ => (at(RDX, self.spilled[&value]), false),
        };
        let load = if broadcast { Code::VEX_Vbroadcastsd_ymm_m64 } else { Code::VEX_Vmovupd_ymm_ymmm256 };
        self.code.emit(Instruction::with2(load, register, place));
        register
    }

    fn constant(&mut self, bits: u64) -> MemoryOperand {
        at(RCX, 8 * self.constants.insert_full(bits).0)
    }

    fn spare(&mut self, bits: u64) -> Register {
        let place = self.constant(bits);
        self.code.emit(Instruction::with2(Code::VEX_Vbroadcastsd_ymm_m64, SPARE, place));
        SPARE
    }

    /// The place that the load or the store on `line` goes to.
    fn address(&mut self, Row { slice, row }: Row, line: usize) -> MemoryOperand {
        let first = at(BASES[slice], if self.lanes > VECTOR_LANES { line % 2 * VECTOR_LANES * 8 } else { 0 });
        match row {
            0 => first,
            1 | 2 | 4 | 8 => MemoryOperand { index: RSI, scale: row as u32, ..first },
            _ => {
                self.code.emit(Instruction::with3(Code::Imul_r64_rm64_imm32, RAX, RSI, row as i32));
                MemoryOperand { index: RAX, ..first }
            }
        }
    }

    fn apply(&mut self, op: Op, target: Register, [a, b, c]: [Register; 3]) {
        const SIGN: u64 = 1 << 63;
        // The predicates of `vcmppd`. Like Rust's operators, all but "not equal" are false for NaN.
        const EQUAL: i32 = 0;
        const LESS: i32 = 1;
        const LESS_OR_EQUAL: i32 = 2;
        const NOT_EQUAL: i32 = 4;
        // The mode of `vroundpd`: towards minus infinity, without an exception.
        const DOWN: i32 = 9;
        let compare = |mask, a, b, predicate: i32| {
            Instruction::with4(Code::VEX_Vcmppd_ymm_ymm_ymmm256_imm8, mask, a, b, predicate)
        };
        let mut one_where = |predicate| {
            self.code.emit(compare(target, a, b, predicate));
            (Code::VEX_Vandpd_ymm_ymm_ymmm256, target, self.spare(1f64.to_bits()))
        };
        let (code, left, right) = match op {
            Op::Less => one_where(LESS),
            Op::LessOrEqual => one_where(LESS_OR_EQUAL),
            Op::Equal => one_where(EQUAL),
            Op::NotEqual => one_where(NOT_EQUAL),
            Op::Add => (Code::VEX_Vaddpd_ymm_ymm_ymmm256, a, b),
            Op::Subtract => (Code::VEX_Vsubpd_ymm_ymm_ymmm256, a, b),
            Op::Multiply => (Code::VEX_Vmulpd_ymm_ymm_ymmm256, a, b),
            Op::Divide => (Code::VEX_Vdivpd_ymm_ymm_ymmm256, a, b),
            // The instruction passes on a NaN only in its second operand. A mask of ones is a NaN too.
            Op::Min | Op::Max => {
                let code =
                    if op == Op::Min { Code::VEX_Vminpd_ymm_ymm_ymmm256 } else { Code::VEX_Vmaxpd_ymm_ymm_ymmm256 };
                self.code.emit(compare(SPARE, a, a, NOT_EQUAL));
                self.code.emit(Instruction::with3(code, target, a, b));
                (Code::VEX_Vorpd_ymm_ymm_ymmm256, target, SPARE)
            }
            Op::Floor => {
                return self.code.emit(Instruction::with3(Code::VEX_Vroundpd_ymm_ymmm256_imm8, target, a, DOWN));
            }
            Op::Negate => (Code::VEX_Vxorpd_ymm_ymm_ymmm256, a, self.spare(SIGN)),
            Op::Abs => (Code::VEX_Vandpd_ymm_ymm_ymmm256, a, self.spare(!SIGN)),
            Op::Sqrt => return self.code.emit(Instruction::with2(Code::VEX_Vsqrtpd_ymm_ymmm256, target, a)),
            Op::If => {
                let zero = self.spare(0);
                self.code.emit(compare(SPARE, a, zero, NOT_EQUAL));
                return self.code.emit(Instruction::with4(
                    Code::VEX_Vblendvpd_ymm_ymm_ymmm256_ymm,
                    target,
                    c,
                    b,
                    SPARE,
                ));
            }
            _ => unreachable!("{op:?} is called between passes"),
        };
        self.code.emit(Instruction::with3(code, target, left, right));
    }
}
