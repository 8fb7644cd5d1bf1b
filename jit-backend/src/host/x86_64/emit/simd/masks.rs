//! Comparisons, the logic of their results, and choosing lanes by those.

use jit_host_ir::{BinaryOp, FloatPredicate, Inst, IntPredicate, Intrinsic, Op, Type, Value};

use super::instruction::{Draft, Field};
use super::memory::Invariant;
use super::table::{self, of_width};
use super::{Chunk, Selector, Vector};
use crate::host::emit::assembler::Encoding;

/// The length that an instruction on two mask registers is encoded with.
const TWO_MASKS: u32 = 32;

impl Selector<'_> {
    /// A mask that suits lanes of this width.
    pub(super) fn mask(&self, value: Value, width: u32) -> Option<Vector> {
        match self.source.as_constant(value) {
            Some(constant) => self.constant(constant, width),
            None => Some(self.reshape(self.vector(value)?, width)),
        }
    }

    /// The same, with nothing on beyond its last lane.
    pub(super) fn exact_mask(&self, value: Value, width: u32) -> Option<Vector> {
        let mask = self.mask(value, width)?;
        if mask.lanes.is_multiple_of(mask.lanes_per_chunk()) {
            return Some(mask);
        }
        let within = self.constant_mask(mask.lanes, width, |_| true);
        Some(mask.zip(&within, |chunk, within| self.logic(BinaryOp::And, chunk, within)))
    }

    pub(super) fn constant_mask(&self, lanes: u32, width: u32, is_on: impl Fn(u32) -> bool) -> Vector {
        self.assemble(lanes, width, |position, bytes| {
            let first = position * bytes / width;
            let is_on = |lane: u32| first + lane < lanes && is_on(first + lane);
            if !self.features.has_avx512() {
                return self.literal((0..bytes).map(|at| if is_on(at / width) { 0xff } else { 0 }));
            }
            let bits = (0..bytes / width).map(|lane| u64::from(is_on(lane)) << lane).sum();
            Chunk { value: self.invariant(Invariant::Mask(bits)), bytes }
        })
    }

    fn reshape(&self, mut mask: Vector, width: u32) -> Vector {
        if !self.features.has_avx512() {
            return if width < mask.width {
                self.narrow(mask, width, true)
            } else {
                self.extend(&mask, width, true)
            };
        }
        let mut per_chunk = mask.lanes_per_chunk();
        while mask.chunks.len() > 1 && per_chunk < 64 / width {
            let encoding = table::MASK_JOIN[per_chunk.ilog2() as usize - 3];
            let joined =
                mask.chunks.chunks(2).map(|pair| self.on_two_masks(encoding, pair[pair.len() - 1], pair[0]));
            (mask.chunks, per_chunk) = (joined.collect(), 2 * per_chunk);
        }
        self.assemble(mask.lanes, width, |position, bytes| {
            let first = position * bytes / width;
            match (mask.chunks[(first / per_chunk) as usize], first % per_chunk) {
                (chunk, 0) => chunk,
                (chunk, rest) => self
                    .draft(table::MASK_SHIFT_DOWN, 16)
                    .with(Field::RegisterOperand, chunk)
                    .immediate(rest)
                    .mask(),
            }
        })
    }

    fn on_two_masks(&self, encoding: Encoding, left: Chunk, right: Chunk) -> Chunk {
        let draft =
            self.draft(encoding, TWO_MASKS).with(Field::Second, left).with(Field::RegisterOperand, right);
        draft.mask().sized(left.bytes)
    }

    pub(super) fn mask_register(&self, integer: Value) -> Chunk {
        self.draft(table::MASK_FROM_GENERAL, 16).with(Field::RegisterOperand, integer).mask()
    }

    /// An `i64` whose low bits are the lanes of a mask.
    pub(super) fn mask_bits(&self, mask: &Vector) -> Value {
        let as_bytes = mask.width == 2 || mask.chunks.len() > 1;
        let mask = if as_bytes { self.reshape(mask.clone(), 1) } else { mask.clone() };
        let bits_of = |&chunk: &Chunk| {
            let draft = match self.features.has_avx512() {
                true => self.draft(table::MASK_TO_GENERAL, 16),
                false => self.draft(of_width(table::SIGN_BITS, mask.width), chunk.bytes),
            };
            draft.with(Field::RegisterOperand, chunk).scalar(Type::I64)
        };
        let low = bits_of(&mask.chunks[0]);
        let Some(high) = mask.chunks.get(1).map(bits_of) else { return low };
        let high = self.scalar(Op::Binary(BinaryOp::Shl), Type::I64, &[high, self.int(Type::I64, 32)]);
        self.scalar(Op::Binary(BinaryOp::Or), Type::I64, &[high, low])
    }

    /// Lanes of all ones or all zeroes.
    pub(super) fn mask_to_vector(&self, mask: &Vector) -> Vector {
        let encoding = of_width(table::MASK_TO_VECTOR, mask.width);
        mask.map(|chunk| match self.features.has_avx512() {
            true => self.draft(encoding, chunk.bytes).with(Field::RegisterOperand, chunk).chunk(),
            false => chunk,
        })
    }

    /// The opposite of [`Self::mask_to_vector`].
    pub(super) fn vector_to_mask(&self, vector: &Vector) -> Vector {
        let encoding = of_width(table::VECTOR_TO_MASK, vector.width);
        vector.map(|chunk| match self.features.has_avx512() {
            true => self.draft(encoding, chunk.bytes).with(Field::RegisterOperand, chunk).mask(),
            false => chunk,
        })
    }

    /// `and`, `or` or `xor`.
    fn logic(&self, op: BinaryOp, left: Chunk, right: Chunk) -> Chunk {
        let (on_vectors, on_masks) = match op {
            BinaryOp::And => (table::AND, table::MASK_AND),
            BinaryOp::Or => (table::OR, table::MASK_OR),
            _ => (table::XOR, table::MASK_XOR),
        };
        if self.features.has_avx512() {
            self.on_two_masks(on_masks, left, right)
        } else {
            self.binary(on_vectors, left, right)
        }
    }

    /// `!left & right`
    fn and_not(&self, left: Chunk, right: Chunk) -> Chunk {
        match self.features.has_avx512() {
            true => self.on_two_masks(table::MASK_AND_NOT, left, right),
            false => self.binary(table::AND_NOT, left, right),
        }
    }

    fn not(&self, chunk: Chunk) -> Chunk {
        match self.features.has_avx512() {
            true => {
                self.draft(table::MASK_NOT, 16).with(Field::RegisterOperand, chunk).mask().sized(chunk.bytes)
            }
            false => self.binary(table::XOR, chunk, self.repeated(0xff, 1, chunk.bytes)),
        }
    }

    /// The width at which the fewest of these masks' chunks have to be combined.
    fn common_width(&self, masks: &[Value]) -> u32 {
        let widths = masks.iter().filter_map(|&mask| self.width_of(mask));
        widths.min().unwrap_or_else(|| self.width(self.source.type_of(masks[0])))
    }

    /// The mask that this one is the opposite of.
    fn negated(&self, mask: Value) -> Option<Value> {
        self.made_by(Op::Binary(BinaryOp::Xor), mask)
            .filter(|&[_, all]| self.uniform(all) == Some(1))
            .map(|[inner, _]| inner)
    }

    pub(super) fn combine_masks(&self, op: BinaryOp, left: Value, right: Value) -> Option<Vector> {
        let width = self.common_width(&[left, right]);
        let is_comparison = |&inst: &Inst| {
            matches!(self.source[inst].op, Op::ICmp(_) | Op::FCmp(_))
                && self.homes[inst] == Some(self.block.get())
                && self.width_of(right) == Some(width)
        };
        let first = self.mask(left, width)?;
        Some(match op {
            BinaryOp::Xor if self.uniform(right) == Some(1) => first.map(|chunk| self.not(chunk)),
            BinaryOp::And if let Some(inner) = self.negated(right) => {
                self.mask(inner, width)?.zip(&first, |inner, first| self.and_not(inner, first))
            }
            BinaryOp::And
                if self.features.has_avx512()
                    && let Some(comparison) = right.as_inst().filter(is_comparison) =>
            {
                self.compare(comparison, Some(&first))?
            }
            _ => first.zip(&self.mask(right, width)?, |left, right| self.logic(op, left, right)),
        })
    }

    /// Any comparison. With AVX-512, it can be false beyond a mask at no cost.
    pub(super) fn compare(&self, inst: Inst, within: Option<&Vector>) -> Option<Vector> {
        let &[left, right] = self.source.operands(inst) else { return None };
        let (lane, left, right) = (self.lane_of(left), self.vector(left)?, self.vector(right)?);
        let mut within = within.into_iter().flat_map(|mask| &mask.chunks);
        let mut finish = |draft: Draft| match within.next() {
            Some(&mask) => draft.under(mask, false).mask(),
            None if self.features.has_avx512() => draft.mask(),
            None => draft.chunk(),
        };
        let width = left.width;
        Some(left.zip(&right, |left, right| match self.source[inst].op {
            Op::ICmp(predicate) if !self.features.has_avx512() => {
                self.compare_integers(predicate, width, left, right)
            }
            Op::ICmp(predicate) => {
                let encodings =
                    if predicate.is_signed() { table::COMPARE_SIGNED } else { table::COMPARE_UNSIGNED };
                let condition = [0, 4, 6, 5, 1, 2, 6, 5, 1, 2][predicate as usize];
                finish(self.draft_binary(of_width(encodings, width), left, right).immediate(condition))
            }
            Op::FCmp(predicate) => {
                // These are the conditions that stay quiet on a NaN.
                let condition =
                    [11, 0, 30, 29, 17, 18, 12, 7, 3, 8, 22, 21, 25, 26, 4, 15][predicate as usize];
                let is_evex_only = self.features.has_avx512();
                let encoding = Encoding { is_evex_only, ..table::packed(table::FLOAT_COMPARE, lane) };
                finish(self.draft_binary(encoding, left, right).immediate(condition))
            }
            op => unreachable!("`{}` is no comparison", op.keyword()),
        }))
    }

    /// AVX2 has only `eq` and `sgt`.
    fn compare_integers(&self, predicate: IntPredicate, width: u32, left: Chunk, right: Chunk) -> Chunk {
        use IntPredicate::*;
        let minimum = table::lanewise(self.features, Op::Intrinsic(Intrinsic::UMin), Type::int(8 * width));
        match (predicate, minimum) {
            (Eq, _) => self.binary(of_width(table::EQUAL, width).commutative(), left, right),
            (Sgt, _) => self.binary(of_width(table::GREATER, width), left, right),
            (Ule, Some(minimum)) => self.compare_integers(Eq, width, left, self.binary(minimum, left, right)),
            (Ugt, None) => {
                let flip =
                    |chunk: Chunk| self.binary(table::XOR, chunk, self.repeated(1 << 63, 8, chunk.bytes));
                self.compare_integers(Sgt, width, flip(left), flip(right))
            }
            (Slt | Ult | Uge, _) => self.compare_integers(predicate.swapped(), width, right, left),
            (Ne | Sle | Sge | Ugt | Ule, _) => {
                self.not(self.compare_integers(predicate.inverse(), width, left, right))
            }
        }
    }

    /// `select`
    pub(super) fn choose(&self, condition: Value, if_true: Value, if_false: Value) -> Option<Vector> {
        let (ty, is_uniform) = (self.source.type_of(if_true), self.source.type_of(condition) == Type::I1);
        if let Some(inner) = self.negated(condition) {
            return self.choose(inner, if_false, if_true);
        }
        let mask_for = |width| match is_uniform {
            true => Some(self.splat(condition, self.lanes(ty), width)),
            false => self.mask(condition, width),
        };
        if self.is_mask(ty) {
            return match (self.uniform(if_true), self.uniform(if_false)) {
                (_, Some(0)) if !is_uniform => self.combine_masks(BinaryOp::And, condition, if_true),
                (Some(1), _) if !is_uniform => self.combine_masks(BinaryOp::Or, condition, if_false),
                (known, _) => {
                    let width = self.common_width(&[if_true, if_false, condition]);
                    let (mask, if_false) = (mask_for(width)?, self.mask(if_false, width)?);
                    Some(match known {
                        Some(0) => mask.zip(&if_false, |mask, other| self.and_not(mask, other)),
                        _ => self.blend_masks(&mask, &self.mask(if_true, width)?, &if_false),
                    })
                }
            };
        }
        if let Some(extreme) = self.float_extreme(condition, if_true, if_false) {
            return Some(extreme);
        }
        if !is_uniform
            && let Some((op, &[left, right])) = self.source.definition(if_true)
            && [left, right].contains(&if_false)
            && let Some(updated) = self.update_where_on(op, condition, if_false, [left, right])
        {
            return Some(updated);
        }
        let (mask, chosen, others) =
            (mask_for(self.width(ty))?, self.vector(if_true)?, self.vector(if_false)?);
        Some(match (self.uniform(if_true), self.uniform(if_false)) {
            (_, Some(0)) => self.keep(&mask, &chosen),
            (Some(0), _) if !self.features.has_avx512() => {
                mask.zip(&others, |mask, other| self.and_not(mask, other))
            }
            _ => self.blend(&mask, &chosen, &others),
        })
    }

    /// `minps` gives its first operand if that is less, and otherwise its second. So does such a `select`.
    fn float_extreme(&self, condition: Value, if_true: Value, if_false: Value) -> Option<Vector> {
        let (Op::FCmp(predicate), &[left, right]) = self.source.definition(condition)? else { return None };
        let (predicate, first, second) = match predicate {
            FloatPredicate::Uge | FloatPredicate::Ule => (predicate.inverse(), if_false, if_true),
            _ => (predicate, if_true, if_false),
        };
        let is_less = match predicate {
            FloatPredicate::Olt | FloatPredicate::Ogt if [first, second] == [left, right] => {
                predicate == FloatPredicate::Olt
            }
            FloatPredicate::Olt | FloatPredicate::Ogt if [second, first] == [left, right] => {
                predicate == FloatPredicate::Ogt
            }
            _ => return None,
        };
        let encoding = table::packed(
            if is_less { table::FLOAT_MINIMUM } else { table::FLOAT_MAXIMUM },
            self.lane_of(left),
        );
        Some(
            self.vector(first)?
                .zip(&self.vector(second)?, |first, second| self.binary(encoding, first, second)),
        )
    }

    /// Clears the lanes that are off.
    fn keep(&self, mask: &Vector, vector: &Vector) -> Vector {
        vector.zip(mask, |chunk, mask| match self.features.has_avx512() {
            true => {
                let draft = self.draft(of_width(table::MASKED_LOAD, vector.width), chunk.bytes);
                draft.with(Field::Operand, chunk).under(mask, true).chunk()
            }
            false => self.binary(table::AND, chunk, mask),
        })
    }

    pub(super) fn blend(&self, mask: &Vector, if_true: &Vector, if_false: &Vector) -> Vector {
        self.assemble(mask.lanes, mask.width, |position, _| {
            let [mask_chunk, if_true, if_false] =
                [mask, if_true, if_false].map(|vector| vector.chunks[position as usize]);
            let draft = match self.features.has_avx512() {
                true => self
                    .draft_binary(of_width(table::BLEND_BY_MASK, mask.width), if_false, if_true)
                    .under(mask_chunk, false),
                false => {
                    self.draft_binary(table::BLEND_BYTES, if_false, if_true).with(Field::Fourth, mask_chunk)
                }
            };
            draft.chunk()
        })
    }

    pub(super) fn blend_masks(&self, mask: &Vector, if_true: &Vector, if_false: &Vector) -> Vector {
        let chosen = mask.zip(if_true, |mask, chunk| self.logic(BinaryOp::And, mask, chunk));
        let others = mask.zip(if_false, |mask, chunk| self.and_not(mask, chunk));
        chosen.zip(&others, |chosen, others| self.logic(BinaryOp::Or, chosen, others))
    }
}
