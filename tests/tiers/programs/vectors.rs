//! Operations across lanes. Those that go lane by lane are the same as for scalars.

use super::types::{I32, I64, Lane, Ty, Value};
use super::{Builder, list, one_in, pick};

impl Builder<'_> {
    /// An operation that gives a vector, or takes a scalar from one, if the palette allows it.
    pub fn vector_operation(&mut self, ty: Ty) -> Option<Value> {
        let source =
            self.type_where(|other| other.lanes.is_some() && (other.lane == ty.lane || ty.bits() == 1))?;
        let source = if ty.lanes.is_some() && one_in(2) { ty } else { source.of(ty.lane) };
        let vector = self.variable_operand(source);
        Some(match (ty.lanes, fastrand::u32(..4)) {
            (None, 0 | 1) => {
                let index = self.lane_index(source);
                self.lane(&vector, &index)
            }
            (None, _) if ty.bits() == 1 && one_in(3) => {
                let bits = self.cast("bitcast", &vector, Ty::scalar(Lane::Int(source.count())));
                self.integer_comparison(&bits, &bits.ty.constant())
            }
            (None, _) => self.reduction(&vector),
            (_, 0) if source == ty => {
                let (lane, index) = (self.operand(Ty::scalar(ty.lane)), self.lane_index(ty));
                self.inst(ty, format!("insertelement {vector}, {lane}, {index}"))
            }
            (_, 1) if one_in(2) => self.vector_of_scalars(ty),
            _ => {
                let other = self.operand(source);
                self.inst(
                    ty,
                    format!("shufflevector {vector}, {other}, {}", shuffle(source.count(), ty.count())),
                )
            }
        })
    }

    /// One scalar in every lane, and then others in a few.
    pub fn vector_of_scalars(&mut self, ty: Ty) -> Value {
        let scalar = self.variable_operand(Ty::scalar(ty.lane));
        let first = self.inst(ty, format!("insertelement {ty} poison, {scalar}, i64 0"));
        let mask = ty.of(I32.lane).named("zeroinitializer");
        let mut vector = self.inst(ty, format!("shufflevector {first}, {ty} poison, {mask}"));
        for _ in 0..pick(&[0, 1, 3]) {
            let (scalar, index) = (self.operand(scalar.ty), fastrand::u32(..ty.count()));
            vector = self.inst(ty, format!("insertelement {vector}, {scalar}, i32 {index}"));
        }
        // Lanes that all hold the same would hide a mix-up.
        match fastrand::u32(..3) {
            0 => vector,
            _ => self.binary(if ty.is_float() { "fadd" } else { "xor" }, &vector, &ty.constant()),
        }
    }

    pub fn lane(&mut self, vector: &Value, index: &Value) -> Value {
        self.inst(Ty::scalar(vector.ty.lane), format!("extractelement {vector}, {index}"))
    }

    fn lane_index(&mut self, vector: Ty) -> Value {
        let ty = pick(&[I32, I64]);
        if one_in(3) {
            self.below(ty, vector.count())
        } else {
            ty.number(fastrand::u32(..vector.count()).into())
        }
    }

    fn reduction(&mut self, vector: &Value) -> Value {
        let scalar = Ty::scalar(vector.ty.lane);
        if scalar.is_int() {
            let op = pick(&["add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"]);
            return self.intrinsic(&format!("vector.reduce.{op}"), scalar, &[vector]);
        }
        if one_in(3) {
            return self.intrinsic(
                pick(&["vector.reduce.fminimum", "vector.reduce.fmaximum"]),
                scalar,
                &[vector],
            );
        }
        let start = self.operand(scalar);
        self.intrinsic(pick(&["vector.reduce.fadd", "vector.reduce.fmul"]), scalar, &[&start, vector])
    }
}

/// A mask over two vectors of `from` lanes: one of the patterns that have instructions of their own, or any.
fn shuffle(from: u32, to: u32) -> String {
    let (pattern, start) = (fastrand::u32(..8), pick(&[0, from / 2, from, fastrand::u32(..from)]));
    let lane = |at: u32| match pattern {
        0 => start,
        1 => start + at,
        2 => from - 1 - at % from,
        3 => start + at / 2 + at % 2 * from,
        4 => start % 2 + 2 * at,
        5 => at + fastrand::u32(..2) * from,
        6 => fastrand::u32(..from),
        _ => fastrand::u32(..2 * from),
    };
    format!("<{to} x i32> <{}>", list((0..to).map(|at| I32.named(lane(at) % (2 * from)))))
}
