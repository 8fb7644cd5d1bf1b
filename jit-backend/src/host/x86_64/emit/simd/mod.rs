//! Selects machine instructions for vectors, from IR to IR, before registers are allocated.
//!
//! A vector of any length becomes *chunks* that each fill one register, and each operation becomes
//! [instructions](instruction) on those. So a recipe of several instructions is written with values and needs no
//! scratch registers, and the emitter has one routine for them all.
//!
//! A vector of `i1` is a *mask*. With AVX-512 its chunks are mask registers, and with AVX2 they are vectors whose
//! lanes are all ones or all zeroes. Either way they suit lanes of one width, and are reshaped for any other.
//! Whatever lies beyond a vector's last lane is arbitrary.

mod arithmetic;
mod cleanup;
mod convert;
mod instruction;
mod lanes;
mod masks;
mod memory;
mod products;
mod shuffle;
pub(super) mod table;

use std::cell::{Cell, RefCell};

pub(crate) use arithmetic::computes;
use cranelift_entity::SecondaryMap;
pub(super) use instruction::Instruction;
use jit_host_ir::{
    Block, Body, CastOp, Cfg, DetailsId, Dominators, Inst, InstData, Intrinsic, Op, Substitution, Type,
    Types, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::host::Features;
use crate::legalize::Statements;
use crate::parts::{self, Simd};
use crate::{Effort, Linker};

type Instructions = SecondaryMap<Inst, Option<Box<Instruction>>>;

/// What goes with a body whose vectors are chunks.
#[derive(Default)]
pub(super) struct Selection {
    pub instructions: Instructions,
    /// The constants that instructions read from memory.
    pub literals: Vec<Vec<u8>>,
    /// The most bytes of any register that are in use, or 0 in a function without vectors.
    pub widest: u32,
}

/// A register's worth of a vector.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Chunk {
    value: Value,
    /// 16, 32 or 64. For a mask register, that of the chunks which it suits.
    bytes: u32,
}

impl Chunk {
    /// The same register at another length.
    fn sized(self, bytes: u32) -> Self {
        Self { bytes, ..self }
    }
}

impl From<Chunk> for Value {
    fn from(chunk: Chunk) -> Self {
        chunk.value
    }
}

/// A vector or a mask. Its chunks are all of one size.
#[derive(Clone, Debug)]
struct Vector {
    lanes: u32,
    /// The bytes of a lane.
    width: u32,
    chunks: SmallVec<[Chunk; 4]>,
}

impl Vector {
    fn chunk_bytes(&self) -> u32 {
        self.chunks[0].bytes
    }

    fn lanes_per_chunk(&self) -> u32 {
        self.chunk_bytes() / self.width
    }

    fn map(&self, change: impl FnMut(Chunk) -> Chunk) -> Self {
        Self { chunks: self.chunks.iter().copied().map(change).collect(), ..*self }
    }

    fn zip(&self, other: &Self, mut combine: impl FnMut(Chunk, Chunk) -> Chunk) -> Self {
        Self {
            chunks: self.chunks.iter().zip(&other.chunks).map(|(&a, &b)| combine(a, b)).collect(),
            ..*self
        }
    }
}

/// Its methods take `&self`, so that recipes can be written as nested expressions.
struct Selector<'a> {
    types: &'a Types,
    linker: &'a dyn Linker,
    features: Features,
    /// The body as it was, in which patterns are matched.
    source: &'a Body,
    /// With these, constants leave their loops.
    dominators: Option<Dominators>,
    homes: SecondaryMap<Inst, Option<Block>>,
    vector_type: Type,
    mask_type: Type,

    body: RefCell<Body>,
    block: Cell<Block>,
    details: Cell<DetailsId>,
    vectors: RefCell<SecondaryMap<Inst, Option<Vector>>>,
    instructions: RefCell<Instructions>,
    literals: RefCell<FxHashMap<Vec<u8>, usize>>,
    hoisted: RefCell<FxHashMap<(memory::Invariant, Block), Value>>,
    widest: Cell<u32>,
}

/// Is it a vector that fills one SSE register, and so may be a parameter or a result?
pub(super) fn is_passed_whole(types: &Types, ty: Type) -> bool {
    Simd::of(types, ty).is_some_and(|simd| !simd.is_mask)
        && types.layout(ty).is_some_and(|it| it.store_size == 16)
}

