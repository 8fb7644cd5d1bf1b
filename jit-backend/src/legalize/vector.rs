//! Rules for vectors. A few stay in SIMD registers by another route, and the rest go lane by lane.

use jit_host_ir::BinaryOp::{self, *};
use jit_host_ir::Intrinsic::{self, *};
use jit_host_ir::{CastOp, Constant, Flags, FloatPredicate, IntPredicate, Op, Type, Value};

use super::Legalizer;
use super::float::Format;
use crate::parts::{self, Simd};

impl Legalizer<'_> {
    pub(crate) fn vector(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        Some(match (op, operands) {
            (Op::ExtractElement, &[vector, index]) => self.extract(vector, index),
            (Op::InsertElement, &[vector, value, index]) => self.insert(vector, value, index),
            (Op::ShuffleVector, &[first, second, mask]) => {
                let lanes = [self.lanes(first), self.lanes(second)].concat();
                let pick = |index: Value| {
                    self.known(index).and_then(|index| lanes.get(index as usize)).copied().unwrap_or(lanes[0])
                };
                self.join(ty, self.lanes(mask).into_iter().map(pick))
            }
            (Op::Cast(CastOp::Bitcast), &[value]) => self.repack(value, ty),
            (Op::Intrinsic(intrinsic), _) if let Some(step) = reduction_step(intrinsic) => {
                self.reduce(step, operands)
            }
            (
                Op::Intrinsic(intrinsic @ (MaskedLoad | MaskedGather | MaskedExpandLoad)),
                &[address, mask, others],
            ) => {
                let places = self.masked_places(intrinsic, address, mask, ty)?;
                let loaded = places.into_iter().map(|place| self.load(self.types.lane_type(ty), place));
                self.select(mask, self.join(ty, loaded), others)
            }
            (
                Op::Intrinsic(intrinsic @ (MaskedStore | MaskedScatter | MaskedCompressStore)),
                &[value, address, mask],
            ) => {
                for (lane, place) in self.lanes(value).into_iter().zip(self.masked_places(
                    intrinsic,
                    address,
                    mask,
                    self.type_of(value),
                )?) {
                    self.store(lane, place);
                }
                self.poison(ty)
            }
            _ => self.in_registers(op, ty, operands).or_else(|| self.scalarize(op, ty, operands))?,
        })
    }

    pub(crate) fn simd(&self, ty: Type) -> Option<Simd> {
        self.generator.simd(self.types, ty)
    }

    /// Says an operation in others that SIMD registers have.
    fn in_registers(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let (value, from) = (operands[0], self.type_of(operands[0]));
        let (source, result) = (self.simd(from)?, self.simd(ty)?);
        Some(match op {
            Op::Cast(CastOp::ZExt) => self.and(self.resize(value, ty, true), self.int(ty, 1)),
            Op::Cast(CastOp::Trunc) => self.test(IntPredicate::Ne, self.and(value, self.like(value, 1)), 0),
            Op::Cast(op @ (CastOp::SiToFp | CastOp::UiToFp)) if self.width(from) < 32 => {
                self.cast(CastOp::SiToFp, self.resize(value, self.integers(ty, 32), op == CastOp::SiToFp), ty)
            }
            Op::Cast(CastOp::UiToFp) if self.width(from) == 32 => {
                // Both halves convert exactly, so only their sum rounds.
                let halves = [self.shift(LShr, value, 16), self.and(value, self.like(value, 0xffff))];
                let [high, low] = halves.map(|half| self.cast(CastOp::SiToFp, half, ty));
                let scale = self.bits(ty, Format::of(self.types.lane_type(ty)).power_of_two(16));
                self.binary(FAdd, self.binary(FMul, high, scale), low)
            }
            Op::Cast(CastOp::SiToFp) if self.width(from) < self.width(ty) => {
                self.cast(CastOp::SiToFp, self.resize(value, self.integers(ty, 64), true), ty)
            }
            Op::Cast(CastOp::FpToSi | CastOp::FpToUi) if self.width(ty) < 32 => {
                self.resize(self.cast(CastOp::FpToSi, value, self.integers(ty, 32)), ty, false)
            }
            _ if source.is_mask => return None,
            Op::FCmp(FloatPredicate::One | FloatPredicate::Ueq) => {
                let [less, greater] = [FloatPredicate::Olt, FloatPredicate::Ogt]
                    .map(|order| self.fcmp(order, value, operands[1]));
                self.xor(self.or(less, greater), self.int(ty, (op == Op::FCmp(FloatPredicate::Ueq)).into()))
            }
            Op::FCmp(predicate) if self.generator.features().compares_lanes(predicate.inverse()) => {
                self.xor(self.fcmp(predicate.inverse(), value, operands[1]), self.int(ty, 1))
            }
            _ if result.is_mask => return None,
            Op::Binary(Shl | LShr | AShr) => self.emit(op, ty, &[value, self.splat_of(operands[1])?]),
            Op::Binary(op) if op.is_division() => self.divide_by_constant(op, value, operands[1])?,
            Op::Binary(Mul) => {
                let [left, right] =
                    [value, operands[1]].map(|side| self.resize(side, self.integers(ty, 16), false));
                self.resize(self.mul(left, right), ty, false)
            }
            Op::Intrinsic(Cttz) => {
                let below = self.sub(value, self.like(value, 1));
                self.apply(Ctpop, &[self.and(below, self.xor(value, self.like(value, -1)))])
            }
            Op::Intrinsic(BitReverse) => {
                let bytes_reversed = if self.width(ty) > 8 { self.apply(Bswap, &[value]) } else { value };
                [(4, 0x0f), (2, 0x33), (1, 0x55)].into_iter().fold(
                    bytes_reversed,
                    |bits, (distance, in_byte)| {
                        let low = self.like(bits, in_byte * 0x0101_0101_0101_0101i64);
                        let down = self.and(self.shift(LShr, bits, distance), low);
                        self.or(down, self.shift(Shl, self.and(bits, low), distance))
                    },
                )
            }
            Op::Intrinsic(Round) => {
                // Every step is exact, so the rounding mode does not matter.
                let format = Format::of(self.types.lane_type(ty));
                let [half, one] = [-1, 0].map(|exponent| self.bits(ty, format.power_of_two(exponent)));
                let whole = self.apply(Trunc, &[value]);
                let rest = self.apply(Fabs, &[self.binary(FSub, value, whole)]);
                let step = self.select(
                    self.fcmp(FloatPredicate::Oge, rest, half),
                    one,
                    self.constant(Constant::zero(ty)),
                );
                self.binary(FAdd, whole, self.apply(CopySign, &[step, value]))
            }
            Op::Intrinsic(Fshl | Fshr | SAddSat | UAddSat | SSubSat | USubSat | SCmp | UCmp)
            | Op::Intrinsic(Abs | SMin | SMax | UMin | UMax | FpToSiSat | FpToUiSat)
            | Op::Intrinsic(CopySign | FMulAdd | MinNum | MaxNum | Minimum | Maximum) => {
                self.lanewise(op, ty, operands)?
            }
            _ => return None,
        })
    }

    /// Multiplies by the reciprocal, whose top bit is added apart, as Granlund and Montgomery do.
    fn divide_by_constant(&self, op: BinaryOp, dividend: Value, divisor: Value) -> Option<Value> {
        let (ty, signed) = (self.type_of(dividend), matches!(op, SDiv | SRem));
        let (bits, known) = (self.width(ty), self.as_constant(self.splat_of(divisor)?)?);
        let magnitude = if signed { known.as_i64()?.unsigned_abs() } else { known.as_u64()? };
        (bits <= 32 && magnitude > 1).then_some(())?;
        let whole = if signed { self.apply(Abs, &[dividend, self.int(Type::I1, 0)]) } else { dividend };
        let log = magnitude.next_power_of_two().ilog2();
        let mut quotient = self.shift(LShr, whole, log.min(bits - 1));
        if !magnitude.is_power_of_two() {
            let wide = self.resize(whole, self.integers(ty, 2 * bits), false);
            let factor = (((1 << log) - magnitude) << bits) / magnitude + 1;
            let high = self.resize(
                self.shift(LShr, self.mul(wide, self.like(wide, factor as i64)), bits),
                ty,
                false,
            );
            quotient = self.shift(LShr, self.add(high, self.shift(LShr, self.sub(whole, high), 1)), log - 1);
        }
        if signed {
            let sign = self.shift(AShr, self.xor(dividend, divisor), bits - 1);
            quotient = self.sub(self.xor(quotient, sign), sign);
        }
        Some(if matches!(op, SDiv | UDiv) {
            quotient
        } else {
            self.sub(dividend, self.mul(quotient, divisor))
        })
    }

    /// Does an operation once for each lane. Its result may be a struct of vectors.
    pub(crate) fn scalarize(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let fields: Vec<Type> = if ty.is_vector() {
            Vec::new()
        } else {
            parts::members(self.types, ty).map(|field| field.0).collect()
        };
        let (mut lane_type, count) = self.types.lanes(*fields.first().unwrap_or(&ty))?;
        if !fields.is_empty() {
            lane_type = self
                .types
                .structure(fields.iter().map(|&field| self.types.lane_type(field)).collect::<Vec<_>>());
        }
        let results = (0..count).map(|index| {
            let lanes: Vec<Value> = operands.iter().map(|&operand| self.lane(operand, index)).collect();
            self.emit(op, lane_type, &lanes)
        });
        let results: Vec<Value> = results.collect();
        let column =
            |(at, &field): (usize, &Type)| self.join(field, results.iter().map(|&row| self.member(row, at)));
        Some(if fields.is_empty() {
            self.join(ty, results)
        } else {
            self.join(ty, fields.iter().enumerate().map(column))
        })
    }

    /// One lane of a vector. A scalar stands for every lane.
    pub(crate) fn lane(&self, value: Value, index: u32) -> Value {
        let ty = self.type_of(value);
        match self.as_constant(value).and_then(|constant| constant.member(self.types, index.into())) {
            _ if !ty.is_vector() => value,
            Some(known) => self.constant(known),
            None if self.simd(ty).is_none() => self.member(value, index as usize),
            None => self.emit(
                Op::ExtractElement,
                self.types.lane_type(ty),
                &[value, self.int(Type::I32, index.into())],
            ),
        }
    }

    fn lane_count(&self, ty: Type) -> u32 {
        self.types.lanes(ty).map_or(1, |(_, count)| count)
    }

    fn lanes(&self, value: Value) -> Vec<Value> {
        (0..self.lane_count(self.type_of(value))).map(|index| self.lane(value, index)).collect()
    }

    /// The scalar that is in every lane of a vector, if that is plain to see. A scalar is itself.
    pub(crate) fn splat_of(&self, value: Value) -> Option<Value> {
        let count = self.lane_count(self.type_of(value));
        let is_uniform = {
            let body = self.body.borrow();
            match (body.definition(value), body.as_constant(value)) {
                (Some((Op::ShuffleVector, &[.., mask])), _) => {
                    body.as_constant(mask).is_some_and(Constant::is_zero)
                }
                (_, Some(constant)) => {
                    let first = constant.member(self.types, 0);
                    first.is_some() && (1..count).all(|at| constant.member(self.types, at.into()) == first)
                }
                _ => false,
            }
        };
        (is_uniform || count == 1).then(|| self.lane(value, 0))
    }

    /// Stores a vector, and gives where it is and where the lane is that an index names.
    fn spill(&self, vector: Value, index: Value) -> Option<[Value; 2]> {
        let ty = self.type_of(vector);
        let simd = self.simd(ty).filter(|simd| !simd.is_mask)?;
        let (place, index) = (self.scratch(ty, 0), self.resize(index, Type::I64, false));
        self.store(vector, place);
        // An index out of range gives poison, and must not touch other memory.
        let index = self.apply(UMin, &[index, self.like(index, simd.lanes - 1)]);
        Some([place, self.element(self.types.lane_type(ty), place, index)])
    }

    /// Each lane of a vector, and whether an index names it.
    fn named_lanes(&self, vector: Value, index: Value) -> impl Iterator<Item = (Value, Value)> {
        let index = self.resize(index, Type::I64, false);
        self.lanes(vector)
            .into_iter()
            .zip(0..)
            .map(move |(lane, at)| (lane, self.test(IntPredicate::Eq, index, at)))
    }

    fn extract(&self, vector: Value, index: Value) -> Value {
        let (ty, lane_type) = (self.type_of(vector), self.types.lane_type(self.type_of(vector)));
        if let Some(known) = self.known(index) {
            return self.lane(vector, known.min((self.lane_count(ty) - 1).into()) as u32);
        }
        match self.spill(vector, index) {
            Some([_, lane]) => self.load(lane_type, lane),
            None => self
                .named_lanes(vector, index)
                .fold(self.poison(lane_type), |other, (lane, is_named)| self.select(is_named, lane, other)),
        }
    }

    fn insert(&self, vector: Value, value: Value, index: Value) -> Value {
        let ty = self.type_of(vector);
        if let Some(known) = self.known(index).filter(|&known| known < self.lane_count(ty).into()) {
            let op = if self.simd(ty).is_some() { Op::InsertElement } else { Op::InsertValue };
            return self.emit(op, ty, &[vector, value, self.int(Type::I32, known as i64)]);
        }
        if let Some([place, lane]) = self.spill(vector, index) {
            self.store(value, lane);
            return self.load(ty, place);
        }
        self.join(
            ty,
            self.named_lanes(vector, index).map(|(lane, is_named)| self.select(is_named, value, lane)),
        )
    }

    /// A `bitcast`, in which the first lane has the lowest bits. Lanes are merged or split, or else both.
    fn repack(&self, value: Value, to: Type) -> Value {
        let (from, lane) = (self.type_of(value), self.types.lane_type(to));
        let (old, new) = (self.width(from), self.width(to));
        let lanes: Vec<Value> = if old == new {
            self.lanes(value)
        } else if new.is_multiple_of(old) {
            let merge = |group: &[Value]| {
                let placed = group
                    .iter()
                    .zip(0..)
                    .map(|(&lane, at)| self.shift(Shl, self.coerce(lane, Type::int(new)), at * old));
                placed.reduce(|all, lane| self.or(all, lane))
            };
            self.lanes(value).chunks((new / old) as usize).filter_map(merge).collect()
        } else if old.is_multiple_of(new) {
            let wholes = self.lanes(value).into_iter().map(|lane| self.coerce(lane, Type::int(old)));
            wholes.flat_map(|bits| (0..old / new).map(move |at| self.shift(LShr, bits, at * new))).collect()
        } else {
            return self.repack(self.cast(CastOp::Bitcast, value, self.packed(from)), to);
        };
        self.join(to, lanes.into_iter().map(|bits| self.coerce(bits, lane)))
    }

    /// The integer with as many bits as all the lanes.
    pub(crate) fn packed(&self, ty: Type) -> Type {
        Type::int(self.width(ty) * self.lane_count(ty))
    }

    fn reduce(&self, step: Op, operands: &[Value]) -> Value {
        let (&(mut vector), start) = operands.split_last().expect("a reduction has a vector");
        let combine = |left: Value, right: Value| self.emit(step, self.type_of(left), &[left, right]);
        let ty = self.type_of(vector);
        if let (Type::I1, Op::Binary(op @ (And | Or))) = (self.types.lane_type(ty), step) {
            let bits = self.cast(CastOp::Bitcast, vector, self.packed(ty));
            return if op == And {
                self.test(IntPredicate::Eq, bits, -1)
            } else {
                self.test(IntPredicate::Ne, bits, 0)
            };
        }
        // Where the order is free, the halves can be combined at once.
        let may_reorder =
            self.current.get().is_some_and(|inst| self.body.borrow()[inst].flags.contains(Flags::REASSOC));
        while let Some(simd) = self.simd(self.type_of(vector))
            && (start.is_empty() || may_reorder)
            && simd.lanes > 2
            && simd.lanes % 2 == 0
        {
            let half = simd.lanes / 2;
            vector = combine(self.pick(vector, 0..half), self.pick(vector, half..simd.lanes));
        }
        let mut terms = [start, &self.lanes(vector)].concat();
        // The start, which a loop around may be waiting for, then joins last.
        terms.rotate_left(if may_reorder { start.len() } else { 0 });
        terms.into_iter().reduce(combine).unwrap_or(vector)
    }

    /// The vector of some of another's lanes.
    pub(crate) fn pick(&self, vector: Value, lanes: impl Iterator<Item = u32>) -> Value {
        let indices: Vec<Constant> = lanes.map(|lane| Constant::int(Type::I32, lane.into())).collect();
        let mask_type = self.types.vector(Type::I32, indices.len() as u32);
        let ty = self.types.with_lane_type(mask_type, self.types.lane_type(self.type_of(vector)));
        self.emit(
            Op::ShuffleVector,
            ty,
            &[vector, vector, self.constant(Constant::aggregate(self.types, mask_type, indices))],
        )
    }

    /// The address of each lane of a masked access. A lane that is off goes to scratch memory instead.
    fn masked_places(
        &self,
        intrinsic: Intrinsic,
        address: Value,
        mask: Value,
        ty: Type,
    ) -> Option<Vec<Value>> {
        let (lane, mut next) = (self.types.lane_type(ty), address);
        let places = self.lanes(mask).into_iter().zip(0..).map(|(is_on, at)| {
            let place = self.lane(next, at);
            next = match intrinsic {
                MaskedLoad | MaskedStore => self.element(lane, next, self.int(Type::I64, 1)),
                MaskedGather | MaskedScatter => next,
                _ => self.element(lane, next, self.resize(is_on, Type::I64, false)),
            };
            self.select(is_on, place, self.scratch(lane, 0))
        });
        (parts::size(self.types, lane) * 8 == self.width(lane).into()).then(|| places.collect())
    }
}

/// The operation with which a reduction combines two lanes.
fn reduction_step(intrinsic: Intrinsic) -> Option<Op> {
    Some(match intrinsic {
        ReduceAdd => Op::Binary(Add),
        ReduceMul => Op::Binary(Mul),
        ReduceAnd => Op::Binary(And),
        ReduceOr => Op::Binary(Or),
        ReduceXor => Op::Binary(Xor),
        ReduceFAdd => Op::Binary(FAdd),
        ReduceFMul => Op::Binary(FMul),
        ReduceSMax => Op::Intrinsic(SMax),
        ReduceSMin => Op::Intrinsic(SMin),
        ReduceUMax => Op::Intrinsic(UMax),
        ReduceUMin => Op::Intrinsic(UMin),
        ReduceFMax => Op::Intrinsic(MaxNum),
        ReduceFMin => Op::Intrinsic(MinNum),
        ReduceFMaximum => Op::Intrinsic(Maximum),
        ReduceFMinimum => Op::Intrinsic(Minimum),
        _ => return None,
    })
}
