//! Writes machine code for legal IR directly, in one pass: the quickest way to a first result.
//!
//! Cranelift spends about five microseconds on an instruction, and most code never runs long enough to repay
//! that. This emitter takes what most functions are made of, values whose parts or lanes each fit a general register,
//! and gives up on anything else, or on any error. Cranelift then compiles that function, or words the error.
//! Legalization, the layout of values, the calling convention and the unwind tables are shared between the two.
//!
//! Every part is kept zero-extended to 64 bits, in a register or in the frame.

mod allocate;
mod assembler;
mod calls;
mod control;
mod float;
mod integer;
mod liveness;
mod memory;
mod moves;
mod simd;
pub(crate) mod sliding;
mod stack;
mod statement;
pub(crate) mod thunks;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use allocate::Allocation;
pub(super) use assembler::NOPS;
use assembler::{Assembler, Condition, Label, Register};
use jit_host_ir::{Align, Block, Body, Cfg, DetailsId, Inst, Intrinsic, Op, Type, Types, Value};
use liveness::Liveness;
use simd::Selection;
pub(crate) use simd::computes;

use super::abi::Assignment;
use crate::compiled::{Spans, record_of};
use crate::host::{CallSite, Features};
use crate::landing::LandingPads;
use crate::legalize::{Legal, Statements};
use crate::lower::is_annotation;
use crate::{CodeMap, Compiled, Effort, Linker, Source, ThreadLocal, Trap, parts};

/// Larger frames are left to Cranelift, so that no displacement here can overflow.
const MOST_FRAME_BYTES: u64 = 1 << 28;
const MOST_PARTS: usize = 8;
const MOST_LANES: u32 = 64;
/// A guess at the bytes of code for each instruction.
const BYTES_PER_INST: usize = 10;

/// Where one part of a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// Nothing uses it.
    Nowhere,
    General(Register),
    Vector(Register),
    Mask(Register),
    /// In a word of memory, this far from the frame pointer.
    Slot(i32),
    /// Likewise, in room for the function's widest vectors.
    Spill(i32),
    Number(u64),
    /// It is the address this far from the frame pointer.
    Frame(i32),
    /// It is the address this far beyond another value, and only accesses use it.
    Beyond(Value, i32),
}

/// The registers that suit a part.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bank {
    General,
    Float,
    Vector,
    Mask,
}

/// The bank of a scalar or a chunk.
fn bank_of(types: &Types, ty: Type) -> Bank {
    match types.lanes(ty) {
        Some((Type::I1, _)) => Bank::Mask,
        Some(_) => Bank::Vector,
        None if ty.is_float() => Bank::Float,
        None => Bank::General,
    }
}

/// The room below the frame pointer. The registers that are saved for the caller come first.
struct Frame {
    bytes: u64,
}

impl Frame {
    fn reserve(&mut self, size: u64, align: Align) -> Option<i32> {
        self.bytes = align.round_up(self.bytes + size.clamp(1, MOST_FRAME_BYTES));
        (self.bytes < MOST_FRAME_BYTES).then(|| -(self.bytes as i32))
    }
}

/// The number of a type's parts, and a bit for each that is a floating-point number. The last bit stands for
/// any further lanes too.
#[inline]
fn shapes(types: &Types, ty: Type) -> Option<(u8, u8)> {
    let is_word = |ty: Type| ty.is_pointer() || ty.int_bits().is_some_and(|bits| bits <= 64);
    let is_float = |ty: Type| matches!(ty, Type::F32 | Type::F64);
    if ty.is_scalar() {
        return (is_word(ty) || is_float(ty)).then_some((1, is_float(ty).into()));
    }
    if let Some((lane, lanes @ ..=MOST_LANES)) = types.lanes(ty) {
        return shapes(types, lane).map(|(_, is_float)| (lanes as u8, is_float * u8::MAX));
    }
    let parts = ty.is_aggregate().then(|| parts::parts(types, ty))?;
    let floats = parts.iter().rev().fold(0, |bits, part| bits << 1 | u8::from(is_float(part.ty)));
    (parts.len() <= MOST_PARTS && parts.iter().all(|part| is_word(part.ty) || is_float(part.ty)))
        .then_some((parts.len() as u8, floats))
}

struct Emitter<'a> {
    source: &'a Source<'a>,
    types: &'a Types,
    body: &'a Body,
    linker: &'a dyn Linker,
    features: Features,
    statements: &'a Statements,
    selection: &'a Selection,
    /// The label of each of the selection's literals that is in use.
    literals: Vec<Option<Label>>,
    liveness: Liveness,
    allocation: Allocation,
    frame: Frame,
    asm: Assembler,
    /// What the address of the code must be a multiple of.
    align: u32,
    /// What each constant came to, once it has been asked for.
    constants: Vec<Place>,
    /// The comparison whose only result is in the flags, for the next instruction that tests one.
    flags: Option<(Inst, Condition)>,
    /// The block that is laid out after the present one.
    next_block: Option<Block>,
    /// Edges that need code of their own, which comes last.
    edges: Vec<control::Edge>,
    convention: calls::State,
    /// The fields that are to hold how many bytes the arguments of calls need.
    stack_moves: Vec<u32>,
    pads: LandingPads<'a>,
    sites: Vec<(u32, Label, u32)>,
    traps: Vec<(u32, Trap)>,
    places: Spans,
}

