//! The instruction simplifier: one sweep in reverse postorder that folds constants and branches, and
//! rewrites each instruction into its canonical form.
//!
//! A rule returns the value that takes an instruction's place. Whatever it builds is simplified in turn,
//! so a rule makes one small step. Blocks that no live edge reaches are skipped and phis ignore dead
//! edges, which gives most of what sparse conditional constant propagation does.

mod addresses;
mod arithmetic;
mod calls;
mod casts;
mod comparisons;
mod control;
mod memory;
mod wide;

use cranelift_entity::EntityRef;
use jit_host_ir::{
    BinaryOp, Block, Body, CastOp, Cfg, Constant, Flags, Inst, InstData, IntPredicate, Op, Substitution,
    Type, Types, Value, fold,
};
use smallvec::SmallVec;

use crate::Program;
use crate::analysis::{Bits, KnownBits};
use crate::edit::prune;
use crate::table::{Table, operands, per_block};

/// Bounds the rules that one instruction sets off, so that no chain of them overflows the stack.
const DEEPEST_REWRITE: u32 = 12;

/// Folds constants and branches, and applies algebraic identities. With a program, it also reads
/// constant globals and knows the C library.
pub fn simplify(types: &Types, program: Option<&mut dyn Program>, body: &mut Body) {
    let cfg = prune(body);
    simplify_in(types, program, body, cfg, Substitution::default(), 0);
}

/// Simplifies while making the replacements that an earlier pass left, and returns the new graph.
///
/// The first `settled` instructions have been through here before. They are looked at again only if something that
/// they are computed from is new.
pub(crate) fn simplify_in(
    types: &Types,
    program: Option<&mut dyn Program>,
    body: &mut Body,
    cfg: Cfg,
    substitution: Substitution,
    settled: usize,
) -> Cfg {
    let (known, edges) = (KnownBits::new(body), per_block(body, Edges::Unvisited));
    let program = program.map(|program| program as &mut dyn Program);
    let mut simplifier = Simplifier {
        types,
        program,
        body,
        known,
        substitution,
        edges,
        is_settled: vec![true; settled],
        kept: Vec::with_capacity(64),
        depth: 0,
        original: None,
    };
    let (mut lost_edges, mut lost_phis) = (false, false);
    for &block in cfg.reverse_postorder() {
        if block == Block::ENTRY
            || cfg.predecessors(block).iter().any(|&from| simplifier.may_lead(from, block))
        {
            lost_edges |= simplifier.visit_block(block);
        } else {
            simplifier.edges[block] = Edges::None;
        }
    }
    // What comes around a loop is known only now.
    for &block in cfg.reverse_postorder() {
        if cfg.is_loop_header(block) {
            lost_phis |= simplifier.revisit_phis(block);
        }
    }
    if lost_phis {
        simplifier.body.substitute(&simplifier.substitution);
    }
    if lost_edges { prune(body) } else { cfg }
}

/// Which of a block's original edges may still be taken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Edges {
    Unvisited,
    All,
    Only(Block),
    None,
}

struct Simplifier<'a> {
    types: &'a Types,
    program: Option<&'a mut dyn Program>,
    body: &'a mut Body,
    known: KnownBits,
    substitution: Substitution,
    edges: Table<Block, Edges>,
    /// For each instruction that has been simplified before, whether that still holds.
    is_settled: Vec<bool>,
    /// The instructions of the current block so far.
    kept: Vec<Inst>,
    depth: u32,
    /// The instruction that is being rewritten, whose place the new ones take.
    original: Option<Inst>,
}

