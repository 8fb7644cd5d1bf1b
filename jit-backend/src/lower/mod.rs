//! Translates [legal](crate::legalize) IR into Cranelift's.
//!
//! The IR is already in SSA form, so each value maps straight to its [parts](crate::parts) and each phi
//! to block parameters. Cranelift's time goes with the number of instructions and blocks that it gets,
//! and its register allocator cannot recompute a value instead of spilling it. So constants, addresses
//! and comparisons are not emitted where they are defined, but where they are used, and mostly they
//! end up inside the instruction that uses them.

mod call;
pub(crate) mod checks;
mod control;
mod division;
mod intrinsic;
mod memory;
mod pieces;
mod places;
mod scalar;
mod signature;
mod stack;
mod switch;
mod uses;
mod values;
mod variadic;
mod vector;

use std::ops::Range;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self as clif, InstBuilder, SourceLoc, TrapCode};
use cranelift_entity::{EntityRef, SecondaryMap};
pub(crate) use intrinsic::is_annotation;
use jit_host_ir::{Block, Body, Cfg, Inst, Op, Type, Types};
pub(crate) use memory::atomic_operation;
use places::Places;
use rustc_hash::FxHashMap;
pub(crate) use stack::Sliding;
use uses::Uses;
pub(crate) use values::Held;
use values::Recent;

use crate::host::{Features, Handlers};
use crate::landing::LandingPads;
use crate::{Effort, Error, Linker, Result, Source, Trap};
pub(crate) use signature::tail_call_of;

/// The namespaces of the names that the code refers to. The index is an offset in the heap, or a
/// position in [`Lowered::thunks`].
const HEAP: u32 = 0;
pub(crate) const THUNKS: u32 = 1;

/// The bits of a source location that index [`Lowered::places`]. The others mark the two halves of an overflow
/// check whose flag nothing else reads.
pub(crate) const LOCATION: u32 = (1 << 29) - 1;
pub(crate) const SETS_OVERFLOW: u32 = 1 << 29;
pub(crate) const TESTS_OVERFLOW: u32 = 1 << 30;
/// Both together mark a return from a frame that has not moved.
pub(crate) const RETURNS: u32 = SETS_OVERFLOW | TESTS_OVERFLOW;

/// What goes with a function's Cranelift IR.
#[derive(Default)]
pub(crate) struct Lowered {
    /// The landing pads, which exception tags index, still without their call sites.
    pub handlers: Option<Handlers>,
    /// Machine code that the function calls.
    pub thunks: Vec<Vec<u8>>,
    /// Whether one of those has a frame of its own.
    pub has_framed_calls: bool,
    /// Machine code that goes in front of the function.
    pub entry: Vec<u8>,
    pub has_framed_entry: bool,
    /// What source locations index.
    pub places: Places,
    pub sliding: Option<Sliding>,
    record: Option<Held>,
}

impl Lowered {
    /// How far the function's record of roots is from its frame pointer, if it has one.
    pub fn roots(&self, code: &cranelift_codegen::CompiledCode) -> Option<i32> {
        Some(match self.record? {
            Held::Slot(slot, _) => {
                let frame = code.buffer.frame_layout().expect("a function with a slot has a frame");
                frame.stackslots[slot].offset as i32 - frame.frame_to_fp_offset as i32
            }
            Held::Pinned(offset) => offset,
            // Nothing is kept in it.
            _ => 0,
        })
    }
}

/// Fills the empty `function` from `body`, the legal form of `source`, or lists all that it cannot.
pub(crate) fn lower(
    source: &Source,
    body: &Body,
    linker: &dyn Linker,
    heap: Range<usize>,
    (features, effort): (Features, Effort),
    function: &mut clif::Function,
) -> Result<Lowered, Vec<Error>> {
    // Locations are kept relative to the first, and would all be lost if the first instruction had none.
    function.params.ensure_base_srcloc(SourceLoc::new(0));
    let cfg = Cfg::new(body);
    let mut lowering = Lowering {
        source,
        types: source.types,
        body,
        cfg: &cfg,
        uses: Uses::new(body, &cfg),
        linker,
        heap: heap.start as u64..heap.end as u64,
        features,
        effort,
        cursor: FuncCursor::new(function),
        current: None,
        insts: vec![Held::Nothing; body.inst_bound()],
        params: vec![Held::Nothing; body.params().len()],
        constants: vec![None; body.constants().len()],
        pool: Vec::new(),
        field_starts: FxHashMap::default(),
        recent: Recent::default(),
        control: control::State::default(),
        calls: call::State::default(),
        frame: signature::Frame::default(),
        done: SecondaryMap::with_capacity(body.blocks().len()),
        pads: LandingPads::new(source.types, body, linker),
        out: Lowered { sliding: Sliding::of(body), ..Lowered::default() },
        errors: Vec::new(),
        has_given_up: false,
    };
    lowering.enter();
    for &block in cfg.reverse_postorder() {
        if !lowering.done[block] && !lowering.has_given_up {
            lowering.blocks_from(block);
        }
    }
    if !lowering.errors.is_empty() {
        return Err(lowering.errors);
    }
    let record = crate::compiled::record_of(body).map(|record| lowering.insts[record.index()]);
    Ok(Lowered { handlers: lowering.pads.finish(), record, ..lowering.out })
}