/// The code for a legal body, if this emitter takes it.
pub(crate) fn emit(
    source: &Source,
    legal: Legal,
    statements: &Statements,
    linker: &dyn Linker,
    heap: Range<usize>,
    (features, effort): (Features, Effort),
) -> Option<Compiled> {
    let Legal { mut body, thread_locals, has_vectors } = legal;
    let (types, function, cfg) = (source.types, source.function, Cfg::new(&body));
    let params = Assignment::of_function(types, function).ok()?;
    let has_chunks = has_vectors && features.has_avx2();
    if !calls::is_plain(types, &params, has_chunks) || features.level < 2 {
        return None;
    }
    let mut selection = Selection::default();
    if has_chunks {
        let selected = simd::select(types, linker, (features, effort), &body, &cfg)?;
        (body, selection) = (Cow::Owned(selected.0), selected.1);
    }
    let body = &*body;
    let mut frame = Frame { bytes: 8 * allocate::CALLEE_SAVED.len() as u64 };
    let mut liveness = Liveness::new(types, (body, has_chunks), statements, &cfg, &params, &mut frame)?;
    let allocation = allocate::allocate(&mut liveness, &mut frame, features, selection.widest)?;
    let mut emitter = Emitter {
        source,
        types,
        body,
        linker,
        features,
        statements,
        selection: &selection,
        literals: vec![None; selection.literals.len()],
        liveness,
        allocation,
        frame,
        asm: Assembler::new(
            heap.start as u64..heap.end as u64,
            body.blocks().len(),
            BYTES_PER_INST * body.inst_bound() + 64,
        ),
        constants: vec![Place::Nowhere; body.constants().len()],
        align: super::CODE_GRANULE as u32,
        flags: None,
        next_block: None,
        edges: Vec::new(),
        convention: calls::State::default(),
        stack_moves: Vec::new(),
        pads: LandingPads::new(types, body, linker),
        sites: Vec::new(),
        traps: Vec::new(),
        places: Spans::default(),
    };
    emitter.asm.uses_vex = selection.widest > 0;
    emitter.enter(&params)?;
    // A value has one place everywhere, so blocks can go in any order.
    let is_cold = |&block: &Block| block != Block::ENTRY && body.frequency(block) == Some(0.0);
    let all = cfg.reverse_postorder().iter().copied();
    let mut order = all.clone().filter(|block| !is_cold(block)).chain(all.filter(is_cold)).peekable();
    while let Some(block) = order.next() {
        emitter.next_block = order.peek().copied();
        if effort == Effort::Best && body.frequency(block) != Some(0.0) && heads_loop(&cfg, block) {
            emitter.asm.align(super::CODE_GRANULE as u32);
        }
        emitter.block(block)?;
    }
    emitter.finish_edges()?;
    emitter.finish_frame()?;
    emitter.finish_literals();
    Some(emitter.finish(heap.start, thread_locals))
}

fn heads_loop(cfg: &Cfg, block: Block) -> bool {
    cfg.predecessors(block).iter().any(|&from| cfg.is_reachable(from) && cfg.is_back_edge(from, block))
}