impl Simplifier<'_> {
    /// Simplifies a block, and says whether it lost an edge.
    fn visit_block(&mut self, block: Block) -> bool {
        let mut insts = self.body.take_insts(block);
        let terminator = insts.pop().expect("a reachable block is finished");
        for inst in insts.drain(..) {
            if self.stays_settled(inst) {
                self.kept.push(inst);
                continue;
            }
            self.resolve_operands(inst);
            self.original = Some(inst);
            let is_phi = matches!(self.body[inst].op, Op::Phi);
            match if is_phi { self.visit_phi(inst, block) } else { self.visit(inst) } {
                Some(value) if self.body[inst].ty != Type::VOID => self.substitution.insert(inst, value),
                _ => {}
            }
        }
        self.resolve_operands(terminator);
        self.original = Some(terminator);
        let edge_count = self.body.operands(terminator).len();
        self.edges[block] = self.terminator(terminator).map_or(Edges::All, Edges::Only);
        insts.append(&mut self.kept);
        insts.push(terminator);
        *self.body.insts_mut(block) = insts;
        self.body.operands(terminator).len() != edge_count
    }

    #[inline]
    fn stays_settled(&mut self, inst: Inst) -> bool {
        if inst.index() >= self.is_settled.len() || matches!(self.body[inst].op, Op::Phi) {
            return false;
        }
        let is_settled = |used: Inst| self.is_settled.get(used.index()) == Some(&true);
        let stays = self.body.operands(inst).iter().all(|&operand| {
            operand
                .as_inst()
                .is_none_or(|used| is_settled(used) && self.substitution.resolve(operand) == operand)
        });
        self.is_settled[inst.index()] = stays;
        stays
    }

    #[inline]
    fn resolve_operands(&mut self, inst: Inst) {
        self.body
            .operands_mut(inst)
            .iter_mut()
            .for_each(|operand| *operand = self.substitution.resolve(*operand));
    }

    /// Gives the value that replaces an instruction, or else keeps the instruction.
    #[inline]
    fn visit(&mut self, inst: Inst) -> Option<Value> {
        if self.depth < DEEPEST_REWRITE {
            self.depth += 1;
            let replacement = self.fold(inst).or_else(|| self.rewrite(inst));
            self.depth -= 1;
            if replacement.is_some() {
                return replacement;
            }
        }
        if let Some(bits) = self.known.learn(self.body, inst).constant() {
            return Some(self.int(self.body[inst].ty, bits));
        }
        self.kept.push(inst);
        None
    }

    #[inline]
    fn fold(&mut self, inst: Inst) -> Option<Value> {
        let (operands, data) = (self.body.operands(inst), self.body[inst]);
        if data.ty == Type::VOID || !operands.iter().all(|operand| operand.is_constant()) {
            return None;
        }
        let constants: SmallVec<[_; 4]> =
            operands.iter().filter_map(|&operand| self.body.as_constant(operand)).collect();
        let folded = fold::evaluate(self.types, data.op, data.ty, &constants)?;
        drop(constants);
        Some(self.body.constant(folded))
    }

    #[inline]
    fn rewrite(&mut self, inst: Inst) -> Option<Value> {
        match self.body[inst].op {
            Op::Binary(op) => self.arithmetic(inst, op),
            Op::Cast(op) => self.conversion(op, self.body.operands(inst)[0], self.body[inst].ty),
            Op::ICmp(predicate) => self.comparison(inst, predicate),
            Op::Select => self.selection(inst),
            Op::Gep(element) => self.address(inst, element),
            Op::Load(access) if access.is_plain() => self.load(inst, access),
            Op::Store(access) if access.is_plain() => self.store(inst, access),
            Op::ExtractValue => self.extraction(inst),
            Op::InsertElement => self.splat(inst),
            Op::Intrinsic(intrinsic) => self.intrinsic(inst, intrinsic),
            Op::Call(_) if self.body[inst].ty.is_aggregate() => self.sum_with_carry(inst),
            Op::Call(_) => self.library_call(inst),
            Op::DebugRecord(..) => removed(),
            _ => None,
        }
    }
}

/// What a rule returns to delete an instruction that has no result.
fn removed() -> Option<Value> {
    Some(Block::ENTRY.into())
}

