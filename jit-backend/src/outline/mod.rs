//! Divides an optimized body between the two code generators.
//!
//! Cranelift makes the better scalar code, but its vectors end at 128 bits, and it reaches assembly only by a call. So
//! each *region* that gains enough becomes a function of its own, which the emitter compiles and the rest of the body
//! calls. A region has one entry, and usually holds a whole nest of loops.

mod extract;

use cranelift_entity::SecondaryMap;
pub(crate) use extract::function_type;
use jit_host_ir::{
    BinaryOp, Block, Body, Builder, Cfg, ConstantKind, Dominators, Inst, Intrinsic, Known, Op, Type, Types,
};

use crate::host::assembly::is_idle;
use crate::host::intrinsics;
use crate::parts::{self, Simd};
use crate::{Linker, Target};

/// In instructions: what a wide one saves, what assembly does, what the emitter loses on any other, and what
/// entering a region costs.
const WIDE_GAIN: f32 = 2.0;
const ASSEMBLY_GAIN: f32 = 20.0;
const SCALAR_LOSS: f32 = 0.2;
const ENTRY_COST: f32 = 30.0;
/// What the emitter saves on each lane of an operation that Cranelift does lane by lane.
const LANE_GAIN: f32 = 4.0;
/// These keep the search linear.
const MOST_SEARCHES: usize = 32;
const HIGHEST_ENTRY: usize = 32;

/// The regions that are worth the emitter's while.
pub(crate) struct Division<'a> {
    types: &'a Types,
    body: Body,
    dominators: Dominators,
    regions: Vec<Region>,
    /// What the emitter would save on the whole body.
    whole: f32,
}

impl<'a> Division<'a> {
    /// `None` if the emitter is better at nothing in the body.
    pub fn of(gains: Gains<'a>, source: &Body) -> Option<Self> {
        source.all_insts().find(|&inst| gains.of(source, inst) > 0.0)?;
        let mut body = source.clone();
        body.blocks().for_each(|block| isolate_gains(gains, &mut body, block));
        let cfg = Cfg::new(&body);
        let mut search = Search::new(gains, &body, &cfg);
        let whole = cfg.reverse_postorder().iter().map(|&block| search.gains[block]).sum();
        let (regions, dominators) = (search.run(), search.dominators);
        Some(Self { types: gains.types, body, dominators, regions, whole })
    }

    /// Should the emitter have all of the body, if it can? Where it is close, one code generator is sooner than two.
    pub fn is_better_whole(&self) -> bool {
        self.whole > 0.0 && self.whole >= 0.95 * self.regions.iter().map(|region| region.gain).sum::<f32>()
    }

    /// The body for Cranelift, and the regions that it calls, if there are any. `address_of` says how it is to call
    /// the one with some number.
    pub fn extract(&self, address_of: impl Fn(usize) -> usize) -> Option<(Body, Vec<Body>)> {
        let mut body = (!self.regions.is_empty()).then(|| self.body.clone())?;
        let extract = |(number, region)| {
            extract::extract(self.types, &mut body, &self.dominators, region, address_of(number))
        };
        let parts = self.regions.iter().enumerate().map(extract).collect();
        Some((body, parts))
    }

    /// Leaves to Cranelift each region that the emitter has not taken.
    pub fn keep(&mut self, mut are_taken: impl Iterator<Item = bool>) {
        self.regions.retain(|_| are_taken.next() == Some(true));
    }
}

/// Reckons what the emitter saves.
#[derive(Clone, Copy)]
pub(crate) struct Gains<'a> {
    pub types: &'a Types,
    pub linker: &'a dyn Linker,
    pub has_wide_vectors: bool,
}

