//! Conversions between types of lanes.

use jit_host_ir::{BinaryOp, CastOp, Type, Value};

use super::instruction::Field;
use super::table;
use super::{Chunk, Selector, Vector};
use crate::host::emit::assembler::Encoding;

impl Selector<'_> {
    pub(super) fn cast(&self, op: CastOp, value: Value, ty: Type) -> Option<Vector> {
        let (from, to, width) = (self.lane_of(value), self.types.lane_type(ty), self.width(ty));
        if self.source.type_of(value).is_scalar() {
            return self.of_scalar(value, ty);
        }
        if from == Type::I1 {
            return Some(self.mask_to_vector(&self.mask(value, width)?));
        }
        if op == CastOp::Trunc
            && let Some(high) = self.high_product(value, width)
        {
            return Some(high);
        }
        let vector = self.vector(value)?;
        Some(match op {
            CastOp::Bitcast => Vector { lanes: self.lanes(ty), width, ..vector },
            _ if from.is_float() || to.is_float() => {
                self.convert(table::conversion(self.features, op, from, to)?, &vector, width)
            }
            _ if width < vector.width => self.narrow(vector, width, false),
            _ => self.extend(&vector, width, op == CastOp::SExt),
        })
    }

    pub(super) fn extend(&self, vector: &Vector, width: u32, signed: bool) -> Vector {
        match width == vector.width {
            true => vector.clone(),
            false => self.convert(table::extension(vector.width, width, signed), vector, width),
        }
    }

    /// Applies an instruction that makes lanes of this width. Its length is that of its wider side.
    fn convert(&self, encoding: Encoding, vector: &Vector, width: u32) -> Vector {
        if width < vector.width {
            let halves = vector.map(|chunk| self.unary(encoding, chunk).sized(chunk.bytes / 2));
            let halves = Vector { width, ..halves };
            return self.permute(vector.lanes, width, |lane, byte| halves.byte(lane * width + byte));
        }
        self.assemble(vector.lanes, width, |position, bytes| {
            let read = bytes / width * vector.width;
            let source = self.slice(vector, position * read..position * read + read);
            self.draft(encoding, bytes).with(Field::Operand, source).reading(read).chunk()
        })
    }

    /// Cuts lanes to this width. Those of a mask need no clearing, since they saturate to themselves.
    pub(super) fn narrow(&self, mut vector: Vector, width: u32, is_mask: bool) -> Vector {
        while vector.width > width {
            let can_permute = self.features.has_avx512() && (width > 1 || self.features.has_vbmi);
            if can_permute || vector.lanes * vector.width <= 16 {
                return self
                    .permute(vector.lanes, width, |lane, byte| vector.byte(lane * vector.width + byte));
            }
            vector = self.halve(&vector, is_mask);
        }
        vector
    }

    fn halve(&self, vector: &Vector, is_mask: bool) -> Vector {
        let (width, bytes) = (vector.width / 2, vector.chunk_bytes());
        let cleared = |chunk: Chunk| {
            self.binary(table::AND, chunk, self.repeated((1 << (8 * width)) - 1, 2 * width, bytes))
        };
        let pack = |pair: &[Chunk]| {
            let (low, high) = (pair[0], pair[pair.len() - 1]);
            match width {
                4 => self.draft_binary(table::SHUFFLE_FLOATS, low, high).immediate(0b10_00_10_00).chunk(),
                _ if is_mask => self.binary(table::PACK_SIGNED[width as usize - 1], low, high),
                _ => {
                    let low = cleared(low);
                    self.binary(
                        table::PACK_UNSIGNED[width as usize - 1],
                        low,
                        pair.get(1).copied().map_or(low, cleared),
                    )
                }
            }
        };
        let packed: Vec<Chunk> = vector.chunks.chunks(2).map(pack).collect();
        // Each 16 bytes hold 8 from the first register, and then 8 from the second.
        self.permute(vector.lanes, width, |lane, byte| {
            let (at, half) = (lane * width + byte, bytes / 2);
            Some((packed[(at / bytes) as usize].value, at % half / 8 * 16 + at % bytes / half * 8 + at % 8))
        })
    }

    /// Does an operation on lanes that are too narrow for it, in lanes of twice the width.
    pub(super) fn in_wider_lanes(
        &self,
        op: BinaryOp,
        left: &Vector,
        right: &Vector,
        operate: impl FnOnce(&Vector, &Vector) -> Vector,
    ) -> Vector {
        let width = 2 * left.width;
        let wide =
            operate(&self.extend(left, width, op == BinaryOp::AShr), &self.extend(right, width, false));
        self.narrow(wide, left.width, false)
    }
}