/// A legal body with machine instructions for its vectors. `None` if a vector goes to a callee or is part of
/// another value.
pub(super) fn select(
    types: &Types,
    linker: &dyn Linker,
    (features, effort): (Features, Effort),
    source: &Body,
    cfg: &Cfg,
) -> Option<(Body, Selection)> {
    let mut homes = SecondaryMap::with_capacity(source.inst_bound());
    source.blocks().for_each(|block| source.insts(block).iter().for_each(|&inst| homes[inst] = Some(block)));
    let selector = Selector {
        types,
        linker,
        features,
        source,
        dominators: (effort == Effort::Best).then(|| Dominators::new(cfg)),
        homes,
        vector_type: types.vector(Type::I8, 64),
        mask_type: types.vector(Type::I1, 64),
        body: source.clone().into(),
        block: Block::ENTRY.into(),
        details: DetailsId::NONE.into(),
        vectors: RefCell::default(),
        instructions: RefCell::default(),
        literals: RefCell::default(),
        hoisted: RefCell::default(),
        widest: 16.into(),
    };
    let (mut substitution, mut phis) = (Substitution::default(), Vec::new());
    for &block in cfg.reverse_postorder() {
        selector.select_block(block, &mut substitution, &mut phis)?;
    }
    phis.into_iter().try_for_each(|phi| selector.fill_phi(phi, cfg))?;

    let (mut body, mut instructions) = (selector.body.into_inner(), selector.instructions.into_inner());
    body.substitute(&substitution);
    cleanup::clean_up(&mut body, cfg, &mut instructions);
    let mut literals: Vec<_> = selector.literals.into_inner().into_iter().collect();
    literals.sort_unstable_by_key(|&(_, position)| position);
    let literals = literals.into_iter().map(|(bytes, _)| bytes).collect();
    Some((body, Selection { instructions, literals, widest: selector.widest.get() }))
}