impl Gains<'_> {
    fn of(self, body: &Body, inst: Inst) -> f32 {
        match self.callee(body, inst) {
            CallKind::Assembly => ASSEMBLY_GAIN,
            _ if self.has_wide_vectors
                && let Some(lanes) = lanes_apart(self.types, body, inst) =>
            {
                LANE_GAIN * lanes as f32
            }
            _ if self.has_wide_vectors && is_wide(self.types, body, inst) => WIDE_GAIN,
            _ if body[inst].ty.is_vector() => 0.0,
            _ => -SCALAR_LOSS,
        }
    }

    fn callee(self, body: &Body, inst: Inst) -> CallKind {
        if !matches!(body[inst].op, Op::Call(_) | Op::CallBr(_)) {
            return CallKind::Other;
        }
        match body.as_constant(body.operands(inst)[0]).map(|callee| &callee.kind) {
            Some(ConstantKind::Asm(assembly)) if is_idle(&assembly.template) => CallKind::Inline,
            Some(ConstantKind::Asm(_)) => CallKind::Assembly,
            Some(&ConstantKind::Symbol(symbol)) => match self.linker.symbol(symbol) {
                Ok(Target::Intrinsic(name)) if intrinsics::is_spelled_out(&name) => CallKind::Inline,
                Ok(Target::Intrinsic(name)) if intrinsics::is_listed(&name) => CallKind::Assembly,
                _ => CallKind::Other,
            },
            _ => CallKind::Other,
        }
    }
}

#[derive(PartialEq)]
enum CallKind {
    /// A statement, which Cranelift's code would have to call.
    Assembly,
    /// Something that becomes plain instructions.
    Inline,
    Other,
}

/// The lanes of an instruction that Cranelift would do one by one, where the processor can do them all at once.
fn lanes_apart(types: &Types, body: &Body, inst: Inst) -> Option<u32> {
    use Intrinsic::*;
    let operands = body.operands(inst);
    let ty = match body[inst].op {
        Op::Intrinsic(MaskedLoad | MaskedExpandLoad) => body[inst].ty,
        Op::Intrinsic(MaskedStore | MaskedCompressStore) => body.type_of(operands[0]),
        Op::Binary(BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr) if body[inst].ty.is_vector() => {
            // Constants and shuffles are mostly one amount for all lanes.
            let is_uniform = operands[1].is_constant()
                || matches!(body.definition(operands[1]), Some((Op::ShuffleVector, _)));
            Some(body[inst].ty).filter(|&ty| !is_uniform && types.lane_type(ty).scalar_bits() >= Some(32))?
        }
        _ => return None,
    };
    Some(Simd::of(types, ty)?.lanes)
}

/// Would Cranelift do the instruction in pieces, where the emitter needs fewer?
fn is_wide(types: &Types, body: &Body, inst: Inst) -> bool {
    let is_wide = |ty: Type| ty.is_vector() && Simd::of(types, ty).is_some_and(|simd| simd.chunks() > 1);
    match body[inst].op {
        Op::Intrinsic(Intrinsic::Fshl | Intrinsic::Fshr) => Simd::of(types, body[inst].ty).is_some(),
        Op::Phi | Op::Ret | Op::Call(_) | Op::Invoke(_) => false,
        _ => {
            is_wide(body[inst].ty)
                || body.operands(inst).first().is_some_and(|&first| is_wide(body.type_of(first)))
        }
    }
}

/// Does the instruction mean the same in another frame, and does the emitter take its values?
fn can_move(gains: Gains, body: &Body, inst: Inst) -> bool {
    use Intrinsic::*;
    let types = gains.types;
    let mut value_types =
        body.operands(inst).iter().map(|&operand| body.type_of(operand)).chain([body[inst].ty]);
    let is_word = |ty: Type| types.lane_type(ty).scalar_bits().is_none_or(|bits| bits <= 64);
    let fits = |ty: Type| is_word(ty) && (ty == Type::LABEL || parts::fits(types, ty));
    match body[inst].op {
        _ if gains.callee(body, inst) != CallKind::Other => value_types.all(fits),
        Op::Call(_) => {
            !body.must_reuse_frame(inst)
                && !body.details(inst).attributes.function().has(Known::ReturnsTwice)
                && value_types.all(|ty| is_word(ty) && !ty.is_vector())
        }
        Op::Ret | Op::Resume | Op::Invoke(_) | Op::LandingPad | Op::IndirectBr | Op::CallBr(_) => false,
        Op::Alloca(..) | Op::VaArg => false,
        Op::Intrinsic(VaStart | FrameAddress | ReturnAddress | StackSave | StackRestore) => false,
        Op::Intrinsic(SjLjSetJmp | SjLjLongJmp | EhTypeIdFor) => false,
        _ => value_types.all(fits),
    }
}

