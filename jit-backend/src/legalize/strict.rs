//! Rules for `llvm.experimental.constrained.*`, which round in the current mode and raise just their own exceptions.
//!
//! Neither code generator folds or reorders arithmetic, so most of these are the ordinary operation, kept alive by a
//! store. The others have ordinary code that raises too much or too little, and go another way.

use jit_host_ir::Intrinsic::{self, *};
use jit_host_ir::{Access, Align, BinaryOp, CastOp, ConstantKind, FloatPredicate, Name, Op, Type, Value};

use super::Legalizer;
use super::float::{EXTENDED, QUAD, is_short};

const KEPT: Access = Access { volatile: true, ..Access::plain(Align::ONE) };

#[derive(Clone, Copy)]
struct Constrained {
    op: Op,
    /// Whether it is a comparison for which even a quiet NaN is invalid.
    signals: bool,
    /// Whether the program may look at the exceptions.
    raises: bool,
}

impl Legalizer<'_> {
    /// `name` is what follows `constrained.` in the intrinsic's name.
    pub(crate) fn constrained(&self, name: &str, ty: Type, arguments: &[Value]) -> Option<Value> {
        let stem = name.split('.').next()?;
        let (operands, settings): (Vec<Value>, Vec<Value>) =
            arguments.iter().partition(|&&argument| self.type_of(argument) != Type::METADATA);
        let (op, arity) = if stem.starts_with("fcmp") {
            (Op::FCmp(FloatPredicate::from_keyword(&self.setting(*settings.first()?)?)?), 2)
        } else if let Some(found) = Intrinsic::from_keyword(&format!("llvm.{stem}")) {
            (Op::Intrinsic(found), found.arity())
        } else {
            let binary = BinaryOp::from_keyword(stem).map(|op| (Op::Binary(op), 2));
            binary.or_else(|| CastOp::from_keyword(stem).map(|op| (Op::Cast(op), 1)))?
        };
        if operands.len() != arity || arity == 0 {
            return None;
        }
        // A rounding mode among the settings only says which is current.
        let raises = self.setting(*settings.last()?)? != "fpexcept.ignore";
        let constrained = Constrained { op, signals: stem == "fcmps", raises };
        let Some((lane_type, count)) = self.types.lanes(ty) else {
            return Some(self.strictly(constrained, ty, &operands));
        };
        // A register's unused lanes hold anything, and its conversions round on the way.
        let lanes = (0..count).map(|index| {
            let lanes: Vec<Value> = operands.iter().map(|&operand| self.lane(operand, index)).collect();
            self.strictly(constrained, lane_type, &lanes)
        });
        Some(self.join(ty, lanes))
    }

    fn setting(&self, argument: Value) -> Option<Name> {
        let ConstantKind::Metadata(text) = self.as_constant(argument)?.kind else { return None };
        Some(std::str::from_utf8(text.node().operands.first()?.as_bytes()?).ok()?.into())
    }

    /// The operation on scalars.
    fn strictly(&self, constrained: Constrained, ty: Type, operands: &[Value]) -> Value {
        let (op, from) = (constrained.op, self.type_of(operands[0]));
        if !constrained.raises || !(is_short(from) || matches!(from, Type::F32 | Type::F64 | EXTENDED | QUAD))
        {
            let result = self.emit(op, ty, operands);
            return if constrained.raises { self.keep(result) } else { result };
        }
        match op {
            Op::FCmp(predicate) => self.compare_strictly(predicate, constrained.signals, operands),
            Op::Cast(op @ (CastOp::FpToSi | CastOp::FpToUi)) => self.truncate_strictly(op, operands[0], ty),
            Op::Intrinsic(intrinsic) if let Some(name) = quiet_function(intrinsic) => {
                let wide = if is_short(from) { Type::F32 } else { from };
                let widened: Vec<Value> =
                    operands.iter().map(|&operand| self.cast(CastOp::FpExt, operand, wide)).collect();
                self.cast(CastOp::FpTrunc, self.maths(name, wide, &widened), ty)
            }
            _ => self.keep(self.emit(op, ty, operands)),
        }
    }

    /// Has a value computed here and now, whether or not anything uses it.
    pub(crate) fn keep(&self, value: Value) -> Value {
        self.emit(Op::Store(KEPT), Type::VOID, &[value, self.scratch(self.type_of(value), 0)]);
        value
    }

    fn compare_strictly(&self, predicate: FloatPredicate, signals: bool, operands: &[Value]) -> Value {
        if signals {
            // Infinity times zero is invalid, and zero times zero raises nothing.
            let [infinity, zero] =
                [f64::INFINITY, 0.0].map(|number| self.bits(Type::F64, number.to_bits().into()));
            let is_unordered = self.fcmp(FloatPredicate::Uno, operands[0], operands[1]);
            self.keep(self.binary(BinaryOp::FMul, self.select(is_unordered, infinity, zero), zero));
        }
        self.keep(self.fcmp(predicate, operands[0], operands[1]));
        // A user that saw the comparison itself might make it again, later.
        self.emit(Op::Load(KEPT), Type::I1, &[self.scratch(Type::I1, 0)])
    }

    /// Converts through the narrowest integer that the machine has and that holds the result, as LLVM does. That
    /// decides which numbers are invalid.
    fn truncate_strictly(&self, op: CastOp, value: Value, to: Type) -> Value {
        let from = if is_short(self.type_of(value)) { Type::F32 } else { self.type_of(value) };
        let value = self.cast(CastOp::FpExt, value, from);
        let (bits, is_signed) = (self.width(to), op == CastOp::FpToSi);
        let whole = match from {
            _ if bits > 64 => self.keep(self.cast(op, value, to)),
            QUAD => {
                let (size, word) = if bits <= 32 { ("si", Type::I32) } else { ("di", Type::I64) };
                self.call_system(
                    &format!("__fix{}tf{size}", if is_signed { "" } else { "uns" }),
                    word,
                    &[value],
                )
            }
            _ => self.truncate_in_hardware(value, bits, is_signed),
        };
        self.resize(whole, to, false)
    }
}

/// The C library's function for an intrinsic whose ordinary code may raise `inexact` or `invalid` in passing.
fn quiet_function(intrinsic: Intrinsic) -> Option<&'static str> {
    match intrinsic {
        Floor | Ceil | Trunc | RoundEven => intrinsic.keyword().strip_prefix("llvm."),
        MinNum => Some("fmin"),
        MaxNum => Some("fmax"),
        _ => None,
    }
}