impl Emitter<'_> {
    fn block(&mut self, block: Block) -> Option<()> {
        let body = self.body;
        self.asm.bind(Label(block.as_u32()));
        let insts = body.insts(block);
        for (at, &inst) in insts.iter().enumerate() {
            let start = self.asm.offset();
            match body[inst].op.is_terminator() {
                true => self.terminator(block, inst)?,
                false => self.inst(inst, &insts[at + 1..])?,
            }
            if body[inst].details != DetailsId::NONE
                && self.asm.offset() > start
                && let Some(place) = body.details(inst).place()
            {
                self.places.push(start..self.asm.offset(), place);
            }
        }
        Some(())
    }

    /// `rest` is what follows it in its block.
    fn inst(&mut self, inst: Inst, rest: &[Inst]) -> Option<()> {
        let (data, operands) = (&self.body[inst], self.body.operands(inst));
        let is_used = self.liveness.intervals[inst.as_u32() as usize].uses > 0;
        match data.op {
            Op::Phi | Op::LandingPad | Op::Alloca(..) => Some(()),
            op if is_annotation(op) || !is_used && self.body.effects(inst).is_removable() => Some(()),
            Op::ShuffleVector | Op::Intrinsic(Intrinsic::MaskedStore) => {
                self.machine(inst, self.selection.instructions[inst].as_ref()?)
            }
            Op::Load(_) => self.load(inst, operands[0]),
            Op::Store(access) => self.store(access, operands[0], operands[1]),
            Op::Gep(element) => self.gep(inst, element, operands),
            Op::Binary(op) if op.is_float() => self.float_binary(inst, op, operands[0], operands[1]),
            Op::Binary(op) => self.binary(inst, op, operands[0], operands[1]),
            Op::FNeg => self.change_sign(inst, operands[0], float::Sign::Flipped),
            Op::ICmp(predicate) => {
                let condition = self.compare(predicate, operands[0], operands[1])?;
                self.give_condition(inst, condition, rest[0])
            }
            Op::FCmp(predicate) => {
                let condition = self.float_compare(predicate, operands[0], operands[1])?;
                self.give_condition(inst, condition, rest[0])
            }
            Op::Cast(op) => self.cast(inst, op, operands[0]),
            Op::Select => self.select(inst, operands),
            Op::Freeze | Op::ExtractValue | Op::InsertValue => self.regroup(inst),
            Op::Call(_) => self.call(inst, rest),
            Op::Fence(_) | Op::CmpXchg(..) | Op::AtomicRmw(..) => self.atomic(inst, operands),
            Op::Intrinsic(intrinsic) => self.intrinsic(inst, intrinsic, rest),
            _ => None,
        }
    }

    fn intrinsic(&mut self, inst: Inst, intrinsic: Intrinsic, rest: &[Inst]) -> Option<()> {
        use Intrinsic::*;
        let arguments = self.body.arguments(inst);
        let place = match (intrinsic, arguments) {
            (Memcpy | MemcpyInline | Memmove | Memset | MemsetInline, _) => {
                return self.transfer(inst, intrinsic);
            }
            (VaStart, &[list]) => return self.va_start(list),
            (Trap, &[condition, kind]) => return self.trap_if(condition, kind),
            (DebugTrap, _) => return self.breakpoint(),
            (StackSave, _) => return self.stack_pointer(inst),
            (StackRestore, &[target, _]) => return self.move_stack(inst, target),
            (Prefetch, &[address, ..]) => return self.prefetch(address),
            (
                Expect
                | ExpectWithProbability
                | ThreadLocalAddress
                | LaunderInvariantGroup
                | StripInvariantGroup,
                _,
            ) => self.place(arguments[0])?,
            (FrameAddress, _) => Place::Frame(0),
            (IsConstant | IsCurrent, _) => Place::Number(0),
            (EhTypeIdFor, &[description]) => {
                let description = self.body.as_constant(description)?;
                Place::Number(self.pads.selector(description).ok()?.into())
            }
            _ if self.body[inst].ty.is_float() => return self.float_intrinsic(inst, intrinsic, arguments),
            _ => return self.integer_intrinsic(inst, intrinsic, arguments, rest),
        };
        self.transfer_part(self.result(inst), place);
        Some(())
    }

    fn literal_label(&mut self, literal: usize) -> Label {
        *self.literals[literal].get_or_insert_with(|| self.asm.new_label())
    }

    fn finish_literals(&mut self) {
        for (label, content) in self.literals.iter().zip(&self.selection.literals) {
            if let &Some(label) = label {
                self.asm.align(content.len().min(super::CODE_GRANULE) as u32);
                self.asm.bind(label);
                self.asm.put(content);
            }
        }
    }

    /// `vzeroupper`, without which SSE code elsewhere runs slowly.
    fn clear_upper_halves(&mut self) {
        if self.selection.widest > 16 {
            self.asm.put(&[0xc5, 0xf8, 0x77]);
        }
    }

    fn frame_offset(&self, local: Inst) -> i32 {
        match self.liveness.places[self.liveness.intervals[local.as_u32() as usize].first_part as usize] {
            Place::Frame(offset) => offset,
            _ => unreachable!("every `alloca` is in the frame"),
        }
    }

    fn finish(self, heap_start: usize, thread_locals: Vec<ThreadLocal>) -> Compiled {
        let roots = record_of(self.body).map(|record| self.frame_offset(record));
        let site = |&(return_address, landing, pad)| CallSite {
            return_address,
            landing: self.asm.offset_of(landing),
            pad,
        };
        let handlers =
            self.pads.finish().map(|handlers| handlers.with_sites(self.sites.iter().map(site).collect()));
        let saved_registers = calls::saved_registers(self.allocation.preserved);
        let map = CodeMap {
            traps: self.traps.into(),
            places: self.places,
            thread_locals,
            roots,
            ..CodeMap::default()
        };
        let (bytes, relocations) = self.asm.finish();
        Compiled {
            bytes,
            align: self.align,
            relocations,
            heap_start,
            saved_registers,
            handlers,
            map: Arc::new(map),
            listing: None,
            is_over_budget: false,
        }
    }
}