/// Building.
impl Simplifier<'_> {
    fn emit(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        let mut data = InstData::new(op, ty);
        data.flags = flags;
        data.details = self.original.map_or(data.details, |original| self.body.same_place(original));
        let inst = self.body.create(data, operands);
        self.visit(inst).unwrap_or(inst.into())
    }

    fn int(&mut self, ty: Type, bits: u64) -> Value {
        self.body.constant(Constant::bits(ty, bits))
    }

    fn bool(&mut self, value: bool) -> Value {
        self.int(Type::I1, value.into())
    }

    fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.emit(Op::Binary(op), self.body.type_of(left), Flags::empty(), &[left, right])
    }

    /// An operation whose right operand is a constant.
    fn binary_with(&mut self, op: BinaryOp, left: Value, bits: u64) -> Value {
        let right = self.int(self.body.type_of(left), bits);
        self.binary(op, left, right)
    }

    fn not(&mut self, condition: Value) -> Value {
        self.binary_with(BinaryOp::Xor, condition, 1)
    }

    fn cast(&mut self, op: CastOp, value: Value, ty: Type) -> Value {
        if self.body.type_of(value) == ty {
            value
        } else {
            self.emit(Op::Cast(op), ty, Flags::empty(), &[value])
        }
    }

    /// Truncates an integer to `ty`, or widens it with `extend`.
    fn resize(&mut self, extend: CastOp, value: Value, ty: Type) -> Value {
        let narrows = ty.int_bits() < self.body.type_of(value).int_bits();
        self.cast(if narrows { CastOp::Trunc } else { extend }, value, ty)
    }

    fn compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.emit(Op::ICmp(predicate), Type::I1, Flags::empty(), &[left, right])
    }

    /// A comparison whose right operand is a constant.
    fn compare_with(&mut self, predicate: IntPredicate, left: Value, bits: u64) -> Value {
        let right = self.int(self.body.type_of(left), bits);
        self.compare(predicate, left, right)
    }
}

/// Matching.
impl Simplifier<'_> {
    /// The operands of a value that this operation gives.
    #[inline]
    fn made_by<const N: usize>(&self, op: Op, value: Value) -> Option<[Value; N]> {
        value.as_inst().filter(|&inst| self.body[inst].op == op).map(|inst| operands(self.body, inst))
    }

    /// `x` and `c` of a value that is `x op c`.
    #[inline]
    fn with_constant(&self, op: BinaryOp, value: Value) -> Option<(Value, u64)> {
        let [left, right] = self.made_by(Op::Binary(op), value)?;
        Some((left, self.body.as_u64(right)?))
    }

    /// The kind and the operand of a value that is a cast.
    #[inline]
    fn as_cast(&self, value: Value) -> Option<(CastOp, Value)> {
        match self.body.definition(value)? {
            (Op::Cast(op), &[source]) if !self.body.converts_reference(value.as_inst()?) => {
                Some((op, source))
            }
            _ => None,
        }
    }

    /// The condition, or the vector of them, of type `ty`, that a value repeats in all its bits.
    fn as_mask(&self, value: Value, ty: Type) -> Option<Value> {
        let [mask] = self.made_by(Op::Cast(CastOp::SExt), value)?;
        (self.body.type_of(mask) == ty && self.types.lane_type(ty) == Type::I1).then_some(mask)
    }

    /// The condition that a value is the negation of.
    fn negated(&self, condition: Value) -> Option<Value> {
        self.with_constant(BinaryOp::Xor, condition).filter(|&(_, bits)| bits == 1).map(|(inner, _)| inner)
    }

    fn flags_of(&self, value: Value) -> Flags {
        value.as_inst().map_or(Flags::empty(), |inst| self.body[inst].flags)
    }

    #[inline]
    fn bits(&self, value: Value) -> Bits {
        self.known.of(self.body, value)
    }

    fn is_undefined(&self, value: Value) -> bool {
        self.body.as_constant(value).is_some_and(Constant::is_undefined)
    }
}