impl Selector<'_> {
    fn select_block(
        &self,
        block: Block,
        substitution: &mut Substitution,
        phis: &mut Vec<Inst>,
    ) -> Option<()> {
        let source = self.source;
        let has_vector = |inst: Inst| {
            self.holds_vector(source[inst].ty)
                || source.operands(inst).iter().any(|&operand| self.holds_vector(source.type_of(operand)))
        };
        if !source.insts(block).iter().any(|&inst| has_vector(inst)) {
            return Some(());
        }
        self.body.borrow_mut().insts_mut(block).clear();
        self.block.set(block);
        for &inst in source.insts(block) {
            let (data, operands) = (source[inst], source.operands(inst));
            self.details.set(data.details);
            match (data.op, operands) {
                _ if !has_vector(inst) => self.body.borrow_mut().append(block, inst),
                (Op::Store(_), &[value, pointer]) => self.store(&self.vector(value)?, pointer),
                (Op::Intrinsic(Intrinsic::MaskedStore), &[value, pointer, mask]) => {
                    self.masked_store(&self.vector(value)?, pointer, mask)?;
                }
                (Op::ExtractElement, &[vector, index]) => {
                    substitution.insert(inst, self.extract(vector, source.as_u64(index)?)?);
                }
                (Op::Cast(CastOp::Bitcast), &[vector]) if data.ty.is_scalar() => {
                    substitution.insert(inst, self.to_scalar(vector, data.ty)?);
                }
                _ if self.is_statement(inst.into()) => self.statement(inst, substitution)?,
                (Op::ExtractValue, &[whole, _]) if self.is_statement(whole) => {
                    self.statement(inst, substitution)?
                }
                (Op::Ret, &[value]) if is_passed_whole(self.types, source.type_of(value)) => {
                    let chunk = self.vector(value)?.chunks[0].value;
                    self.push(Op::Ret, data.ty, &[chunk]);
                }
                // A struct with a vector in it is never made. Whatever takes it apart finds the member.
                (Op::Freeze | Op::InsertValue, _) if data.ty.is_aggregate() => {}
                (Op::ExtractValue, &[whole, index]) if !data.ty.is_aggregate() => {
                    match self.member(whole, source.as_u64(index)?)? {
                        vector if self.is_vector(data.ty) => {
                            let vector = self.vector(vector)?;
                            self.vectors.borrow_mut()[inst] = Some(vector);
                        }
                        scalar => substitution.insert(inst, scalar),
                    }
                }
                _ if !self.is_vector(data.ty) => return None,
                _ => {
                    phis.extend((data.op == Op::Phi).then_some(inst));
                    let vector = self.compute(inst)?;
                    self.vectors.borrow_mut()[inst] = Some(vector);
                }
            }
        }
        Some(())
    }

    fn is_statement(&self, value: Value) -> bool {
        matches!(self.source.definition(value), Some((Op::Call(_), &[callee, ..]))
            if Statements::number(self.source, callee).is_some())
    }

    /// Selects a statement, or one of its results. Assembly takes and gives only vectors that have one chunk.
    fn statement(&self, inst: Inst, substitution: &mut Substitution) -> Option<()> {
        let (InstData { op, ty, .. }, mut operands) =
            (self.source[inst], self.source.operands(inst).to_vec());
        for operand in operands.iter_mut().filter(|operand| self.is_vector(self.source.type_of(**operand))) {
            *operand = self.vector(*operand)?.chunks[0].value;
        }
        if !self.is_vector(ty) {
            substitution.insert(inst, self.scalar(op, ty, &operands));
            return Some(());
        }
        let vector = self.assemble(self.lanes(ty), self.width(ty), |_, bytes| {
            self.widest.set(self.widest.get().max(bytes));
            Chunk { value: self.scalar(op, self.vector_type, &operands), bytes }
        });
        self.vectors.borrow_mut()[inst] = Some(vector);
        Some(())
    }

    /// The value that was put into a struct.
    fn member(&self, mut whole: Value, index: u64) -> Option<Value> {
        loop {
            match self.source.definition(whole)? {
                (Op::InsertValue, &[_, member, at]) if self.source.as_u64(at) == Some(index) => {
                    return Some(member);
                }
                (Op::InsertValue, &[earlier, _, _]) => whole = earlier,
                (Op::Freeze, members @ [_, _, ..]) => return members.get(index as usize).copied(),
                _ => return None,
            }
        }
    }

    /// Selects an instruction that gives a vector.
    fn compute(&self, inst: Inst) -> Option<Vector> {
        let (data, operands) = (self.source[inst], self.source.operands(inst));
        match (data.op, operands) {
            (Op::Phi, _) => Some(self.phi(inst)),
            (Op::Freeze, &[value]) => self.vector(value),
            (Op::Freeze, lanes) => self.build(data.ty, lanes),
            (Op::Load(access), &[pointer]) => Some(self.load(data.ty, pointer, access.volatile)),
            (Op::Intrinsic(Intrinsic::MaskedLoad), &[pointer, mask, others]) => {
                self.masked_load(data.ty, pointer, mask, others)
            }
            (Op::InsertElement, _) => self.insert(inst),
            (Op::ShuffleVector, _) if let Some(scalar) = self.repeated_scalar(inst.into()) => {
                Some(self.splat(scalar, self.lanes(data.ty), self.width(data.ty)))
            }
            (Op::ShuffleVector, &[first, second, picks]) => self.shuffle(data.ty, first, second, picks),
            (Op::ICmp(_) | Op::FCmp(_), _) => self.compare(inst, None),
            (Op::Select, &[condition, if_true, if_false]) => self.choose(condition, if_true, if_false),
            (Op::Binary(op), &[left, right]) if self.is_mask(data.ty) => self.combine_masks(op, left, right),
            (Op::Cast(op), &[value]) => self.cast(op, value, data.ty),
            (Op::Binary(_) | Op::FNeg | Op::Intrinsic(_), _) => self.arithmetic(inst),
            _ => None,
        }
    }

    fn phi(&self, phi: Inst) -> Vector {
        let ty = self.source[phi].ty;
        let known = self.source.incoming(phi).find_map(|(value, _)| self.width_of(value));
        let register =
            if self.is_mask(ty) && self.features.has_avx512() { self.mask_type } else { self.vector_type };
        self.assemble(self.lanes(ty), known.unwrap_or(self.width(ty)), |_, bytes| {
            self.widest.set(self.widest.get().max(bytes));
            Chunk { value: self.push(Op::Phi, register, &[]).into(), bytes }
        })
    }

    fn fill_phi(&self, phi: Inst, cfg: &Cfg) -> Option<()> {
        let merged = self.vector(phi.into())?;
        let mut edges = vec![Vec::new(); merged.chunks.len()];
        self.details.set(DetailsId::NONE);
        for (value, from) in self.source.incoming(phi).filter(|&(_, from)| cfg.is_reachable(from)) {
            self.block.set(from);
            let vector = if self.is_mask(self.source[phi].ty) {
                self.mask(value, merged.width)
            } else {
                self.vector(value)
            };
            edges
                .iter_mut()
                .zip(vector?.chunks)
                .for_each(|(edges, chunk)| edges.extend([chunk.value, from.into()]));
        }
        for (chunk, edges) in merged.chunks.iter().zip(edges) {
            self.body.borrow_mut().set_operands(chunk.value.as_inst()?, &edges);
        }
        Some(())
    }

    /// The chunks of any vector.
    fn vector(&self, value: Value) -> Option<Vector> {
        match self.source.as_constant(value) {
            Some(constant) => self.constant(constant, self.width(constant.ty)),
            None if let Some(inst) = value.as_inst() => self.vectors.borrow()[inst].clone(),
            None => {
                let ty = Some(self.source.type_of(value)).filter(|&ty| is_passed_whole(self.types, ty))?;
                Some(self.assemble(self.lanes(ty), self.width(ty), |_, bytes| Chunk { value, bytes }))
            }
        }
    }

    /// The bytes of a lane in the chunks that a vector has by now.
    fn width_of(&self, value: Value) -> Option<u32> {
        self.vectors.borrow()[value.as_inst()?].as_ref().map(|vector| vector.width)
    }

    /// A vector whose chunks come from their position and their size.
    fn assemble(&self, lanes: u32, width: u32, mut chunk: impl FnMut(u32, u32) -> Chunk) -> Vector {
        let bytes = (lanes * width).next_power_of_two().clamp(16, self.features.vector_bytes());
        let chunks = (0..(lanes * width).div_ceil(bytes)).map(|position| chunk(position, bytes).sized(bytes));
        Vector { lanes, width, chunks: chunks.collect() }
    }

    fn is_vector(&self, ty: Type) -> bool {
        ty.is_vector() && Simd::of(self.types, ty).is_some()
    }

    fn holds_vector(&self, ty: Type) -> bool {
        self.is_vector(ty)
            || ty.is_aggregate() && parts::leaves(self.types, ty).iter().any(|leaf| self.is_vector(leaf.0))
    }

    fn is_mask(&self, ty: Type) -> bool {
        self.types.lane_type(ty) == Type::I1
    }

    fn lane_of(&self, value: Value) -> Type {
        self.types.lane_type(self.source.type_of(value))
    }

    fn lanes(&self, ty: Type) -> u32 {
        self.types.lanes(ty).map_or(1, |(_, lanes)| lanes)
    }

    /// The bytes of a lane. For a mask, those with which it would fill a register.
    fn width(&self, ty: Type) -> u32 {
        match self.types.lane_type(ty).scalar_bits() {
            Some(bits @ 8..) => bits / 8,
            _ => (self.features.vector_bytes() / self.lanes(ty).next_power_of_two()).clamp(1, 8),
        }
    }

    /// The operands of a value that this operation gives.
    fn made_by<const N: usize>(&self, op: Op, value: Value) -> Option<[Value; N]> {
        self.source.definition(value).filter(|&(found, _)| found == op)?.1.try_into().ok()
    }

    /// The bits of a constant scalar, or of every lane of a constant vector.
    fn uniform(&self, value: Value) -> Option<u64> {
        let constant = self.source.as_constant(value)?;
        match constant.parts() {
            [] if constant.is_zero() => Some(0),
            [] => constant.as_u64(),
            [first, rest @ ..] => first.as_u64().filter(|_| rest.iter().all(|lane| lane == first)),
        }
    }

    /// Adds an instruction on scalars.
    fn scalar(&self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.push(op, ty, operands).into()
    }

    fn int(&self, ty: Type, value: i64) -> Value {
        self.body.borrow_mut().int(ty, value)
    }
}
