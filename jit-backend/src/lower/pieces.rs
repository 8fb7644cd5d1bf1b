//! Between the [parts](crate::parts) that hold a value and the [pieces](abi::Piece) in which a call passes it.

use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use jit_host_ir::{AttributeSet, Known, Type};

use super::Lowering;
use super::values::Values;
use crate::host::abi::{self, Assignment, Form};
use crate::parts::{self, Part, Simd};

/// The type under which Cranelift passes a piece.
#[inline]
pub(super) fn carrier(part: &Part) -> clif::Type {
    match (abi::is_for_vector_register(part), part.register) {
        (true, types::I128) => types::I8X16,
        (true, types::I16) => types::F32,
        (_, types::I8 | types::I16) => types::I32,
        (_, register) => register,
    }
}

impl Lowering<'_> {
    /// A piece in its [`carrier`].
    pub(super) fn send(&mut self, part: &Part, value: clif::Value, attributes: &AttributeSet) -> clif::Value {
        if attributes.has(Known::SignExt) && part.ty.is_int() {
            let filled = self.fill_sign(value, part.bits);
            return self.resize(filled, carrier(part), true);
        }
        self.resize_bits(value, carrier(part))
    }

    /// The piece in a carrier. Another function leaves anything in the bits that it does not use, unless it
    /// promises not to.
    pub(super) fn receive(
        &mut self,
        part: &Part,
        carried: clif::Value,
        attributes: &AttributeSet,
    ) -> clif::Value {
        let value = self.resize_bits(carried, part.register);
        let is_clean = !part.register.is_int() || attributes.has(Known::ZeroExt);
        if is_clean { value } else { self.wrap(value, part.bits) }
    }

    /// Moves the low bits of a register to one of any other type.
    pub(super) fn resize_bits(&mut self, value: clif::Value, to: clif::Type) -> clif::Value {
        let from = self.register_of(value);
        if from.bits() == to.bits() {
            return self.reinterpret(value, to);
        }
        let bits = self.reinterpret(value, from.as_int());
        let bits = self.resize(bits, to.as_int(), false);
        self.reinterpret(bits, to)
    }

    /// The pieces of a value that has these parts.
    pub(super) fn split(&mut self, call: &Assignment, ty: Type, held: Values) -> Values {
        if !call.is_reshaped {
            return held;
        }
        let (mut held, mut pieces) = (held.into_iter(), Values::new());
        for (leaf, _) in parts::leaves(self.types, ty) {
            let own: Values = held.by_ref().take(parts::parts(self.types, leaf).len()).collect();
            match Form::of(self.types, leaf, call.widest) {
                form if abi::travels_as_held(self.types, leaf, form) => pieces.extend(own),
                Form::ByLane => pieces.extend(self.scatter(leaf, own)),
                Form::AsDoubles => {
                    let lanes = self.scatter(leaf, own);
                    pieces.extend(lanes.into_iter().map(|lane| self.reinterpret(lane, types::F64)));
                }
                Form::Padded { limbs } => {
                    for lane in own.chunks(limbs as usize) {
                        pieces.extend(lane.iter().copied().cycle().take(limbs.next_power_of_two() as usize));
                    }
                }
                Form::Packed { stride, .. } => {
                    for words in self.pack(leaf, own, stride).chunks(2) {
                        let whole = self.ins().iconcat(words[0], words[words.len() - 1]);
                        pieces.push(self.reinterpret(whole, types::I64X2));
                    }
                }
            }
        }
        pieces
    }

    /// The opposite of [`Self::split`].
    pub(super) fn unite(&mut self, call: &Assignment, ty: Type, pieces: Values) -> Values {
        if !call.is_reshaped {
            return pieces;
        }
        let (mut pieces, mut held) = (pieces.into_iter(), Values::new());
        for (leaf, _) in parts::leaves(self.types, ty) {
            let form = Form::of(self.types, leaf, call.widest);
            let own: Values = pieces.by_ref().take(abi::pieces_of(self.types, leaf, form).len()).collect();
            held.extend(match form {
                _ if abi::travels_as_held(self.types, leaf, form) => own,
                Form::ByLane => self.gather(leaf, own),
                Form::AsDoubles => {
                    let lanes = own.into_iter().map(|lane| self.reinterpret(lane, types::I64)).collect();
                    self.gather(leaf, lanes)
                }
                Form::Padded { limbs } => {
                    let lanes = own.chunks(limbs.next_power_of_two() as usize);
                    lanes.flat_map(|lane| &lane[..limbs as usize]).copied().collect()
                }
                Form::Packed { stride, .. } => {
                    let mut words = Values::new();
                    for chunk in own {
                        let whole = self.reinterpret(chunk, types::I128);
                        words.extend(<[_; 2]>::from(self.ins().isplit(whole)));
                    }
                    self.unpack(leaf, &words, stride)
                }
            });
        }
        held
    }

    /// Stores a result that is too large for registers, as a `store` would.
    pub(super) fn store_result(&mut self, ty: Type, held: Values, address: clif::Value) {
        let mut held = held.into_iter();
        for (leaf, offset) in parts::leaves(self.types, ty) {
            let mut values: Values = held.by_ref().take(parts::parts(self.types, leaf).len()).collect();
            let (parts, stride) = self.in_memory(leaf);
            if let Some(stride) = stride {
                values = self.pack(leaf, values, stride);
            }
            for (part, value) in parts.iter().zip(values) {
                self.store_part(part, value, address, (offset + part.offset) as i32);
            }
        }
    }

    /// The opposite of [`Self::store_result`].
    pub(super) fn load_result(&mut self, ty: Type, address: clif::Value) -> Values {
        let mut held = Values::new();
        for (leaf, offset) in parts::leaves(self.types, ty) {
            let (parts, stride) = self.in_memory(leaf);
            let values: Values = parts
                .iter()
                .map(|part| self.load_part(part, address, (offset + part.offset) as i32))
                .collect();
            held.extend(match stride {
                Some(stride) => self.unpack(leaf, &values, stride),
                None => values,
            });
        }
        held
    }

    /// The parts of a scalar or a vector in memory. If lanes share bytes there, they are words, and come with the
    /// width of a lane.
    fn in_memory(&self, leaf: Type) -> (parts::Parts, Option<u32>) {
        let packed = self.types.lanes(leaf).filter(|_| !parts::is_addressable(self.types, leaf));
        let Some((stride, lanes)) = packed.and_then(|(lane, lanes)| Some((lane.int_bits()?, lanes))) else {
            return (parts::parts(self.types, leaf), None);
        };
        let bits = stride * lanes;
        let word = |start: u32| Part {
            register: types::I64,
            ty: leaf,
            offset: start / 8,
            bits: (bits - start).min(64),
        };
        ((0..bits).step_by(64).map(word).collect(), Some(stride))
    }

    /// The pieces of [`Form::ByLane`].
    fn scatter(&mut self, leaf: Type, held: Values) -> Values {
        let (lane, mut pieces) = (self.types.lane_type(leaf), Values::new());
        if let Some(simd) = Simd::of(self.types, leaf) {
            let (register, per_chunk) = (parts::parts(self.types, lane)[0], simd.chunk.lane_count());
            for index in 0..simd.lanes {
                let value =
                    self.ins().extractlane(held[(index / per_chunk) as usize], (index % per_chunk) as u8);
                pieces.push(self.receive(&register, value, &AttributeSet::default()));
            }
        } else if abi::is_halved(lane) {
            for whole in held {
                let halves = <[_; 2]>::from(self.ins().isplit(whole));
                let register = if lane.is_int() { types::I64 } else { types::F64 };
                pieces.extend(halves.map(|half| self.reinterpret(half, register)));
            }
        } else {
            pieces = held;
        }
        pieces
    }

    /// The opposite of [`Self::scatter`].
    fn gather(&mut self, leaf: Type, pieces: Values) -> Values {
        if let Some(simd) = Simd::of(self.types, leaf) {
            let vector = self.build_vector(simd, &pieces);
            return self.materialize_all(vector, leaf);
        }
        if !abi::is_halved(self.types.lane_type(leaf)) {
            return pieces;
        }
        let whole = |halves: &[clif::Value]| {
            let [low, high] = [halves[0], halves[1]].map(|half| self.reinterpret(half, types::I64));
            self.ins().iconcat(low, high)
        };
        pieces.chunks(2).map(whole).collect()
    }

    /// The pieces of [`Form::ByLane`], each with its first bit when lanes lie `stride` bits apart.
    fn fields(&self, vector: Type, stride: u32) -> impl Iterator<Item = (Part, u32)> + use<> {
        let pieces = abi::pieces_of(self.types, vector, Form::ByLane);
        let per_lane = pieces.len() as u32 / self.types.lanes(vector).map_or(1, |(_, lanes)| lanes);
        pieces.into_iter().zip((0..).map(move |index| index / per_lane * stride + index % per_lane * 64))
    }

    /// 64-bit words in which the lanes of a vector lie `stride` bits apart.
    fn pack(&mut self, vector: Type, held: Values, stride: u32) -> Values {
        let mut words = Values::new();
        for ((part, start), value) in self.fields(vector, stride).zip(self.scatter(vector, held)) {
            let (value, shift) = (self.resize(value, types::I64, false), i64::from(start % 64));
            let low = self.ins().ishl_imm_u(value, shift);
            match words.get_mut(start as usize / 64) {
                Some(word) => *word = self.ins().bor(*word, low),
                None => words.push(low),
            }
            if start % 64 + part.bits > 64 {
                words.push(self.ins().ushr_imm_u(value, 64 - shift));
            }
        }
        words
    }

    /// The opposite of [`Self::pack`].
    fn unpack(&mut self, vector: Type, words: &[clif::Value], stride: u32) -> Values {
        let mut pieces = Values::new();
        for (part, start) in self.fields(vector, stride) {
            let (first, shift) = (start as usize / 64, i64::from(start % 64));
            let mut bits = self.ins().ushr_imm_u(words[first], shift);
            if start % 64 + part.bits > 64 {
                let high = self.ins().ishl_imm_u(words[first + 1], 64 - shift);
                bits = self.ins().bor(bits, high);
            }
            pieces.push(self.receive(&part, bits, &AttributeSet::default()));
        }
        self.gather(vector, pieces)
    }
}
