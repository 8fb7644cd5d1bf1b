//! Operations on vectors in SIMD registers, chunk by chunk.

use cranelift_codegen::ir::{self as clif, InstBuilder, Opcode, types};
use jit_host_ir::{CastOp, Inst, Op, Value};

use super::Lowering;
use super::scalar::{float_condition, integer_condition, opcode, register};
use super::values::{Held, Values};
use crate::parts::{self, Simd};

impl Lowering<'_> {
    pub(super) fn vector(&mut self, inst: Inst) -> Held {
        let (data, operands) = (self.body[inst], self.body.operands(inst));
        let (result, source) =
            (Simd::of(self.types, data.ty), Simd::of(self.types, self.body.type_of(operands[0])));
        let mut first = self.values(operands[0]);
        let chunks = match (data.op, source, result) {
            (Op::Cast(CastOp::Bitcast), ..) => self.bitcast(&first, source, result, inst),
            (Op::Cast(op), Some(source), Some(result)) => self.convert(op, first, source, result),
            (Op::FNeg, ..) => first.into_iter().map(|chunk| self.ins().fneg(chunk)).collect(),
            (Op::Binary(op), ..) => {
                // A shift has one scalar amount for all chunks.
                let second = self.values(operands[1]);
                first
                    .into_iter()
                    .zip(second.iter().cycle())
                    .map(|(a, &b)| self.binary(opcode(op), a, b))
                    .collect()
            }
            (Op::ICmp(_) | Op::FCmp(_), _, Some(result)) => {
                let pairs = first.into_iter().zip(self.values(operands[1]));
                let masks = pairs.map(|(left, right)| match data.op {
                    Op::ICmp(predicate) => self.ins().icmp(integer_condition(predicate), left, right),
                    Op::FCmp(predicate) => {
                        self.ins().fcmp(float_condition(predicate).expect("it is legal"), left, right)
                    }
                    _ => unreachable!("the instruction is a comparison"),
                });
                let masks = masks.collect();
                self.resize_lanes(masks, result, true)
            }
            (Op::Select, _, Some(result)) => {
                let masks = self.resize_lanes(first, result, true);
                let choices = self.values(operands[1]).into_iter().zip(self.values(operands[2]));
                let chosen = masks.into_iter().zip(choices).map(|(mask, (if_true, if_false))| {
                    let mask = self.reinterpret(mask, result.chunk);
                    self.ins().bitselect(mask, if_true, if_false)
                });
                chosen.collect()
            }
            (Op::ExtractElement, Some(source), _) => {
                let (chunk, lane) = self.lane_position(source, operands[1]);
                let value = self.ins().extractlane(first[chunk], lane);
                if !source.is_mask {
                    return Held::One(value);
                }
                let byte = self.resize(value, types::I8, false);
                return Held::One(self.wrap(byte, 1));
            }
            (Op::InsertElement, Some(source), _) => {
                let ((chunk, lane), value) =
                    (self.lane_position(source, operands[2]), self.value(operands[1]));
                let value = self.as_lane(source, value);
                first[chunk] = self.ins().insertlane(first[chunk], value, lane);
                first
            }
            (Op::ShuffleVector, Some(source), Some(result)) => {
                first.extend(self.values(operands[1]));
                let shuffled = self.shuffle(&first, source, operands[2], result.lanes);
                if source.is_mask { self.resize_lanes(shuffled, result, true) } else { shuffled }
            }
            (op, ..) => unreachable!("`{}` is not legal on these vectors", op.keyword()),
        };
        self.hold(&chunks)
    }

    /// The chunk and the lane in it that a constant index names. One out of range gives poison.
    fn lane_position(&self, simd: Simd, index: Value) -> (usize, u8) {
        let index = self.body.as_u64(index).filter(|&index| index < simd.lanes.into()).unwrap_or(0) as u32;
        ((index / simd.chunk.lane_count()) as usize, (index % simd.chunk.lane_count()) as u8)
    }

    fn as_lane(&mut self, simd: Simd, value: clif::Value) -> clif::Value {
        if simd.is_mask { self.ins().bmask(simd.chunk.lane_type(), value) } else { value }
    }

    pub(super) fn build_vector(&mut self, simd: Simd, lanes: &[clif::Value]) -> Held {
        let chunks = lanes.chunks(simd.chunk.lane_count() as usize).map(|lanes| {
            let first = self.as_lane(simd, lanes[0]);
            let mut chunk = self.ins().splat(simd.chunk, first);
            for (&lane, index) in lanes.iter().zip(0u8..).filter(|&(&lane, _)| lane != lanes[0]) {
                let lane = self.as_lane(simd, lane);
                chunk = self.ins().insertlane(chunk, lane, index);
            }
            chunk
        });
        let chunks: Values = chunks.collect();
        self.hold(&chunks)
    }

    /// A chunk whose low bits are an integer register's.
    pub(super) fn integer_to_chunk(&mut self, mut bits: clif::Value, chunk: clif::Type) -> clif::Value {
        if self.register_of(bits) != types::I128 {
            let lane = if self.register_of(bits) == types::I64 { types::I64 } else { types::I32 };
            let widened = self.resize(bits, lane, false);
            bits = self.ins().scalar_to_vector(parts::chunk_of(lane), widened);
        }
        self.reinterpret(bits, chunk)
    }

    /// The low bits of a chunk.
    pub(super) fn chunk_to_integer(&mut self, chunk: clif::Value, integer: clif::Type) -> clif::Value {
        if integer == types::I128 {
            return self.reinterpret(chunk, integer);
        }
        let lanes = self.reinterpret(chunk, parts::chunk_of(integer));
        self.ins().extractlane(lanes, 0)
    }

    fn bitcast(
        &mut self,
        values: &[clif::Value],
        source: Option<Simd>,
        result: Option<Simd>,
        inst: Inst,
    ) -> Values {
        let ty = self.body[inst].ty;
        let value = match (source, result) {
            (Some(_), Some(result)) => {
                return values.iter().map(|&chunk| self.reinterpret(chunk, result.chunk)).collect();
            }
            (Some(source), None) => {
                let integer = register(ty).as_int();
                let bits = match source.is_mask {
                    true => self.mask_bits(values, integer),
                    false => self.chunk_to_integer(values[0], integer),
                };
                let bits = self.wrap(bits, super::scalar::width(ty));
                self.reinterpret(bits, register(ty))
            }
            (None, result) => {
                let bits = self.reinterpret(values[0], self.register_of(values[0]).as_int());
                self.integer_to_chunk(bits, result.expect("one side is in SIMD registers").chunk)
            }
        };
        smallvec::smallvec![value]
    }

    /// One bit for each lane of a mask.
    fn mask_bits(&mut self, chunks: &[clif::Value], integer: clif::Type) -> clif::Value {
        let mut all = self.ins().vhigh_bits(integer, chunks[0]);
        for (&chunk, index) in chunks[1..].iter().zip(1..) {
            let bits = self.ins().vhigh_bits(integer, chunk);
            let placed = self.ins().ishl_imm_u(bits, 16 * index);
            all = self.ins().bor(all, placed);
        }
        all
    }

    fn convert(&mut self, op: CastOp, chunks: Values, source: Simd, result: Simd) -> Values {
        let convert = match op {
            CastOp::SiToFp => Opcode::FcvtFromSint,
            CastOp::UiToFp => Opcode::FcvtFromUint,
            CastOp::FpToSi => Opcode::FcvtToSintSat,
            CastOp::FpToUi => Opcode::FcvtToUintSat,
            _ => return self.resize_lanes(chunks, result, op == CastOp::SExt || source.is_mask),
        };
        let converted = chunks.into_iter().map(|chunk| {
            let (inst, graph) = self.ins().Unary(convert, result.chunk, chunk);
            graph.first_result(inst)
        });
        converted.collect()
    }

    /// Cuts or extends integer lanes to the width of those of `to`, a factor of two at a time.
    fn resize_lanes(&mut self, mut chunks: Values, to: Simd, signed: bool) -> Values {
        loop {
            let lane = self.register_of(chunks[0]).lane_type();
            if lane.bits() == to.chunk.lane_bits() {
                return chunks;
            }
            chunks = if lane.bits() < to.chunk.lane_bits() {
                let count = to.lanes.div_ceil(64 / lane.bits()) as usize;
                let halves = (0..count).map(|half| match (signed, half % 2, chunks[half / 2]) {
                    (true, 0, chunk) => self.ins().swiden_low(chunk),
                    (true, _, chunk) => self.ins().swiden_high(chunk),
                    (false, 0, chunk) => self.ins().uwiden_low(chunk),
                    (false, _, chunk) => self.ins().uwiden_high(chunk),
                });
                halves.collect()
            } else {
                let half = lane.half_width().expect("the lanes are wider than some others");
                let kept =
                    std::array::from_fn(|at| (at + at / half.bytes() as usize * half.bytes() as usize) as u8);
                let pairs = chunks.chunks(2).map(|pair| {
                    let bytes = self.pick_bytes(pair[0], pair[pair.len() - 1], kept);
                    self.reinterpret(bytes, parts::chunk_of(half))
                });
                pairs.collect()
            };
        }
    }

    /// Picks `lanes` lanes from the chunks of two vectors.
    fn shuffle(&mut self, chunks: &[clif::Value], source: Simd, mask: Value, lanes: u32) -> Values {
        let (mask, types) =
            (self.body.as_constant(mask).expect("a shuffle's mask is a constant"), self.types);
        let (lane_bytes, per_chunk) = (source.chunk.lane_type().bytes(), source.chunk.lane_count());
        // The chunk and the byte in it that a byte of the result comes from, unless it does not matter.
        let origin = |byte: u32| {
            let picked = mask.member(types, (byte / lane_bytes).into())?.as_u64()?;
            let picked = u32::try_from(picked).ok().filter(|&picked| picked < 2 * source.lanes)?;
            let (operand, lane) = (picked / source.lanes, picked % source.lanes);
            let chunk = chunks[(operand * source.chunks() + lane / per_chunk) as usize];
            Some((chunk, (lane % per_chunk * lane_bytes + byte % lane_bytes) as u8))
        };
        let results = (0..lanes.div_ceil(per_chunk)).map(|index| {
            let mut origins: [_; 16] = std::array::from_fn(|byte| origin(16 * index + byte as u32));
            let mut result = origins.iter().flatten().next().map_or(chunks[0], |origin| origin.0);
            // Each round merges one more chunk into the result, and leaves their bytes in place.
            while origins
                .iter()
                .zip(0..)
                .any(|(origin, at)| origin.is_some_and(|origin| origin != (result, at)))
            {
                let other = origins
                    .iter()
                    .flatten()
                    .find(|origin| origin.0 != result)
                    .map_or(result, |origin| origin.0);
                let picks = std::array::from_fn(|at| match origins[at] {
                    Some((chunk, byte)) if chunk == result => byte,
                    Some((chunk, byte)) if chunk == other => 16 + byte,
                    _ => at as u8,
                });
                let merged = self.pick_bytes(result, other, picks);
                for (origin, at) in origins.iter_mut().zip(0..) {
                    *origin = origin
                        .map(|from| if from.0 == result || from.0 == other { (merged, at) } else { from });
                }
                result = merged;
            }
            self.reinterpret(result, source.chunk)
        });
        results.collect()
    }

    fn pick_bytes(&mut self, first: clif::Value, second: clif::Value, picks: [u8; 16]) -> clif::Value {
        let first_bytes = self.reinterpret(first, types::I8X16);
        let second_bytes = if second == first { first_bytes } else { self.reinterpret(second, types::I8X16) };
        let picks = self.cursor.func.dfg.immediates.push(picks.as_slice().into());
        self.ins().shuffle(first_bytes, second_bytes, picks)
    }
}