/// Splits off what must stay before and after the instructions of a block that gain.
fn isolate_gains(gains: Gains, body: &mut Body, block: Block) {
    let insts = body.insts(block);
    let Some(first) = insts.iter().position(|&inst| gains.of(body, inst) > 0.0) else { return };
    let last = insts.iter().rposition(|&inst| gains.of(body, inst) > 0.0).unwrap_or(first);
    let stays = |insts: &[Inst]| insts.iter().any(|&inst| !can_move(gains, body, inst));
    let cuts = [
        (last + 1, stays(&insts[last + 1..])),
        (first, stays(&insts[..first]) || body.label(block).is_some()),
    ];
    for (position, _) in cuts.into_iter().filter(|&(_, is_needed)| is_needed) {
        let rest = body.split_block(block, position);
        Builder::at(gains.types, body, block).jump(rest);
    }
}

/// Blocks that only the first is entered from outside. An edge back to that one leaves the region.
struct Region {
    blocks: Vec<Block>,
    gain: f32,
}

struct Search<'a> {
    body: &'a Body,
    cfg: &'a Cfg,
    dominators: Dominators,
    /// What the emitter saves on each block.
    gains: SecondaryMap<Block, f32>,
    /// Whether a block may still become part of a region.
    is_free: SecondaryMap<Block, bool>,
    /// The blocks that gain, the best first.
    wide: Vec<Block>,
}

impl<'a> Search<'a> {
    fn new(reckoner: Gains, body: &'a Body, cfg: &'a Cfg) -> Self {
        let (mut gains, mut is_free) = (SecondaryMap::new(), SecondaryMap::new());
        for &block in cfg.reverse_postorder() {
            let gain = |&inst: &Inst| reckoner.of(body, inst);
            gains[block] = runs(body, block) * body.insts(block).iter().map(gain).sum::<f32>();
            is_free[block] = body.label(block).is_none()
                && body.insts(block).iter().all(|&inst| can_move(reckoner, body, inst));
        }
        let mut wide: Vec<Block> =
            cfg.reverse_postorder().iter().copied().filter(|&block| gains[block] > 0.0).collect();
        wide.sort_by(|&one, &other| gains[other].total_cmp(&gains[one]));
        Self { body, cfg, dominators: Dominators::new(cfg), gains, is_free, wide }
    }

    fn run(&mut self) -> Vec<Region> {
        let (mut regions, mut searches) = (Vec::new(), 0..MOST_SEARCHES);
        for position in 0..self.wide.len() {
            let seed = self.wide[position];
            if !self.is_free[seed] || searches.next().is_none() {
                continue;
            }
            let entries = std::iter::successors(Some(seed), |&block| self.dominators.parent(block));
            let candidates = entries.take(HIGHEST_ENTRY).map_while(|entry| self.region_from(entry, seed));
            let best = candidates.reduce(|best, next| if next.gain > best.gain { next } else { best });
            if let Some(region) = best.filter(|region| region.gain > 0.0) {
                region.blocks.iter().for_each(|&block| self.is_free[block] = false);
                regions.push(region);
            }
        }
        regions
    }

    /// The ways from an entry to the seed, and to what other wide blocks below it they can.
    fn region_from(&self, entry: Block, seed: Block) -> Option<Region> {
        let (mut blocks, mut is_inside) = (vec![entry], SecondaryMap::<Block, bool>::new());
        is_inside[entry] = self.is_free[entry].then_some(true)?;
        let others = self.wide.iter().copied().filter(|&block| self.dominators.dominates(entry, block));
        for target in [seed].into_iter().chain(others.take(8 * MOST_SEARCHES)) {
            let (known, mut pending) = (blocks.len(), vec![target]);
            while let Some(block) = pending.pop_if(|block| self.is_free[*block]) {
                if !std::mem::replace(&mut is_inside[block], true) {
                    blocks.push(block);
                    pending.extend(
                        self.cfg.predecessors(block).iter().filter(|&&from| self.cfg.is_reachable(from)),
                    );
                }
            }
            let gain: f32 = blocks[known..].iter().map(|&block| self.gains[block]).sum();
            if !pending.is_empty() && target == seed {
                return None;
            } else if !pending.is_empty() || gain < 0.0 && target != seed {
                blocks.drain(known..).for_each(|block| is_inside[block] = false);
            }
        }
        blocks.sort_unstable_by_key(|&block| self.cfg.position(block));
        let gain =
            blocks.iter().map(|&block| self.gains[block]).sum::<f32>() - ENTRY_COST * runs(self.body, entry);
        Some(Region { blocks, gain })
    }
}

fn runs(body: &Body, block: Block) -> f32 {
    body.frequency(block).unwrap_or(1.0)
}
