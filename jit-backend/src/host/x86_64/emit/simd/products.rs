//! Multiplication, and sums of neighbouring lanes. Both are cheaper where lanes hold only half their width.

use jit_host_ir::{BinaryOp, CastOp, Constant, Op, Type, Value};

use super::table;
use super::{Selector, Vector};

/// Which half of its lanes a vector holds, extended.
#[derive(Clone, Copy, PartialEq)]
struct Half {
    of: Value,
    is_high: bool,
    is_signed: bool,
}

impl Selector<'_> {
    pub(super) fn multiply(&self, left: Value, right: Value) -> Option<Vector> {
        let (first, second) = (self.vector(left)?, self.vector(right)?);
        let width = first.width;
        for (signed, encoding) in [false, true].into_iter().zip(table::MULTIPLY_HALVES).filter(|_| width == 8)
        {
            if self.fits_half(left, signed) && self.fits_half(right, signed) {
                return Some(
                    self.low_halves(left)?.zip(&self.low_halves(right)?, |a, b| self.binary(encoding, a, b)),
                );
            }
        }
        let encoding = table::lanewise(self.features, Op::Binary(BinaryOp::Mul), Type::int(8 * width));
        Some(first.zip(&second, |left, right| match encoding {
            Some(encoding) => self.binary(encoding, left, right),
            None if width == 1 => {
                let [low, high] = [0x00ff, 0xff00].map(|bits| self.repeated(bits, 2, left.bytes));
                let product = |left, right| self.on_integers(BinaryOp::Mul, 2, left, right);
                let odd =
                    product(self.shift_by(BinaryOp::LShr, 2, left, 8), self.binary(table::AND, right, high));
                self.binary(table::OR, self.binary(table::AND, product(left, right), low), odd)
            }
            None => {
                let product = |left, right| self.binary(table::MULTIPLY_HALVES[0], left, right);
                let high = |chunk| self.shift_by(BinaryOp::LShr, 8, chunk, 32);
                let crossed = self.on_integers(
                    BinaryOp::Add,
                    8,
                    product(high(left), right),
                    product(high(right), left),
                );
                self.on_integers(
                    BinaryOp::Add,
                    8,
                    product(left, right),
                    self.shift_by(BinaryOp::Shl, 8, crossed, 32),
                )
            }
        }))
    }

    fn half_bits(&self, value: Value) -> u32 {
        4 * self.width(self.source.type_of(value))
    }

    /// Is each lane the extension of its low half?
    fn fits_half(&self, value: Value, signed: bool) -> bool {
        let half = self.half_bits(value);
        let value = self.repeated_scalar(value).unwrap_or(value);
        let is_small = |bits: u64| bits < 1 << (half - u32::from(signed));
        let bits_of = |source: Value| self.lane_of(source).scalar_bits().unwrap_or(u32::MAX);
        let shifts_by = |amount, least: u32| self.uniform(amount) >= Some(least.into());
        match self.source.definition(value) {
            Some((Op::Cast(CastOp::ZExt), &[source])) => bits_of(source) <= half - u32::from(signed),
            Some((Op::Cast(CastOp::SExt), &[source])) => signed && bits_of(source) <= half,
            Some((Op::Binary(BinaryOp::And), &[_, kept])) => self.uniform(kept).is_some_and(is_small),
            Some((Op::Cast(CastOp::Bitcast), &[halves])) if !signed && bits_of(halves) == half => (1..self
                .lanes(self.source.type_of(halves)))
                .step_by(2)
                .all(|lane| self.is_cleared(halves, lane.into(), 2)),
            Some((Op::Binary(BinaryOp::LShr), &[_, amount])) => shifts_by(amount, half + u32::from(signed)),
            Some((Op::Binary(BinaryOp::AShr), &[_, amount])) => signed && shifts_by(amount, half),
            _ => self.uniform(value).is_some_and(|bits| {
                is_small(bits) || signed && is_small(!bits << (64 - 2 * half) >> (64 - 2 * half))
            }),
        }
    }

    /// Has a constant cleared this lane, at most so many shuffles ago?
    fn is_cleared(&self, vector: Value, lane: u64, shuffles: u32) -> bool {
        let lane_of = |constant: Value| self.source.as_constant(constant)?.member(self.types, lane)?.as_u64();
        match self.source.definition(vector) {
            Some((Op::Binary(BinaryOp::And), &[_, kept])) => lane_of(kept) == Some(0),
            Some((Op::ShuffleVector, &[first, _, picks])) if shuffles > 0 => {
                let picked =
                    lane_of(picks).filter(|&picked| picked < self.lanes(self.source.type_of(first)).into());
                picked.is_some_and(|picked| self.is_cleared(first, picked, shuffles - 1))
            }
            _ => false,
        }
    }

    /// The vector of lanes half as wide, if this is its even lanes alone.
    fn with_odd_lanes_cleared(&self, value: Value) -> Option<Value> {
        let [halves] = self.made_by(Op::Cast(CastOp::Bitcast), value)?;
        let [whole, kept] = self.made_by(Op::Binary(BinaryOp::And), halves)?;
        let (kept, half) = (self.source.as_constant(kept)?.parts(), self.half_bits(value));
        let is_expected =
            |(lane, at): (&Constant, u32)| lane.as_i64() == Some(if at % 2 == 0 { -1 } else { 0 });
        let is_even = !kept.is_empty() && kept.iter().zip(0..).all(is_expected);
        (is_even && self.lane_of(whole).scalar_bits() == Some(half)).then_some(whole)
    }

    /// The scalar that a splat was made of.
    pub(super) fn repeated_scalar(&self, vector: Value) -> Option<Value> {
        let [first, _, picks] = self.made_by(Op::ShuffleVector, vector)?;
        let [_, scalar, index] = self.made_by(Op::InsertElement, first)?;
        (self.uniform(picks)? == 0 && self.source.as_u64(index)? == 0).then_some(scalar)
    }

    /// A vector whose lanes have the same low halves as this one's, and that may be cheaper.
    fn low_halves(&self, value: Value) -> Option<Vector> {
        if let Some(halves) = self.with_odd_lanes_cleared(value) {
            return Some(Vector { chunks: self.vector(halves)?.chunks, ..self.vector(value)? });
        }
        let Some(half) = self.as_half(value) else { return self.vector(value) };
        let whole = self.vector(half.of)?;
        Some(whole.map(|chunk| match half.is_high {
            true => self.shift_by(BinaryOp::LShr, whole.width, chunk, 4 * whole.width),
            false => chunk,
        }))
    }

    fn as_half(&self, value: Value) -> Option<Half> {
        let (Op::Binary(op), &[of, by]) = self.source.definition(value)? else { return None };
        let (half, known) = (u64::from(self.half_bits(value)), self.uniform(by)?);
        let raised =
            self.made_by(Op::Binary(BinaryOp::Shl), of).filter(|&[_, by]| self.uniform(by) == Some(half));
        let (of, is_high) = match (op, raised) {
            (BinaryOp::And, _) if known == (1 << half) - 1 => (of, false),
            (BinaryOp::AShr | BinaryOp::LShr, Some([of, _])) if known == half => (of, false),
            (BinaryOp::AShr | BinaryOp::LShr, None) if known == half => (of, true),
            _ => return None,
        };
        Some(Half { of, is_high, is_signed: op == BinaryOp::AShr })
    }

    /// The vector of which these are the low and the high halves, and whether they are signed.
    fn as_neighbours(&self, low: Value, high: Value) -> Option<(Value, bool)> {
        let low = self.as_half(low).filter(|low| !low.is_high)?;
        (self.as_half(high)? == Half { is_high: true, ..low }).then_some((low.of, low.is_signed))
    }

    /// The sum of two values, if they are the halves of one vector, or the products of the halves of two.
    pub(super) fn add_neighbours(&self, low: Value, high: Value) -> Option<Vector> {
        let (width, multiply) = (self.width(self.source.type_of(low)), Op::Binary(BinaryOp::Mul));
        if let (Some([a, b]), Some([c, d]), 4) =
            (self.made_by(multiply, low), self.made_by(multiply, high), width)
        {
            let ((left, true), (right, true)) = (self.as_neighbours(a, c)?, self.as_neighbours(b, d)?) else {
                return None;
            };
            return Some(
                self.vector(left)?
                    .zip(&self.vector(right)?, |a, b| self.binary(table::MULTIPLY_ADD_WORDS, a, b)),
            );
        }
        let (whole, signed) =
            self.as_neighbours(low, high).filter(|&(_, signed)| width == 2 || width == 4 && signed)?;
        Some(self.vector(whole)?.map(|chunk| {
            let ones = self.repeated(1, width / 2, chunk.bytes);
            match width {
                4 => self.binary(table::MULTIPLY_ADD_WORDS, chunk, ones),
                _ if signed => self.binary(table::MULTIPLY_ADD_BYTES, ones, chunk),
                _ => self.binary(table::MULTIPLY_ADD_BYTES, chunk, ones),
            }
        }))
    }

    /// The truncation of a value to lanes of this width, if it is the high halves of products of 16-bit lanes.
    pub(super) fn high_product(&self, value: Value, width: u32) -> Option<Vector> {
        let (Op::Binary(BinaryOp::LShr | BinaryOp::AShr), &[product, amount]) =
            self.source.definition(value)?
        else {
            return None;
        };
        (width == 2 && self.half_bits(value) == 16 && self.uniform(amount)? == 16).then_some(())?;
        let factors: [Value; 2] = self.made_by(Op::Binary(BinaryOp::Mul), product)?;
        let signed = [false, true]
            .into_iter()
            .find(|&signed| factors.iter().all(|&factor| self.fits_half(factor, signed)))?;
        let narrow = |factor: Value| match self.source.definition(factor) {
            Some((Op::Cast(_), &[source])) if self.lane_of(source) == Type::I16 => self.vector(source),
            _ => {
                let bits = self.uniform(factor)?;
                Some(self.assemble(self.lanes(self.source.type_of(value)), 2, |_, bytes| {
                    self.repeated(bits, 2, bytes)
                }))
            }
        };
        let encoding = table::MULTIPLY_HIGH[usize::from(signed)];
        Some(narrow(factors[0])?.zip(&narrow(factors[1])?, |left, right| self.binary(encoding, left, right)))
    }
}