pub(crate) struct Lowering<'a> {
    source: &'a Source<'a>,
    types: &'a Types,
    pub body: &'a Body,
    cfg: &'a Cfg,
    uses: Uses,
    linker: &'a dyn Linker,
    heap: Range<u64>,
    features: Features,
    effort: Effort,
    pub cursor: FuncCursor<'a>,
    /// The instruction that is being lowered.
    current: Option<Inst>,

    insts: Vec<Held>,
    params: Vec<Held>,
    constants: Vec<Option<Held>>,
    /// The parts of values that have several.
    pool: Vec<clif::Value>,
    /// For each long struct, where the parts of each field start.
    field_starts: FxHashMap<Type, Vec<usize>>,
    recent: Recent,

    control: control::State,
    calls: call::State,
    frame: signature::Frame,
    done: SecondaryMap<Block, bool>,
    pads: LandingPads<'a>,
    pub out: Lowered,
    /// After an error, lowering goes on with placeholders.
    errors: Vec<Error>,
    /// Whether it goes on only to the end of the block, and notes no more.
    has_given_up: bool,
}

impl<'a> Lowering<'a> {
    /// Lowers a block, and those that can only follow it, into one of Cranelift's.
    fn blocks_from(&mut self, first: Block) {
        if first != Block::ENTRY {
            self.start_block(first);
        }
        let (body, mut next) = (self.body, Some(first));
        while let Some(block) = next.take() {
            self.done[block] = true;
            for &inst in body.insts(block) {
                if self.uses.is_dead(inst) {
                    continue;
                }
                self.locate(inst);
                if !body[inst].op.is_terminator() {
                    self.inst(inst);
                } else if self.frame.has_left() {
                    break;
                } else {
                    next = self.terminator(block, inst);
                }
            }
        }
    }

    fn inst(&mut self, inst: Inst) {
        let (data, operands) = (self.body[inst], self.body.operands(inst));
        let held = match data.op {
            Op::Phi => return,
            Op::Load(access) => self.load(inst, access),
            Op::Store(access) => self.store(access, operands[0], operands[1]),
            Op::Gep(element) => self.gep(inst, element),
            Op::Alloca(ty, align) => self.alloca(ty, align, operands[0]),
            Op::Fence(_) | Op::CmpXchg(..) | Op::AtomicRmw(..) => self.atomic(inst),
            Op::Call(_) => self.call(inst, None),
            Op::Intrinsic(intrinsic) => self.intrinsic(inst, intrinsic),
            Op::LandingPad => self.landing_pad(inst),
            Op::Freeze => self.join(data.ty, operands),
            Op::ExtractValue => self.extract_value(inst),
            Op::InsertValue => self.insert_value(inst),
            Op::Select => self.select(inst),
            _ if data.ty.is_vector() || self.body.type_of(operands[0]).is_vector() => self.vector(inst),
            _ => self.scalar(inst),
        };
        self.insts[inst.index()] = held;
    }

    /// Notes that what is emitted from now on stands for this instruction.
    #[inline]
    fn locate(&mut self, inst: Inst) {
        self.current = Some(inst);
        self.recent.age();
        self.cursor.set_srcloc(self.out.places.of(self.body, inst));
    }

    /// Adds a mark to the location of what is emitted for the current instruction from now on.
    fn mark(&mut self, mark: u32) {
        let own = self.current.map(|inst| self.out.places.of(self.body, inst)).unwrap_or_default();
        self.cursor.set_srcloc(SourceLoc::new(own.bits() & LOCATION | mark));
    }

    #[inline]
    pub(crate) fn ins(&mut self) -> impl InstBuilder<'_> {
        self.cursor.ins()
    }

    /// Goes on in a block that has no instructions yet.
    fn switch_to(&mut self, block: clif::Block) {
        self.cursor.func.layout.append_block(block);
        self.cursor.goto_bottom(block);
        self.recent = Recent::default();
    }

    fn new_block(&mut self) -> clif::Block {
        self.cursor.func.dfg.make_block()
    }

    /// The value of a result, or else a placeholder, with the error noted.
    fn or_fail<T>(&mut self, result: Result<T>, placeholder: T) -> T {
        result.unwrap_or_else(|error| {
            match error {
                Error::UnsupportedConstant(construct) => self.refuse(construct),
                error => self.errors.push(error),
            }
            placeholder
        })
    }

    fn refuse(&mut self, construct: impl Into<String>) {
        let original = self.current.filter(|inst| inst.index() < self.source.body.inst_bound());
        let construct = construct.into();
        let is_noted = matches!(self.errors.last(),
            Some(Error::Unsupported { inst, construct: last, .. }) if *inst == original && *last == construct);
        if !is_noted && !self.has_given_up {
            self.errors.push(self.source.unsupported(original, construct));
        }
    }

    /// Refuses what is past a limit, which leaves no sound way to lower the rest.
    fn give_up(&mut self, construct: &str) {
        self.refuse(construct);
        self.has_given_up = true;
    }
}

/// Every trap, in the order of declaration.
pub(crate) const TRAPS: [Trap; 6] = [
    Trap::Explicit,
    Trap::Unreachable,
    Trap::Division,
    Trap::BadBlockAddress,
    Trap::StackOverflow,
    Trap::NativeCallee,
];

fn trap_code(trap: Trap) -> TrapCode {
    TrapCode::unwrap_user(trap as u8 + 1)
}

/// What one of Cranelift's trap codes stands for.
pub(crate) fn trap_of(code: TrapCode) -> Option<Trap> {
    match code {
        TrapCode::INTEGER_OVERFLOW | TrapCode::INTEGER_DIVISION_BY_ZERO => Some(Trap::Division),
        _ => TRAPS.into_iter().find(|&trap| trap_code(trap) == code),
    }
}

/// Does a fence order more than its own thread's signal handlers? An unknown scope counts as the whole system.
pub(crate) fn binds_other_threads(body: &Body, fence: Inst) -> bool {
    body.details(fence).sync_scope.as_deref() != Some("singlethread")
}
