//! Arithmetic: a row of the table where there is one, and otherwise a recipe.

use jit_host_ir::{BinaryOp, CastOp, Inst, Intrinsic, Op, Type, Value};

use super::instruction::Field;
use super::table;
use super::{Chunk, Selector, Vector};
use crate::host::Features;
use crate::host::emit::assembler::Encoding;

/// Can an operation be selected on vectors with such lanes, neither of which is `i1`?
pub(crate) fn computes(features: Features, op: Op, from: Type, to: Type) -> bool {
    use BinaryOp::*;
    match op {
        Op::Cast(CastOp::Bitcast) => true,
        Op::Cast(cast) if from.is_float() || to.is_float() => {
            table::conversion(features, cast, from, to).is_some()
        }
        Op::Cast(_) | Op::Binary(Mul | Shl | LShr | AShr) => true,
        Op::Intrinsic(Intrinsic::Fabs | Intrinsic::Bswap | Intrinsic::Ctpop) => true,
        _ => table::lanewise(features, op, from).is_some(),
    }
}

impl Selector<'_> {
    pub(super) fn arithmetic(&self, inst: Inst) -> Option<Vector> {
        use BinaryOp::*;
        use Intrinsic::*;
        let (op, operands) = (self.source[inst].op, self.source.operands(inst));
        let (first, lane) = (self.vector(*operands.first()?)?, self.types.lane_type(self.source[inst].ty));
        let (width, encoding) = (first.width, table::lanewise(self.features, op, lane));
        let sign = 1 << (8 * width - 1);
        Some(match (op, operands, encoding) {
            (Op::Binary(shift @ (Shl | LShr | AShr)), &[_, amount], _) => {
                self.shift(shift, &first, amount)?
            }
            (Op::Binary(Mul), &[left, right], _) => self.multiply(left, right)?,
            (Op::Binary(Add), &[left, right], _) if let Some(sums) = self.add_neighbours(left, right) => sums,
            (Op::Binary(Add), &[left, right], _)
                if let Some(sums) =
                    self.add_where_on(left, right).or_else(|| self.add_where_on(right, left)) =>
            {
                sums
            }
            (Op::Intrinsic(turn @ (Fshl | Fshr)), &[_, _, amount], _)
                if let Some(amount) = self.uniform(amount) =>
            {
                let left = if turn == Fshl { amount } else { amount.wrapping_neg() } as u32 % (8 * width);
                first.map(|chunk| self.in_group(table::rotate_by_immediate(width), chunk, left))
            }
            (Op::FNeg, ..) => self.with_bits(table::XOR, &first, sign),
            (Op::Intrinsic(Fabs), ..) => self.with_bits(table::AND, &first, sign - 1),
            (Op::Intrinsic(Bswap), ..) => {
                self.permute(first.lanes, width, |lane, byte| first.byte(lane * width + width - 1 - byte))
            }
            (Op::Intrinsic(Ctpop), _, None) => first.map(|chunk| self.count_ones(chunk, width)),
            (Op::Intrinsic(intrinsic), _, Some(encoding))
                if let Some(mode) = table::rounding_mode(intrinsic) =>
            {
                first.map(|chunk| {
                    self.draft(encoding, chunk.bytes)
                        .with(Field::Operand, chunk)
                        .immediate(mode.into())
                        .chunk()
                })
            }
            (Op::Intrinsic(Sqrt | Abs | Ctlz | Ctpop), _, Some(encoding)) => {
                first.map(|chunk| self.unary(encoding, chunk))
            }
            (Op::Intrinsic(Fma), &[_, factor, addend], Some(encoding)) => {
                let mut addends = self.vector(addend)?.chunks.into_iter();
                first.zip(&self.vector(factor)?, |left, right| {
                    let draft =
                        self.draft(encoding, left.bytes).with(Field::Tied, addends.next().unwrap_or(left));
                    draft.with(Field::Second, left).with(Field::Operand, right).chunk()
                })
            }
            (_, &[_, .., second], Some(encoding)) => {
                first.zip(&self.vector(second)?, |left, right| self.binary(encoding, left, right))
            }
            _ => return None,
        })
    }

    /// `total + term`, where the term is zero in the lanes that a mask turns off.
    fn add_where_on(&self, total: Value, term: Value) -> Option<Vector> {
        let (mask, addend) = match self.source.definition(term)? {
            (Op::Select, &[mask, addend, none]) if self.uniform(none) == Some(0) => (mask, addend),
            (Op::Binary(BinaryOp::And), &[spread, addend]) => {
                (self.made_by::<1>(Op::Cast(CastOp::SExt), spread)?[0], addend)
            }
            _ => return None,
        };
        let (mask_type, totals) = (self.source.type_of(mask), self.vector(total)?);
        (mask_type.is_vector() && self.is_mask(mask_type)).then_some(())?;
        if self.features.has_avx512() {
            return self.update_where_on(Op::Binary(BinaryOp::Add), mask, total, [total, addend]);
        }
        // A lane that is on holds minus one.
        (self.uniform(addend) == Some(1)).then_some(())?;
        let subtract = |total, on| self.on_integers(BinaryOp::Sub, totals.width, total, on);
        Some(totals.zip(&self.mask(mask, totals.width)?, subtract))
    }

    /// One instruction of AVX-512 for an operation whose result replaces only some lanes of a vector.
    pub(super) fn update_where_on(
        &self,
        op: Op,
        mask: Value,
        before: Value,
        operands: [Value; 2],
    ) -> Option<Vector> {
        use BinaryOp::*;
        use Intrinsic::*;
        // These are masked by their own lanes, which the bitwise ones are not.
        let suits = matches!(
            op,
            Op::Binary(Add | Sub | FAdd | FSub | FMul | FDiv) | Op::Intrinsic(SMin | SMax | UMin | UMax)
        );
        let encoding = table::lanewise(self.features, op, self.lane_of(before))
            .filter(|_| suits && self.features.has_avx512())?;
        let (before, left, right) =
            (self.vector(before)?, self.vector(operands[0])?, self.vector(operands[1])?);
        let mask = self.mask(mask, before.width)?;
        Some(self.assemble(before.lanes, before.width, |position, _| {
            let [before, mask, left, right] =
                [&before, &mask, &left, &right].map(|vector| vector.chunks[position as usize]);
            self.draft_binary(encoding, left, right).with(Field::Tied, before).under(mask, false).chunk()
        }))
    }

    /// An instruction whose second operand has these bits in every lane.
    fn with_bits(&self, encoding: Encoding, vector: &Vector, bits: u64) -> Vector {
        vector.map(|chunk| self.binary(encoding, chunk, self.repeated(bits, vector.width, chunk.bytes)))
    }

    /// An operation that the table has for lanes of every width.
    pub(super) fn on_integers(&self, op: BinaryOp, width: u32, left: Chunk, right: Chunk) -> Chunk {
        let encoding = table::lanewise(self.features, Op::Binary(op), Type::int(8 * width));
        self.binary(encoding.expect("the table has the operation"), left, right)
    }

    fn shift(&self, op: BinaryOp, vector: &Vector, amount: Value) -> Option<Vector> {
        Some(match self.uniform(amount) {
            Some(known) => {
                vector.map(|chunk| self.shift_by(op, vector.width, chunk, known as u32 % (8 * vector.width)))
            }
            None => self.shift_each(op, vector, &self.vector(amount)?),
        })
    }

    fn shift_each(&self, op: BinaryOp, vector: &Vector, amounts: &Vector) -> Vector {
        match table::lanewise(self.features, Op::Binary(op), Type::int(8 * vector.width)) {
            Some(encoding) => vector.zip(amounts, |chunk, amounts| self.binary(encoding, chunk, amounts)),
            None if vector.width < 8 => {
                self.in_wider_lanes(op, vector, amounts, |wide, by| self.shift_each(op, wide, by))
            }
            None => {
                let signs = vector.map(|chunk| self.repeated(1 << 63, 8, chunk.bytes));
                let [bits, signs] =
                    [vector, &signs].map(|side| self.shift_each(BinaryOp::LShr, side, amounts));
                bits.zip(&signs, |bits, sign| self.spread_sign(8, bits, sign))
            }
        }
    }

    pub(super) fn shift_by(&self, op: BinaryOp, width: u32, chunk: Chunk, amount: u32) -> Chunk {
        let repeated = |bits| self.repeated(bits, width, chunk.bytes);
        match (op, width) {
            (BinaryOp::Shl, _) if amount == 1 => self.on_integers(BinaryOp::Add, width, chunk, chunk),
            (BinaryOp::AShr, 1 | 8) if width == 1 || !self.features.has_avx512() => {
                let bits = self.shift_by(BinaryOp::LShr, width, chunk, amount);
                self.spread_sign(width, bits, repeated(1 << (8 * width - 1 - amount)))
            }
            (_, 1) => {
                let kept = if op == BinaryOp::Shl { 0xff << amount } else { 0xff >> amount };
                self.binary(table::AND, self.shift_by(op, 2, chunk, amount), repeated(kept))
            }
            _ => self.in_group(table::shift_by_immediate(op, width), chunk, amount),
        }
    }

    /// Copies a bit of each lane to all those above it, which are clear.
    fn spread_sign(&self, width: u32, bits: Chunk, sign: Chunk) -> Chunk {
        self.on_integers(BinaryOp::Sub, width, self.binary(table::XOR, bits, sign), sign)
    }

    /// Looks up each half of a byte, and adds the bytes of a lane.
    fn count_ones(&self, chunk: Chunk, width: u32) -> Chunk {
        let bytes = chunk.bytes;
        let counts = self.literal((0..bytes).map(|at| (at % 16).count_ones() as u8));
        let halves = [
            self.binary(table::AND, chunk, self.repeated(15, 1, bytes)),
            self.shift_by(BinaryOp::LShr, 1, chunk, 4),
        ];
        let [low, high] = halves.map(|half| self.binary(table::SHUFFLE_BYTES, counts, half));
        let in_bytes = self.on_integers(BinaryOp::Add, 1, low, high);
        let in_words = || self.binary(table::MULTIPLY_ADD_BYTES, in_bytes, self.repeated(1, 1, bytes));
        match width {
            1 => in_bytes,
            2 => in_words(),
            4 => self.binary(table::MULTIPLY_ADD_WORDS, in_words(), self.repeated(1, 2, bytes)),
            _ => self.binary(table::SUM_DISTANCES, in_bytes, self.repeated(0, 1, bytes)),
        }
    }
}
