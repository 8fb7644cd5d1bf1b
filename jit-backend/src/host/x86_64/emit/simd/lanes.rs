//! Moves scalars into and out of vectors.

use jit_host_ir::{BinaryOp, CastOp, Inst, Op, Type, Value};

use super::instruction::Field;
use super::table::{self, of_width};
use super::{Chunk, Selector, Vector};
use crate::host::emit::assembler::Encoding;

impl Selector<'_> {
    /// A vector or a mask with one scalar in every lane.
    pub(super) fn splat(&self, scalar: Value, lanes: u32, width: u32) -> Vector {
        let ty = self.source.type_of(scalar);
        let mut shared = None;
        self.assemble(lanes, width, |_, bytes| {
            *shared.get_or_insert_with(|| match ty {
                Type::I1 if self.features.has_avx512() => self.mask_register(self.filled(scalar)),
                Type::I1 => self.broadcast_scalar(self.filled(scalar), 8, bytes),
                _ => self.broadcast_scalar(scalar, width, bytes),
            })
        })
    }

    fn broadcast_scalar(&self, scalar: Value, width: u32, bytes: u32) -> Chunk {
        let is_float = self.body.borrow().type_of(scalar).is_float();
        let draft = match self.features.has_avx512() && !is_float {
            true => self
                .draft(of_width(table::BROADCAST_GENERAL, width), bytes)
                .with(Field::RegisterOperand, scalar),
            false => {
                let lane = if is_float { scalar } else { self.in_lowest_lane(scalar).value };
                self.draft(of_width(table::BROADCAST, width), bytes).with(Field::Operand, lane).reading(width)
            }
        };
        draft.chunk()
    }

    /// An `i1` in all the bits of an `i64`.
    fn filled(&self, flag: Value) -> Value {
        self.scalar(Op::Cast(CastOp::SExt), Type::I64, &[flag])
    }

    pub(super) fn in_lowest_lane(&self, scalar: Value) -> Chunk {
        let ty = self.body.borrow().type_of(scalar);
        let encoding = if ty.is_float() { table::LOAD } else { table::FROM_GENERAL.wide() };
        self.draft(encoding, 16).with(Field::RegisterOperand, scalar).chunk()
    }

    /// A vector or a mask of these scalars.
    pub(super) fn build(&self, ty: Type, scalars: &[Value]) -> Option<Vector> {
        let (lane, width) = (self.types.lane_type(ty), self.width(ty));
        let scalar = |&scalar: &Value| if lane == Type::I1 { self.filled(scalar) } else { scalar };
        let insert = |chunk: Chunk, (scalar, at): (Value, u32)| {
            let draft = match lane {
                Type::F64 => self.draft(of_width(table::UNPACK_LOW, 8), 16),
                Type::F32 => self.draft(table::INSERT_FLOAT, 16).immediate(at << 4),
                _ => self.draft(of_width(table::INSERT, width), 16).immediate(at),
            };
            draft.with(Field::Second, chunk).with(Field::RegisterOperand, scalar).chunk()
        };
        let chunks = scalars.chunks((16 / width) as usize).map(|scalars| {
            scalars[1..].iter().map(scalar).zip(1..).fold(self.in_lowest_lane(scalar(&scalars[0])), insert)
        });
        let vector = self.regroup_chunks(Vector { lanes: self.lanes(ty), width, chunks: chunks.collect() });
        Some(if lane == Type::I1 { self.vector_to_mask(&vector) } else { vector })
    }

    /// The same vector in chunks of the usual size, from smaller ones.
    pub(super) fn regroup_chunks(&self, mut vector: Vector) -> Vector {
        while vector.chunks.len() > 1 && vector.chunk_bytes() < self.features.vector_bytes() {
            let (bytes, size) = (2 * vector.chunk_bytes(), vector.lanes * vector.width);
            let chunks =
                (0..size).step_by(bytes as usize).map(|start| self.slice(&vector, start..start + bytes));
            vector = Vector { chunks: chunks.collect(), ..vector };
        }
        vector
    }

    pub(super) fn insert(&self, inst: Inst) -> Option<Vector> {
        let (ty, &[whole, scalar, index]) = (self.source[inst].ty, self.source.operands(inst)) else {
            return None;
        };
        if let Some(scalars) = self.inserted_lanes(inst) {
            return self.build(ty, &scalars);
        }
        let (index, lanes) = (self.source.as_u64(index)?, self.lanes(ty));
        let others = self.vector(whole)?;
        let (repeated, is_new) = (self.splat(scalar, lanes, others.width), |lane| u64::from(lane) == index);
        Some(match self.source.as_constant(whole) {
            Some(constant) if constant.is_undefined() => repeated,
            _ if self.is_mask(ty) => {
                self.blend_masks(&self.constant_mask(lanes, others.width, is_new), &repeated, &others)
            }
            _ => self.permute(lanes, others.width, |lane, byte| {
                if is_new(lane) { &repeated } else { &others }.byte(lane * others.width + byte)
            }),
        })
    }

    /// The lanes of a vector, if this is the last of insertions that give it one after the other.
    fn inserted_lanes(&self, inst: Inst) -> Option<Vec<Value>> {
        let (mut vector, mut scalars) = (inst.into(), Vec::new());
        for lane in (0..self.lanes(self.source[inst].ty)).rev() {
            let [earlier, scalar, index] = self.made_by(Op::InsertElement, vector)?;
            vector = (self.source.as_u64(index)? == lane.into()).then_some(earlier)?;
            scalars.push(scalar);
        }
        scalars.reverse();
        Some(scalars)
    }

    pub(super) fn extract(&self, value: Value, index: u64) -> Option<Value> {
        let (vector, lane) = (self.vector(value)?, self.lane_of(value));
        let index = index.min((vector.lanes - 1).into()) as u32;
        if lane != Type::I1 {
            return Some(self.scalar_at(&vector, index * vector.width, lane));
        }
        let per_chunk = vector.lanes_per_chunk();
        let chunks = [vector.chunks[(index / per_chunk) as usize]].into_iter().collect();
        let bits = self.mask_bits(&Vector { lanes: per_chunk, chunks, ..vector });
        let shifted = self.scalar(
            Op::Binary(BinaryOp::LShr),
            Type::I64,
            &[bits, self.int(Type::I64, (index % per_chunk).into())],
        );
        Some(self.scalar(Op::Cast(CastOp::Trunc), Type::I1, &[shifted]))
    }

    /// The scalar of 1, 2, 4 or 8 bytes that starts at this byte of a vector.
    fn scalar_at(&self, vector: &Vector, start: u32, ty: Type) -> Value {
        let size = self.width(ty);
        if ty.is_float() {
            let lane = self.slice(vector, start..start + size);
            return self.draft(table::LOAD, 16).with(Field::Operand, lane).scalar(ty);
        }
        let (block, lane) = (self.slice(vector, start / 16 * 16..start + size), start % 16 / size);
        let draft = match (lane, size) {
            (0, 4 | 8) => self.draft(Encoding { is_wide: size == 8, ..table::TO_GENERAL }, 16),
            _ => self.draft(of_width(table::EXTRACT, size), 16).immediate(lane),
        };
        draft.with(Field::Register, block).result_in(&[Field::RegisterOperand]).scalar(ty)
    }

    /// All the bits of a vector or a mask.
    pub(super) fn to_scalar(&self, value: Value, ty: Type) -> Option<Value> {
        let (vector, bits) = (self.vector(value)?, ty.scalar_bits().filter(|&bits| bits <= 64)?);
        let word = match self.lane_of(value) {
            Type::I1 => self.mask_bits(&vector),
            _ if ty.is_int() || matches!(ty, Type::F32 | Type::F64) => self.scalar_at(&vector, 0, Type::I64),
            _ => return None,
        };
        let exact =
            if bits < 64 { self.scalar(Op::Cast(CastOp::Trunc), Type::int(bits), &[word]) } else { word };
        Some(if ty.is_int() { exact } else { self.scalar(Op::Cast(CastOp::Bitcast), ty, &[exact]) })
    }

    /// The vector or the mask that has the bits of a scalar.
    pub(super) fn of_scalar(&self, scalar: Value, ty: Type) -> Option<Vector> {
        let (from, lanes) = (self.source.type_of(scalar), self.lanes(ty));
        (matches!(from.int_bits(), Some(..=64)) || matches!(from, Type::F32 | Type::F64)).then_some(())?;
        if !self.is_mask(ty) {
            return Some(self.assemble(lanes, self.width(ty), |_, _| self.in_lowest_lane(scalar)));
        }
        let integer = from.is_int().then_some(scalar)?;
        if self.features.has_avx512() {
            return Some(self.assemble(lanes, self.width(ty), |_, _| self.mask_register(integer)));
        }
        // Each lane takes the byte that holds its bit, and tests that.
        let source = self.in_lowest_lane(integer).value;
        let spread = self.permute(lanes, 1, |lane, _| Some((source, lane / 8)));
        Some(spread.map(|chunk| {
            let bits = self.repeated(0x8040_2010_0804_0201, 8, chunk.bytes);
            self.binary(table::EQUAL[0], self.binary(table::AND, chunk, bits), bits)
        }))
    }
}
